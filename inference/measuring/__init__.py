"""Timing models and devices, and tuning the one to the other."""
