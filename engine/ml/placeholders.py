"""What a script sees of a model's inputs, and what its outputs have in common with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    on_wish: Callable[[], object] = bool  # It is called when `follow` or the texture has changed.
    source: moderngl.Texture | Tensor | None = None
    is_waiting: bool = False  # A scene file has named a source that has no texture yet, so no scheduled run starts.
    name: str | None = None  # This is the model's name for it, from the latest build.


@dataclass(eq=False)
class Placeholder:
    """The settings that inputs and outputs share. Those from `scale` on apply only to textures."""

    name: str | None = None
    """The model's name for it. None means the model's first input or output."""
    shape: tuple[int, int, int] | None = None
    """The (width, height, channels) of a picture. An input of dynamic size needs this or `tensor_shape`."""
    _: KW_ONLY
    tensor_shape: Sequence[int] | None = None
    """The whole shape in the model's own order, for a tensor that need not be a picture."""
    layout: Layout | None = None
    """"NCHW" or "NHWC". None works it out from the model."""
    scale: float | Sequence[float] = 1.0
    """On the way from a texture or to one, each value becomes value × scale + bias.

    A texture's values are from 0 to 1. Give one number, or one for each channel.
    """
    bias: float | Sequence[float] = 0.0
    """What is added after `scale`. Give one number, or one for each channel."""
    origin: Literal["bottom_left", "top_left"] = "bottom_left"
    """Where the texture's first row lies. Use "top_left" for one that you uploaded from Pillow or OpenCV."""
    channel_order: str = "RGBA"
    """The colour that each of the model's channels holds, such as "BGR"."""
    color_space: Literal["stored", "linear", "srgb"] = "stored"
    """The colours that the model works in. "stored" converts nothing, and "linear" suits an sRGB texture."""
    filter: Literal["linear", "nearest"] = "linear"
    """How the picture is resampled. "linear" blends four pixels, and "nearest" takes one."""
    _link: Link = field(default_factory=Link, init=False, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignable(self, name)
        check_spelling(self, name)
        self._check(name, value)
        is_wish = name in ("follow", "texture") and "_link" in vars(self) and value is not getattr(self, name)
        super().__setattr__(name, value)
        if is_wish:
            self._link.on_wish()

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
    """Holds the settings and the contents of one input of an `MLComponent`.

    When a run starts, it reads the `texture` or `tensor` that was assigned last, or `data` if there is neither.
    """

    _: KW_ONLY
    transformer: Transformer | None = None
    """How the texture is cropped, turned and fitted into the input. None stretches the whole picture."""
    capture: bool = False
    """Whether to keep a copy of each run's texture, as `captured_texture`."""
    constant: Any = None
    """A number or an array that is fixed when the model is built, so that it may decide shapes and branches."""
    state: str | None = None
    """The name of an output. Each run then reads what the last finished run wrote there, starting from zeros."""
    resizable: bool = False
    """Whether `resize` can change the shape between runs. The shape that is given at first is the largest."""
    follow: bool = False
    """Whether to keep track of how the texture moves, for `follow_points` and `follow_boxes`."""
    stream: SampleSource | None = None
    """An `AudioSource` or a `MicrophoneSource`. Each run then reads the next window of its sound."""
    hop: int | None = None
    """How many samples each window of the `stream` ends after the last. None means a whole window."""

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
        """A NumPy array in the input's shape. Write into it, as in `input.data[...] = values`."""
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
        """How many windows of its stream are ready and have not been run, counting one that is running."""
        return int(self._stream_port().listener.backlog) if is_built(self) else 0

    @property
    def dropped(self) -> int:
        """How many windows were lost because the model fell too far behind a microphone."""
        return int(self._stream_port().listener.dropped) if is_built(self) else 0

    @property
    def stream_seconds(self) -> float | None:
        """Where the window that made the current outputs ends, in seconds from when this model began to listen.

        It is None before the first result.
        """
        return self._stream_port().seconds if is_built(self) else None

    @property
    def is_finished(self) -> bool:
        """Whether its stream has ended, and every window has been run."""
        return is_built(self) and self._stream_port().listener.source.is_finished and not self.backlog

    def resize(self, shape: Sequence[int]) -> None:
        """Change the shape of a `resizable` input, from the next run on.

        `data` becomes a new array of that shape. It holds what fits of the old one, and zeros elsewhere.
        """
        self._built_port().resize(checked_shape(shape))

    @property
    def texture(self) -> moderngl.Texture | None:
        """The moderngl texture that runs read, or None. Assigning one replaces `tensor`."""
        return None if isinstance(self._link.source, Tensor) else self._link.source

    @texture.setter
    def texture(self, value: moderngl.Texture | None) -> None:
        if value is not None:
            check_texture(value)
        self._assign(value)

    @property
    def tensor(self) -> Tensor | None:
        """The tensor that runs read, or None. Assigning one replaces `texture`."""
        return self._link.source if isinstance(self._link.source, Tensor) else None

    @tensor.setter
    def tensor(self, value: Tensor | None) -> None:
        if not isinstance(value, Tensor | None):
            raise InputError(f"tensor takes a Tensor, not a {type(value).__name__}. Write an array into data.")
        self._assign(value)

    @property
    def captured_texture(self) -> moderngl.Texture | None:
        """The picture that made the current outputs.

        Reading this turns `capture` on, and it is None until a run has ended with that on.
        """
        self.capture = True
        return None if self._link.port is None else self._link.port.captured_texture

    @property
    def captured_transformer(self) -> Transformer | None:
        """The transformer as it was for the run that made the current outputs."""
        return None if self._link.port is None else self._link.port.captured_transformer

    def follow_points(self, points: ArrayLike) -> NDArray[np.float64]:
        """Move points from the picture that made the current outputs to where they are in the picture now.

        The last axis holds x and y, in fractions from the top left. A point that has been lost is NaN. This turns
        `follow` on, and never waits for the GPU.
        """
        return self._follow(points, 2)

    def follow_boxes(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """Move boxes as `follow_points` moves points. Each box goes with the thing that it holds.

        A box is a row of left, top, right and bottom.
        """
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
