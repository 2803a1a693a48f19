"""From layers to a checked plan for one device."""

from collections.abc import Container, Sequence

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.checker import check_plan
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.layout import Layout
from framefit.inference.compiler.memory import assign_memory, narrow_to_halves, place_barriers
from framefit.inference.compiler.plan import NoKernel, Plan, PlannedLayer
from framefit.inference.compiler.views import Role, Storage, View
from framefit.inference.gpu.device import Device
from framefit.inference.graph.value import Value
from framefit.inference.kernels.table import PLANNERS
from framefit.inference.steps import Steps, portion


def make_plan(
    layers: Sequence[Layer],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    device: Device,
    halves: bool,
    exact: Container[Value],
) -> Steps[Plan]:
    """Inputs and outputs are row-major, each in a buffer of its own. Raises `NoKernel`, with the layer."""
    given, wanted = _buffers(inputs, Role.INPUT), _buffers(outputs, Role.OUTPUT)
    plan = Plan(device, [view.storage for view in given.values()], [view.storage for view in wanted.values()])
    builder = Builder(device, Layout(layers, wanted), PLANNERS, given, halves, exact)
    for index, layer in enumerate(layers):
        try:
            builder.add(layer)
        except NoKernel as error:
            error.layer = layer
            raise
        if builder.dispatches:
            plan.layers.append(PlannedLayer(layer, builder.dispatches))
            builder.dispatches = []
        yield 0.7 * index / len(layers)
    narrow_to_halves(plan, builder.may_be_halves - builder.must_be_floats)
    yield from portion(assign_memory(plan), 0.7, 0.8)
    yield from portion(place_barriers(plan), 0.8, 0.9)
    yield from portion(check_plan(plan), 0.9, 1)
    return plan


def _buffers(values: Sequence[Value], role: Role) -> dict[Value, View]:
    return {value: View.plain(Storage(role, value.size, value.dtype), value.shape) for value in values}
