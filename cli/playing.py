"""Running a scene from the command line, and saving what was asked for."""

import json
import os
import re
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import typer
from PIL import Image

from framefit.engine import App, Budget, MLComponent, ModelState
from framefit.engine.windows import has_display
from framefit.inference import Backend, InputError

_SECONDS_WITH_NO_DISPLAY = 5


class WindowKind(StrEnum):
    PYGAME = "pygame"
    GLFW = "glfw"
    HEADLESS = "headless"


@dataclass(frozen=True)
class Options:
    window: WindowKind | None
    size: tuple[int, int]
    fps: float
    frames: int | None
    backend: Backend
    budget_ms: float | None
    layers_per_frame: int | None
    screenshot: Path | None
    report: Path | None


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([0-9]+)\s*[xX×]\s*([0-9]+)\s*", text)):
        raise InputError(f"--size is a width and a height, such as 1280x720, not {text!r}.")
    return int(match[1]), int(match[2])


def play(name: str, setup: Callable[[App], None], options: Options) -> None:
    if options.window is None and not has_display():
        options = replace(
            options,
            window=WindowKind.HEADLESS,
            frames=options.frames or max(1, round(_SECONDS_WITH_NO_DISPLAY * (options.fps or 60))),
            screenshot=options.screenshot or Path(f"framefit-{name}.png"),
            report=options.report or Path(f"framefit-{name}.json"),
        )
        typer.echo(f"There is no display, so this runs headless for {options.frames} frames.")
    _check_destinations(options)
    limits = options.budget_ms, options.layers_per_frame
    budget = None if limits == (None, None) else Budget(ms=limits[0], layers=limits[1])

    with App(options.window or WindowKind.PYGAME, options.size, title=f"framefit: {name}", fps=options.fps) as app:
        setup(app)
        components = app.scene.find_components(MLComponent)
        for ml in components:
            ml.backend, ml.budget = options.backend, budget or ml.budget
            ml.on_loading_failed = ml.on_running_failed = _raise
        # Ctrl-C ends the run at the end of a frame, like closing the window.
        previous = signal.signal(signal.SIGINT, lambda *_: app.quit())
        try:
            app.run(1)
            while app.is_running and any(ml.state is ModelState.LOADING for ml in components):
                app.run(1)
            app.profiler.reset()
            app.run(options.frames)
        finally:
            signal.signal(signal.SIGINT, previous)
        report = app.profiler.report()
        picture = Image.fromarray(app.capture_frame()) if options.screenshot else None

    typer.echo(_headline(report))
    if options.report:
        _save(options.report, lambda path: path.write_text(json.dumps(report, indent=2) + "\n"))
    if options.screenshot and picture:
        _save(options.screenshot, picture.save)


def _raise(error: Exception) -> None:
    raise error


def _check_destinations(options: Options) -> None:
    """Before the run, so that its results are not lost to a typing mistake."""
    for path in filter(None, (options.screenshot, options.report)):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(f"{path} cannot be written: it is a folder, or its folder is missing or read-only.")
    if options.screenshot and Image.registered_extensions().get(options.screenshot.suffix.lower()) not in Image.SAVE:
        raise InputError(f"{options.screenshot} is not the name of a picture. End it with .png.")


def _save(path: Path, write: Callable[[Path], object]) -> None:
    try:
        write(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
    typer.echo(f"Wrote {path}")


def _headline(report: dict[str, Any]) -> str:
    if not report["frames"]:
        return "Stopped before loading had finished."
    work, model = (f"{report[key]['p50']:.1f} ms (p95 {report[key]['p95']:.1f})" for key in ("work_ms", "inference_ms"))
    return (
        f"{report['runs_finished']} results in {report['frames']} frames, "
        f"with the {report['backend']} backend on {report['renderer']}.\n"
        f"Work in a frame: {work}, of which the model {model}."
    )
