"""The meshes that the demos' scenes are made of."""

import math

import numpy as np
from PIL import ImageColor

from framefit.engine import Mesh

CREAM, RED, YELLOW, TEAL, VIOLET, PINK = "#fff4dc", "#e8342e", "#ffc921", "#10b5a6", "#7a3fd1", "#ff7fae"


def ramp(values: np.ndarray, stops: dict[float, str]) -> np.ndarray:
    colors = np.array([ImageColor.getrgb(color) for color in stops.values()]) / 255
    return np.stack([np.interp(values, list(stops), channel) for channel in colors.T], axis=-1)


def house(wall: str, roof: str) -> Mesh:
    windows = [Mesh.cube().placed((x, 0.55, 0), (0.28, 0.36, 1.24)).painted("#23305e") for x in (-0.35, 0.35)]
    return Mesh.combine(
        Mesh.cube().placed((0, 0.35, 0), (1.4, 1.2, 1.2)).painted(wall),
        Mesh.cone(4).placed((0, 1.35, 0), (2.4, 0.85, 2.1)).painted(roof),
        *windows,
    )


def lighthouse(color: str) -> Mesh:
    bands = [
        Mesh.lathe([(0.85 - 0.07 * band, 0.75 * band), (0.78 - 0.07 * band, 0.75 * (band + 1))], 10).painted(
            (color, CREAM)[band % 2]
        )
        for band in range(5)
    ]
    return Mesh.combine(
        *bands,
        Mesh.cylinder(10).placed((0, 3.8, 0), (1.5, 0.16, 1.5)).painted("#23305e"),
        Mesh(Mesh.cylinder(8).placed((0, 4.2, 0), (0.75, 0.7, 0.75)).triangles, (2.2, 1.8, 0.4)),
        Mesh.cone(10).placed((0, 4.85, 0), (1.3, 0.65, 1.3)).painted(color),
    )


def mill(wall: str, roof: str) -> Mesh:
    tower = Mesh.lathe([(1.0, 0), (0.6, 2.6)], 8).painted(wall)
    return Mesh.combine(tower, Mesh.lathe([(0, 2.6), (0.78, 2.6), (0.55, 3.1), (0, 3.5)], 8).painted(roof))


def sails() -> Mesh:
    spar = Mesh.cube().placed((0, 0.95, 0.15), (0.09, 1.9, 0.08)).painted("#6b3d22")
    sail = Mesh.combine(spar, Mesh.cube().placed((0.28, 1.2, 0.15), (0.5, 1.35, 0.04)).painted(CREAM))
    return Mesh.combine(*(sail.placed(rotation=(0, 0, angle)) for angle in range(0, 360, 90)))


def balloon(*stripes: str) -> Mesh:
    outline = [(0, 0.45), (0.2, 0.45), (0.7, 1.05), (0.95, 1.6), (0.88, 2.1), (0.5, 2.5), (0, 2.62)]
    triangles = Mesh.lathe(outline, 12).triangles
    x, _, z = triangles.mean(axis=1).T
    gore = np.round(np.arctan2(x, z) / math.tau * 12) % 2
    envelope = Mesh(triangles, ramp(gore, dict(enumerate(stripes)))[:, None])
    return Mesh.combine(envelope, Mesh.cube().placed((0, 0.15, 0), 0.3).painted("#6b3d22")).placed(scale=0.9)


def boat(color: str) -> Mesh:
    hull = Mesh.lathe([(0, -0.1), (0.3, -0.1), (0.5, 0.3), (0, 0.3)], 6).placed(scale=(0.7, 1, 1.9)).painted("#8a3b1e")
    main = np.array([[0, 0.4, 0], [0, 0.4, 0.85], [0, 1.9, 0]])
    jib = np.array([[0, 0.4, -0.08], [0, 0.4, -0.8], [0, 1.55, -0.08]])
    return Mesh.combine(hull, Mesh([main, main[::-1]]).painted(color), Mesh([jib, jib[::-1]]).painted(CREAM)).placed(
        scale=0.8
    )


def tree(leaves: str, is_round: bool) -> Mesh:
    crown = Mesh.sphere(7).placed((0, 1.05, 0), 1.2) if is_round else Mesh.cone(6).placed((0, 1.2, 0), (1.1, 1.7, 1.1))
    return Mesh.combine(Mesh.cylinder(5).placed((0, 0.2, 0), (0.2, 0.8, 0.2)).painted("#6b3d22"), crown.painted(leaves))
