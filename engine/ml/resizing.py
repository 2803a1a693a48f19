"""Which shapes a resizable input may have, and which shape a state starts with."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.ml.shapes import picture_shape
from framefit.inference import InputError, Model
from framefit.inference.embedding import Largest, Layout, Shape


def largest_of(model: Model, shapes: Sequence[Shape], placeholders: Sequence[InputPlaceholder]) -> Largest | None:
    """None if no input is resizable."""
    resizable = [index for index, each in enumerate(placeholders) if each.resizable]
    if not resizable:
        return None
    largest = Largest.of(model, shapes, fixed=set(range(len(shapes))) - set(resizable))
    for index in resizable:
        info = model.inputs[index]
        if placeholders[index].constant is not None:
            raise InputError(f"The input {info.name!r} is a constant, so it cannot be resizable.")
        if all(size is None for size in largest.axes[index]):
            reasons = dict.fromkeys(_why_fixed(largest, index, axis) for axis in range(len(shapes[index])))
            raise InputError(f"The input {info} is resizable, but none of its axes can vary: {'; '.join(reasons)}.")
    return largest


def _why_fixed(largest: Largest, index: int, axis: int) -> str:
    inputs = largest.model.inputs
    declared = shape[axis] if (shape := inputs[index].shape) else None
    if isinstance(declared, int):
        return "the model fixes its length"
    if not largest.shapes[index][axis]:
        return "its largest length is 0"
    others = " and ".join(
        repr(each.name) for each in inputs if each is not inputs[index] and declared in (each.shape or ())
    )
    return f"it shares {declared!r} with {others}, which must be resizable too"


class Room:
    """The shapes that one resizable input may take."""

    def __init__(self, largest: Largest, index: int, picture_layout: Layout | None) -> None:
        """`picture_layout` is given for an input whose size was set as a picture's."""
        self._largest, self._index, self._picture_layout = largest, index, picture_layout
        self._info = largest.model.inputs[index]

    def tensor_shape(self, given: Shape) -> Shape:
        """`resize` takes a shape in the form that the largest was given in."""
        if self._picture_layout is None:
            return given
        if len(given) != 3:
            raise InputError(f"The input {self._info.name!r} has a picture's (width, height, channels), not {given}.")
        return picture_shape(self._info, replace(InputPlaceholder(layout=self._picture_layout), shape=given))[0]

    def check(self, shape: Shape) -> None:
        most, name = self._largest.shapes[self._index], self._info.name
        if len(shape) != len(most) or any(length > limit for length, limit in zip(shape, most, strict=True)):
            raise InputError(f"The input {name!r} cannot be {list(shape)}. It was built for shapes up to {list(most)}.")
        for axis, size in enumerate(self._largest.axes[self._index]):
            if size is None and shape[axis] != most[axis]:
                reason = _why_fixed(self._largest, self._index, axis)
                raise InputError(f"Axis {axis} of the input {name!r} is {most[axis]}, not {shape[axis]}: {reason}.")


class Growth:
    """A resizable state starts empty on one axis. An axis that it shares with an ordinary input follows that input."""

    def __init__(self, largest: Largest, index: int, states: Collection[int]) -> None:
        self._most, self._inputs, sizes = largest.shapes[index], largest.model.inputs, largest.axes[index]
        self._name = self._inputs[index].name
        owners = {
            size: (other, axis)
            for other, row in enumerate(largest.axes)
            for axis, size in enumerate(row)
            if other not in states and size is not None
        }
        self._followed = {axis: owners[size] for axis, size in enumerate(sizes) if size in owners}
        own = [axis for axis, size in enumerate(sizes) if size is not None and size not in owners]
        # Of several, the first axis is taken for a batch, and one with room for a single element cannot be a cache.
        self._growing = own if len(own) < 2 else [axis for axis in own if axis and self._most[axis] > 1]
        if own and len(self._growing) != 1:
            raise InputError(
                f"The state {self._inputs[index]} could grow along any of the axes {own}. "
                "Fix all but one in the model, or give them the names of another input's axes."
            )

    def first_shape(self, shape_of: Callable[[int], Shape]) -> Shape:
        followed = {axis: shape_of(other)[place] for axis, (other, place) in self._followed.items()}
        return tuple(0 if axis in self._growing else followed.get(axis, n) for axis, n in enumerate(self._most))

    def check_followed(self, held: Shape, shape_of: Callable[[int], Shape]) -> None:
        for axis, (other, place) in self._followed.items():
            if (length := shape_of(other)[place]) != held[axis]:
                raise InputError(
                    f"Axis {axis} of the state {self._name!r} is {held[axis]}, and the input "
                    f"{self._inputs[other].name!r}, which shares it, now has {length}. Call reset_state first."
                )
