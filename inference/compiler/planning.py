"""From layers to a checked plan for one device."""

from collections.abc import Container, Sequence

from framefit.inference.base.steps import Steps, gathered, portion
from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.checker import check_plan
from framefit.inference.compiler.device_record import DeviceRecord
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.inlining import waiting_layers
from framefit.inference.compiler.kernels.elementwise import copy
from framefit.inference.compiler.kernels.table import PLANNERS
from framefit.inference.compiler.layout import LayoutAssignment
from framefit.inference.compiler.memory import assign_memory, narrow_to_halves, place_barriers
from framefit.inference.compiler.plan import Plan
from framefit.inference.compiler.views import Role, Storage, View
from framefit.inference.graph.movement import VIEWS
from framefit.inference.graph.reductions import MatMul
from framefit.inference.graph.value import Elementwise, Value
from framefit.inference.graph.windows import Convolution


def make_plan(
    layers: Sequence[Layer],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    device: DeviceRecord,
    halves: bool,
    exact: Container[Value],
) -> Steps[Plan]:
    """Inputs and outputs are row-major, each in a buffer of its own. Raises `NoKernel`, with the layer."""
    given, wanted = _buffers(inputs, Role.INPUT), _buffers(outputs, Role.OUTPUT)
    plan = Plan(device, [view.storage for view in given.values()], [view.storage for view in wanted.values()])
    layouts = LayoutAssignment(wanted)
    yield from layouts.decide(layers)
    builder = Builder(device, layouts, PLANNERS, copy, given, halves, exact)
    whole = set().union(*(yield from gathered(_made_whole([layer]) for layer in layers))) if halves else set()
    waiting = set() if whole else (yield from waiting_layers(layers, wanted))
    for index, layer in enumerate(layers):
        builder.halves = halves and layer.output not in whole
        if layer in waiting:
            builder.waiting[layer.output] = layer
        else:
            builder.plan(layer)
        yield 0.7 * index / len(layers)
    plan.layers = builder.planned
    narrow_to_halves(plan, builder.may_be_halves - builder.must_be_floats)
    yield from portion(assign_memory(plan), 0.7, 0.8)
    yield from portion(place_barriers(plan), 0.8, 0.9)
    yield from portion(check_plan(plan), 0.9, 1)
    return plan


def _made_whole(layers: Sequence[Layer]) -> set[Value]:
    """Products that are cast to integers, as those of a quantised model are. Halves cannot count past 2,048."""
    values = (value for layer in layers for value in layer.values)
    found = set()
    for value in (each for each in values if each.primitive == Elementwise("cast") and each.dtype.kind in "iu"):
        source = value.inputs[0]
        while isinstance(source.primitive, VIEWS):
            source = source.inputs[0]
        found.add(source)
    return {each for each in found if isinstance(each.primitive, Convolution | MatMul)}


def _buffers(values: Sequence[Value], role: Role) -> dict[Value, View]:
    return {value: View.plain(Storage(role, value.size, value.dtype), value.shape) for value in values}
