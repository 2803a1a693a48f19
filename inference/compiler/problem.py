"""A convolution as the tuned kernels see it. A matrix product is one with a window of a single pixel."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.compiler.views import quads
from framefit.inference.graph.value import Value
from framefit.inference.graph.windows import SlidingWindow, Spread

POINT = SlidingWindow((1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))
_WIDEST_UNROLLED = 11


@lru_cache(1024)
def _places(results: int, stride: int, taps: int, dilation: int) -> Shape:
    return tuple(sorted({result * stride + tap * dilation for result in range(results) for tap in range(taps)}))


@dataclass(frozen=True, eq=False)
class Problem:
    """A channel group is what ONNX calls a group. In the kernels, a plain group is always a work group."""

    batch: int
    input_size: Shape  # After upsampling.
    window: SlidingWindow
    weights: Value  # (set, output, input, row, column), with a set for each channel group or each picture.
    channel_groups: int = 1
    depthwise: bool = False
    upsampling: Shape = (1, 1)
    padding: str = "constant"
    spread: Spread | None = None  # With one, each place's outputs are whole quads.
    set_shape: Shape = ()  # The axes that a matrix product's weights were broadcast to, which decide their order.
    spare_bytes: int = 0  # What temporaries can take without adding much to the plan's memory.
    # Winograd's: (set, tap). Each set of weights is then a mixture of the taps of the one that is given.
    mixing: Array | None = None
    is_trimmed: bool = False  # Whether a run may need only its first rows.
    # Where the input is a layer that is computed as it is loaded: the quads of pictures and of weights that make one.
    inlined: tuple[int, int] | None = None
    # Where a picture of under four channels can be read as it lies, in quads along its rows: a pixel's floats in a row.
    floats_in_a_row: int | None = None

    @cached_property
    def output_size(self) -> Shape:
        return self.window.positions(self.input_size)

    @property
    def outputs(self) -> int:
        return self.weights.shape[1]

    @property
    def inputs(self) -> int:
        return self.weights.shape[2]

    @property
    def sets(self) -> int:
        return self.weights.shape[0] if self.mixing is None else len(self.mixing)

    @property
    def weight_count(self) -> int:
        return self.sets * self.outputs * self.inputs * math.prod(self.window.size)

    @property
    def copies(self) -> int:
        return self.batch * self.channel_groups

    @cached_property
    def taps(self) -> int:
        """How many of the window's columns a step of the row kernels covers."""
        return max(taps for taps in range(1, _WIDEST_UNROLLED + 1) if self.window.size[1] % taps == 0)

    @property
    def lanes(self) -> int:
        return min(4, self.inputs)

    @cached_property
    def row_steps(self) -> int:
        return math.prod(self.window.size) // self.taps * quads(self.inputs)

    @property
    def operations(self) -> int:
        return 2 * self.copies * math.prod((*self.output_size, *self.window.size)) * self.outputs * self.inputs

    @property
    def name(self) -> str:
        """All that decides which recipe is fastest."""
        window = self.window
        shapes = [(self.batch, self.channel_groups), self.output_size, (self.inputs, self.outputs)]
        shapes += [window.size, window.strides, window.dilations]
        kinds = ["depthwise"] * self.depthwise + ["varying"] * (self.weights.array is None)
        kinds += ["inlined {}+{}".format(*self.inlined)] if self.inlined else []
        return " ".join([*("x".join(map(str, each)) for each in shapes), *kinds])

    def offsets(self, pixels: int) -> Shape:
        """The input columns that a row of pixels reads in a step."""
        return _places(pixels, self.window.strides[1], self.taps, self.window.dilations[1])

    def row_offsets(self, rows: int) -> Shape:
        """The input rows that some rows of results read."""
        return _places(rows, self.window.strides[0], self.window.size[0], self.window.dilations[0])

    def row_quads(self, pixels: int) -> list[int] | None:
        """Those that a row of pixels reads from each plane in a step, if every such row starts at a whole quad."""
        floats, before = self.floats_in_a_row, self.window.pads[1][0]
        if floats is None or pixels * self.window.strides[1] * floats % 4:
            return None
        return sorted({((each - before) * floats + i) // 4 for each in self.offsets(pixels) for i in range(floats)})

    def row_loads(self, pixels: int) -> int:
        """The quads of pictures that a row of pixels loads in a step."""
        if self.inlined and self.inlined[1]:  # Neighbours share about half of a depthwise layer's window.
            return self.inlined[0] + (pixels - 1) * self.inlined[0] // 2
        if self.floats_in_a_row is None:
            return len(self.offsets(pixels)) * (self.inlined[0] if self.inlined else 1)
        packed = self.row_quads(pixels)
        return (
            len(packed) * self.inputs // self.floats_in_a_row if packed else 2 * self.inputs * len(self.offsets(pixels))
        )

    def sizes(self) -> dict[str, int]:
        spread = self.spread or Spread((1, 1), (0, 0), self.output_size)
        sizes = {"BATCH": self.batch, "CHANNEL_GROUPS": self.channel_groups, "INPUTS": self.inputs}
        sizes |= {"INPUT_QUADS": quads(self.inputs), "OUTPUT_QUADS": quads(self.outputs)}
        by_axis = {
            "INPUT": self.input_size,
            "OUTPUT": self.output_size,
            "WINDOW": self.window.size,
            "STRIDE": self.window.strides,
            "DILATION": self.window.dilations,
            "PAD": tuple(before for before, _ in self.window.pads),
            "UPSAMPLING": self.upsampling,
            "SPREAD": spread.factors,
            "CUT": spread.cut,
            "RESULT": spread.size,
        }
        return sizes | {f"{name}_{axis}": pair[i] for name, pair in by_axis.items() for i, axis in enumerate("YX")}

    @property
    def padding_mode(self) -> str:
        return self.padding if any(map(any, self.window.pads)) else "none"
