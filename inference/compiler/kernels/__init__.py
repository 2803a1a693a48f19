"""For each primitive, the choice of kernel, tile and grid. The GLSL is in `shaders/compute/`."""
