"""Between textures and tensors."""
