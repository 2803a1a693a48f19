"""Splitting a model's layers into plans, around any that have no kernel on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from framefit.inference.base.steps import Steps, gathered
from framefit.inference.compiler.dense import join_dense
from framefit.inference.compiler.device_record import DeviceRecord
from framefit.inference.compiler.exactness import values_to_round_exactly
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.plan import NoKernel, Plan
from framefit.inference.compiler.planning import make_plan
from framefit.inference.graph.value import Value


@dataclass(frozen=True)
class GpuPart:
    plan: Plan
    inputs: list[Value]
    outputs: list[Value]


@dataclass(frozen=True)
class Fallback:
    layer: Layer
    reason: str

    @property
    def outputs(self) -> list[Value]:
        return [self.layer.output]


def plan_parts(
    layers: Sequence[Layer], outputs: Sequence[Value], device: DeviceRecord, halves: bool = False
) -> Steps[list[GpuPart | Fallback]]:
    parts: list[GpuPart | Fallback] = []
    reasons: dict[Layer, str] = {}
    start, exact = 0, (yield from values_to_round_exactly(layers, outputs))
    layers = yield from join_dense(layers, outputs, device)
    operands = yield from gathered(layer.operands for layer in layers)
    results = yield from gathered(layer.output for layer in layers)
    while start < len(layers):
        if layers[start] in reasons:
            parts.append(Fallback(layers[start], reasons[layers[start]]))
            start += 1
            continue
        end = next((index for index in range(start, len(layers)) if layers[index] in reasons), len(layers))
        made = dict.fromkeys(results[start:end])
        needed = dict.fromkeys(chain.from_iterable(operands[start:end]))
        wanted = {*outputs, *chain.from_iterable(operands[end:])}
        given = [value for value in needed if value not in made and value.array is None]
        kept = [value for value in made if value in wanted]
        try:
            plan = yield from make_plan(layers[start:end], given, kept, device, halves, exact)
        except NoKernel as error:
            assert error.layer is not None
            reasons[error.layer] = str(error)
        else:
            parts.append(GpuPart(plan, given, kept))
            start = end
    return parts
