"""Steer the ball to the gem with the arrow keys, while a neural network paints the scene in a corner.

Play it with `python game.py`. With `framefit run game.py`, your changes apply each time that you save.
"""

import math
import random
from pathlib import Path

from framefit.assets import MODELS
from framefit.engine import (
    App,
    Budget,
    Camera,
    Component,
    InputPlaceholder,
    Light,
    Mesh,
    MeshRenderer,
    MLComponent,
    OutputMode,
    OutputPlaceholder,
    RenderTarget,
    SceneObject,
    ScreenImage,
)

TITLE = "A new game"
ASSETS = Path(__file__).parent / "assets"  # Keep your models, meshes and sounds here, and they ship with the game.
EDGE = 3.5


class Player(Component):
    speed: float = 4.0
    score: int = 0
    gem: SceneObject

    def update(self) -> None:
        keys, step = self.app.input, self.speed * self.time.delta
        x, y, z = self.transform.position
        x, z = x + step * keys.axis("left", "right"), z + step * keys.axis("up", "down")
        self.transform.position = (min(max(x, -EDGE), EDGE), y, min(max(z, -EDGE), EDGE))

        self.gem.transform.rotate(y=90 * self.time.delta)
        if math.dist(self.transform.position, self.gem.transform.position) < 0.9:
            self.score += 1
            self.gem.transform.position = (random.uniform(-EDGE, EDGE), 0.5, random.uniform(-EDGE, EDGE))

    def on_render(self) -> None:
        self.app.draw.text(f"Gems: {self.score}", (20, 16), size=28)


def setup(app: App) -> None:
    ground = app.scene.create_object("ground", position=(0, -0.1, 0), scale=(8, 0.2, 8))
    ground.add_component(MeshRenderer(mesh=Mesh.cube(), color="seagreen"))
    gem = app.scene.create_object("gem", position=(2, 0.5, -1), scale=0.6)
    gem.add_component(MeshRenderer(mesh=Mesh.cube(), color="gold"))
    ball = app.scene.create_object("ball", position=(-2, 0.5, 1))
    ball.add_component(MeshRenderer(mesh=Mesh.sphere(), color="tomato"))
    ball.add_component(Player(gem=gem))

    # One camera draws to the window. The other draws into a texture, which is the network's input.
    eye, view = app.scene.create_object("eye", position=(0, 6, 7)), RenderTarget((320, 180))
    eye.transform.look_at((0, -0.5, 0))
    eye.add_component(Camera(background="steelblue"))
    eye.add_component(Camera(target=view, background="steelblue"))
    eye.add_component(Light())
    picture = InputPlaceholder("image", shape=(320, 180, 3))
    picture.texture = view.texture

    # The network has 6 ms of each frame, and its latest painting hangs in a corner.
    painting = OutputPlaceholder("styled", mode=OutputMode.TEXTURE)
    model = MODELS / "brushwork.onnx"
    painter = app.scene.create_object("painter")
    painter.add_component(MLComponent(model, placeholders=[picture, painting], budget=Budget(ms=6), auto_run=True))
    painter.add_component(ScreenImage(texture=painting, rect=(0.73, 0.03, 0.25, 0.25)))


if __name__ == "__main__":
    with App(title=TITLE) as app:
        setup(app)
        app.run()
