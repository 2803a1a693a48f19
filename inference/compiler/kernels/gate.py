"""A squeeze-and-excite gate in one dispatch: each channel's mean, and then dense layers on those means."""

import math

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import MAX_BINDINGS, KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.inlining import Kind, kind_of
from framefit.inference.compiler.kernels import inlined
from framefit.inference.compiler.kernels.kernel import Kernel
from framefit.inference.compiler.views import View, quads
from framefit.inference.graph.movement import pad, reshape, transpose

# One work group does it all and cannot be cut, so its loads are few: a software renderer makes these in 0.2 ms.
_MOST_LOADS = 80_000
_MOST_PICTURES = 16  # Each loads the weights for itself. For more, a tile that shares them is faster.
_MOST_QUADS = 512  # Of any layer's channels.
_THREADS = {KernelFamily.SOFTWARE: 8, KernelFamily.HARDWARE: 256}
_SIZES = ("PIXELS", "WIDTH", "CHANNELS0", "CHANNELS1", "CHANNELS2")


def plan_gate(builder: Builder, layer: Layer, place: View) -> bool:
    """Whether a dense layer could take the layers before it: a mean, another dense one, or both."""
    if kind_of(layer) is not Kind.DENSE or not (before := builder.waiting.get(layer.values[0].inputs[0])):
        return False
    dense = [before, layer] if kind_of(before) is Kind.DENSE else [layer]
    if layer.output.shape[0] > _MOST_PICTURES or (len(dense) == 2 and not _fits(dense)):
        return False
    source = dense[0].values[0].inputs[0]
    mean = builder.waiting.get(source)
    if mean is not None and not (kind_of(mean) is Kind.MEAN and _fits([mean, *dense])):
        mean = None
    if mean is None and len(dense) == 1:
        return False
    layers, taken = [*filter(None, [mean]), *dense], inlined.Taken()
    for each in layers[-2::-1]:
        builder.take(each.output)
    source = layers[0].values[0].inputs[0]
    if mean is not None and (summed := builder.waiting.get(source)) and _fits([summed, *layers]):
        taken[source] = builder.take(source)
    for each in (*taken.values(), *layers):
        builder.plan_waiting(each)

    kernel, batch, threads = Kernel(builder, general=True), source.shape[0], _THREADS[builder.device.family]
    inlined.load(builder, kernel, "source", source, taken)
    steps, total = (mean.epilogue, mean.core) if mean else ([], source)
    kernel.express("finish0", steps, total, inlined.PICTURE, tables_numbers=True)  # It divides by the picture's size.
    for index, each in enumerate(dense, 1):
        assert each.core is not None
        outputs, inputs = each.core.inputs[1].shape[:2]
        weights = pad(reshape(each.core.inputs[1], (outputs, inputs)), {0: (0, -outputs % 4), 1: (0, -inputs % 4)})
        kernel.read(f"weights{index}", builder.in_rows(reshape(transpose(weights, (1, 0)), (-1,))), {"quad": [0]})
        kernel.express(f"finish{index}", each.epilogue, each.core, inlined.PICTURE)
    kernel.write("result", place, inlined.PICTURE)
    channels = [source.shape[1], *(each.output.shape[1] for each in dense)]
    sizes = dict(zip(_SIZES, (math.prod(source.shape[2:]), source.shape[3], *channels), strict=False))
    kernel.dispatch(
        "gate",
        groups=batch,
        threads=threads,
        sizes=sizes | {"MOST_QUADS": _MOST_QUADS},
        tabled=_SIZES,
        operations=sum(each.operations for each in layers),
        loop_iterations=2 * _loads(layers) // threads + 8 * _MOST_QUADS,
        shared_bytes=16 * (2 * _MOST_QUADS + threads),
        dense_layers=len(dense),
    )
    return True


def _fits(layers: list[Layer]) -> bool:
    """Each but the first reads its input from the one before, and the last has a result to bind."""
    narrow = all(
        quads(value.shape[1]) <= _MOST_QUADS
        for each in layers
        for value in (each.output, each.operands[0])
        if value.rank == 4
    )
    bindings = sum(map(inlined.own_bindings, layers)) - (len(layers) - 1) + 1
    return narrow and bindings <= MAX_BINDINGS and _loads(layers) <= _MOST_LOADS


def _loads(layers: list[Layer]) -> int:
    """The quads that one picture takes."""
    count = 0
    for layer in layers:
        if layer.core is None:
            count += (inlined.loads_of(layer) - 1) * _picture_quads(layer.output.shape)
        elif kind_of(layer) is Kind.MEAN:
            count += _picture_quads(layer.core.inputs[0].shape)
        else:
            count += 4 * math.prod(map(quads, layer.core.inputs[1].shape[:2]))
    return count


def _picture_quads(shape: tuple[int, ...]) -> int:
    return quads(shape[1]) * math.prod(shape[2:])
