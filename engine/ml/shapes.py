"""Working out a placeholder's tensor shape and layout from what the model declares."""

from framefit.engine.ml.placeholders import InputPlaceholder, Placeholder
from framefit.inference import InputError, TensorInfo
from framefit.inference.embedding import Layout, Shape, fits

_LAYOUTS: tuple[Layout, ...] = ("NCHW", "NHWC")


def input_shape(info: TensorInfo, placeholder: InputPlaceholder) -> tuple[Shape, Layout | None]:
    """The layout is None if nothing has settled it yet."""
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
