"""Real windows on a virtual screen, with real mouse and key events."""

from pathlib import Path

import pytest

from support import run_python

SESSIONS = Path(__file__).with_name("window_sessions.py")


@pytest.mark.parametrize("session", ["events", "sizes", "dense_screen", "overlay_and_errors", "reopening"])
@pytest.mark.parametrize("window", ["pygame", "glfw"])
def test_a_real_window(window, session, display):
    assert run_python(SESSIONS, session, window, env=display).stdout == "done\n"


def test_a_window_that_is_measured_in_points(display):
    assert run_python(SESSIONS, "points", "glfw", env=display).stdout == "done\n"


def test_a_hosts_contexts_come_and_go(display):
    script = """
import moderngl, numpy as np, pygame
from framefit.assets import MODELS
from framefit.inference import Tensor, Worker, leave_headless_context, load_model
from framefit.inference.devices.opengl import finding as context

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
