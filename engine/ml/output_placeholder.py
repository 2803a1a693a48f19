"""What a script sees of a model's outputs."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import Any, Literal

import moderngl
import numpy as np

from framefit.engine.ml.placeholders import Placeholder, name_of
from framefit.engine.ml.settings import ReadOnlyError
from framefit.engine.ml.transformer import InverseTransformer, Transformer
from framefit.inference import InputError, StateError, Tensor
from framefit.inference.embedding import Array, check_choice


class OutputMode(StrEnum):
    DATA = "data"
    TEXTURE = "texture"
    TENSOR = "tensor"


@dataclass(eq=False)
class OutputPlaceholder(Placeholder):
    """In `TEXTURE` mode, `shape` sets the size of the texture. Otherwise a shape is only checked against the model."""

    _: KW_ONLY
    mode: OutputMode = OutputMode.DATA
    transformer: Transformer | InverseTransformer | None = None
    texture_dtype: Literal["f1", "f2", "f4"] = "f1"  # moderngl's names: 8 bits from 0 to 1, half floats, floats.
    follow: bool | str = False  # The texture moves with the picture of the input, which this can also name.

    def _check(self, name: str, value: Any) -> None:
        super()._check(name, value)
        if name == "mode":
            check_choice(name, value, *OutputMode)
        elif name == "follow" and not (isinstance(value, bool | np.bool_) or (isinstance(value, str) and value)):
            raise InputError(f"follow is True, False or the name of one of the model's inputs, not {value!r}.")
        elif name == "texture_dtype":
            check_choice(name, value, "f1", "f2", "f4")
        elif name == "transformer" and not isinstance(value, Transformer | InverseTransformer | None):
            raise InputError(f"An output's transformer is a Transformer, its inverse() or None, not {value!r}.")

    @property
    def data(self) -> Array:
        contents: Array = self._contents(OutputMode.DATA)  # type: ignore[assignment]
        return contents

    @data.setter
    def data(self, value: Array) -> None:
        if value is not self.data:
            raise ReadOnlyError("An output's data cannot be replaced.")

    @property
    def texture(self) -> moderngl.Texture:
        contents: moderngl.Texture = self._contents(OutputMode.TEXTURE)  # type: ignore[assignment]
        return contents

    @property
    def tensor(self) -> Tensor:
        contents: Tensor = self._contents(OutputMode.TENSOR)  # type: ignore[assignment]
        return contents

    def _contents(self, mode: OutputMode) -> object:
        if self._built_port().mode != mode:
            raise StateError(f"The output {name_of(self)!r} has no {mode}. Build it with mode=OutputMode.{mode.name}.")
        return self._link.port.contents
