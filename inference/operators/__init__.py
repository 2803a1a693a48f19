"""ONNX operators, each a small function that builds primitives. Importing a module registers its operators."""

from framefit.inference.operators import convolution, elementwise, reduction, resize, shape

__all__ = ["convolution", "elementwise", "reduction", "resize", "shape"]
