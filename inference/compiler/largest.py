"""The largest shapes that a model's inputs will have, and which of their axes vary together."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from framefit.inference.base.arrays import Shape
from framefit.inference.base.errors import InputError
from framefit.inference.model.model import Model


@dataclass(frozen=True)
class Largest:
    shapes: tuple[Shape, ...]
    model: Model = field(compare=False)
    names: tuple[str, ...] = field(compare=False)  # Of the sizes that vary, for errors.
    most: Shape = field(compare=False)
    # For each axis of each input: which of those sizes it has, or None if it is fixed.
    axes: tuple[tuple[int | None, ...], ...] = field(compare=False)

    @staticmethod
    def of(model: Model, shapes: Sequence[Shape], fixed: Collection[int] = ()) -> "Largest":
        """Dynamic axes of one name and one largest length are one size. It varies, unless a `fixed` input has it."""
        held = {
            (declared, extent)
            for index in fixed
            for declared, extent in zip(model.inputs[index].shape or (), shapes[index], strict=False)
        }
        found: dict[Hashable, int] = {}
        names: list[str] = []
        most, axes = [], []
        for index, (info, shape) in enumerate(zip(model.inputs, shapes, strict=True)):
            row: list[int | None] = []
            for axis, (declared, extent) in enumerate(zip(info.shape or [None] * len(shape), shape, strict=True)):
                key = (declared or (info.name, axis), extent)
                varies = not isinstance(declared, int) and extent and index not in fixed and key not in held
                if varies and key not in found:
                    found[key] = len(names)
                    names.append(f"axis {axis}{f' ({declared!r})' if declared else ''} of the input {info.name!r}")
                    most.append(extent)
                row.append(found.get(key))
            axes.append(tuple(row))
        return Largest(tuple(shapes), model, tuple(names), tuple(most), tuple(axes))

    def sizes(self, shapes: Sequence[Shape]) -> Shape:
        """What each size is in a run. Raises `InputError` if the shapes are not among those that this stands for."""
        sizes: dict[int, int] = {}
        for info, shape, largest, axes in zip(self.model.inputs, shapes, self.shapes, self.axes, strict=True):
            if len(shape) != len(largest) or any(n > most for n, most in zip(shape, largest, strict=True)):
                raise InputError(
                    f"{self.model.name}: the input {info.name!r} was given the shape {list(shape)}, and was prepared "
                    f"for shapes up to {list(largest)}. Call prepare_for_input with a larger one."
                )
            for axis, (size, extent) in enumerate(zip(axes, shape, strict=True)):
                if size is not None and sizes.setdefault(size, extent) != extent:
                    raise InputError(
                        f"{self.model.name}: axis {axis} of the input {info.name!r} has the length {extent}, and "
                        f"{self.names[size]} has {sizes[size]}. The model gives them one name, so they must be equal."
                    )
        return tuple(sizes[index] for index in range(len(self.most)))
