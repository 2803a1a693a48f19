"""Chained builders for placeholders and transformers, for those who know Lens Studio."""

from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

from framefit.engine.core.samples import SampleSource
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.ml.transformer import InverseTransformer, Transformer
from framefit.engine.rendering.color import Color

T = TypeVar("T")


class _Builder(Generic[T]):
    def __init__(self, makes: type[T]) -> None:
        self._makes = makes
        self._settings: dict[str, Any] = {}

    def build(self) -> T:
        """Make a new object with the settings that have been given so far."""
        return self._makes(**self._settings)

    def _set(self, **settings: Any) -> Self:
        self._settings |= settings
        return self


class _PlaceholderBuilder(_Builder[T]):
    def set_name(self, name: str) -> Self:
        """Set `name`, which is the model's name for this input or output."""
        return self._set(name=name)

    def set_shape(self, shape: tuple[int, int, int]) -> Self:
        """Set `shape`, which is a picture's (width, height, channels)."""
        return self._set(shape=shape)

    def set_tensor_shape(self, shape: Sequence[int]) -> Self:
        """Set `tensor_shape`, which is the whole shape in the model's own order."""
        return self._set(tensor_shape=shape)

    def set_layout(self, layout: str) -> Self:
        """Set `layout` to "NCHW" or "NHWC"."""
        return self._set(layout=layout)

    def set_transformer(self, transformer: Transformer | InverseTransformer) -> Self:
        """Set `transformer`, which crops, turns and fits the picture."""
        return self._set(transformer=transformer)

    def set_scale(self, scale: float | Sequence[float]) -> Self:
        """Set `scale`, by which a picture's values are multiplied."""
        return self._set(scale=scale)

    def set_bias(self, bias: float | Sequence[float]) -> Self:
        """Set `bias`, which is added to a picture's values after `scale`."""
        return self._set(bias=bias)

    def set_origin(self, origin: str) -> Self:
        """Set `origin`, the place of the texture's first row, to "bottom_left" or "top_left"."""
        return self._set(origin=origin)

    def set_channel_order(self, order: str) -> Self:
        """Set `channel_order`, such as "BGR"."""
        return self._set(channel_order=order)

    def set_color_space(self, space: str) -> Self:
        """Set `color_space` to "stored", "linear" or "srgb"."""
        return self._set(color_space=space)

    def set_filter(self, name: str) -> Self:
        """Set `filter` to "linear" or "nearest"."""
        return self._set(filter=name)


class InputBuilder(_PlaceholderBuilder[InputPlaceholder]):
    """Makes an `InputPlaceholder` by chained calls, as in `InputBuilder().set_name("image").build()`."""

    def __init__(self) -> None:
        super().__init__(InputPlaceholder)

    def set_capture(self, capture: bool) -> Self:
        """Set `InputPlaceholder.capture`, which keeps the picture that made the current outputs."""
        return self._set(capture=capture)

    def set_follow(self, follow: bool) -> Self:
        """Set `InputPlaceholder.follow`, which keeps track of how the picture moves."""
        return self._set(follow=follow)

    def set_constant(self, value: Any) -> Self:
        """Set `InputPlaceholder.constant`, which fixes the input's value."""
        return self._set(constant=value)

    def set_state(self, output: str) -> Self:
        """Set `InputPlaceholder.state`, which names the output that is fed back to this input."""
        return self._set(state=output)

    def set_resizable(self, resizable: bool) -> Self:
        """Set `InputPlaceholder.resizable`, which lets runs have smaller shapes."""
        return self._set(resizable=resizable)

    def set_stream(self, source: SampleSource, hop: int | None = None) -> Self:
        """Set `InputPlaceholder.stream` and `InputPlaceholder.hop`, which feed the input with sound."""
        return self._set(stream=source, hop=hop)


class OutputBuilder(_PlaceholderBuilder[OutputPlaceholder]):
    """Makes an `OutputPlaceholder` by chained calls, as in `OutputBuilder().set_name("mask").build()`."""

    def __init__(self) -> None:
        super().__init__(OutputPlaceholder)

    def set_mode(self, mode: OutputMode) -> Self:
        """Set `OutputPlaceholder.mode`, which chooses an array, a texture or a tensor."""
        return self._set(mode=mode)

    def set_follow(self, follow: bool | str) -> Self:
        """Set `OutputPlaceholder.follow`, which moves a late result with its picture."""
        return self._set(follow=follow)

    def set_texture_dtype(self, dtype: str) -> Self:
        """Set `OutputPlaceholder.texture_dtype` to "f1", "f2" or "f4"."""
        return self._set(texture_dtype=dtype)


class TransformerBuilder(_Builder[Transformer]):
    """Makes a `Transformer` by chained calls, as in `TransformerBuilder().set_stretch(False).build()`."""

    def __init__(self) -> None:
        super().__init__(Transformer)

    def set_crop(self, crop: tuple[float, float, float, float]) -> Self:
        """Set `Transformer.crop`, which is (left, top, width, height) in fractions of the picture."""
        return self._set(crop=crop)

    def set_angle(self, degrees: float) -> Self:
        """Set `Transformer.angle`, by which the crop is turned clockwise."""
        return self._set(angle=degrees)

    def set_quarter_turns(self, turns: int) -> Self:
        """Set `Transformer.quarter_turns`, by which the picture is turned clockwise."""
        return self._set(quarter_turns=turns)

    def set_flip_x(self, flip: bool) -> Self:
        """Set `Transformer.flip_x`, which swaps left and right."""
        return self._set(flip_x=flip)

    def set_flip_y(self, flip: bool) -> Self:
        """Set `Transformer.flip_y`, which swaps top and bottom."""
        return self._set(flip_y=flip)

    def set_stretch(self, stretch: bool) -> Self:
        """Set `Transformer.stretch`. Without it, the picture keeps its proportions."""
        return self._set(stretch=stretch)

    def set_horizontal_alignment(self, alignment: str) -> Self:
        """Set `Transformer.horizontal_alignment` to "left", "center" or "right"."""
        return self._set(horizontal_alignment=alignment)

    def set_vertical_alignment(self, alignment: str) -> Self:
        """Set `Transformer.vertical_alignment` to "top", "center" or "bottom"."""
        return self._set(vertical_alignment=alignment)

    def set_fill_color(self, color: Color) -> Self:
        """Set `Transformer.fill_color`, which fills the room that the picture leaves."""
        return self._set(fill_color=color)
