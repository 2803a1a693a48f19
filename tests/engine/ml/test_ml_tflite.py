"""A .tflite file in an ML component, which takes it as it takes an ONNX file."""

import numpy as np
import pytest
from PIL import Image
from tflite_files import Net

from framefit.engine import MLComponent, PictureSource, load_scene

SCENE = """version = 1
objects.picture.PictureSource = { path = "in.png" }
objects.screen.ScreenImage = { texture = "model" }

[objects.model.MLComponent]
model = "nét 1.TFLITE"
backend = "%s"
inputs.t0 = { texture = "picture" }
outputs.t2 = { mode = "texture" }
"""


@pytest.mark.parametrize("backend", ["cpu", "auto"])
def test_a_scene_file_runs_one_whose_channels_are_last(app, tmp_path, backend):
    picture = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    Image.fromarray(picture).save(tmp_path / "in.png")
    net = Net()
    net.op("MUL", net.input(np.zeros((1, 48, 64, 3), "f4")), [1.0, 0.5, 0.0], options="Mul")
    (tmp_path / "nét 1.TFLITE").write_bytes(net.file())
    (tmp_path / "scene.toml").write_text(SCENE % backend, "utf-8")
    ml = load_scene(app, tmp_path / "scene.toml")["model"].get_component(MLComponent)
    assert app.scene.find_component(PictureSource).texture is not None
    ml.wait_on_loading()
    app.step()
    ml.run_immediate(sync=True)
    np.testing.assert_allclose(app.capture_frame(), picture * (1, 0.5, 0), atol=1)
