"""A small dense network in one dispatch. A thread takes a row on software, and a work group does on hardware."""

import math
from dataclasses import dataclass, field

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.dense import STATISTICS, DenseLayer
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import Kernel, literal
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import View, quads
from framefit.inference.graph.movement import Slice
from framefit.inference.graph.reductions import Statistics
from framefit.inference.graph.value import Value, constant

_SHARERS, _SOFTWARE_THREADS = 32, 8


@dataclass
class Stage:
    """One loop of the kernel. Places count quads: among the values that are held, or among the weights."""

    kind: str  # input, layer, softmax or norm
    place: int  # Of its result.
    width: int  # Of its result, or for statistics of their data.
    source: int = 0
    depth: int = 0  # The quads in each sum, if it has a product.
    matrix: int = 0
    arguments: list[str] = field(default_factory=list)  # In GLSL.


class _Network:
    def __init__(self, kernel: Kernel, builder: Builder, coordinates: dict[str, list[int]]) -> None:
        self.stages: list[Stage] = []
        self.weights: list[Array] = []  # Each is rows of four.
        self.held = 0
        self._kernel, self._builder, self._coordinates = kernel, builder, coordinates
        self._places: dict[Value, int] = {}

    def add(self, layer: Layer) -> None:
        core, output = layer.core, layer.output
        if core is not None and layer.is_view:
            plane = core.primitive.ranges[0][0] if isinstance(core.primitive, Slice) else 0
            self._places[output] = self._places[core.inputs[0]] + plane
        elif core is not None and isinstance(core.primitive, STATISTICS):
            data, *settings = core.inputs
            stage = Stage("softmax", source=self._place(data), place=self._hold(output, 3), width=data.shape[-1])
            if isinstance(core.primitive, Statistics):
                numbers = [*(each.uniform for each in settings), core.primitive.epsilon]
                stage.kind, stage.arguments = "norm", [literal(np.asarray(each, np.float32)) for each in numbers]
            self.stages.append(stage)
        else:
            self._add_arithmetic(layer)

    def _add_arithmetic(self, layer: Layer) -> None:
        core, width = layer.core, layer.output.shape[-1]
        read = dict.fromkeys(each for value in layer.epilogue for each in value.inputs)
        given = [each for each in read if each not in layer.epilogue and each.uniform is None]
        arguments = ["sum" if each is core else self._argument(each) for each in given]
        stage = Stage("layer", self._hold(layer.output, quads(width)), width, arguments=arguments)
        if core is not None:
            data, matrix = core.inputs
            stage.source, stage.depth = self._place(data), quads(data.shape[-1])
            columns = np.zeros((4 * stage.depth, 4 * quads(width)), np.float32)
            columns[: data.shape[-1], :width] = np.reshape(np.asarray(matrix.array), matrix.shape[-2:])
            stage.matrix = self._keep(columns.reshape(len(columns), -1, 4).transpose(1, 0, 2))
        if layer.epilogue:
            self._kernel.combine(f"finish{len(self.stages)}", layer.epilogue, given)
        self.stages.append(stage)

    def _argument(self, value: Value) -> str:
        if value.array is not None:
            return f"load_weights({self._keep(np.pad(value.array.ravel(), (0, -value.size % 4)))} + quad, 0)"
        return f"held[{self._place(value)}].xxxx" if value.shape[-1] == 1 else f"held[{self._place(value)} + quad]"

    def _place(self, value: Value) -> int:
        """A value from outside is loaded when it is first needed."""
        if value not in self._places:
            self._kernel.read(f"input{len(self.stages)}", self._builder.view(value), self._coordinates)
            self.stages.append(Stage("input", self._hold(value, quads(value.shape[-1])), value.shape[-1]))
        return self._places[value]

    def _hold(self, value: Value, size: int) -> int:
        self._places[value], self.held = self.held, self.held + size
        return self._places[value]

    def _keep(self, array: Array) -> int:
        self.weights.append(array.reshape(-1, 4))
        return sum(map(len, self.weights[:-1]))


def plan_dense(builder: Builder, layer: Layer, place: View) -> None:
    assert isinstance(layer, DenseLayer)
    kernel, rows, last = Kernel(builder), math.prod(place.shape[:-1]), len(place.shape) - 1
    coordinates = {"row": list(range(last)), "quad": [last]}
    network = _Network(kernel, builder, coordinates)
    for part in layer.parts:
        network.add(part)
    kernel.read("weights", builder.view(constant(np.concatenate(network.weights))), {"item": [0], "quad": [1]})
    kernel.write("result", place, coordinates)
    shares = builder.device.family is KernelFamily.HARDWARE
    sharers, threads = (_SHARERS, _SHARERS) if shares else (1, _SOFTWARE_THREADS)
    kernel.dispatch(
        "dense",
        groups=math.ceil(rows * sharers / threads),
        threads=threads,
        sizes={"ROWS": Live(rows), "SHARERS": sharers, "HELD": network.held},
        operations=4 * layer.operations,
        loop_iterations=sum((quads(each.width) + 1) * (each.depth + 2) for each in network.stages),
        shared_bytes=16 * network.held * shares,
        walk=[("row", rows, 1), ("sharer", sharers, 1)],
        stages=network.stages,
    )
