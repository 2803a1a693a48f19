"""How much a model may ask for. Past these it is refused before anything of that size is allocated."""

import math

from framefit.inference.base.errors import ModelError

MOST_ELEMENTS = 2**29 - 64  # In one tensor: just under 2 GiB of floats, the largest buffer that moderngl makes.
MOST_TABLE_ENTRIES = 2**26  # In what is worked out while loading: a Range, the indices of a Resize, a grown constant.
MOST_FOLDED_BYTES = 2 << 30  # Of all constants worked out while loading, beyond four times the model's weights.
MOST_MEMORY_BYTES = 8 << 30  # For one model and one set of shapes, on either backend.
MOST_NODES = 500_000  # With every function expanded and every loop unrolled.
MOST_TRIPS = 100_000
DEEPEST_NESTING = 64
DEEPEST_TREE = 4096  # Branches from a decision tree's root to a leaf.


def check_tensor(shape: tuple[int, ...]) -> None:
    # An empty tensor's other axes must be sane too: kernels and tables are made for them.
    if math.prod(filter(None, shape)) > MOST_ELEMENTS:
        raise ModelError(f"a tensor of shape {list(shape)} is over the limit of {MOST_ELEMENTS:,} elements")
    if min(shape, default=0) < 0:
        raise ModelError(f"the shape {list(shape)} has a negative extent")


def check_table(*factors: float) -> None:
    """Call this before NumPy makes an array whose size is a number from the model."""
    if not math.prod(max(1, abs(float(factor))) for factor in factors) <= MOST_TABLE_ENTRIES:
        entries = " × ".join(f"{factor:,.0f}" for factor in factors)
        raise ModelError(f"it needs a table of {entries} entries, which is over the limit of {MOST_TABLE_ENTRIES:,}")


def check_memory(name: str, what: str, needed: int, limit: int = MOST_MEMORY_BYTES) -> None:
    if needed > limit:
        sizes = f"{needed / 2**30:,.1f} GiB for {what}, which is over the limit of {limit / 2**30:.0f} GiB"
        raise ModelError(f"{name} needs {sizes}. Use a smaller input or model.")


def check_nodes(count: int) -> None:
    if count > MOST_NODES:
        raise ModelError(f"with its loops unrolled and its functions expanded, it has over {MOST_NODES:,} nodes")


def check_nesting(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise ModelError(f"its graphs and functions are nested more than {DEEPEST_NESTING} deep")
