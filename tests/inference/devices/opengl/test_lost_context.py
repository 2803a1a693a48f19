"""After a reset of the GPU, every call says so, and none hangs or gives zeros."""

import pytest

from framefit.inference import DeviceError, Tensor, Worker
from framefit.inference.devices.opengl import gl
from support import doubler, normal, run_python

GUILTY_CONTEXT_RESET, WAIT_FAILED = 0x8253, 0x911D


@pytest.fixture(autouse=True)
def found_again(gpu, monkeypatch):
    monkeypatch.setattr(gpu.gl, "_loss", None)
    monkeypatch.setattr(gpu.gl, "_trusted_until", 0)
    monkeypatch.setattr(gl, "_TRUSTED_SECONDS", 0)


def test_no_result_is_read_from_a_dead_context_between_two_checks(gpu, monkeypatch):
    tensor = Tensor(normal(2, 3), "gpu")
    monkeypatch.setattr(gpu.gl, "_trusted_until", float("inf"))
    monkeypatch.setattr(gpu.gl, "_reset_status", lambda: GUILTY_CONTEXT_RESET)
    with pytest.raises(DeviceError, match="context was lost"):
        tensor.numpy()


def test_a_reset_that_the_driver_reports_once_is_remembered(gpu, monkeypatch):
    worker, tensor = Worker(doubler(), "gpu"), Tensor(normal(2, 3), "gpu")
    run, readback = worker.start_manual_schedule(tensor), tensor.readback_async()
    reports = [GUILTY_CONTEXT_RESET]
    monkeypatch.setattr(gpu.gl, "_reset_status", lambda: reports.pop() if reports else 0)
    for call in run.advance, worker.schedule, tensor.numpy, readback.result, lambda: Worker(doubler(), "gpu"):
        with pytest.raises(DeviceError, match="context was lost: the GPU was reset because of this program's work"):
            call()


@pytest.mark.parametrize(("name", "answer"), [("_wait_fence", WAIT_FAILED), ("_fence", None)])
def test_a_loss_that_shows_only_in_fences(gpu, monkeypatch, name, answer):
    tensor = Tensor(normal(2, 3), "gpu")
    monkeypatch.setattr(gpu.gl, name, lambda *arguments: answer)
    with pytest.raises(DeviceError, match="context was lost"):
        tensor.readback_async().done()


def test_a_frame_does_not_start_on_a_lost_context(app, gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gpu.gl, "_reset_status", lambda: GUILTY_CONTEXT_RESET)
        with pytest.raises(DeviceError, match="context was lost"):
            app.step()


@pytest.mark.parametrize("window", ["pygame", "glfw"])
def test_windows_ask_to_hear_of_resets(window, display):
    script = f"""
import glfw, pygame
from framefit.engine import App
asked = []
for module, name in (glfw, "window_hint"), (pygame.display, "gl_set_attribute"):
    setattr(module, name, lambda *pair, real=getattr(module, name): (asked.append(pair), real(*pair)))
with App({window!r}) as app:
    app.step()
print(bool({{(glfw.CONTEXT_ROBUSTNESS, glfw.LOSE_CONTEXT_ON_RESET), (25, 1)}} & set(asked)))
"""
    assert run_python("-c", script, env=display).stdout.splitlines()[-1] == "True"
