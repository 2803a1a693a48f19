"""Opening and leaving the headless context, on imitations of other drivers and systems."""

import ctypes
from types import SimpleNamespace

import moderngl
import pytest

from framefit.inference import DeviceError, leave_headless_context
from framefit.inference.devices.opengl import finding, headless
from support import run_python


def mesa(renderer, newest):
    return lambda asked: (renderer, newest if asked <= newest else None)


def nvidia(asked):
    return "NVIDIA GeForce", asked


def apple(asked):
    return "Apple M1", 410


def broken(asked):
    return "", None


LLVMPIPE, OLD_INTEL = mesa("llvmpipe", 450), mesa("Intel HD 4000", 420)


@pytest.fixture
def opened(monkeypatch):
    """Opens the headless context on a machine with the given devices, and checks that no other is left open."""

    def open_on(platform, *devices):
        live = []

        def create_context(require=330, standalone=False, backend=None, device_index=0):
            assert standalone and backend == ("egl" if platform == "linux" else None)
            renderer, version = devices[device_index](require)
            if version is None:
                raise Exception("the driver refused")
            made = SimpleNamespace(version_code=version, info={"GL_RENDERER": renderer}, release=lambda: live.pop())
            live.append(made)
            if version < require:
                raise ValueError("too old")  # As moderngl does, with the context still open.
            return made

        monkeypatch.setattr(headless, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(moderngl, "create_context", create_context)
        made = headless.open_headless_context()
        assert live == [made]
        return made.info["GL_RENDERER"], made.version_code

    return open_on


@pytest.mark.parametrize(
    ("platform", "devices", "expected"),
    [
        ("linux", [nvidia], ("NVIDIA GeForce", 430)),
        ("linux", [nvidia, LLVMPIPE], ("NVIDIA GeForce", 430)),
        ("linux", [LLVMPIPE, nvidia], ("NVIDIA GeForce", 430)),
        ("linux", [broken, LLVMPIPE, OLD_INTEL, nvidia], ("NVIDIA GeForce", 430)),
        ("linux", [broken, LLVMPIPE], ("llvmpipe", 450)),
        ("linux", [mesa("softpipe", 330), OLD_INTEL], ("Intel HD 4000", 420)),
        ("win32", [nvidia], ("NVIDIA GeForce", 430)),
        ("win32", [OLD_INTEL], ("Intel HD 4000", 420)),
        ("darwin", [apple], ("Apple M1", 410)),
    ],
)
def test_the_best_device_is_opened_with_compute_shaders_if_it_has_them(platform, devices, expected, opened, caplog):
    assert opened(platform, *devices) == expected
    assert not caplog.records


def test_a_gpu_that_is_passed_over_is_named(opened, caplog):
    assert opened("linux", OLD_INTEL, LLVMPIPE) == ("llvmpipe", 450)
    assert "Intel HD 4000 lacks OpenGL 4.3" in caplog.text


@pytest.mark.parametrize("platform", ["linux", "win32", "darwin"])
def test_the_drivers_reason_for_refusing_is_given(platform, opened):
    with pytest.raises(DeviceError, match="the driver refused"):
        opened(platform, broken)


def test_a_bare_worker_runs_on_a_driver_that_gives_just_the_version_asked_for():
    script = """
import os, moderngl, numpy as np
create = moderngl.create_context
def exactly(require=330, **settings):
    os.environ["MESA_GL_VERSION_OVERRIDE"] = f"{require / 100:.1f}"  # Mesa reads this at its first context.
    return create(require, **settings)
moderngl.create_context = exactly

from framefit.assets import MODELS
from framefit.inference import Worker, load_model
model, image = load_model(MODELS / "brushwork.onnx"), np.ones((1, 3, 8, 8), "f4")
results = [Worker(model, backend).schedule(image).peek_output().numpy() for backend in ("gpu", "cpu")]
np.testing.assert_allclose(*results, atol=2e-3)
print(moderngl.get_context().version_code)
"""
    assert run_python("-c", script).stdout == "430\n"


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_leaving_makes_no_context_current_on_macos_and_windows(platform, monkeypatch):
    current = [1234]
    libraries = {
        "/System/Library/Frameworks/OpenGL.framework/OpenGL": SimpleNamespace(CGLSetCurrentContext=current.append),
        "opengl32": SimpleNamespace(wglMakeCurrent=lambda device, made: current.append(made)),
    }
    never_entered = SimpleNamespace(__exit__=lambda *_: current.append("an unset pointer"))
    with monkeypatch.context() as patch:
        patch.setattr(headless, "sys", SimpleNamespace(platform=platform))
        patch.setattr(ctypes, "CDLL" if platform == "darwin" else "WinDLL", libraries.__getitem__, raising=False)
        patch.setattr(finding, "_headless", SimpleNamespace(handle=1234, context=SimpleNamespace(mglo=never_entered)))
        patch.setattr(finding, "current_context_handle", lambda: current[-1])
        leave_headless_context()
    assert current == [1234, None]
