"""Attention in one pass over the keys, which stops at their true length and stores no scores."""

import math

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import Kernel, group_size
from framefit.inference.compiler.views import View, quads
from framefit.inference.graph.transformers import Attention
from framefit.inference.graph.value import Value

# The most keys for one thread. Hardware wants many threads, and software wants work groups short enough to slice.
_KEYS = {KernelFamily.SOFTWARE: 256, KernelFamily.HARDWARE: 16}
_PARTIAL = {"batch": [0], "query": [1], "part": [2], "quad": [3]}


def plan_attention(builder: Builder, layer: Layer, place: View) -> None:
    """More keys than one thread takes go in parts, which a second dispatch merges."""
    core = layer.core
    assert core is not None
    (queries, keys, values, length, *_), rows, last = core.inputs, core.rank - 2, core.rank - 1
    leading, (width, room), family = core.shape[:-2], keys.shape[-2:], builder.device.family
    batch, parts, results = {"batch": range(rows)}, math.ceil(room / _KEYS[family]), quads(core.shape[-1])
    by_query = {**batch, "query": [rows], "quad": [last]}
    grid = {"batch": math.prod(leading), "query": core.shape[rows]}

    def whole(x: Value) -> View:
        return builder.view(x).broadcast(leading + x.shape[-2:])

    kernel = Kernel(builder)
    kernel.read("queries", whole(queries), by_query)
    kernel.read("keys", whole(keys), {**batch, "key": [last], "quad": [rows]})
    kernel.read("values", whole(values), {**batch, "key": [rows], "quad": [last]})
    kernel.read("length", builder.view(length), {})
    scores = Value((*core.shape[:-1], room), core.dtype)
    kernel.prepare(Layer(prologue=_steps(core, scores)), scores, {**batch, "query": [rows], "key": [last]})
    # After a part's sums comes a quad with its largest score and its total.
    partial = View.scratch((*grid.values(), parts, 4 * results + 4), core.dtype)
    kernel.write("result", *((place, by_query) if parts == 1 else (partial, _PARTIAL)))
    sizes = {"ROOM": room, "PART_KEYS": _KEYS[family], "PARTS": parts, "WIDTH": width, "QUADS": results}
    assert isinstance(core.primitive, Attention)
    kernel.dispatch_grid(
        "attention",
        {"part": parts, "query": grid["query"], "batch": grid["batch"]},
        sizes,
        group_size(builder.device, parts * math.prod(grid.values()), math.inf),
        operations=layer.operations,
        is_partial=parts > 1,
        loop_iterations=min(room, _KEYS[family]),
        zero_for=core.primitive.zero_for,
    )
    builder.dispatches[-1].walk = [("", parts, 1), ("query", grid["query"], 1), ("batch", grid["batch"], 1)]
    if parts > 1:
        kernel = Kernel(builder)
        kernel.read("partial", partial, _PARTIAL)
        kernel.read("length", builder.view(length), {})
        kernel.write("result", place, by_query)
        options = {"loop_iterations": parts, "zero_for": core.primitive.zero_for}
        kernel.dispatch_grid("attention_parts", {**grid, "quad": results}, sizes, None, **options)
        builder.dispatches[-1].walk = [("batch", grid["batch"], 1), ("query", grid["query"], 1), ("", results, 1)]


def _steps(core: Value, scores: Value) -> list[Value]:
    assert isinstance(core.primitive, Attention)
    operands, made = core.inputs[4:], [scores]
    for step in core.primitive.steps:
        taken, operands = operands[: step.others], operands[step.others :]
        inputs = (*taken[: step.place], made[-1], *taken[step.place :])
        made.append(Value(scores.shape, scores.dtype, step.primitive, inputs))
    return made[1:]
