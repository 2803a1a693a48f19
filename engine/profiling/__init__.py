"""Measuring frames, and showing the measurements."""
