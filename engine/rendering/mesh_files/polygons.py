"""Cutting concave polygons into triangles. Blender leaves them whole in an OBJ file."""

import numpy as np
from numpy.typing import NDArray

MOST_CORNERS = 2_000  # Cutting takes time by the square of this.


def are_fans(polygons: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For (count, corners, 3) places, whether triangles that spread from each first corner cover just the polygon."""
    areas = _fan_areas(polygons)
    whole = areas.sum(1, keepdims=True)
    return np.asarray(~((areas * whole).sum(2) < -1e-9 * (whole * whole).sum(2)).any(1))


def ears_of(polygon: NDArray[np.float64]) -> list[tuple[int, int, int]]:
    """Its triangles by ear clipping, as indices of its corners. They are wound as it is."""
    normal = _fan_areas(polygon[None])[0].sum(0)
    axis = int(np.abs(normal).argmax())
    flat = (polygon[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * polygon[:, (axis + 2) % 3]).tolist()

    def turn(a: complex, b: complex, c: complex) -> float:
        return ((b - a).conjugate() * (c - a)).imag

    def is_ear(a: complex, b: complex, c: complex) -> bool:
        # A corner comes twice where a cut leads to a hole.
        others = (flat[index] for index in left if flat[index] not in (a, b, c))
        return turn(a, b, c) >= 0 and not any(
            turn(a, b, each) >= 0 and turn(b, c, each) >= 0 and turn(c, a, each) >= 0 for each in others
        )

    left, at, misses = list(range(len(flat))), 0, 0
    triangles = []
    while len(left) > 3 and misses < len(left):
        at %= len(left)
        before, corner, after = left[at - 1], left[at], left[(at + 1) % len(left)]
        if is_ear(flat[before], flat[corner], flat[after]):
            triangles.append((before, left.pop(at), after))
            at, misses = at - 1, 0
        else:
            at, misses = at + 1, misses + 1
    # More than three are left only of a polygon that crosses itself.
    return triangles + [(left[0], left[index], left[index + 1]) for index in range(1, len(left) - 1)]


def _fan_areas(polygons: NDArray[np.float64]) -> NDArray[np.floating]:
    spokes = polygons[:, 1:] - polygons[:, :1]
    return np.cross(spokes[:, :-1], spokes[:, 1:])
