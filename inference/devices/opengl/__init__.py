"""Compute shaders, on OpenGL 4.3."""
