"""Choosing the tile of a convolution, for each kind of device."""

import math
from dataclasses import dataclass

ROW_THREADS = 16
STEP_QUADS = 4  # The input quads that a shared-memory tile takes at a step.


@dataclass(frozen=True)
class RowTile:
    """What one thread computes on a software renderer: neighbours in a row, by quads of output channels."""

    pixels: int
    quads: int


@dataclass(frozen=True)
class SharedTile:
    """What a work group computes on hardware, and each of its threads."""

    group_pixels: int
    group_quads: int
    pixels: int
    quads: int

    @property
    def threads(self) -> int:
        return self.group_pixels * self.group_quads // (self.pixels * self.quads)

    @property
    def shared_bytes(self) -> int:
        return 16 * STEP_QUADS * (self.group_pixels + 2 + 4 * self.group_quads)


SHARED_TILES = (
    SharedTile(128, 32, 8, 2),
    SharedTile(128, 16, 8, 2),
    SharedTile(256, 8, 8, 2),
    SharedTile(64, 16, 4, 2),
    SharedTile(256, 4, 4, 2),
    SharedTile(32, 8, 4, 1),
    SharedTile(256, 2, 4, 1),
    SharedTile(256, 1, 2, 1),
)

# In units of one multiply-add on a lane. A texel fetch is a call in Mesa's generated code, and a sum that lives
# across it is spilled.
_FETCH_COST, _SPILL_COST = 48, 6
_MOST_SUMS, _MOST_PRODUCTS = 32, 600  # Vectors in a step. Beyond these, compile time grows and speed does not.
_GROUPS_TO_FILL_A_GPU = 96


def window_offsets(pixels: int, taps: int, stride: int, dilation: int) -> list[int]:
    """The input columns that a row of pixels reads."""
    return sorted({pixel * stride + tap * dilation for pixel in range(pixels) for tap in range(taps)})


def choose_row_tile(
    rows: int, width: int, output_quads: int, taps: int, lanes: int, stride: int, dilation: int
) -> RowTile:
    def cost(tile: RowTile) -> float:
        threads = math.ceil(rows * math.ceil(width / tile.pixels) / 8) * math.ceil(output_quads / tile.quads)
        fetches = len(window_offsets(tile.pixels, taps, stride, dilation)) + taps * lanes * tile.quads
        return threads * (_FETCH_COST * fetches + tile.pixels * tile.quads * (4 * taps * lanes + _SPILL_COST))

    tiles = (RowTile(pixels, quads) for pixels in range(1, 17) for quads in range(1, 5))
    most = min(_MOST_SUMS, _MOST_PRODUCTS // (taps * lanes))
    return min((tile for tile in tiles if tile.pixels * tile.quads <= most), key=cost)


def choose_shared_tile(pixels: int, output_quads: int, copies: int) -> SharedTile:
    """Large tiles load least for their arithmetic, but waste their edges and leave a GPU idle on small pictures."""

    def cost(tile: SharedTile) -> float:
        groups = copies * math.ceil(pixels / tile.group_pixels) * math.ceil(output_quads / tile.group_quads)
        loads = (
            (tile.pixels + 4 * tile.quads) / (tile.pixels * tile.quads) + 4 / tile.group_quads + 16 / tile.group_pixels
        )
        return max(groups, _GROUPS_TO_FILL_A_GPU) * tile.group_pixels * tile.group_quads * (4 + loads)

    return min(SHARED_TILES, key=cost)
