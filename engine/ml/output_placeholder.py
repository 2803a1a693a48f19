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
    """The form in which an `OutputPlaceholder` gives its result. The names also work as strings in lower case."""

    DATA = "data"
    """The result is read back into a NumPy array, `OutputPlaceholder.data`."""
    TEXTURE = "texture"
    """The result is drawn as a picture into `OutputPlaceholder.texture`."""
    TENSOR = "tensor"
    """The result stays on the model's device, as `OutputPlaceholder.tensor`."""


@dataclass(eq=False)
class OutputPlaceholder(Placeholder):
    """Holds the settings and the latest result of one output of an `MLComponent`.

    The result changes only when a run ends. For a texture, `shape` sets its size. In the other modes a shape is only
    checked against the model.
    """

    _: KW_ONLY
    mode: OutputMode = OutputMode.DATA
    """Whether the result comes as `data`, as a `texture` or as a `tensor`. It applies at the next build."""
    transformer: Transformer | InverseTransformer | None = None
    """How the result is placed in its texture. `Transformer.inverse` lays it back over the input's picture."""
    texture_dtype: Literal["f1", "f2", "f4"] = "f1"
    """The texture's type. "f1" is 8 bits from 0 to 1, "f2" is half floats, and "f4" is floats."""
    follow: bool | str = False
    """Whether the texture is moved, in every frame, to where the input's picture is now.

    Give an input's name to say which picture it follows.
    """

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
        """The latest result as a NumPy array, in the mode `OutputMode.DATA`.

        Later runs write into the same array, unless the output's shape can change. Copy it to keep it.
        """
        contents: Array = self._contents(OutputMode.DATA)  # type: ignore[assignment]
        return contents

    @data.setter
    def data(self, value: Array) -> None:
        if value is not self.data:
            raise ReadOnlyError("An output's data cannot be replaced.")

    @property
    def texture(self) -> moderngl.Texture:
        """The latest result as an RGBA texture, in the mode `OutputMode.TEXTURE`.

        It is the same object until the next build.
        """
        contents: moderngl.Texture = self._contents(OutputMode.TEXTURE)  # type: ignore[assignment]
        return contents

    @property
    def tensor(self) -> Tensor:
        """The latest result as a tensor on the model's device, in the mode `OutputMode.TENSOR`.

        It is the same object until the next build.
        """
        contents: Tensor = self._contents(OutputMode.TENSOR)  # type: ignore[assignment]
        return contents

    def _contents(self, mode: OutputMode) -> object:
        if self._built_port().mode != mode:
            raise StateError(f"The output {name_of(self)!r} has no {mode}. Build it with mode=OutputMode.{mode.name}.")
        return self._link.port.contents
