"""The rows of an `InstanceRenderer`: where they lie on the GPU, and a copy of them for picking."""

from collections import deque
from weakref import WeakKeyDictionary

import moderngl
import numpy as np
from numpy.typing import NDArray

from framefit.engine.rendering.mesh_renderers import InstanceRenderer
from framefit.inference import InputError, Readback, Tensor
from framefit.inference.embedding import buffer_of

_MOST_COPIES = 4  # This is the newest that has arrived, and those on their way.
_MOST_COLUMNS = 512  # GL promises rows of 2,048 bytes.
# What a row of instances may hold, and the value of each where it does not.
COLUMNS = dict.fromkeys(("x", "y", "z", "dx", "dy", "dz"), 0.0) | dict.fromkeys(("scale", "r", "g", "b"), 1.0)

_copies: WeakKeyDictionary[InstanceRenderer, deque[tuple[Readback, tuple[str, ...]]]] = WeakKeyDictionary()


def instances_of(tensor: Tensor, layout: str) -> tuple[moderngl.Buffer, int, tuple[str, ...]]:
    """The buffer, the number of rows, and the name of each column."""
    if not isinstance(layout, str):
        raise InputError(f"columns is one string, such as 'x y z', not {layout!r}.")
    columns = tuple(layout.split())
    named = [name for name in columns if name != "_"]
    if not set(named) <= set(COLUMNS) or len(set(named)) != len(named):
        raise InputError(f"columns is made of _ and, once each, {' '.join(COLUMNS)}. {layout!r} is not.")
    if not isinstance(tensor, Tensor) or tensor.dtype != np.float32 or tensor.shape[-1:] != (len(columns),):
        raise InputError(
            f"The columns {layout!r} need a float32 Tensor whose last axis is {len(columns)}, not {tensor!r}."
        )
    if len(columns) > _MOST_COLUMNS:
        raise InputError(f"A row of instances has at most {_MOST_COLUMNS} columns, not {len(columns)}.")
    memory = buffer_of(tensor)
    memory.make_visible()
    return memory.buffer, tensor.size // len(columns), columns


def heading_axis(columns: tuple[str, ...]) -> tuple[int, int, int]:
    """Things that move in the XY plane keep their backs to +Z, and so to a camera that looks at that plane."""
    return (0, 0, 1) if "dy" in columns and "dz" not in columns else (0, 1, 0)


def copy_rows(shown: InstanceRenderer, tensor: Tensor, columns: tuple[str, ...]) -> None:
    """Start to bring the rows that are being drawn to the CPU. It never waits."""
    copies = _copies.setdefault(shown, deque())
    while len(copies) > 1 and copies[1][0].done():
        copies.popleft()
    if len(copies) < _MOST_COPIES:
        copies.append((tensor.readback_async(), columns))


def forget_rows(shown: InstanceRenderer) -> None:
    _copies.pop(shown, None)


def latest_rows(shown: InstanceRenderer) -> tuple[NDArray[np.float32], tuple[str, ...]] | None:
    """The newest copy that has arrived, and the names of its columns."""
    for readback, columns in reversed(_copies.get(shown, ())):
        if readback.done():
            return readback.result().reshape(-1, len(columns)), columns
    return None


def column_values(rows: NDArray[np.float32], columns: tuple[str, ...], *names: str) -> NDArray[np.float64]:
    values = np.empty((len(rows), len(names)))
    for index, name in enumerate(names):
        values[:, index] = rows[:, columns.index(name)] if name in columns else COLUMNS[name]
    return values


def instance_matrix(row: NDArray[np.float32], columns: tuple[str, ...]) -> NDArray[np.float64]:
    """From an instance's space to its object's, for rows of (x, y, z, 1). It is what `mesh.vert.glsl` does."""
    values = column_values(row[None], columns, "x", "y", "z", "dx", "dy", "dz", "scale")[0]
    matrix, ahead = np.eye(4), values[3:6]
    if ahead @ ahead >= 1e-30:
        back = -ahead / np.linalg.norm(ahead)
        side = np.cross(heading_axis(columns), back)
        side = np.array([1.0, 0, 0]) if side @ side < 1e-12 else side / np.linalg.norm(side)
        matrix[:3, :3] = side, np.cross(back, side), back
    matrix[:3, :3] *= values[6]
    matrix[3, :3] = values[:3]
    return matrix
