"""NumPy, on a thread."""
