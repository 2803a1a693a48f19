"""The talk demo's scene: a robot that keeps a lighthouse. It is light to draw, which leaves the model more time."""

import math

import numpy as np

from framefit.demos import props
from framefit.demos.island import Bob, Spin, orbit, show
from framefit.demos.props import CREAM, PINK, RED, TEAL, YELLOW, ramp
from framefit.engine import Camera, Component, Light, Mesh, Scene, SceneObject

NIGHT, NAVY, GLOW, WOOD = "#232a5c", "#16203f", "#8ff5e0", "#8a5a36"


class Robot(Component):
    """Sleeps, listens or speaks, as its `mood` says. Each `syllable` opens its mouth."""

    mood: str = "asleep"

    def awake(self) -> None:
        scene, body = self.app.scene, self.scene_object
        trunk = Mesh.lathe([(0, 0.12), (0.5, 0.12), (0.66, 0.5), (0.56, 1.05), (0.2, 1.2), (0.2, 1.4)], 12)
        scarf = Mesh.lathe([(0.3, 1.08), (0.5, 1.14), (0.46, 1.3), (0, 1.3)], 12).painted(RED)
        tail = Mesh.cube().placed((0.25, 0.92, 0.56), (0.2, 0.5, 0.08), (-10, 0, 12)).painted(RED)
        feet = [Mesh.cube().placed((x, 0.08, 0.15), (0.36, 0.16, 0.6)).painted(NAVY) for x in (-0.28, 0.28)]
        show(scene, Mesh.combine(trunk.painted(YELLOW), scarf, tail, *feet), parent=body)
        arm = Mesh.combine(
            Mesh.cylinder(6).placed((0, -0.3, 0), (0.2, 0.6, 0.2)).painted(YELLOW),
            Mesh.sphere(7).placed((0, -0.66, 0), 0.3).painted(CREAM),
        )
        self._arms = [show(scene, arm, (x, 1.0, 0), body) for x in (-0.6, 0.6)]
        skull = Mesh.combine(
            Mesh.cube().placed((0, 0.5, 0), (1.4, 1.0, 1.0)).painted(CREAM),
            Mesh.cube().placed((0, 0.5, 0.5), (1.16, 0.78, 0.04)).painted(NAVY),
            Mesh.cylinder(8).placed((0, 0.5, 0), (0.4, 1.62, 0.4), (0, 0, 90)).painted(TEAL),
            Mesh.cylinder(5).placed((0, 1.15, 0), (0.05, 0.34, 0.05)).painted(CREAM),
        )
        self._head = show(scene, skull, (0, 1.34, 0), body)

        def lamp(mesh: Mesh, *position: float) -> SceneObject:
            return show(scene, mesh, position, self._head, lit=False)

        disc = Mesh.cylinder(12).placed(scale=(1, 0.02, 1), rotation=(90, 0, 0)).painted(GLOW)
        smile = Mesh(np.minimum(disc.triangles, (1, 0, 1))).painted(GLOW)
        self._eyes, self._mouth = [lamp(disc, x, 0.62, 0.53) for x in (-0.28, 0.28)], lamp(smile, 0, 0.36, 0.53)
        self._bulb = lamp(Mesh.sphere(8).painted(PINK), 0, 1.38, 0)
        self._open = self._awake = self._tilt = self._wave = 0.0

    def syllable(self) -> None:
        self._open = 1.0

    def update(self) -> None:
        now, ease = self.time.elapsed, min(1, 7 * self.time.delta)
        self._open *= 1 - min(1, 1.6 * ease)
        self._awake += ((self.mood != "asleep") - self._awake) * ease
        self._tilt += ((self.mood == "listening") - self._tilt) * ease
        self._wave += ((self.mood == "speaking") - self._wave) * ease
        nod = 16 * (1 - self._awake) + 2 * math.sin(1.7 * now) - 3 * self._open
        self._head.transform.set_rotation(nod, 7 * math.sin(0.6 * now) * self._awake, 11 * self._tilt)
        for eye in self._eyes:
            eye.transform.scale = (0.22, 0.04 + 0.24 * self._awake * (now % 3.7 > 0.12), 1)
        self._mouth.transform.scale = (0.4 - 0.1 * self._open, 0.06 + 0.1 * self._awake + 0.28 * self._open, 1)
        self._bulb.transform.scale = 0.18 + 0.05 * self._tilt * (1 + math.sin(9 * now))
        for side, arm in zip((-1, 1), self._arms, strict=True):
            arm.transform.set_rotation(z=side * (18 + self._wave * (34 + 22 * math.sin(3 * now + side))))


def build_night(scene: Scene) -> Robot:
    rng = np.random.default_rng(2)
    keeper = scene.create_object("robot", position=(-2.15, 0.5, 3))
    keeper.transform.rotate(y=30)
    robot = keeper.add_component(Robot())

    planks = [Mesh.cube().placed((x, 0.44, 3), (0.46, 0.12, 2)).painted(WOOD) for x in np.arange(-5.6, -0.7, 0.5)]
    posts = [Mesh.cylinder(6).placed((-0.9, 0.3, z), (0.24, 1.1, 0.24)).painted("#6b3d22") for z in (2, 4)]
    show(scene, Mesh.combine(*planks, *posts))
    rock = Mesh.lathe([(3.2, 0), (2.5, 0.6), (1.3, 1.0), (0, 1.0)], 7).painted("#4d5590")
    house = props.house(CREAM, TEAL).placed((1.5, 0.75, 0.6), 0.7)
    island = show(scene, Mesh.combine(rock, props.lighthouse(RED).placed((0, 1, 0)), house), (-13.5, 0, -19))
    beam = Mesh.cone(6).placed((2.3, 0, 0), (0.9, 4, 0.9), (0, 0, 90)).painted("#fff0a8")
    show(scene, beam, (0, 5.2, 0), island, lit=False).add_component(Spin(y=50))
    harbor = scene.create_object("harbor", position=(5, 0, -9))
    for index, color in enumerate((PINK, YELLOW, TEAL)):
        show(scene, props.boat(color), (4 + index, 0, 0), orbit(scene, 120 * index, 7, harbor)).add_component(Bob())

    band = Mesh.quad().placed((0, 3.5, -60), (260, 7, 1)).triangles
    dot = Mesh.cylinder(4).placed(scale=(1, 0.01, 1), rotation=(90, 0, 0)).painted(CREAM)
    stars = [dot.placed((x, y, -59), size) for x, y, size in rng.uniform((-60, 8, 0.15), (60, 34, 0.4), (90, 3))]
    ripple = Mesh.quad().placed(scale=(1, 0.1, 1), rotation=(-90, 0, 0)).painted("#4f7fd0")
    ripples = [
        ripple.placed((x * (11 - z), 0.02, z), (12 - z) / 11) for x, z in rng.uniform((-0.7, -22), (0.7, 5), (70, 2))
    ]
    show(scene, Mesh.combine(*ripples), lit=False).add_component(Bob(height=0.015, period=4))
    dusk = Mesh(band, ramp(band[..., 1], {0: "#e8788a", 7: NIGHT}))
    show(scene, Mesh.combine(*stars, dusk), lit=False)

    lamp = scene.create_object("light", position=(3, 6, 8))
    lamp.transform.look_at((0, 0, 0))
    lamp.add_component(Light(color="#c8b490", ambient="#6a62a0"))
    eye = scene.create_object("camera", position=(0, 2.2, 10.5))
    eye.transform.look_at((0, 2.0, 0))
    eye.add_component(Camera(field_of_view=38, near=1, background=None))
    # The sky and the sea are the backgrounds of cameras that see nothing, which costs a software renderer least.
    for top, color in ((0, NIGHT), (0.5, "#1b3f86")):
        backdrop = Camera(background=color, viewport=(0, top, 1, 0.5), layers=(), render_order=-1)
        scene.create_object("backdrop").add_component(backdrop)
    return robot
