"""Scenes with no code, and behaviours."""

import random
import re

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from framefit import engine
from framefit.engine import (
    App,
    Behavior,
    Budget,
    Camera,
    Component,
    FrameTiming,
    Light,
    MLComponent,
    ModelState,
    load_scene,
)
from framefit.engine.scripting import scene_file, scripts
from framefit.inference import FramefitError, InputError
from support import doubler, make_proto

SCENE = """
version = 1
scripts = ["code/spin.py", "framefit.demos.island"]

[objects.screen.ScreenImage]
texture = "second.y"
rect = [0, 0, 1, 0.5]
fit = "cover"

[objects.screen.PostEffect]
shader = 'code\\tint.glsl'
uniforms = { tint = "yellow", photo = "photo", level = 0.5 }

[objects.second.MLComponent]
model = "double.onnx"
backend = "cpu"
auto_run = true
inputs.x = { texture = "first" }
outputs.y = { mode = "texture" }

[objects.first.MLComponent]
model = "double.onnx"
backend = "cpu"
budget = { ms = 4 }
inputs.x = { texture = "photo", shape = [6, 6, 3], scale = [1, 0.5, 1], transformer = { flip_x = true } }
outputs.y = { mode = "texture", undo = "x" }

[[objects.first.Behavior]]
trigger = "loading_finished"
response = "run_immediate"

[[objects.first.Behavior]]
trigger = "key"
key = "h"
response = "toggle"
target = "screen.ScreenImage"

[objects.photo.PictureSource]
path = "mes photos/été.png"

[objects.eye]
parent = "rig"
position = [0, 0, 3]
look_at = [0, 0, 0]
Camera = { target = "8X6", background = [0, 0, 1], layers = ["default"] }
Light = { ambient = "#102030", enabled = false }

[objects.rig]
rotation = [0, 90, 0]
scale = 2
tag = "moving"
MeshRenderer = { mesh = { shape = "sphere", sides = 6, smooth = true }, texture = "photo" }
Turn = { speed = 90, eye = "eye", friend = "photo" }
Bob = { height = 0 }
ScreenText = { text = "", size = 12, align = "right" }
"""
SPIN = """
from __future__ import annotations
from framefit.engine import Camera, Component, SceneObject

class Turn(Component):
    speed: float = 30.0
    eye: Camera | None = None
    friend: SceneObject
"""
TINT = """uniform vec3 tint; uniform sampler2D photo; uniform float level;
void main() { color = vec4(texture(source, uv).rgb * tint + vec3(0, 0, level * texture(photo, vec2(0)).b), 1); }"""


@pytest.fixture
def scene(tmp_path):
    """Writes a scene file as Notepad would, with its other files around it."""
    for folder in ("code", "mes photos"):
        (tmp_path / folder).mkdir()
    (tmp_path / "code/spin.py").write_text(SPIN)
    (tmp_path / "code/tint.glsl").write_text(TINT)
    picture = np.full((6, 6, 3), (10, 40, 60), "u1")
    picture[:, 3:, 0] = 50
    Image.fromarray(picture).save(tmp_path / "mes photos/été.png")
    onnx.save(make_proto("y = Add(x, x)", {"x": (1, 3, 6, 6)}), tmp_path / "double.onnx")

    def write(text=SCENE):
        (path := tmp_path / "scène.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return path

    return write


def settle(app):
    for _ in range(6):
        app.run(1)
        for ml in app.scene.find_components(MLComponent):
            ml.wait_on_loading()
            ml.wait_on_running()


def test_a_picture_goes_through_two_models_and_a_shader_with_no_code(app, scene):
    load_scene(app, scene())
    settle(app)
    frame = app.capture_frame()
    assert_allclose(frame[[5, 5, 40], [3, 60, 3]], [(40, 80, 30), (200, 80, 30), (0, 0, 30)], atol=1)
    app.input.press("h")
    assert app.capture_frame()[5, 3].tolist() == [0, 0, 30]


def test_objects_and_inputs_get_their_values(app, scene):
    made = load_scene(app, scene())
    camera, turn = made["eye"].get_component(Camera), made["rig"].get_components(Component)[1]
    assert_allclose(made["eye"].transform.world_position, (6, 0, 0), atol=1e-5)
    assert (camera.target.size, camera.background, made["rig"].tag) == ((8, 6), (0, 0, 1), "moving")
    assert (repr(turn.speed), turn.eye, turn.friend) == ("90.0", camera, made["photo"])
    assert made["first"].get_component(MLComponent).budget == Budget(ms=4)
    assert not made["eye"].get_component(Light).enabled


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "", "Start the file with: version = 1"),
        ("version = 1", "version = 2\nnew = 1", "reads version 1, not 2"),
        ("version = 1", "version = ", "not valid TOML.*line 2"),
        ("scripts", "script", "Did you mean 'scripts'"),
        ("position", "postion", "objects.eye: there is no key 'postion'. Did you mean 'position'"),
        ("Camera =", "camera =", "Did you mean 'Camera'"),
        ("background", "bakground", "objects.eye.Camera: .* Did you mean 'background'"),
        ("speed", "sped", "Did you mean 'speed'"),
        ("flip_x", "flipx", "inputs.x.transformer: .* Did you mean 'flip_x'"),
        ("ms = 4", "mss = 4", "Did you mean 'ms'"),
        ('"loading_finished"', '"loading_done"', "Did you mean 'loading_finished'"),
        ('"sphere"', '"spere"', "Did you mean 'sphere'"),
        ('"rig"', '"rug"', "Did you mean 'rig'"),
        ('"second.y"', '"second.z"', "Did you mean 'second.y'"),
        ('photo = "photo"', 'photo = "foto"', "Did you mean 'photo'"),
        ('texture = "first"', 'texture = "screen"', "'screen' has no texture"),
        ('eye = "eye"', 'eye = "rig"', "'rig' has no Camera"),
        ("speed = 90", 'speed = "fast"', "Turn.speed: this takes a number, not 'fast'"),
        ("[0, 0, 3]", "[0, 3]", "a list of 3"),
        ("[0, 0, 3]", "[0, nan, 3]", "nan is not a number"),
        ("#102030", "bleu", "Light.ambient: 'bleu' is not a colour"),
        ("ms = 4", "ms = -1", "budget: .*above 0"),
        ("scale = 2", 'parent = "eye"', "circle"),
        ("été.png", "hiver.png", "PictureSource: .*hiver.png cannot be read"),
        ("double.onnx", r"\u0000", "cannot be a path"),
        ("spin.py", "spun.py", "spun.py cannot be read"),
        ("demos.island", "demos.nowhere", "No module named"),
        ('key = "h"', 'key = "hh"', "Behavior: There is no key"),
    ],
)
def test_a_mistake_says_where_it_is_and_leaves_nothing(app, scene, old, new, message):
    app.on_error = "show"
    with pytest.raises(InputError, match=message):
        load_scene(app, scene(SCENE.replace(old, new, 1)))
    app.step()
    assert {each.name for each in app.scene.find_objects()} <= {"scripts"}


def mutated(seed):
    """One or two of: a value replaced, a name replaced by another of the file's, a line dropped, a letter changed."""
    rng, text = random.Random(seed), SCENE
    odd = [
        "0",
        "-1",
        "1e9",
        "1e-30",
        "99999999999999999999",
        "inf",
        "true",
        '""',
        '"."',
        '"eye"',
        '"first"',
        '"\\u0000"',
    ]
    odd += ["[]", "[[1]]", "[0, 0, 0]", '["a", 1]', "{}", "{ a = 1 }", "1979-05-27", '"~nobody/x"', '"double.onnx"']
    values = r"""(?<== )(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\{[^{}]*\}|[\w.]+)|(?<=[\[ ])[0-9.]+"""
    for _ in range(rng.choice((1, 1, 2))):
        pattern, others = rng.choice([(values, odd)] * 5 + [(r"\w+", None)] * 2 + [(r".+\n", [""]), (r".", "x.=[")])
        found = list(re.finditer(pattern, text))
        chosen = rng.choice(found)
        text = text[: chosen.start()] + rng.choice(others or [each[0] for each in found]) + text[chosen.end() :]
    return text


def test_a_mutated_scene_gives_a_result_or_one_of_our_errors(scene, clock, monkeypatch):
    outcomes = []
    for seed in range(250):
        with App("headless", (16, 16), clock=clock) as app:
            try:
                load_scene(app, scene(mutated(seed)))
                settle(app)
                errors = [ml.error for ml in app.scene.find_components(MLComponent) if ml.error]
            except Exception as error:
                errors = [error]
        for error in errors:
            assert isinstance(error, FramefitError), (seed, repr(error))
            # An accident of ours must not pass for an error in the user's script.
            assert not re.search(r"(?<!NotFound)Error: ", str(error)), (seed, error)
        outcomes.append(bool(errors))
    assert 10 < outcomes.count(False) < 200


def behaving(app, *behaviors, **settings):
    thing = app.scene.create_object()
    ml = thing.add_component(MLComponent(doubler(), **settings))
    for inputs in behaviors:
        thing.add_component(Behavior(**inputs))
    runs = []
    ml.on_running_finished = lambda: runs.append(ml.output_frame)
    return ml, runs


def test_a_run_asked_for_at_the_start_waits_for_a_build_by_a_click(app):
    ml, runs = behaving(app, {"sync": True}, {"trigger": "click", "response": "build"}, auto_build=False)
    app.run(5)
    assert ml.state is ModelState.NOT_READY
    app.input.press("mouse_left")
    app.run(20)
    assert len(runs) == 1


def test_an_interval(app):
    ml, runs = behaving(app, {"trigger": "interval", "seconds": 0.5, "sync": True})
    ml.wait_on_loading()
    app.run(130)
    assert_allclose(np.diff(runs), [30] * 3, atol=1)


@pytest.mark.parametrize(("response", "last_runs"), [("stop", 1), ("cancel", 0)])
def test_a_schedule_begins_when_loading_ends_and_a_key_ends_it(app, response, last_runs):
    begin = {"run_start": FrameTiming.ON_RENDER, "run_end": FrameTiming.LATE_UPDATE, "response": "run_scheduled"}
    _, runs = behaving(app, begin | {"trigger": "loading_finished"}, {"trigger": "key", "response": response})
    app.run(10)
    before = len(runs)
    app.input.press("space")
    app.run(10)
    assert before > 3
    assert len(runs) == before + last_runs


def test_one_models_result_enables_an_object(app):
    ml, _ = behaving(app)
    sign = app.scene.create_object()
    sign.enabled = False
    app.scene.create_object().add_component(
        Behavior(trigger="running_finished", source=ml, response="enable", target=sign)
    )
    app.run(10)
    assert not sign.enabled
    ml.run_immediate(True)
    app.step()
    assert sign.enabled
    sign.enabled = False
    app.run(3)
    assert not sign.enabled


def test_a_behavior_with_no_model_says_so_at_its_start(app):
    app.scene.create_object("lamp").add_component(Behavior(trigger="key"))
    with pytest.raises(InputError, match="'lamp' has none"):
        app.step()


def test_a_file_can_name_exactly_the_components_that_are_exported():
    assert scene_file.BUILT_IN | {"TextureSource": engine.TextureSource} == scripts.components_in(engine)


def test_a_chained_model_waits_while_its_source_is_built_again(app, tmp_path):
    onnx.save(make_proto("y = Add(x, k)", {"x": (1, 3, 8, 8)}, {"k": np.float32(0.25)}), tmp_path / "m.onnx")
    (tmp_path / "s.toml").write_text("""
        version = 1
        [objects.first.MLComponent]
        model = "m.onnx"
        auto_run = true
        outputs.y = { mode = "texture" }
        [objects.second.MLComponent]
        model = "m.onnx"
        auto_run = true
        inputs.x = { texture = "first.y" }
    """)
    objects = load_scene(app, tmp_path / "s.toml")
    first, second = (objects[name].get_component(MLComponent) for name in ("first", "second"))
    app.run(10)
    seen = []
    second.on_running_finished = lambda: seen.append(second.get_output().data.mean())
    first.build()
    app.run(10)
    assert_allclose(seen, 0.5, atol=0.01)
    assert second.output_frame == app.time.frame
