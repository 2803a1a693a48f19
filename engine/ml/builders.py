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
        return self._makes(**self._settings)

    def _set(self, **settings: Any) -> Self:
        self._settings |= settings
        return self


class _PlaceholderBuilder(_Builder[T]):
    def set_name(self, name: str) -> Self:
        return self._set(name=name)

    def set_shape(self, shape: tuple[int, int, int]) -> Self:
        return self._set(shape=shape)

    def set_tensor_shape(self, shape: Sequence[int]) -> Self:
        return self._set(tensor_shape=shape)

    def set_layout(self, layout: str) -> Self:
        return self._set(layout=layout)

    def set_transformer(self, transformer: Transformer | InverseTransformer) -> Self:
        return self._set(transformer=transformer)

    def set_scale(self, scale: float | Sequence[float]) -> Self:
        return self._set(scale=scale)

    def set_bias(self, bias: float | Sequence[float]) -> Self:
        return self._set(bias=bias)

    def set_origin(self, origin: str) -> Self:
        return self._set(origin=origin)

    def set_channel_order(self, order: str) -> Self:
        return self._set(channel_order=order)

    def set_color_space(self, space: str) -> Self:
        return self._set(color_space=space)

    def set_filter(self, name: str) -> Self:
        return self._set(filter=name)


class InputBuilder(_PlaceholderBuilder[InputPlaceholder]):
    def __init__(self) -> None:
        super().__init__(InputPlaceholder)

    def set_capture(self, capture: bool) -> Self:
        return self._set(capture=capture)

    def set_follow(self, follow: bool) -> Self:
        return self._set(follow=follow)

    def set_constant(self, value: Any) -> Self:
        return self._set(constant=value)

    def set_state(self, output: str) -> Self:
        return self._set(state=output)

    def set_resizable(self, resizable: bool) -> Self:
        return self._set(resizable=resizable)

    def set_stream(self, source: SampleSource, hop: int | None = None) -> Self:
        return self._set(stream=source, hop=hop)


class OutputBuilder(_PlaceholderBuilder[OutputPlaceholder]):
    def __init__(self) -> None:
        super().__init__(OutputPlaceholder)

    def set_mode(self, mode: OutputMode) -> Self:
        return self._set(mode=mode)

    def set_follow(self, follow: bool | str) -> Self:
        return self._set(follow=follow)

    def set_texture_dtype(self, dtype: str) -> Self:
        return self._set(texture_dtype=dtype)


class TransformerBuilder(_Builder[Transformer]):
    def __init__(self) -> None:
        super().__init__(Transformer)

    def set_crop(self, crop: tuple[float, float, float, float]) -> Self:
        return self._set(crop=crop)

    def set_angle(self, degrees: float) -> Self:
        return self._set(angle=degrees)

    def set_quarter_turns(self, turns: int) -> Self:
        return self._set(quarter_turns=turns)

    def set_flip_x(self, flip: bool) -> Self:
        return self._set(flip_x=flip)

    def set_flip_y(self, flip: bool) -> Self:
        return self._set(flip_y=flip)

    def set_stretch(self, stretch: bool) -> Self:
        return self._set(stretch=stretch)

    def set_horizontal_alignment(self, alignment: str) -> Self:
        return self._set(horizontal_alignment=alignment)

    def set_vertical_alignment(self, alignment: str) -> Self:
        return self._set(vertical_alignment=alignment)

    def set_fill_color(self, color: Color) -> Self:
        return self._set(fill_color=color)
