"""The primitives that every operator lowers to, each with its NumPy form."""
