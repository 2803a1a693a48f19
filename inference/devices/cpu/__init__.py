"""ONNX Runtime or NumPy, on a thread."""
