"""The primitive behind a kernel of the user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.graph.value import Primitive, Value


@dataclass(frozen=True, eq=False)
class Custom(Primitive):
    name: str
    source: str
    input_names: tuple[str, ...]
    attributes: Mapping[str, Any]
    shape: Shape
    operations_each: int
    cpu: Callable[..., Array] | None

    def evaluate(self, *arrays: Array) -> Array:
        if self.cpu is None:
            raise ModelError(f"{self.name} has only a GLSL kernel, which cannot run here. Register it with cpu=.")
        # Copies, since the arrays may be weights or other layers' results.
        result = np.asarray(self.cpu(*(each.copy() for each in arrays), **self.attributes))
        if result.shape != self.shape:
            raise ModelError(f"The cpu function of {self.name} gave the shape {result.shape}, not {self.shape}.")
        return result

    def operations(self, value: Value) -> int:
        return value.size * self.operations_each

    @property
    def label(self) -> str:
        return f"custom {self.name}"
