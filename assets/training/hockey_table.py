"""Model the hockey demo's table, puck and mallets: `python -m framefit.assets.training.hockey_table`."""

import numpy as np
import trimesh
from PIL import ImageColor

from framefit.assets import HOCKEY
from framefit.demos.hockey import BLUE, CORNER, GOAL, LENGTH, MALLET, PINK, PUCK, WIDTH
from framefit.engine import Mesh

ICE, LINE, RAIL = "#16224a", "#3c529c", "#27325c"


def rgb(color: str) -> np.ndarray:
    return np.array([channel / 255 for channel in ImageColor.getrgb(color)])


def band(paths: list[np.ndarray], heights: list[float], colors: list[np.ndarray]) -> Mesh:
    """A surface through some paths of x + iz, each with a height and a colour. It faces up if they go outwards."""
    grid = np.array(
        [
            np.c_[path.real, np.full(len(path), height), path.imag, np.broadcast_to(color, (len(path), 3))]
            for path, height, color in zip(paths, heights, colors, strict=True)
        ]
    )
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    corners = np.concatenate([np.stack([a, b, c], 2), np.stack([a, c, d], 2)]).reshape(-1, 3, 6)
    sides = corners[:, 1:, :3] - corners[:, :1, :3]
    corners = corners[np.cross(sides[:, 0], sides[:, 1]).any(1)]
    return Mesh(corners[..., :3], corners[..., 3:])


def edge(out: float) -> np.ndarray:
    """From the middle of one side to a goal post, `out` beyond the playing surface."""
    arc = complex(LENGTH - CORNER, CORNER - WIDTH) + (CORNER + out) * np.exp(1j * np.linspace(-np.pi / 2, 0, 8))
    return np.array([-1j * (WIDTH + out), *arc, complex(LENGTH + out, -GOAL)])


def ring(middle: float, radius: float, start: float, end: float, color: np.ndarray) -> Mesh:
    arc = np.exp(1j * np.pi * np.linspace(start, end, 21))
    return band([middle + (radius - 0.008) * arc, middle + (radius + 0.008) * arc], [0.002] * 2, [color] * 2)


def half(name: str) -> Mesh:
    """The right half of the table, in one player's colour."""
    color, ice, rail = rgb(name), rgb(ICE), rgb(RAIL)
    glow = 0.72 * ice + 0.28 * color

    def outline(out: float) -> np.ndarray:
        return np.concatenate([edge(out), edge(out)[::-1].conj()])

    parts = [band([0 * outline(0), outline(-0.22), outline(0)], [0] * 3, [1.25 * ice, ice, glow])]
    outs, heights = (0, 0, 0.03, 0.03, 0.11, 0.13, 0.13), [0, 0.06, 0.06, 0.06, 0.06, 0.04, -0.16]
    for paths in [edge(out) for out in outs], [edge(out)[::-1].conj() for out in outs]:
        parts.append(band(paths, heights, [color, color, color, rail, rail, rail, 0.3 * rail]))
    mouth = np.array([-1j, 1j]) * GOAL
    parts += [
        band([LENGTH + mouth, LENGTH + 0.13 + mouth], [0, 0], [glow, 0.8 * color]),
        band([mouth * WIDTH / GOAL, 0.008 + mouth * WIDTH / GOAL], [0.003] * 2, [rgb(LINE)] * 2),
        ring(0, 0.28, -0.5, 0.5, rgb(LINE)),
        ring(LENGTH, GOAL + 0.08, 0.5, 1.5, 0.4 * ice + 0.6 * color),
    ]
    post = Mesh.cube().placed(scale=(0.14, 0.07, 0.04)).painted(name)
    parts += [post.placed((LENGTH + 0.065, 0.035, z)) for z in (-GOAL - 0.015, GOAL + 0.015)]
    hole = Mesh.quad().placed(scale=0.012, rotation=(-90, 0, 0)).painted(LINE)
    parts += [hole.placed((x, 0.001, z)) for x in np.arange(0.1, 1.5, 0.2) for z in np.arange(-0.7, 0.8, 0.2)]
    return Mesh.combine(*parts)


def piece(radius: float, profile: list[tuple[float, float]], color: str) -> Mesh:
    """A turned shape over its shadow. The profile is in shares of the radius."""
    shadow = Mesh.lathe([(1.1 * radius, 0.004), (0, 0.004)], 24).painted("#0b1230").placed((0.015, 0, 0.005))
    return Mesh.combine(shadow, Mesh.lathe(profile, 24).placed(scale=radius).smoothed().painted(color))


def main() -> None:
    mallet = [(1, 0), (1, 0.35), (0.9, 0.48), (0.76, 0.42), (0.62, 0.25), (0.42, 0.3), (0.36, 0.75), (0.46, 1.0)]
    mallet += [(0.38, 1.25), (0.2, 1.38), (0, 1.42)]
    meshes = {
        "table": Mesh.combine(half(PINK), half(BLUE).placed(rotation=(0, 180, 0))),
        "puck": piece(PUCK, [(1, 0), (1, 0.35), (0.88, 0.45), (0.7, 0.45), (0.6, 0.33), (0, 0.33)], "#ffe14d"),
        "you": piece(MALLET, mallet, BLUE),
        "network": piece(MALLET, mallet, PINK),
    }
    scene = trimesh.Scene()
    for name, mesh in meshes.items():
        corners = np.concatenate([mesh.triangles, mesh.normals, mesh.colors], 2).reshape(-1, 9)
        rows, faces = np.unique(corners.round(4), axis=0, return_inverse=True)
        colors = (255 * rows[:, 6:]).round().astype(np.uint8)
        made = trimesh.Trimesh(
            rows[:, :3], faces.reshape(-1, 3), vertex_normals=rows[:, 3:6], vertex_colors=colors, process=False
        )
        scene.add_geometry(made, node_name=name, geom_name=name)
    scene.export(HOCKEY / "table.glb", include_normals=True)  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
