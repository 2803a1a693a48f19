"""The scene that the detect demo looks at: islets, boats and balloons, laid out by chance."""

import math

import numpy as np

from framefit.demos import props
from framefit.demos.island import Bob, build_seascape, orbit, show
from framefit.demos.props import CREAM, PINK, RED, TEAL, VIOLET, YELLOW
from framefit.engine import Mesh, Scene, SceneObject

KINDS = ("balloon", "boat", "house", "lighthouse", "tree", "windmill")
_PAINTS = (RED, YELLOW, TEAL, VIOLET, PINK, "#2456d6", "#ff8a1f", "#12914a")
_SAND = Mesh.lathe([(1.25, -0.2), (1.0, 0.14), (0.8, 0.2)], 9).painted("#ffd98a")
_ISLET = Mesh.combine(_SAND, Mesh.lathe([(0.8, 0.2), (0, 0.26)], 9).painted("#7fd03c"))


class Harbor:
    """`things` are the objects to find. Each is named for its kind."""

    def __init__(self, scene: Scene, seed: int) -> None:
        self._scene, self._rng = scene, np.random.default_rng(seed)
        self.camera = build_seascape(scene, self._rng, hole=0)
        self.camera.transform.position = (0, 6.2, 17.5)
        self.camera.transform.look_at((0, 2, 0))
        self.things: list[SceneObject] = []
        self._root: SceneObject | None = None
        self.shuffle()

    def shuffle(self) -> None:
        """Replace everything on and over the water."""
        scene, rng = self._scene, self._rng
        if self._root is not None:
            self._root.destroy()
        self._root, self.things = scene.create_object("harbor"), []

        first = rng.uniform(0, math.tau)
        for index, kind in enumerate(rng.permutation([*KINDS[2:], rng.choice(["house", "tree"])])):
            angle, radius = first + index * math.tau / 5, rng.uniform(3.8, 5.6)
            islet = show(scene, _ISLET, (radius * math.sin(angle), 0, radius * math.cos(angle)), self._root)
            islet.transform.rotate(y=rng.uniform(0, 360))
            self._add(str(kind), (0, 0.2, 0), islet)
        for index in range(7):
            start = math.degrees(first) + index * 103 + rng.uniform(-15, 15)
            route = orbit(scene, start, 10 if index < 4 else -4, self._root)
            if index < 4:
                self._add("boat", (rng.uniform(7.2, 8), 0, 0), route).add_component(Bob(period=rng.uniform(2, 3)))
            else:
                balloon = self._add("balloon", (rng.uniform(5.5, 9), rng.uniform(4.0, 4.9), 0), route)
                balloon.add_component(Bob(height=0.4, period=rng.uniform(5, 9)))

    def _add(self, kind: str, position: tuple[float, float, float], parent: SceneObject) -> SceneObject:
        thing = show(self._scene, _mesh(kind, self._rng).placed(scale=self._rng.uniform(0.85, 1.15)), position, parent)
        thing.name = kind
        self.things.append(thing)
        return thing


def _mesh(kind: str, rng: np.random.Generator) -> Mesh:
    color, other = map(str, rng.choice(_PAINTS, 2, replace=False))
    other = CREAM if rng.random() < 0.4 else other
    match kind:
        case "balloon":
            return props.balloon(color, other).placed(scale=0.85)
        case "boat":
            return props.boat(color).placed(scale=1.2)
        case "house":
            return props.house(other, color).placed((0, 0.2, 0), 0.85)
        case "lighthouse":
            return props.lighthouse(color).placed(scale=0.65)
        case "tree":
            return props.tree(color, is_round=rng.random() < 0.5)
    sails = props.sails().placed((0, 2.75, 0.8), rotation=(0, 0, rng.uniform(0, 90)))
    return Mesh.combine(props.mill(other, color), sails).placed(scale=0.6)
