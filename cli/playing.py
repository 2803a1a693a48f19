"""Running a scene from the command line, and saving what was asked for."""

import json
import signal
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import typer
from PIL import Image

from framefit.cli.options import Options, WindowKind, parse_size
from framefit.cli.overrides import Overrides
from framefit.cli.recording import Recording, check_recording
from framefit.cli.saving import check_destination, saving
from framefit.engine import App, Component, MLComponent, ModelState, TextureSource
from framefit.engine.windows import has_display
from framefit.inference import FramefitError, InputError, StateError

_SECONDS_WITH_NO_DISPLAY = 5
_SCREENSHOT_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".webp": "WEBP"}


def play(name: str, setup: Callable[[App], object], options: Options, folder: Path | None = None) -> None:
    """`setup` fills the scene. It runs in `folder`, while the paths in the flags stay where the user meant them."""
    size, overrides, options = parse_size(options.size), Overrides(options), _completed(options, name)
    with (
        App(options.window or WindowKind.PYGAME, size, title=f"framefit: {name}", fps=options.fps) as app,
        chdir(folder or "."),
    ):
        player = _Player(app, options, overrides)
        player.set_up(setup)
        with _quitting_on_signals(app):
            player.load()
            try:
                player.run()
            finally:
                player.save()
        player.raise_failure()


class _Player:
    def __init__(self, app: App, options: Options, overrides: Overrides) -> None:
        self._app, self._options, self._overrides = app, options, overrides
        self._failure: BaseException | None = None

    def set_up(self, setup: Callable[[App], object]) -> None:
        app, scene = self._app, self._app.scene
        scene._before_awake = self._prepare
        setup(app)
        for ml in scene.find_components(MLComponent):  # In case `setup` has changed one since adding it.
            self._overrides.apply_to_model(ml)
        app.on_error = "show"

    def load(self) -> None:
        """Whatever goes wrong up to the end of this is a mistake in what the user gave, and nothing is written."""
        app, scene = self._app, self._app.scene
        app.run(1)
        self._overrides.check_unused()
        while app.is_running and self._is_loading():
            app.run(1)
        self.raise_failure()
        for ml in scene.find_components(MLComponent):
            if ml.state is ModelState.LOADING_ERROR and ml.error is not None:
                raise ml.error
        for source in scene.find_components(TextureSource):
            if (error := source._opened().error) is not None and not source.is_ready:
                raise error
        for stopped, cause in scene.errors.items():
            if type(stopped).__module__.startswith("framefit.") and isinstance(cause, FramefitError):
                raise typer.Exit(2)  # It has been logged.

    def run(self) -> None:
        app, options = self._app, self._options
        app.profiler.reset()
        if options.trace:
            app.profiler.start_trace()
        if options.record is None or not app.is_running:
            return app.run(options.frames)
        with saving(options.record) as file:
            recording, first = Recording(app, options.record, file), app.time.frame
            try:
                while app.is_running and app.time.frame - first != options.frames:
                    recording.run_frame()
            except SystemExit as leaving:  # A script's own way out keeps the recording, and its status.
                self._failure = leaving
            finally:
                recording.finish()

    def save(self) -> None:
        app, options = self._app, self._options
        report = app.profiler.report()
        typer.echo(_headline(report))
        if options.report:
            with saving(options.report) as file:
                file.write(json.dumps(report, indent=2).encode() + b"\n")
        if options.trace:
            with saving(options.trace) as file:
                file.write(json.dumps(app.profiler.trace()).encode())
        if options.screenshot:
            picture = Image.fromarray(app.capture_frame())
            with saving(options.screenshot) as file:
                picture.save(file, _SCREENSHOT_FORMATS[options.screenshot.suffix.lower()])

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _prepare(self, component: Component) -> None:
        """A failure that no script has asked to hear of ends the run."""
        try:
            self._overrides.apply(component)
        except InputError as error:  # It is the flag's fault, not that of the script which added the component.
            self._fail(error)
        if isinstance(component, MLComponent):
            component.on_loading_failed = component.on_loading_failed or self._fail
            component.on_running_failed = component.on_running_failed or self._fail
        elif isinstance(component, TextureSource):
            component.on_failed = component.on_failed or self._fail

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._app.quit()

    def _is_loading(self) -> bool:
        find = self._app.scene.find_components
        return any(ml.is_active and ml.state is ModelState.LOADING for ml in find(MLComponent)) or any(
            source._is_loading for source in find(TextureSource)
        )


def _completed(options: Options, name: str) -> Options:
    """With what a machine with no display needs, and with destinations that are absolute and have been checked."""
    if options.window is None and not has_display():
        options = replace(
            options,
            window=WindowKind.HEADLESS,
            frames=options.frames or max(1, round(_SECONDS_WITH_NO_DISPLAY * min(1000, options.fps or 60))),
            screenshot=options.screenshot or Path(f"framefit-{name}.png"),
            report=options.report or Path(f"framefit-{name}.json"),
        )
        typer.echo(f"There is no display, so this runs headless for {options.frames} frames.")
    paths: dict[str, Any] = {}
    for flag in ("screenshot", "record", "trace", "report"):
        if (path := getattr(options, flag)) is not None:
            check_destination(path)
            if path.absolute() in paths.values():
                raise InputError(f"{path} is given to two flags. Each needs a file of its own.")
            paths[flag] = path.absolute()
    if options.screenshot and options.screenshot.suffix.lower() not in _SCREENSHOT_FORMATS:
        raise InputError(f"{options.screenshot} is not the name of a picture. End it with .png.")
    if options.record:
        check_recording(options.record)
    return replace(options, **paths)


@contextmanager
def _quitting_on_signals(app: App) -> Iterator[None]:
    """Ctrl-C ends the run at the end of a frame, like closing the window. A second breaks into a script that hangs."""
    received: list[int] = []

    def on_signal(number: int, frame: FrameType | None) -> None:
        app.quit()
        received.append(number)
        if len(received) > 1 and app._in_frame:
            # An ordinary error stops just the script that hangs, and shows where it was.
            raise StateError("It was interrupted.") if len(received) == 2 else KeyboardInterrupt

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _headline(report: dict[str, Any]) -> str:
    if not report["frames"]:
        return "Stopped before loading had finished."
    work, model = (f"{report[key]['p50']:.1f} ms (p95 {report[key]['p95']:.1f})" for key in ("work_ms", "inference_ms"))
    if report["backend"] is None:
        return f"{report['frames']} frames on {report['renderer']}.\nWork in a frame: {work}."
    return (
        f"{report['runs_finished']} results in {report['frames']} frames, "
        f"with the {report['backend']} backend on {report['renderer']}.\n"
        f"Work in a frame: {work}, of which the model {model}."
    )
