import json

import numpy as np
import onnx
import pytest
from PIL import Image

from framefit.assets import MODELS
from framefit.cli.inspection import describe_model
from framefit.demos import DEMOS
from framefit.inference import load_model
from support import make_proto, no_display, run_python

STYLE = ["demo", "style", "--size", "320X180", "--fps", "0"]
OLD_GL = {"MESA_GL_VERSION_OVERRIDE": "4.1", "LIBGL_ALWAYS_SOFTWARE": "1"}


def framefit(*arguments, **settings):
    return run_python("-m", "framefit.cli", *arguments, **settings)


@pytest.mark.parametrize("window", ["headless", "pygame", "glfw"])
def test_the_style_demo_in_each_window(window, request, tmp_path):
    environment = no_display() if window == "headless" else request.getfixturevalue("display")
    flags = ["--window", window, "--frames", 24, "--layers-per-frame", 8, "--screenshot", "s.png", "--report", "r.json"]
    framefit(*STYLE, *flags, env=environment, cwd=tmp_path)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["frames"], report["backend"]) == (24, "gpu")
    assert report["runs_finished"] in (7, 8)
    assert report["inference_ms"]["max"] > 0
    assert all(set(report[key]) == {"p50", "p95", "p99", "max"} for key in ("frame_ms", "work_ms", "inference_ms"))
    picture = np.asarray(Image.open(tmp_path / "s.png"), float)
    assert picture.shape == (180, 320, 3)
    sky, sea = picture[52:64, 290:].mean((0, 1)), picture[80:100, 290:].mean((0, 1))
    assert sky[0] > sky[2] + 30
    assert sea[2] > sea[0] + 60


def test_with_no_display_it_says_so_and_leaves_a_picture_and_a_report(tmp_path):
    assert "no display" in framefit(*STYLE, "--frames", 3, cwd=tmp_path).stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["framefit-style.json", "framefit-style.png"]


@pytest.mark.parametrize("name", [name for name in DEMOS if name not in ("lens", "talk")])  # They download models.
def test_below_gl_4_3_a_demo_runs_on_the_cpu_and_says_so(name, tmp_path):
    done = framefit("demo", name, "--size", "320x180", "--frames", 5, env=no_display() | OLD_GL, cwd=tmp_path)
    assert {line.partition(".")[0] for line in done.stderr.splitlines()} == {"framefit: Running on the CPU"}
    assert "cpu backend" in done.stdout


def test_a_demo_with_only_a_worker_claims_no_count_of_results():
    text = framefit("demo", "swarm", "--window", "headless", "--size", "64x64", "--frames", 3).stdout
    assert text.startswith("3 frames, with the gpu backend")


def test_below_gl_4_3_the_gpu_backend_is_refused(tmp_path):
    done = framefit(*STYLE, "--backend", "gpu", env=no_display() | OLD_GL, cwd=tmp_path, status=2)
    assert "needs OpenGL 4.3" in done.stderr


def test_with_no_driver_it_names_the_package(tmp_path):
    environment = no_display() | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    assert "libgl1-mesa-dri" in framefit(*STYLE, env=environment, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "stlye"], "The demos are: style"),
        (["demo", "style", "--size", "big"], "1280x720"),
        (["demo", "style", "--window", "glfw"], "no display"),
        (["demo", "style", "--budget-ms", "0"], "above 0"),
        (["demo", "style", "--report", "nowhere/r.json"], "cannot be written"),
        (["demo", "style", "--screenshot", "s.txt"], ".png"),
        (["demo", "style", "--model", MODELS / "digits.onnx"], "not a style network"),
        (["demo", "style", "--source", "missing.png"], "missing.png"),
        (["demo", "style", "--input-range", "0..1"], "--model"),
        (["demo", "digits", "--source", "camera"], "only for the style and lens demos"),
        (["inspect", "missing.onnx"], "missing.onnx cannot be read"),
        (["inspect", MODELS / "brushwork.onnx", "--shape", "1x4x8x8"], "was given the shape [1, 4, 8, 8]"),
    ],
)
def test_a_mistake_gets_a_short_message(arguments, message, tmp_path):
    error = framefit(*arguments, cwd=tmp_path, status=2).stderr
    assert message in error
    assert "Traceback" not in error


def test_demo_lists_the_demos():
    listed = [line.split()[0] for line in framefit("demo").stdout.splitlines()]
    assert listed == ["style", "digits", "detect", "lens", "swarm", "hockey", "talk"]


def test_inspect():
    assert "--shape 'image=1x3x256x256'" in framefit("inspect", MODELS / "brushwork.onnx").stdout
    text = framefit("inspect", MODELS / "brushwork.onnx", "--shape", "image=1x3x180x320", "--plan", "--layers").stdout
    for expected in (
        "input_range = 0..1",
        "'image' float32[1, 3, 'height', 'width']",
        "0.53 GFLOP",
        "of activations",
        "barrier",
        "-> styled",
    ):
        assert expected in text


def test_inspect_counts_the_weights_in_constants_and_branches():
    branch = "{name} () => (float[3] {name}) {{ {name} = Constant<value = float[3] {{1, 2, 3}}>() }}"
    body = f"z = If<then_branch = {branch.format(name='a')}, else_branch = {branch.format(name='b')}>(c); y = Add(z, w)"
    model = load_model(make_proto(body, {"c": np.array(True)}, {"w": np.ones(3, np.float32)}))
    assert "Weights      9" in describe_model(model, [], False, False)


def test_inspect_counts_one_layer_in_the_singular():
    lines = describe_model(load_model(make_proto("y = Sigmoid(x)", {"x": (4,)})), [], False, False)
    assert any(" in 1 layer and 1 dispatch on " in line for line in lines)


def test_inspect_names_what_is_unsupported_and_escapes_the_files_text(tmp_path):
    proto = make_proto("y = Frobnicate(x)", {"x": (1,)})
    proto.producer_name = "\x1b[2J"
    onnx.save(proto, tmp_path / "m.onnx")
    text = framefit("inspect", tmp_path / "m.onnx").stdout
    assert "Unsupported  'Frobnicate'" in text
    assert r"\x1b[2J" in text
