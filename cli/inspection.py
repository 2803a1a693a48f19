"""`framefit inspect`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from framefit.inference import DeviceError, InputError, Model, ModelError
from framefit.inference.base.arrays import Shape
from framefit.inference.base.errors import printable
from framefit.inference.base.steps import complete
from framefit.inference.base.text import describe_operations, table
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.staging import Fallback, GpuPart, plan_parts
from framefit.inference.compiler.support import unsupported_parts
from framefit.inference.compiler.tracing import NeedsInputs, trace
from framefit.inference.devices.opengl.finding import find_compute_gpu
from framefit.inference.model.model import contents_of, index_of
from framefit.inference.runtime.summary import describe_memory
from framefit.inference.tensors.inputs import check_shape

# Stands in where there is no GL 4.3, so that a model can be looked into anywhere.
_TYPICAL_GPU = DeviceRecord(KernelFamily.HARDWARE, "a typical GPU", storage_block_bytes=2**31 - 1)


ShapeFlags = Annotated[
    list[str] | None, typer.Option(metavar="[NAME=]1x3x256x256", help="The shape of a dynamic input. Repeatable.")
]


class _NeedsShape(InputError):
    pass


def describe_model(model: Model, flags: Sequence[str], with_layers: bool, with_plan: bool) -> list[str]:
    return [one_line(text) for text in (*_contents(model, with_layers), *_costs(model, flags, with_plan))]


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def input_shapes(model: Model, flags: Sequence[str]) -> list[Shape]:
    given, shapes = dict(parse_shape(model, text) for text in flags), []
    for index, info in enumerate(model.inputs):
        if (shape := given.get(index, info.fixed_shape)) is None:
            axes = enumerate(info.shape or (1, 3, None, None))
            example = "x".join(str(n if isinstance(n, int) else 256 if axis else 1) for axis, n in axes)
            raise _NeedsShape(f"The cost depends on the shape. Give one, such as --shape '{info.name}={example}'")
        shapes.append(shape)
    return shapes


def parse_shape(model: Model, text: str) -> tuple[int, Shape]:
    name, _, extents = text.rpartition("=")
    if not re.fullmatch(r"[0-9]+([xX×,][0-9]+)*", extents.strip()):
        raise InputError(f"--shape is like 1x3x256x256 or image=1x3x256x256, not {text!r}.")
    index, shape = index_of(model, "input", name or 0), tuple(map(int, re.findall(r"[0-9]+", extents)))
    check_shape(model, model.inputs[index], shape)
    return index, shape


def _contents(model: Model, with_layers: bool) -> Iterator[str]:
    metadata, kinds = model.metadata, Counter(layer.type for layer in model.layers)
    producer = f"{metadata.producer} {metadata.producer_version}".strip() or "an unnamed producer"
    weights = sum(math.prod(tensor.dims) for tensor in contents_of(model).initializers.values())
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
    except _NeedsShape as need:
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
    counts = (
        f"{sum(len(plan.layers) for plan in plans)} layers and {sum(len(plan.dispatches) for plan in plans)} dispatches"
    )
    results = (f"{name} {'at most ' * (i in traced.counts)}{traced.outputs[i]}" for i, name in enumerate(traced.names))
    yield f"Result       {', '.join(results)}"
    operations = describe_operations(sum(layer.operations for layer in traced.layers))
    yield f"Cost         {operations} in {counts} on {device.renderer}"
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
