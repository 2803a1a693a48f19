"""The summary, the screenshot and the JSON files that a run ends with."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from framefit.cli.printing import counted, tell
from framefit.cli.saving import saving
from framefit.engine import App
from framefit.engine.app import redraw

SCREENSHOT_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".webp": "WEBP"}


def save_screenshot(app: App, path: Path) -> None:
    """It takes a frame of its own."""
    try:
        pixels = app.capture_frame()
    except BaseException as error:  # What ended the run, such as sys.exit, is likely to happen again.
        tell(f"framefit: The screenshot's frame ended in {error!r}, so it shows the scene as it stands.", err=True)
        pixels = redraw(app)
    with saving(path) as file:
        Image.fromarray(pixels).save(file, SCREENSHOT_FORMATS[path.suffix.lower()])


def save_json(path: Path, contents: Callable[[], object], indent: int | None) -> None:
    with saving(path) as file:
        file.write(json.dumps(contents(), indent=indent).encode() + b"\n")


def headline(report: dict[str, Any], counts_results: bool) -> str:
    """Only ML components count their results: a script's own workers do not."""
    if not report["frames"]:
        return "It ended before the first frame after loading."
    work, model = (f"{report[key]['p50']:.1f} ms (p95 {report[key]['p95']:.1f})" for key in ("work_ms", "inference_ms"))
    if report["backend"] is None:
        return f"{counted(report['frames'], 'frame')} on {report['renderer']}.\nWork in a frame: {work}."
    results = f"{counted(report['runs_finished'], 'result')} in " if counts_results else ""
    return (
        f"{results}{counted(report['frames'], 'frame')}, "
        f"with the {report['backend']} backend on {report['renderer']}.\n"
        f"Work in a frame: {work}, of which the model {model}."
    ) + "".join(f"\nThe CPU backend ran with {each}." for each in report["cpu_runtimes"])
