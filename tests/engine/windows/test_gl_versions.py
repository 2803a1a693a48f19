"""Windows get GL 4.3 from a driver that gives just the version asked for, and still open on one that stops at 4.1."""

import re

import pytest

from support import ROOT, run_python

OWN_LOOP = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-loop.md").read_text(encoding="utf-8"), re.DOTALL)[0]

# Mesa reads its override once, when the first window is opened.
AS_NVIDIA = """
import os, glfw, pygame
def imitate(module, ask_name, major, minor):
    ask, asked = getattr(module, ask_name), {}
    def record(name, value):
        asked[name] = value
        if major in asked and minor in asked:
            os.environ["MESA_GL_VERSION_OVERRIDE"] = f"{asked[major]}.{asked[minor]}"
        ask(name, value)
    setattr(module, ask_name, record)
imitate(pygame.display, "gl_set_attribute", pygame.GL_CONTEXT_MAJOR_VERSION, pygame.GL_CONTEXT_MINOR_VERSION)
imitate(glfw, "window_hint", glfw.CONTEXT_VERSION_MAJOR, glfw.CONTEXT_VERSION_MINOR)
"""
AS_MACOS = """
import os
os.environ["MESA_GL_VERSION_OVERRIDE"] = "4.1"
"""


@pytest.mark.parametrize(
    ("driver", "expected"), [(AS_NVIDIA, "430 gpu 4"), (AS_MACOS, "410 cpu 4")], ids=["4.3", "4.1"]
)
def test_the_manuals_own_loop(driver, expected, display):
    script = driver + OWN_LOOP + "print(ctx.version_code, worker.backend, results)"
    assert run_python("-c", script, env=display).stdout.splitlines()[-1] == expected


@pytest.mark.parametrize("window", ["pygame", "glfw"])
@pytest.mark.parametrize(("driver", "expected"), [(AS_NVIDIA, "430"), (AS_MACOS, "410")], ids=["4.3", "4.1"])
def test_the_engines_windows(window, driver, expected, display):
    script = f"{driver}from framefit.engine import App\nwith App({window!r}) as app: print(app.context.version_code)"
    assert run_python("-c", script, env=display).stdout.splitlines()[-1] == expected
