"""TensorFlow Lite's files, which are translated into ONNX.

`parsing` reads the FlatBuffer, `translating` has `operators/` make an expression of each operator, and `writing`
turns those expressions into nodes.
"""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

from framefit.inference.base.steps import Steps, idle_until, is_paced
from framefit.inference.model.model import about


def recognises(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def read(data: memoryview, name: str) -> Steps[onnx.ModelProto]:
    # The schema has 187 modules. That is too many for one frame, and for programs that never read such a file.
    module = f"{__name__}.converting"
    if is_paced() and not hasattr(sys.modules.get(module), "convert"):
        pool = ThreadPoolExecutor(1)
        importing = pool.submit(importlib.import_module, module)
        pool.shutdown(wait=False)
        yield from idle_until(importing.done)
    from framefit.inference.model.formats.tflite_file.converting import convert

    with about(name):
        return (yield from _quietly(convert(data)))


def _quietly(steps: Steps[onnx.ModelProto]) -> Steps[onnx.ModelProto]:
    """A file's numbers may overflow. NumPy's setting for that must not stay on between steps."""
    while True:
        try:
            with np.errstate(all="ignore"):
                share = next(steps)
        except StopIteration as stop:
            proto: onnx.ModelProto = stop.value
            return proto
        yield share
