"""TensorFlow Lite's operators, in ONNX's. Importing this fills the table in `registry`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
