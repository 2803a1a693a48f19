"""Deciding where each value lives, so that kernels store straight into the place where it is needed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from framefit.inference.base.steps import Steps
from framefit.inference.compiler.fusion import Layer, loaded_value
from framefit.inference.compiler.views import ELEMENT_BYTES, View
from framefit.inference.graph.movement import Concat, Pad, Reshape, Slice, Transpose
from framefit.inference.graph.reductions import Reduce
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.value import Elementwise, Value
from framefit.inference.graph.windows import Convolution, Pooling

_KEEP_THE_LAYOUT = (Concat, Elementwise, Pad, Pooling, Reduce, Resample, Slice)


class LayoutAssignment:
    """Pictures on their way to or from a convolution are channels-last, in quads. The rest is row-major."""

    def __init__(self, outputs: dict[Value, View]) -> None:
        self._fixed = dict(outputs)
        self._pictures: set[Value] = set()
        self._most_bytes = 0

    def decide(self, layers: Sequence[Layer]) -> Steps[None]:
        uses: dict[Value, int] = defaultdict(int)
        for layer in layers:
            self._most_bytes = max(self._most_bytes, _bytes_in_use(layer))
            self._note_pictures(layer)
            for value in layer.values:
                for operand in value.inputs:
                    uses[operand] += 1
            yield 0
        for layer in reversed(layers):
            if layer.core is not None:
                for operand, place in self._wanted_places(layer.core):
                    if place is not None and operand.primitive is not None and uses[operand] == 1:
                        self._fixed.setdefault(operand, place)
                yield 0

    def fixed_place(self, value: Value) -> View | None:
        """Where a value must end up: an output's buffer, or its part of a concatenation."""
        return self._fixed.get(value)

    def place(self, value: Value) -> View:
        return self._fixed.get(value) or View.scratch(value.shape, value.dtype, 1 if value in self._pictures else None)

    def spare_bytes(self, layer: Layer) -> int:
        """For a layer's temporaries, so that it takes at most a quarter more than the largest layer does with none."""
        return self._most_bytes * 5 // 4 - _bytes_in_use(layer)

    def _note_pictures(self, layer: Layer) -> None:
        primitive = (layer.core or layer.output).primitive
        if layer.output.rank != 4:
            return
        if isinstance(primitive, Convolution):
            self._pictures |= {loaded_value(layer), layer.output}
        elif isinstance(primitive, _KEEP_THE_LAYOUT) and not self._pictures.isdisjoint(layer.operands):
            self._pictures.add(layer.output)

    def _wanted_places(self, value: Value) -> list[tuple[Value, View | None]]:
        primitive, source = value.primitive, value.inputs[0]
        if isinstance(primitive, Concat):
            self._fixed[value] = self.place(value)
            return list(zip(value.inputs, concat_parts(value, self._fixed[value]), strict=True))
        if value in self._fixed and isinstance(primitive, Transpose):
            return [(source, self._fixed[value].transposed(np.argsort(primitive.order).tolist()))]
        if value in self._fixed and isinstance(primitive, Reshape):
            return [(source, self._fixed[value].reshaped(source.shape))]
        return []


def _bytes_in_use(layer: Layer) -> int:
    return ELEMENT_BYTES * sum(each.size for each in (*layer.operands, layer.output) if each.primitive is not None)


def concat_parts(value: Value, whole: View) -> list[View]:
    assert isinstance(value.primitive, Concat)
    axis, start, parts = value.primitive.axis, 0, []
    for operand in value.inputs:
        ranges = [range(extent) for extent in value.shape]
        ranges[axis] = range(start, start + operand.shape[axis])
        parts.append(whole.sliced(ranges))
        start += operand.shape[axis]
    return parts
