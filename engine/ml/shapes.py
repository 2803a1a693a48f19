"""Working out a placeholder's tensor shape and layout from what the model declares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from framefit.engine.ml.placeholders import InputPlaceholder, Placeholder
from framefit.inference import InputError, TensorInfo
from framefit.inference.embedding import Layout, Shape, fits

_LAYOUTS: tuple[Layout, ...] = ("NCHW", "NHWC")


def input_shapes(
    infos: Sequence[TensorInfo], placeholders: Sequence[InputPlaceholder]
) -> list[tuple[Shape, Layout | None]]:
    """A layout is None if nothing has settled it yet. A picture's open batch axis is 1, in every input that has it."""
    pairs = list(zip(infos, placeholders, strict=True))
    batches = {_batch_name(info): 1 for info, given in pairs if given.shape or _is_batch_of_pictures(info, given)}
    batches |= {_batch_name(info): given.tensor_shape[0] for info, given in pairs if _has_extents(given.tensor_shape)}
    shapes = []
    for info, given in pairs:
        is_unsized = given.shape is None and given.tensor_shape is None
        if is_unsized and info.shape and not isinstance(info.shape[0], int) and _batch_name(info) in batches:
            info = replace(info, shape=(batches[_batch_name(info)], *info.shape[1:]))
        shapes.append(_input_shape(info, given))
    return shapes


def _has_extents(shape: Sequence[int] | None) -> TypeGuard[Sequence[int]]:
    return shape is not None and len(shape) > 0


def _batch_name(info: TensorInfo) -> object:
    """Inputs share a first axis only if it has a name."""
    return info.shape[0] if info.shape and isinstance(info.shape[0], str) else info


def _is_batch_of_pictures(info: TensorInfo, placeholder: InputPlaceholder) -> bool:
    """A texture may also come after loading, so a shape that has a picture's channels is enough."""
    shape = info.shape or ()
    if placeholder.texture is not None:
        return len(shape) in (3, 4)
    return len(shape) == 4 and any(shape[_channel_axis(layout)] in range(1, 5) for layout in _LAYOUTS)


def _input_shape(info: TensorInfo, placeholder: InputPlaceholder) -> tuple[Shape, Layout | None]:
    if placeholder.tensor_shape is not None:
        shape = tuple(placeholder.tensor_shape)
        if placeholder.shape is not None:
            raise InputError(f"The input {info.name!r} has both a shape and a tensor_shape. Give one.")
        if not fits(info, shape):
            raise InputError(f"The tensor_shape {shape} does not fit the input {info}.")
        return shape, placeholder.layout
    if placeholder.shape is not None:
        return picture_shape(info, placeholder)
    if info.fixed_shape is None:
        axes = [repr(axis or index) for index, axis in enumerate(info.shape or ()) if not isinstance(axis, int)]
        unset = f"the dynamic axis {' and '.join(axes)}" if axes else "a dynamic rank"
        raise InputError(f"The input {info} has {unset}. Give it an InputPlaceholder with a shape or a tensor_shape.")
    return info.fixed_shape, placeholder.layout


def picture_shape(info: TensorInfo, placeholder: Placeholder) -> tuple[Shape, Layout]:
    assert placeholder.shape is not None
    width, height, channels = placeholder.shape
    rank = 4 if info.shape is None else len(info.shape)
    shapes: dict[Layout, Shape] = {"NCHW": (1, channels, height, width), "NHWC": (1, height, width, channels)}
    if channels == 1 and rank == 2:
        shapes = {placeholder.layout or "NCHW": (height, width)}
    found = {layout: shape[-max(3, rank) :] for layout, shape in shapes.items() if placeholder.layout in (None, layout)}
    found = {layout: shape for layout, shape in found.items() if fits(info, shape)}
    if not found:
        raise InputError(f"A picture of {width}×{height} with {channels} channel(s) does not fit {info}.")
    if len(found) > 1:  # A model fixes its channels more often than its size.
        declared = info.shape or (None,) * 4
        found = {layout: s for layout, s in found.items() if isinstance(declared[_channel_axis(layout)], int)}
    if len(found) != 1:
        raise _unclear(info)
    layout, shape = found.popitem()
    return shape, layout


def layout_of(name: str, shape: Shape, channels: int | None = None) -> Layout:
    """The layout in which a tensor is a picture, where only one is."""
    if len(shape) == 2:
        return "NCHW"
    counts = range(1, 5) if channels is None else [channels]
    found = [layout for layout in _LAYOUTS if len(shape) in (3, 4) and shape[_channel_axis(layout)] in counts]
    if not found:
        raise InputError(
            f"{name!r} has the shape {list(shape)}, which is no picture of {channels or '1 to 4'} channel(s)."
        )
    if len(found) > 1:
        raise _unclear(f"{name!r} {list(shape)}")
    return found[0]


def _channel_axis(layout: Layout) -> int:
    return -3 if layout == "NCHW" else -1


def _unclear(what: object) -> InputError:
    return InputError(f"{what} could have its channels first or last. Set its placeholder's layout to NCHW or NHWC.")
