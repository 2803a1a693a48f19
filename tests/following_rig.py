"""What the tests of following share."""

import numpy as np
from PIL import Image

from framefit.engine import (
    InputPlaceholder,
    MeshRenderer,
    OutputPlaceholder,
)
from support import built, make_model, picture_of

SIZE = WIDTH, HEIGHT = 96, 60
SHAPE = (1, 3, HEIGHT, WIDTH)


def world(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (24, 36, 3), np.uint8)
    return np.asarray(Image.fromarray(noise).resize((216, 144), Image.Resampling.BICUBIC))


def view(seed=0, x=0, y=0):
    return world(seed)[40 + y :, 50 + x :][:HEIGHT, :WIDTH]


def write(texture, picture):
    texture.write(np.ascontiguousarray(picture[::-1]))


def rgb(texture):
    return picture_of(texture)[..., :3].astype(int)


class Rig:
    """A model that gives whatever `paint` it is handed, so that only following can put that in the right place."""

    def __init__(self, app, texture, seen=None, channels=3, backend="auto", budget=None, **settings):
        self.app = app
        self.seen = InputPlaceholder("seen", **(seen or {}))
        self.seen.texture = texture
        self.output = OutputPlaceholder(**{"mode": "texture", "follow": "seen", **settings})
        inputs = {"seen": SHAPE, "paint": (1, channels, HEIGHT, WIDTH)}
        pool = "MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>"
        model = make_model(f"m = {pool}(paint); y = {pool}(m)" if budget else "y = Relu(paint)", inputs)
        self.ml = built(app, model, placeholders=[self.seen, self.output], backend=backend, budget=budget)
        app.step()

    def start(self, paint):
        self.ml.get_input("paint").data[0] = np.atleast_3d(paint).transpose(2, 0, 1) / 255
        self.ml.run_immediate(False)

    def run(self, paint):
        self.start(paint)
        self.ml.wait_on_running()
        assert self.ml.error is None
        self.app.step()

    @property
    def shown(self):
        return rgb(self.output.texture)


def square(app):
    return app.scene.find_components(MeshRenderer)[1]
