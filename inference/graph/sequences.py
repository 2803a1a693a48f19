"""A sequence of tensors. It exists only while lowering, so its length must be known then."""

from collections.abc import Iterable, Sequence

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.value import Value


class TensorSequence(Value):
    """Its `inputs` are its tensors. No primitive ever reads it."""

    def __init__(self, items: Iterable[Value]) -> None:
        super().__init__((), np.dtype(np.float32), inputs=tuple(items))

    def __repr__(self) -> str:
        return f"a sequence of {len(self.inputs)} tensors"


def tensors_in(value: Value) -> Sequence[Value]:
    return value.inputs if isinstance(value, TensorSequence) else [value]


def as_tensor(value: Value, what: str) -> Value:
    if isinstance(value, TensorSequence):
        raise ModelError(f"{what} is {value}, and must be a tensor")
    return value
