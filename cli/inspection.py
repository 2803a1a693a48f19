"""`framefit inspect`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from framefit.cli.model_flags import NeedsShape, input_shapes
from framefit.cli.printing import counted, one_line
from framefit.inference import DeviceError, Model, ModelError
from framefit.inference.base.steps import complete
from framefit.inference.base.text import describe_operations, table
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.staging import Fallback, GpuPart, plan_parts
from framefit.inference.compiler.support import unsupported_parts
from framefit.inference.compiler.tracing import NeedsInputs, trace
from framefit.inference.devices.opengl.finding import find_compute_gpu
from framefit.inference.model.model import contents_of
from framefit.inference.model.onnx_types import stored_tensors
from framefit.inference.runtime.summary import describe_memory

# Stands in where there is no GL 4.3, so that a model can be looked into anywhere.
_TYPICAL_GPU = DeviceRecord(KernelFamily.HARDWARE, "a typical GPU", storage_block_bytes=2**31 - 1)


def describe_model(model: Model, flags: Sequence[str], with_layers: bool, with_plan: bool) -> list[str]:
    return [one_line(text) for text in (*_contents(model, with_layers), *_costs(model, flags, with_plan))]


def _contents(model: Model, with_layers: bool) -> Iterator[str]:
    metadata, kinds = model.metadata, Counter(layer.type for layer in model.layers)
    producer = f"{metadata.producer} {metadata.producer_version}".strip() or "an unnamed producer"
    proto = contents_of(model).proto
    weights = sum(math.prod(tensor.dims) for tensor in (*proto.graph.initializer, *stored_tensors(proto)))
    yield f"{model.name}: opset {metadata.opset}, from {producer}"
    yield from (f"Metadata     {key} = {value}" for key, value in metadata.items())
    yield from (f"Input        {info}" for info in model.inputs)
    yield from (f"Output       {info}" for info in model.outputs)
    yield f"Weights      {weights:,}"
    yield f"Nodes        {len(model.layers)}: {', '.join(f'{count} {kind}' for kind, count in kinds.most_common())}"
    if with_layers:
        rows = [
            (f"  {each.type}", each.name, f"{', '.join(each.inputs)} -> {', '.join(each.outputs)}")
            for each in model.layers
        ]
        yield from table(rows)


def _costs(model: Model, flags: Sequence[str], with_plan: bool) -> Iterator[str]:
    unsupported = unsupported_parts(model)
    yield f"Unsupported  {', '.join(unsupported) or 'nothing'}"
    if unsupported:
        return
    try:
        traced = complete(trace(model, input_shapes(model, flags), {}))
    except NeedsShape as need:
        yield f"Cost         {str(need).removeprefix('The cost ')}"
        return
    except NeedsInputs as need:
        yield f"Cost         depends on the contents of {', '.join(repr(model.inputs[i].name) for i in need.indices)}"
        return
    except ModelError as error:
        yield f"Cannot run   {error}"
        return
    device = _device()
    parts = complete(plan_parts(traced.layers, traced.outputs, device))
    plans = [part.plan for part in parts if isinstance(part, GpuPart)]
    layers = counted(sum(len(plan.layers) for plan in plans), "layer")
    dispatches = counted(sum(len(plan.dispatches) for plan in plans), "dispatch", "dispatches")
    results = (f"{name} {'at most ' * (i in traced.counts)}{traced.outputs[i]}" for i, name in enumerate(traced.names))
    yield f"Result       {', '.join(results)}"
    operations = describe_operations(sum(layer.operations for layer in traced.layers))
    yield f"Cost         {operations} in {layers} and {dispatches} on {device.renderer}"
    yield f"Memory       {describe_memory(plans)}"
    yield from (f"On the CPU   {part.layer.origin}: {part.reason}" for part in parts if isinstance(part, Fallback))
    yield from (f"On the CPU   {reason}" for reason in traced.tail.reasons)
    if with_plan:
        yield from (line for plan in plans for line in ("", *str(plan).splitlines()))


def _device() -> DeviceRecord:
    try:
        return find_compute_gpu().record
    except DeviceError:
        return _TYPICAL_GPU
