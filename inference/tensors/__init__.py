"""Tensors, and their conversions to and from pictures."""
