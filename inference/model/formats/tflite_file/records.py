"""What a file holds, as plain records."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array

Extents = tuple[int | None, ...]  # A dynamic axis is None.

# What the FlatBuffer's accessors, NumPy and Python raise for offsets, lengths and shapes that make no sense.
DAMAGE = (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Quantization:
    """A level stands for `scale * (level - zero)`. Both arrays are scalars, or broadcast along one axis."""

    scale: Array
    zero: Array


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: np.dtype[Any]
    shape: Extents
    has_rank: bool  # Without it, an empty shape may be one that the converter did not know.
    quantization: Quantization | None
    array: Array | None
    is_variable: bool


@dataclass(frozen=True, eq=False)
class Operator:
    type: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]  # By the schema's own names, such as `stride_w`.
    custom_options: bytes


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]
