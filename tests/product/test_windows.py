"""The demo in real windows, with real mouse and key events."""

import numpy as np
import pytest

from framefit.demos import style
from framefit.engine import App
from support import picture_of, run_python

PLAY = """
import subprocess, sys
import numpy as np
from framefit.demos import style
from framefit.engine import App, Budget
from framefit.inference import StateError, Tensor

def xdotool(*words):
    return subprocess.run(["xdotool", *map(str, words)], check=True, capture_output=True, text=True, timeout=10).stdout

def until(condition):
    for _ in range(600):
        app.run(1)
        if condition():
            return
    sys.exit("It never happened.")

early = Tensor([1], "gpu")
for title in ("first", "second"):
    with App(sys.argv[1], (320, 180), title=title) as app:
        style.setup(app)
        (view,) = app.scene.find_components(style.SplitView)
        view.ml.budget = Budget(layers=99)
        view.ml.wait_on_loading()
        until(lambda: view.ml.output_frame)
        window = xdotool("search", "--sync", "--onlyvisible", "--class", ".+").split()[-1]
        xdotool("windowfocus", "--sync", window, "mousemove", "--window", window, 100, 130)
        app.run(10)
        xdotool("mousedown", 1, "mousemove", "--window", window, 240, 130)
        until(lambda: view.divider == 0.75)
        xdotool("mouseup", 1, "key", "F3")
        until(lambda: app.overlay.mode == "full")
        app.overlay.visible = False
        assert (app.capture_frame()[5, 239:241] == 255).all()

        xdotool("windowsize", window, 480, 300)
        until(lambda: app.size == (480, 300))
        app.run(3)
        frame = app.capture_frame()
        assert (frame[5, 359:361] == 255).all() and frame[-1, -1].any() and frame[0, 0].any()
        try:
            early.numpy()
        except StateError as error:
            print(error)
        assert view.ml.error is None
        xdotool("key", "Escape")
        until(lambda: not app.is_running)
print(early.numpy())
"""


@pytest.mark.parametrize("window", ["pygame", "glfw"])
def test_dragging_keys_resizing_and_a_second_window(window, display):
    printed = run_python("-c", PLAY, window, env=display).stdout
    assert printed.count("Open the window first") == 2
    assert printed.endswith("[1]\n")


def test_the_painted_side_is_the_scene_with_strokes(clock):
    with App("headless", (320, 180), clock=clock) as app:
        style.setup(app)
        (view,) = app.scene.find_components(style.SplitView)
        view.ml.wait_on_loading()
        app.step()
        view.ml.wait_on_running()
        live, painted = (
            picture_of(each)[..., :3].astype(float)
            for each in (view.camera.target.texture, view.ml.get_output().texture)
        )
    coarse = [picture.reshape(18, 10, 32, 10, 3).mean((1, 3)).ravel() for picture in (live, painted)]
    assert np.corrcoef(*coarse)[0, 1] > 0.85
    assert np.abs(np.diff(painted, axis=0)).mean() > 2 * np.abs(np.diff(live, axis=0)).mean()


def test_a_hosts_contexts_come_and_go(display):
    script = """
import moderngl, numpy as np, pygame
from framefit.assets import MODELS
from framefit.inference import Tensor, Worker, leave_headless_context, load_model
from framefit.inference.gpu import context

model, image = load_model(MODELS / "brushwork.onnx"), np.ones((1, 3, 8, 8), "f4")
early = Worker(model, "gpu")
expected = early.schedule(image).peek_output().numpy()
own = moderngl.create_context(standalone=True, backend="egl")
Tensor(image, "gpu")
own.release()
assert (early.schedule().peek_output().numpy() == expected).all()

leave_headless_context()
real = context.current_context_handle
context.current_context_handle = lambda: real() and 12345  # As when a new context gets the address of the last.
for _ in range(3):
    pygame.display.set_mode((16, 16), pygame.OPENGL)
    tensor = Tensor(image, "gpu")
    worker = Worker(model, "gpu", context=moderngl.create_context())
    assert (worker.schedule(tensor).peek_output().numpy() == expected).all()
    pygame.quit()
"""
    assert run_python("-c", script, env=display).stderr == ""
