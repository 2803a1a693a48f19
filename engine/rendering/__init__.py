"""Cameras, meshes and 2-D drawing, all on GL 3.3."""
