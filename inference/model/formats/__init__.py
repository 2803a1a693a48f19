"""The formats that a model's file may have. Each module in this folder is one, and has the functions of `Format`."""

import importlib
import pkgutil
from typing import Protocol

import onnx

from framefit.inference.base.steps import Steps
from framefit.inference.model.file_faults import HEAD_BYTES
from framefit.inference.model.formats import onnx_file


class Format(Protocol):
    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    def read(self, data: memoryview, name: str) -> Steps[onnx.ModelProto]:
        """The file as an ONNX graph. A damaged one raises `ModelError`, whose sentence starts with `name`."""


_FORMATS: list[Format] = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]


def read_file(data: memoryview, name: str) -> Steps[onnx.ModelProto]:
    """What no format claims goes to ONNX's reader, which says what a file is if it cannot read it."""
    head = bytes(data[:HEAD_BYTES])
    return next((each for each in _FORMATS if each.recognises(head)), onnx_file).read(data, name)
