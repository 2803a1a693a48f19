"""TensorFlow Lite's operators, in ONNX's. Importing this fills the table in `registry`."""

from framefit.inference.model.formats.tflite_file.operators import arithmetic, layers, mediapipe, shaping

__all__ = ["arithmetic", "layers", "mediapipe", "shaping"]
