"""Where a convolution's data comes from and goes to."""

import math
from dataclasses import dataclass, field, replace

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import MAX_BINDINGS
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.inlining import Kind, kind_of
from framefit.inference.compiler.kernels import inlined, recipes
from framefit.inference.compiler.kernels.kernel import Coordinates, Kernel
from framefit.inference.compiler.kernels.tiles import Recipe, RowTile
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import View
from framefit.inference.graph.value import Value

TEMPORARY = {"batch": [0], "y": [1], "x": [2], "quad": [3]}
_ALONG_ROWS = {"batch": [0], "plane": [1], "y": [2], "quad": [3]}


@dataclass
class LayerIO:
    """A recipe's temporaries lie between the two, as plain pictures."""

    builder: Builder
    layer: Layer
    source: Value
    place: View
    coordinates: Coordinates
    pooling: Layer | None = None  # Of the layer's results, two by two, before they are stored.
    reads_along_rows: bool = False
    _view: View | None = None
    _taken: inlined.Taken = field(default_factory=dict)

    def settle(self, problem: Problem) -> Problem:
        """Take the waiting layers that are worth it, and say how the source can be read."""
        builder = self.builder
        room = -1 if self.pooling else MAX_BINDINGS - 1 - inlined.own_bindings(self.layer)
        if before := builder.waiting.get(self.source):
            kind, loads = kind_of(before), inlined.loads_of(before)
            fused = replace(problem, inlined=(loads, loads if kind is Kind.DEPTHWISE else 0))
            if kind not in (Kind.MEAN, Kind.DENSE) and recipes.pays_to_inline(fused, builder.device, builder.halves):
                room = inlined.take_within(builder, self.source, room, self._taken)
                problem = fused if self._taken else problem
        for operand in self.layer.operands:
            if operand is not self.source:
                room = inlined.take_within(builder, operand, room, self._taken)
        builder.plan_waiting(self.layer)
        if self.coordinates != inlined.PICTURE or problem.inlined:
            return problem
        return replace(problem, floats_in_a_row=_floats_in_a_row(builder.view(self.source), problem))

    def find_source(self, problem: Problem, recipe: Recipe) -> None:
        """It is copied first if its layout does not suit the recipe."""
        builder, tile, core = self.builder, recipe.tile, self.layer.core
        if self.source in self._taken:
            return
        view, step = builder.view(self.source), math.prod(problem.window.strides)
        self.reads_along_rows = (
            isinstance(tile, RowTile) and not recipe.winograd and bool(problem.row_quads(tile.pixels))
        )
        if self.reads_along_rows:
            (batch, channels, height, width), floats = view.shape, view.strides[3]
            shape = (batch, channels // floats, height, width * floats)
            view = View(view.storage, shape, (*view.strides[:3], 1), view.offset)
        # A small strided window reads each pixel of a picture's few planes too seldom to pay for interleaving them.
        elif not (step > 1 and view.shape[1] < 4 and math.prod(problem.window.size) <= 3 * step):
            view = builder.in_quads(self.source, self.coordinates["quad"][0])
        assert core is not None
        if self.source.array is None and self.source.dtype.itemsize <= core.dtype.itemsize:
            builder.allow_halves(view)
        self._view = view

    def load(self, kernel: Kernel, temporary: View | None = None, staged: bool = False) -> None:
        if temporary is not None:
            kernel.read("source", temporary, TEMPORARY)
            return kernel.prepare(Layer(), self.source, TEMPORARY)
        if self._view is not None:
            kernel.read("source", self._view, _ALONG_ROWS if self.reads_along_rows else self.coordinates)
        with kernel.staging(staged):
            if self._view is None:
                inlined.load(self.builder, kernel, "source", self.source, self._taken)
            kernel.prepare(self.layer, self.source, self.coordinates)

    def store(self, kernel: Kernel, temporary: View | None = None, staged_quads: int = 0) -> None:
        if temporary is not None:
            return kernel.finish(Layer(core=self.layer.core), temporary, TEMPORARY)
        if self.pooling is not None:
            kernel.express("finish", self.layer.epilogue, self.layer.core, self.coordinates)
            kernel.express("finish_pooled", self.pooling.epilogue, self.pooling.core, self.coordinates)
            return kernel.write("result", self.place, self.coordinates)
        for index, operand in enumerate(self.layer.operands):
            if operand in self._taken and operand is not self.source:
                inlined.load(self.builder, kernel, f"residual{index}", operand, self._taken)
                kernel.provide(operand, f"residual{index}")
        with kernel.staging(staged_quads > 0, staged_quads):
            kernel.finish(self.layer, self.place, self.coordinates)


def _floats_in_a_row(view: View, problem: Problem) -> int | None:
    """A network's input has its few channels in planes, or side by side. Either way its rows may be whole quads."""
    (_, channels, _, width), floats = view.shape, view.strides[3]
    plain = problem.upsampling == (1, 1) and problem.padding == "constant" and problem.taps == problem.window.size[1]
    if not plain or problem.depthwise or problem.channel_groups > 1 or channels >= 4:
        return None
    if floats != 1 and (floats, view.strides[1]) != (channels, 1):
        return None
    outer = view.runs((0, 1, 2) if floats == 1 else (0, 2))
    return None if any(n % 4 for n in (width * floats, view.offset, *(stride for _, stride in outer))) else floats
