"""What a script sees of a model's inputs, and what its outputs have in common with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, Literal

import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefit.engine.core.samples import SampleSource
from framefit.engine.ml.settings import ReadOnlyError, check_assignable, check_spelling
from framefit.engine.ml.transformer import Transformer
from framefit.inference import InputError, StateError, Tensor, TextureTransform
from framefit.inference.embedding import Array, Layout, check_texture, checked_flag, checked_shape

_TEXTURE_SETTINGS = ("scale", "bias", "origin", "channel_order", "color_space", "filter")


@dataclass
class Link:
    """What joins a placeholder to the engine."""

    port: Any = None  # Its InputPort or OutputPort, while its component is built.
    followed: Any = None  # An input's FollowedInput, for as long.
    source: moderngl.Texture | Tensor | None = None
    is_waiting: bool = False  # A scene file has named a source that has no texture yet, so no scheduled run starts.
    name: str | None = None  # This is the model's name for it, from the latest build.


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

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignable(self, name)
        check_spelling(self, name)
        self._check(name, value)
        super().__setattr__(name, value)

    def _check(self, name: str, value: Any) -> None:
        if name in _TEXTURE_SETTINGS or (name == "layout" and value is not None):
            TextureTransform(**{name: value})
        elif name == "name" and not isinstance(value, str | Integral | None):
            raise InputError(f"name is that of one of the model's inputs or outputs, not {value!r}.")
        elif name in ("shape", "tensor_shape") and value is not None:
            try:
                extents = checked_shape(value)
            except InputError as error:
                raise InputError(f"{name} cannot be {value!r}. {error}") from None
            if name == "shape" and (len(extents) != 3 or 0 in extents):
                raise InputError(f"shape is a picture's (width, height, channels), not {value}. See tensor_shape.")

    def _built_port(self) -> Any:
        if self._link.port is None:
            raise StateError(f"The placeholder {name_of(self)!r} has no contents until its component is built.")
        return self._link.port


def texture_transform(placeholder: Placeholder, layout: Layout) -> TextureTransform:
    return TextureTransform(layout=layout, **{name: getattr(placeholder, name) for name in _TEXTURE_SETTINGS})


def _holds_numbers(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


def link_of(placeholder: Placeholder) -> Link:
    return placeholder._link  # noqa: SLF001


def name_of(placeholder: Placeholder) -> str:
    """For messages. A placeholder with no name of its own goes by the model's."""
    return placeholder.name if isinstance(placeholder.name, str) else link_of(placeholder).name or "the first"


def is_built(placeholder: Placeholder) -> bool:
    return link_of(placeholder).port is not None


@dataclass(eq=False)
class InputPlaceholder(Placeholder):
    """A run reads the texture or tensor that was assigned last, or `data` if there is none."""

    _: KW_ONLY
    transformer: Transformer | None = None
    capture: bool = False  # Keep a copy of each run's texture, as `captured_texture`.
    constant: Any = None  # A number or an array, which is fixed when the model is built.
    state: str | None = None  # Each run reads what the last finished one wrote to the output of this name.
    resizable: bool = False  # The shape that is given is then the largest.
    follow: bool = False  # Keep track of how the texture moves, for `follow_points` and `follow_boxes`.
    stream: SampleSource | None = None  # Each run reads the next window of this source's sound.
    hop: int | None = None  # A window ends so many samples after the last. None is a whole window.

    def _check(self, name: str, value: Any) -> None:
        super()._check(name, value)
        if name in ("capture", "follow", "resizable"):
            checked_flag(name, value)
        elif name == "state" and not isinstance(value, str | None):
            raise InputError(f"state is the name of one of the model's outputs, not {value!r}.")
        elif name == "stream" and not isinstance(value, SampleSource | None):
            raise InputError(f"stream is an AudioSource or a MicrophoneSource, not {value!r:.80}.")
        elif name == "hop" and value is not None and not (isinstance(value, Integral) and int(value) > 0):
            raise InputError(f"hop is a whole number of samples, from 1 up, not {value!r}.")
        elif name == "constant" and value is not None and not _holds_numbers(value):
            raise InputError(f"constant is a number or an array of numbers, not {value!r}.")
        elif name == "transformer" and not isinstance(value, Transformer | None):
            raise InputError(f"An input's transformer is a Transformer or None, not {value!r}.")

    @property
    def data(self) -> Array:
        """An array in the model's shape. Write into it: `input.data[...] = values`."""
        if not self._built_port().has_data:
            raise StateError(f"The input {name_of(self)!r} is a state, and has no data. Read its output instead.")
        data: Array = self._link.port.data
        return data

    @data.setter
    def data(self, value: Array) -> None:
        if self._link.port is None or value is not self._link.port.data:  # `input.data *= 2` assigns it to itself.
            raise ReadOnlyError("data cannot be replaced. Write into it: data[...] = values.")

    @property
    def current_shape(self) -> tuple[int, ...]:
        """The shape of the tensor that the next run will read. For a state that grows, it tells how much is held."""
        shape: tuple[int, ...] = self._built_port().shape
        return shape

    @property
    def backlog(self) -> int:
        """The windows of its stream that are ready and have not been run, with any that is running."""
        return int(self._stream_port().listener.backlog) if is_built(self) else 0

    @property
    def dropped(self) -> int:
        """The windows that were lost because the model fell too far behind a microphone."""
        return int(self._stream_port().listener.dropped) if is_built(self) else 0

    @property
    def stream_seconds(self) -> float | None:
        """Where in its stream the window that made the current outputs ends. None before the first."""
        return self._stream_port().seconds if is_built(self) else None

    @property
    def is_finished(self) -> bool:
        """Whether its stream has ended, and every window has been run."""
        return is_built(self) and self._stream_port().listener.source.is_finished and not self.backlog

    def resize(self, shape: Sequence[int]) -> None:
        """From the next run on. `data` becomes an array of that shape, with what fits of the old one, and zeros."""
        self._built_port().resize(checked_shape(shape))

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

    def follow_points(self, points: ArrayLike) -> NDArray[np.float64]:
        """From (..., xy) in the picture that made the current outputs to the picture now. Asking turns `follow` on.

        Both are in fractions from the top left, and what has been lost is NaN. It never waits for the GPU.
        """
        return self._follow(points, 2)

    def follow_boxes(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """The same for rows of left, top, right and bottom. Each box goes with the thing that it holds."""
        return self._follow(boxes, 4)

    def _follow(self, places: ArrayLike, columns: int) -> NDArray[np.float64]:
        self._built_port()
        moved: NDArray[np.float64] = self._link.followed.follow(places, columns)
        self.follow = True
        return moved

    def _stream_port(self) -> Any:
        if not hasattr(self._link.port, "listener"):
            raise StateError(f"The input {name_of(self)!r} was not built with a stream.")
        return self._link.port

    def _assign(self, source: moderngl.Texture | Tensor | None) -> None:
        if self._link.port is not None:
            self._link.port.accept(source)
        self._link.source = source
