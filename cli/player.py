"""Following an app from frame to frame, through loading and running to its end, however that comes."""

from collections.abc import Callable, Generator
from pathlib import Path

import typer

from framefit.cli.options import Options, parse_size
from framefit.cli.overrides import Overrides
from framefit.cli.printing import tell
from framefit.cli.recording import Recording
from framefit.cli.results import headline, save_json, save_screenshot
from framefit.cli.saving import saving
from framefit.cli.signals import catching_signals
from framefit.engine import App, MLComponent, ModelState, TextureSource
from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import Lifecycle
from framefit.engine.core.loop import Loop
from framefit.engine.host import Host
from framefit.engine.sources.components import feed_of, is_loading
from framefit.engine.sources.files import CutShort, raise_or_warn
from framefit.engine.vision.tracker import Tracker
from framefit.inference import FramefitError, InputError, StateError

# A `yield` waits for a frame. It gives False if the app is closing instead.
_Steps = Generator[None, bool, None]


class Player(Host):
    def __init__(self, options: Options, on_open: Callable[[App], object] | None = None) -> None:
        self._options, self._on_open = options, on_open
        self._size = None if options.size is None else parse_size(options.size)
        self._overrides = Overrides(options)
        self._steps: _Steps | None = None
        self._failure: Exception | None = None
        self._has_opened = self._is_over = self._was_ended_here = self._is_closing = False
        self._signals = 0

    def settings(self, window: str, size: tuple[int, int], fps: float) -> tuple[str, tuple[int, int], float]:
        options = self._options
        return options.window or window, self._size or size, fps if options.fps is None else options.fps

    def opened(self, app: App, loop: Loop) -> None:
        self._app, self._loop, self._has_opened = app, loop, True
        if self._on_open is not None:
            self._on_open(app)
        loop[Lifecycle].before_awake = self._prepare

    def before_frames(self) -> None:
        if self._is_over and self._was_ended_here:
            raise SystemExit(0)  # The script's own loop does not look at `is_running`.
        self._started()

    def after_frame(self) -> None:
        self._resume(True)

    def closing(self) -> None:
        self._is_closing = True
        if self._steps is not None:
            self._app.quit()
            self._resume(False)

    @property
    def has_played(self) -> bool:
        return self._steps is not None

    def finish(self) -> None:
        """Once the script has ended, however it did."""
        self._is_closing = True
        if self._has_opened:
            self._app.close()
        if self._failure is not None:
            raise self._failure

    def _started(self) -> _Steps:
        if self._steps is None:
            self._steps = self._follow()
            next(self._steps)
        return self._steps

    def _resume(self, has_frame: bool) -> None:
        if not self._is_over:
            try:
                self._started().send(has_frame)
            except StopIteration:
                pass
            except Exception as error:  # It is not the script's to catch, or to be blamed for.
                self._fail(error)

    def _follow(self) -> _Steps:
        app = self._app
        for ml in app.scene.find_components(MLComponent):  # In case the script has changed one since adding it.
            self._overrides.apply_to_model(ml)
        app.on_error = "show"
        try:
            with catching_signals(self._on_signal, self._end):
                yield from self._load()
                try:
                    yield from self._run()
                except Exception as error:
                    self._fail(error)
                finally:
                    self._is_over = True  # The screenshot takes a frame of its own.
                    self._save()
        finally:
            self._is_over = True

    def _load(self) -> _Steps:
        """Whatever goes wrong up to the end of this is a mistake in what the user gave, and nothing is written."""
        app, scene = self._app, self._app.scene
        yield
        self._overrides.check_unused()
        while app.is_running and self._is_loading():
            yield
        if self._failure is not None:
            raise self._failure
        for ml in scene.find_components(MLComponent):
            if ml.state is ModelState.LOADING_ERROR and ml.error is not None:
                raise ml.error
        for source in scene.find_components(TextureSource):
            if (error := feed_of(source).error) is not None and not source.is_ready:
                raise error
        for stopped, cause in scene.errors.items():
            if type(stopped).__module__.startswith("framefit.") and isinstance(cause, FramefitError):
                raise typer.Exit(2)  # It has been logged.

    def _run(self) -> _Steps:
        app, options = self._app, self._options
        app.profiler.reset()
        if options.trace:
            app.profiler.start_trace()
        if options.record is None or not app.is_running:
            yield from self._frames(None)
            return
        with saving(options.record) as file:
            recording = Recording(app, options.record, file)
            try:
                yield from self._frames(recording)
            finally:
                recording.finish()

    def _frames(self, recording: Recording | None) -> _Steps:
        app, first = self._app, self._app.time.frame
        while app.is_running and (yield):
            if recording is not None:
                recording.after_frame()
            if app.time.frame - first == self._options.frames:
                self._end()

    def _save(self) -> None:
        """Each is tried, whatever became of the others. The screenshot is last, since its frame runs the scripts."""
        options, profiler = self._options, self._app.profiler
        self._attempt(self._summarise)
        if options.report:
            self._attempt(save_json, options.report, profiler.report, 2)
        if options.trace:
            self._attempt(save_json, options.trace, profiler.trace, None)
        if options.screenshot:
            self._attempt(self._save_screenshot, options.screenshot)

    def _attempt(self, save: Callable[..., None], *arguments: object) -> None:
        try:
            save(*arguments)
        except Exception as error:
            if self._failure is not None:  # Only the first is raised.
                tell(f"framefit: {error}", err=True)
            self._fail(error)

    def _summarise(self) -> None:
        report = self._app.profiler.report()
        tell(headline(report, bool(report["runs_finished"] or self._app.scene.find_components(MLComponent))))

    def _save_screenshot(self, path: Path) -> None:
        self._signals = 0  # Those so far were not aimed at this frame.
        save_screenshot(self._app, path)

    def _prepare(self, component: Component) -> None:
        """A failure that no script has asked to hear of ends the run."""
        try:
            self._overrides.apply(component)
        except InputError as error:  # It is the flag's fault, not that of the script which added the component.
            self._fail(error)
        if isinstance(component, MLComponent):
            component.on_loading_failed = component.on_loading_failed or self._fail
            component.on_running_failed = component.on_running_failed or self._fail
        elif isinstance(component, Tracker):
            component.on_failed = component.on_failed or self._fail
        elif isinstance(component, TextureSource):
            component.on_failed = component.on_failed or self._source_failed

    def _source_failed(self, error: Exception) -> None:
        if isinstance(error, CutShort):
            raise_or_warn(error)
        else:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._end()

    def _end(self) -> None:
        self._was_ended_here = True
        self._app.quit()

    def _is_loading(self) -> bool:
        find = self._app.scene.find_components
        return any(ml.is_active and ml.state is ModelState.LOADING for ml in find(MLComponent)) or any(
            is_loading(source) for source in find(TextureSource)
        )

    def _on_signal(self) -> None:
        """It ends the run at the end of a frame, like closing the window. A second breaks into a hung script."""
        self._end()
        in_frame = self._loop.in_frame
        if not in_frame and (self._is_closing or getattr(self._steps, "gi_running", False)):
            return  # Saving is never interrupted.
        self._signals += 1
        if self._signals == 2 and in_frame:
            raise StateError("It was interrupted.")  # This stops just that script, and shows where it was.
        if self._signals > 1:
            raise KeyboardInterrupt
