"""The state of a plan in the making: which view holds each value, and the dispatches so far."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import replace

from framefit.inference.base.arrays import Array
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.fusion import Layer, layer_of
from framefit.inference.compiler.layout import LayoutAssignment, concat_parts
from framefit.inference.compiler.narrowing import fits_device
from framefit.inference.compiler.plan import Dispatch, NoKernel, PlannedLayer
from framefit.inference.compiler.views import Role, Storage, View, round_up
from framefit.inference.graph.movement import Concat, Expand, Reshape, Slice, Transpose
from framefit.inference.graph.value import Elementwise, Value, in_order

# Adds the dispatches that compute a layer into a view.
Planner = Callable[["Builder", Layer, View], None]

_LARGEST_HALF_WEIGHT = 2**14  # With room for Winograd's transform to add several.
_SMALLEST_NORMAL_HALF = 2**-14
_LARGEST_ENLARGED = 1 << 16  # Elements. A larger constant may be just what a device's limit allows.


def _suits_halves(weights: Array) -> bool:
    largest = max(weights.max(), -weights.min())
    return bool(largest == 0 or _SMALLEST_NORMAL_HALF <= largest < _LARGEST_HALF_WEIGHT)


class Builder:
    def __init__(
        self,
        device: DeviceRecord,
        layouts: LayoutAssignment,
        planners: Mapping[type, Planner],
        copy: Callable[[Builder, View, View], View],
        inputs: dict[Value, View],
        halves: bool,
        exact: Container[Value],
    ) -> None:
        self.device = device
        self.dispatches: list[Dispatch] = []
        self.planned: list[PlannedLayer] = []
        self.waiting: dict[Value, Layer] = {}  # By their outputs, the layers that a reader may yet take.
        self.halves = halves  # Whether the precision is float16.
        self.exact = exact  # The arithmetic that must be rounded correctly.
        self.may_be_halves: set[Storage] = set()
        self.must_be_floats: set[Storage] = set()  # This outranks the above.
        self.packed_weights: dict[object, View] = {}  # So that layers which share weights share their packing.
        self.layouts = layouts
        self._planners, self._copy = planners, copy
        self._views = dict(inputs)
        self._taken: list[Layer] = []

    def plan(self, layer: Layer) -> None:
        """Add one of the model's own layers. A waiting one may be planned in the middle of its reader."""
        begun, taken, self._taken = bool(self.dispatches), self._taken, []
        try:
            self.add(layer)
        except NoKernel as error:
            error.layer = error.layer or layer
            raise
        whole = replace(layer, inlined=self._taken) if self._taken else layer
        self._taken = [*taken, whole] if begun else taken
        if self.dispatches and not begun:
            place = self.view(layer.output) if layer.limits else None
            self.planned.append(PlannedLayer(whole, self.dispatches, place))
            self.dispatches = []

    def take(self, value: Value) -> Layer:
        """Say that the layer being planned computes a waiting one."""
        self._taken.insert(0, self.waiting.pop(value))
        return self._taken[0]

    def plan_waiting(self, layer: Layer) -> None:
        """Give their own kernels to a layer's operands that it has not taken."""
        for operand in layer.operands:
            if operand in self.waiting:
                self.plan(self.waiting.pop(operand))

    def view(self, value: Value) -> View:
        """Where a value is. A planner may ask for one that it has just derived, such as its weights rearranged."""
        if value in self.waiting:
            self.plan(self.waiting.pop(value))
        for missing in in_order([value], self._views):
            if missing.array is None:
                self.add(layer_of(missing))
            elif not fits_device(missing.array):
                raise NoKernel(f"a constant {missing} holds a number that does not fit in 32 bits")
            else:
                pieces = [missing.array].copy
                storage = Storage(Role.CONSTANT, self._room_for(missing.size), missing.dtype, pieces)
                self._views[missing] = View.plain(storage, missing.shape)
        return self._views[value]

    def in_quads(self, value: Value, axis: int) -> View:
        """A view whose `axis` can be read four at a time, copied if need be."""
        view = self.view(value)
        if not view.holds_quads([axis]):
            view = self._views[value] = self._copy(self, view, View.scratch(value.shape, value.dtype, axis))
        return view

    def in_rows(self, value: Value) -> View:
        """A row-major view, copied if need be."""
        view = self.view(value)
        if view.same_places(View.plain(view.storage, view.shape)) and view.storage.elements % 4 == 0:
            return view
        return self._copy(self, view, View.scratch(value.shape, value.dtype))

    def allow_halves(self, view: View, contents: Array | None = None) -> None:
        """Say that some memory holds features or weights, which bear rounding. Indices and statistics do not."""
        if self.halves and (contents is None or _suits_halves(contents)):
            self.may_be_halves.add(view.storage)

    def put(self, value: Value, place: View) -> None:
        """See that a value is in a place."""
        if not self.view(value).same_places(place):
            self._copy(self, self.view(value), place)

    def plan_instead(self, layer: Layer, equivalent: Value, place: View) -> None:
        """Compute a layer's core by other primitives."""
        assert layer.core is not None
        if layer.epilogue:
            self._views[layer.core] = self.view(equivalent)
            self._planners[Elementwise](self, Layer(epilogue=layer.epilogue), place)
        else:
            self.put(equivalent, place)

    def add(self, layer: Layer) -> None:
        value = layer.output
        if layer.is_view:
            self._views[value] = self._seen_anew(value)
            if (fixed := self.layouts.fixed_place(value)) is not None:
                self.put(value, fixed)
            return
        place = self.layouts.place(value)
        primitive = (layer.core or value).primitive
        if isinstance(primitive, Concat):
            for part, part_place in zip(value.inputs, concat_parts(value, place), strict=True):
                self.put(part, part_place)
        else:
            (self._planners.get(type(layer)) or self._planners[type(primitive)])(self, layer, place)
        self._views[value] = place

    def _room_for(self, elements: int) -> int:
        """llvmpipe compiles a shared program again for each buffer whose size is a power of two, so no small one is."""
        room = round_up(elements, 4)
        while self.device.family is KernelFamily.SOFTWARE and room.bit_count() == 1 and room <= _LARGEST_ENLARGED:
            room += 4
        return room

    def _seen_anew(self, value: Value) -> View:
        source = self.view(value.inputs[0])
        match value.primitive:
            case Transpose(order):
                return source.transposed(order)
            case Slice(ranges):
                return source.sliced(ranges)
            case Expand(shape):
                return source.broadcast(shape)
        assert isinstance(value.primitive, Reshape)
        if (view := source.reshaped(value.shape)) is None:
            view = self.layouts.place(value)
            if (before := view.reshaped(source.shape)) is None:
                view = View.scratch(value.shape, value.dtype)
                before = View.plain(view.storage, source.shape)
            self._copy(self, source, before)
        return view
