"""TensorFlow Lite's files, which are translated into ONNX.

`parsing` reads the FlatBuffer, `translating` has `operators/` make an expression of each operator, and `writing`
turns those expressions into nodes.
"""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx

from framefit.inference.base.steps import Steps, idle_until, is_paced
from framefit.inference.model.model import about


def recognises(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def read(data: memoryview, name: str) -> Steps[onnx.ModelProto]:
    # The schema has 187 modules. That is too many for one frame, and for programs that never read such a file.
    if is_paced() and (module := f"{__name__}.converting") not in sys.modules:
        pool = ThreadPoolExecutor(1)
        importing = pool.submit(importlib.import_module, module)
        pool.shutdown(wait=False)
        yield from idle_until(importing.done)
    from framefit.inference.model.formats.tflite_file.converting import convert

    with about(name):
        return (yield from convert(data))
