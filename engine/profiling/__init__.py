"""Measuring frames: the report, the trace, and what the overlay reads."""
