"""What `framefit doctor` looks at."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from framefit.cli.printing import counted
from framefit.engine.windows import WINDOW_KINDS, has_display
from framefit.inference.devices.cpu.providers import INSTALL, default_runtime
from framefit.inference.embedding import driver_advice

_PROBE_SECONDS = 240
_TOLERANCE = 1e-3
_PATH = re.compile(r"""(?<![^\s='"(])(?:[A-Za-z]:)?[/\\][^\s,'")]+""")
_OVERRIDES = (
    *("MESA_GL_VERSION_OVERRIDE", "LIBGL_ALWAYS_SOFTWARE", "__EGL_VENDOR_LIBRARY_FILENAMES"),
    *("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"),
)


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    advice: str = ""
    is_problem: bool = False  # Otherwise framefit works, and the advice is only a note.


def examine(full: bool = False) -> Iterator[Finding]:
    """They name no path and no user, so that they can be pasted into a report."""
    for finding in _findings(full):
        yield replace(finding, text=_impersonal(finding.text), advice=_impersonal(finding.advice))


def _impersonal(text: str) -> str:
    return _PATH.sub("<path>", text.replace(str(Path.home() / "x")[:-1], "/"))


def _findings(full: bool) -> Iterator[Finding]:
    yield Finding("System", f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    yield from _packages()
    yield _cpu_runtime()
    yield _sound(_probe("sound"))
    if overrides := [f"{name}={os.environ[name]}" for name in _OVERRIDES if name in os.environ]:
        yield Finding("Settings", ", ".join(overrides), "These override the driver's choices. Unset any not meant.")
    if not has_display():
        yield Finding("Display", "none", "Only the headless window opens. For the others, set DISPLAY or use xvfb-run.")

    devices: dict[tuple[str, int], dict[str, Any]] = {}
    for window in WINDOW_KINDS if has_display() else ("headless",):
        found = _probe(window)
        if "failure" in found:
            yield Finding("Window", f"{window} fails", found["failure"], is_problem=True)
        else:
            yield Finding("Window", f"{window} opens on {found['renderer']}")
            devices.setdefault((found["renderer"], found["version"]), found | {"window": window})
    for found in devices.values():
        yield from _device(found)
        if full and found["has_compute"]:
            if "failure" in (more := _probe(found["window"], "--full")):
                yield Finding("Checks", "the longer ones fail", more["failure"], is_problem=True)
            yield from (Finding(subject, text) for subject, text in more.get("more", ()))


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _packages() -> Iterator[Finding]:
    names = ("framefit", "moderngl", "numpy", "onnx", "glfw", "pygame-ce", "pygame", "av")
    installed = {name: version for name in names if (version := _version(name))}
    yield Finding("Packages", ", ".join(f"{name} {version}" for name, version in installed.items()))
    if {"pygame", "pygame-ce"} <= installed.keys():
        cure = "Keep one: 'pip uninstall pygame pygame-ce', then 'pip install pygame-ce' (or pygame)."
        yield Finding("pygame", "installed beside pygame-ce, and they overwrite each other's files", cure, True)
    elif not {"pygame", "pygame-ce"} & installed.keys():
        yield Finding("pygame", "missing", "The default window needs it: 'pip install pygame-ce'.", True)
    if "av" not in installed:
        yield Finding("Video", "av is missing", "Videos and MP4 recordings need it: 'pip install av'.")


def _cpu_runtime() -> Finding:
    if isinstance(runtime := default_runtime(), str):
        return Finding("CPU", f"NumPy, because {runtime}", f"ONNX Runtime is several times faster: {INSTALL}.")
    others = [name for name in runtime.package.get_available_providers() if name not in runtime.providers]
    return Finding("CPU", f"{runtime}" + (f". It also offers {', '.join(others)}" if others else ""))


def _sound(found: dict[str, Any]) -> Finding:
    no_output, no_microphone = "Programs run in silence.", "A MicrophoneSource will fail."
    if "failure" in found:
        return Finding("Sound", "does not start", f"{found['failure']} {no_output} {no_microphone}")
    outputs, microphones = found["outputs"], found["microphones"]
    advice = " ".join([no_output] * (not outputs) + [no_microphone] * (not microphones))
    about = f"{found['driver']}, with {counted(outputs, 'output')} and {counted(microphones, 'microphone')}"
    return Finding("Sound", about, advice)


def _probe(subject: str, *flags: str) -> dict[str, Any]:
    """The subject is a kind of window, or "sound"."""
    command = [sys.executable, "-m", "framefit.cli.probing", subject, *flags]
    advice = "" if subject == "sound" else f" {driver_advice()}"
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return {"failure": f"It did not answer in {_PROBE_SECONDS} seconds.{advice}"}
    if done.returncode:
        cause = "".join(done.stderr.splitlines()[-1:]) or "no message"
        return {"failure": f"It crashed, with status {done.returncode} and {cause!r}.{advice}"}
    found: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return found


def _device(found: dict[str, Any]) -> Iterator[Finding]:
    slow = "This draws and computes on the CPU. If the machine has a GPU, install its maker's driver."
    about = f"{found['renderer']}: {found['kind']}, OpenGL {found['version'] / 100:.1f}"
    yield Finding("Device", about, slow if found["kind"] == "software" else "")
    yield Finding("Driver", found["driver"])
    yield Finding("Limits", found["limits"])
    if not found["has_compute"]:
        cure = "macOS stops at 4.1." if sys.platform == "darwin" else "A newer driver may have it."
        yield Finding("Backend", "cpu", f"The GPU backend needs OpenGL 4.3. {cure}")
    elif "refusal" in found:
        yield Finding("Backend", "cpu", found["refusal"], is_problem=True)
    elif found["error"] <= _TOLERANCE:
        yield Finding("Backend", f"gpu, which agrees with the CPU on a test model to {found['error']:.0e}")
    else:
        cure = "Update the driver. Until then, use --backend cpu."
        yield Finding("Backend", f"gpu, which is wrong by {found['error']:.2g} on a test model", cure, True)
