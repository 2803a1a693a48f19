"""Writing a waiting layer into the kernel that reads it."""

import math
from typing import Any

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.inlining import Kind, kind_of
from framefit.inference.compiler.kernels.kernel import Coordinates, Kernel, literal
from framefit.inference.compiler.kernels.sampling import tap_table
from framefit.inference.compiler.plan import Inlined
from framefit.inference.compiler.views import quads
from framefit.inference.graph.movement import Pad, pad, reshape, transpose
from framefit.inference.graph.reductions import neutral
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.value import Value, constant
from framefit.inference.graph.windows import Convolution, Pooling, SlidingWindow

PICTURE: Coordinates = {"batch": [0], "y": [2], "x": [3], "quad": [1]}

Taken = dict[Value, Layer]  # By their outputs.


def own_bindings(layer: Layer) -> int:
    """At most how many tensors a kernel binds to read what a layer needs."""
    inside = set(layer.values)
    steps = [*layer.prologue, *layer.epilogue]
    operands = sum(each not in inside and each.uniform is None for value in steps for each in value.inputs)
    if layer.core is None:
        return operands
    return operands + (not layer.prologue) + isinstance(layer.core.primitive, Convolution | Resample)


def take_within(builder: Builder, value: Value, room: int, taken: Taken) -> int:
    """Take a waiting layer, and those that wait for it, if they add at most `room` bindings. Gives what is left."""
    layer = builder.waiting.get(value)
    if layer is None or own_bindings(layer) - 1 > room:
        return room
    if kind_of(layer) is Kind.POOL and layer.operands[0] in builder.waiting:
        return room  # It saves more by joining the depthwise layer before it.
    taken[value], room = builder.take(value), room - own_bindings(layer) + 1
    if kind_of(layer) is Kind.MORE_CHANNELS:
        room = take_within(builder, layer.operands[0], room, taken)
    builder.plan_waiting(layer)
    return room


def loads_of(layer: Layer) -> int:
    """How many quads of pictures it reads for one of its own."""
    primitive = layer.core.primitive if layer.core else None
    pictures = sum(each.shape[-2:] == layer.output.shape[2:] and each.array is None for each in layer.operands)
    if isinstance(primitive, Resample):
        return math.prod(each.indices.shape[1] for each in primitive.taps.values()) + pictures
    return math.prod(primitive.window.size) if isinstance(primitive, Convolution | Pooling) else max(1, pictures)


def load(builder: Builder, kernel: Kernel, name: str, value: Value, taken: Taken) -> None:
    """Give a kernel `load_<name>`."""
    if (layer := taken.get(value)) is None:
        return kernel.read(name, builder.view(value), PICTURE)
    core, kind = layer.core, kind_of(layer)
    assert kind is not None
    if core is None:
        return kernel.express(f"load_{name}", layer.epilogue, None, PICTURE)
    source = layer.values[0].inputs[0]
    load(builder, kernel, f"{name}_source", source, taken)
    options: dict[str, Any]
    match core.primitive:
        case Convolution(window):
            builder.allow_halves(builder.view(source))
            if layer.padding is not None and isinstance(layer.padding.primitive, Pad):
                window = window.padded_by(layer.padding.primitive.widths[2:])
            weights = pad(reshape(core.inputs[1], (core.shape[1], -1)), {0: (0, -core.shape[1] % 4)})
            by_tap = builder.in_rows(reshape(transpose(weights, (1, 0)), (-1,)))
            kernel.read(f"{name}_weights", by_tap, {"quad": [0]})
            options = _window(window, source, "vec4(0)") | {"quads": quads(core.shape[1])}
        case Pooling(function, window):
            options = _window(window, source, literal(neutral(function, np.dtype(np.float32)))) | {"function": function}
        case Resample(taps):
            tables = [tap_table(taps[axis]) for axis in (2, 3)]
            kernel.read(f"{name}_table", builder.view(constant(np.concatenate(tables))), {"entry": [0], "quad": [1]})
            counts = [taps[axis].indices.shape[1] for axis in (2, 3)]
            options = {"axes": list(zip("yx", (0, len(tables[0])), counts, source.shape[2:], strict=True))}
        case _:
            fill = np.asarray(np.asarray(core.inputs[1].array).flat[0])
            options = {"channels": source.shape[1], "fill": literal(fill)}
    kernel.express(f"{name}_finish", layer.epilogue, core, PICTURE)
    kernel.inline(Inlined(name, kind.value, options | {"last": [extent - 1 for extent in core.shape[2:]]}))


def _window(window: SlidingWindow, source: Value, start: str) -> dict[str, Any]:
    return vars(window) | {"extents": source.shape[2:], "start": start, "overhangs": any(map(any, window.pads))}
