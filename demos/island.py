"""The scene that the style demo paints: an island at sunset, with balloons and boats."""

import math
from collections.abc import Sequence

import numpy as np

from framefit.demos import props
from framefit.demos.props import CREAM, PINK, RED, TEAL, VIOLET, YELLOW, ramp
from framefit.engine import Camera, Component, Light, Mesh, MeshRenderer, Scene, SceneObject


class Spin(Component):
    """Turns its object, in degrees a second."""

    y: float = 0.0
    z: float = 0.0

    def update(self) -> None:
        self.transform.rotate(y=self.y * self.time.delta, z=self.z * self.time.delta)


class Bob(Component):
    """Floats its object up and down."""

    height: float = 0.1
    period: float = 3.0

    def start(self) -> None:
        self._rest = self.transform.position.y

    def update(self) -> None:
        self.transform.position.y = self._rest + self.height * math.sin(self.time.elapsed * math.tau / self.period)


def show(
    scene: Scene, mesh: Mesh, position: Sequence[float] = (0, 0, 0), parent: SceneObject | None = None, **look: object
) -> SceneObject:
    thing = scene.create_object(parent=parent, position=position)
    thing.add_component(MeshRenderer(mesh=mesh, **look))
    return thing


def orbit(scene: Scene, start: float, speed: float, parent: SceneObject | None = None) -> SceneObject:
    """A parent that carries its children round the middle of the scene."""
    pivot = scene.create_object("orbit", parent=parent)
    pivot.transform.rotate(y=start)
    pivot.add_component(Spin(y=speed))
    return pivot


def build_island(scene: Scene) -> Camera:
    """Fill the scene, and return its camera, which circles the island."""
    rng = np.random.default_rng(5)

    # Near things come first, so that the depth test saves shading what lies behind them.
    show(
        scene,
        Mesh.combine(
            _land(rng),
            props.lighthouse(RED).placed((2.7, 1.0, 0.6)),
            props.mill("#2f6fe0", "#ff8a1f").placed((-2.6, 1.0, -0.2)),
        ),
    )
    show(scene, props.sails(), (-2.6, 3.75, 0.75)).add_component(Spin(z=35))
    for index, colors in enumerate([(RED, YELLOW), (TEAL, CREAM), (VIOLET, PINK), (YELLOW, "#2456d6")]):
        balloon = show(
            scene,
            props.balloon(*colors),
            (7.0 + index % 2 * 1.5, 4.0 + index % 3 * 0.7, 0),
            orbit(scene, index * 90 + 42, -3),
        )
        balloon.add_component(Bob(height=0.45, period=6 + index))
    for index, color in enumerate([RED, YELLOW, PINK, CREAM, VIOLET]):
        show(scene, props.boat(color), (7.6 + index % 2 * 1.1, 0, 0), orbit(scene, index * 72, 11)).add_component(
            Bob(period=2 + index / 3)
        )
    return build_seascape(scene, rng)


def build_seascape(scene: Scene, rng: np.random.Generator, hole: float = 5) -> Camera:
    """Sea, sky and light, and a camera that circles. The sea has a hole of radius `hole`, for land."""
    show(scene, _clouds(rng), parent=orbit(scene, 0, 1), color=(1.25, 1.15, 1.2))
    show(scene, _sea(rng, hole), gloss=0.25)

    # The sky and the sun go round with the camera, so that every view has the sunset and a lit face.
    rig = orbit(scene, 0, 4)
    show(scene, _sky(rng), parent=rig, lit=False)
    for position, light in (
        ((-6, 7, 8), Light(color="#ffe9c4", ambient="#6a62a0")),
        ((5, 2, -8), Light(color="#b3602e", ambient="black")),
    ):
        lamp = scene.create_object("light", parent=rig, position=position)
        lamp.transform.look_at((0, 0, 0))
        lamp.add_component(light)
    eye = scene.create_object("camera", parent=rig, position=(0, 4.4, 15.5))
    eye.transform.look_at((0, 2.7, 0))
    return eye.add_component(Camera(field_of_view=40, near=1, background="#5b4bb7"))


def _roughened(mesh: Mesh, amount: Sequence[float]) -> np.ndarray:
    """Move each corner by a hash of its place, so that neighbouring triangles stay joined."""
    places = mesh.triangles.astype(np.float64).round(3)
    return np.asarray(places + np.sin(places @ [[12.9, 47.1, 71.3], [78.2, 9.7, 31.7], [37.7, 63.3, 15.1]]) * amount)


def _land(rng: np.random.Generator) -> Mesh:
    outline = [(6.4, -0.4), (5.7, 0.2), (5.0, 0.45), (4.3, 1.0), (3.0, 1.15), (1.6, 1.35), (0, 1.5)]
    triangles = _roughened(Mesh.lathe(outline, 20), (0.22, 0.08, 0.22))
    colors = ramp(triangles[..., 1].mean(axis=1), {0.45: "#ffd98a", 0.6: "#5fbf3f", 1.4: "#9bdc3c"})
    parts = [Mesh(triangles, colors[:, None] * rng.uniform(0.88, 1.04, (len(colors), 1, 1)))]
    for x, z, turn, wall, roof in (
        (0.2, 2.6, 15, CREAM, RED),
        (0.3, -2.6, 50, YELLOW, VIOLET),
        (-0.1, 0, -25, PINK, "#2456d6"),
    ):
        parts.append(props.house(wall, roof).placed((x, 1.1 if z else 1.4, z), rotation=(0, turn, 0)))
    for index, angle in enumerate(np.radians([25, 48, 118, 140, 165, 205, 228, 300, 322, 342])):
        radius, leaves = rng.uniform(3.7, 4.3), ["#12914a", "#ff8a1f", "#0b7a5c", PINK][index % 4]
        tree = props.tree(leaves, is_round=index % 2 == 1)
        parts.append(tree.placed((radius * np.sin(angle), 0.9, radius * np.cos(angle)), rng.uniform(0.7, 1.0)))
    return Mesh.combine(*parts)


def _clouds(rng: np.random.Generator) -> Mesh:
    puffs = [((0, 0, 0), (7, 3.2, 4)), ((3.6, -0.5, 0), (5.5, 2, 3)), ((-3.4, -0.6, 0), (5, 1.8, 3))]
    cloud = Mesh.combine(*(Mesh.sphere(7).placed(position, scale) for position, scale in puffs))
    return Mesh.combine(
        *(
            cloud.placed((0, rng.uniform(9, 17), -48), rng.uniform(0.8, 1.3)).placed(rotation=(0, turn, 0))
            for turn in range(0, 360, 40)
        )
    )


def _sea(rng: np.random.Generator, hole: float) -> Mesh:
    rings = [(radius, 0.0) for radius in (150, 70, 42, 28, 20, 15.5, 12.5, 10.3, 8.6, 7.2, 6.2, hole)]
    triangles = _roughened(Mesh.lathe(rings, 28), (0.3, 0.09, 0.3))
    colors = ramp(
        np.hypot(triangles[..., 0], triangles[..., 2]), {5.5: "#8ff5e0", 8: "#17b8cf", 16: "#1670d0", 60: "#3a45b5"}
    )
    return Mesh(triangles, colors * rng.uniform(0.9, 1.15, (len(colors), 1, 1)))


def _sky(rng: np.random.Generator) -> Mesh:
    dome = _roughened(Mesh.lathe([(160, height) for height in range(64, -12, -9)], 56), (4, 3, 4))
    dome = dome[dome[:, 0, 2] < -30]  # The camera sees only this part.
    colors = ramp(dome[..., 1], {-4: "#ffdf8a", 16: "#ff9d6b", 36: "#d8699e", 60: "#5b4bb7"})
    sun = Mesh.cylinder(20).placed((62, 13, -128), (22, 0.1, 22), (90, -20, 0)).painted("#fff6b8")
    return Mesh.combine(sun, Mesh(dome, colors * rng.uniform(0.94, 1.06, (len(colors), 1, 1))))
