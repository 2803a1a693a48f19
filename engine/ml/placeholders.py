"""What a script sees of a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, Literal

import moderngl

from framefit.engine.ml.transformer import InverseTransformer, Transformer
from framefit.inference import InputError, StateError, Tensor, TextureTransform
from framefit.inference.embedding import Array, Layout, check_choice, check_texture, checked_shape


class OutputMode(StrEnum):
    DATA = "data"
    TEXTURE = "texture"
    TENSOR = "tensor"


class _ReadOnly(InputError, AttributeError):
    pass


@dataclass
class Link:
    """What joins a placeholder to the engine."""

    port: Any = None  # Its InputPort or OutputPort, while its component is built.
    source: moderngl.Texture | Tensor | None = None


@dataclass(eq=False)
class Placeholder:
    """With no name it is the model's first. The settings from `scale` on are a `TextureTransform`'s, for textures."""

    name: str | None = None
    shape: tuple[int, int, int] | None = None  # Of a picture: width, height and channels.
    _: KW_ONLY
    tensor_shape: Sequence[int] | None = None
    layout: Layout | None = None  # None works it out from the model.
    scale: float | Sequence[float] = 1.0
    bias: float | Sequence[float] = 0.0
    origin: Literal["bottom_left", "top_left"] = "bottom_left"
    channel_order: str = "RGBA"
    color_space: Literal["stored", "linear", "srgb"] = "stored"
    filter: Literal["linear", "nearest"] = "linear"
    _link: Link = field(default_factory=Link, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.shape is not None and (len(checked_shape(self.shape)) != 3 or 0 in self.shape):
            raise InputError(f"shape is a picture's (width, height, channels), not {self.shape}. See tensor_shape.")
        if self.tensor_shape is not None:
            checked_shape(self.tensor_shape)
        texture_transform(self, self.layout or "NCHW")

    def _built_port(self) -> Any:
        if self._link.port is None:
            raise StateError(f"The placeholder {self.name!r} has no contents until its component is built.")
        return self._link.port


def texture_transform(placeholder: Placeholder, layout: Layout) -> TextureTransform:
    settings = ("scale", "bias", "origin", "channel_order", "color_space", "filter")
    return TextureTransform(layout=layout, **{name: getattr(placeholder, name) for name in settings})


def link_of(placeholder: Placeholder) -> Link:
    return placeholder._link  # noqa: SLF001


def is_built(placeholder: Placeholder) -> bool:
    return link_of(placeholder).port is not None


@dataclass(eq=False)
class InputPlaceholder(Placeholder):
    """A run reads the texture or tensor that was assigned last, or `data` if there is none."""

    _: KW_ONLY
    transformer: Transformer | None = None
    capture: bool = False  # Keep a copy of each run's texture, as `captured_texture`.

    @property
    def data(self) -> Array:
        """An array in the model's shape. Write into it: `input.data[...] = values`."""
        data: Array = self._built_port().data
        return data

    @data.setter
    def data(self, value: Array) -> None:
        if self._link.port is None or value is not self._link.port.data:  # `input.data *= 2` assigns it to itself.
            raise _ReadOnly("data cannot be replaced. Write into it: data[...] = values.")

    @property
    def texture(self) -> moderngl.Texture | None:
        return None if isinstance(self._link.source, Tensor) else self._link.source

    @texture.setter
    def texture(self, value: moderngl.Texture | None) -> None:
        if value is not None:
            check_texture(value)
        self._assign(value)

    @property
    def tensor(self) -> Tensor | None:
        return self._link.source if isinstance(self._link.source, Tensor) else None

    @tensor.setter
    def tensor(self, value: Tensor | None) -> None:
        if not isinstance(value, Tensor | None):
            raise InputError(f"tensor takes a Tensor, not a {type(value).__name__}. Write an array into data.")
        self._assign(value)

    @property
    def captured_texture(self) -> moderngl.Texture | None:
        """The picture that made the current outputs. Asking turns `capture` on. None until a run has used it."""
        self.capture = True
        return None if self._link.port is None else self._link.port.captured_texture

    @property
    def captured_transformer(self) -> Transformer | None:
        """The transformer as it was for the run that made the current outputs."""
        return None if self._link.port is None else self._link.port.captured_transformer

    def _assign(self, source: moderngl.Texture | Tensor | None) -> None:
        if self._link.port is not None:
            self._link.port.accept(source)
        self._link.source = source


@dataclass(eq=False)
class OutputPlaceholder(Placeholder):
    """In `TEXTURE` mode, `shape` sets the size of the texture. Otherwise a shape is only checked against the model."""

    _: KW_ONLY
    mode: OutputMode = OutputMode.DATA
    transformer: Transformer | InverseTransformer | None = None
    texture_dtype: Literal["f1", "f2", "f4"] = "f1"  # moderngl's names: 8 bits from 0 to 1, half floats, floats.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("mode", self.mode, *OutputMode)
        check_choice("texture_dtype", self.texture_dtype, "f1", "f2", "f4")

    @property
    def data(self) -> Array:
        contents: Array = self._contents(OutputMode.DATA)  # type: ignore[assignment]
        return contents

    @data.setter
    def data(self, value: Array) -> None:
        if value is not self.data:
            raise _ReadOnly("An output's data cannot be replaced.")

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
            raise StateError(f"The output {self.name!r} has no {mode}. Build it with mode=OutputMode.{mode.name}.")
        return self._link.port.contents
