"""The frame loop."""

import math
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Self

import moderngl
import numpy as np
from numpy.typing import NDArray

from framefit.engine.core.checks import checked_between
from framefit.engine.core.clock import Clock, Pacer, advance_time
from framefit.engine.core.hierarchy import Hierarchy
from framefit.engine.core.input import Input, InputState
from framefit.engine.core.lifecycle import Lifecycle
from framefit.engine.core.loop import Loop
from framefit.engine.core.scene import Scene
from framefit.engine.core.script_errors import OnError, ScriptErrors
from framefit.engine.host import join, waiting_host
from framefit.engine.ml.budget import Budget, checked_budget
from framefit.engine.ml.scheduler import MLScheduler
from framefit.engine.ml.timing import FrameTiming
from framefit.engine.overlay.error_panel import ErrorPanel
from framefit.engine.overlay.overlay import Overlay, OverlayView
from framefit.engine.overlay.panel import panel_scale
from framefit.engine.profiling.profiler import Profiler
from framefit.engine.profiling.recorder import Recorder
from framefit.engine.rendering.draw import Draw
from framefit.engine.rendering.objects import read_object
from framefit.engine.rendering.pipeline import Pipeline
from framefit.engine.widgets.interaction import Interaction
from framefit.engine.windows import open_window, window_size
from framefit.inference import InputError, Readback, StateError, poll_readbacks
from framefit.inference.embedding import find_gpu

_LEAST_FPS = 0.001


class App:
    """A window, a scene, and the loop that drives them. Use it in a `with` block, or call `close` at the end.

    `window` is "pygame", "glfw" or "headless", and `size` is (width, height). An app belongs to the thread that made
    it.
    """

    def __init__(
        self,
        window: str = "pygame",
        size: tuple[int, int] = (960, 540),
        *,
        title: str = "framefit",
        fps: float = 60,
        vsync: bool = False,
        fullscreen: bool = False,
        on_error: OnError = "raise",
        clock: Clock | None = None,
    ) -> None:
        self._host = waiting_host()
        window, size, self.fps = self._host.settings(window, size, fps)
        self._errors = ScriptErrors()
        self.on_error = on_error
        self.fullscreen = fullscreen
        """Whether the window covers the screen. A change applies from the next frame, and F11 switches it."""
        self.title = self._shown_title = _checked_title(title)
        """The window's title. A change applies from the next frame."""
        self._clock = Clock() if clock is None else clock
        if isinstance(clock, type) or not (hasattr(self._clock, "now") and hasattr(self._clock, "wait_until")):
            raise InputError(f"clock is an instance of a Clock, not {clock!r}.")
        self._pacer = Pacer(self._clock)
        self._window = open_window(window, size, title, vsync)
        self._gpu = find_gpu(self._window.context)
        self._wanted_size: tuple[int, int] | None = None
        self._quitting = self._closing = False
        self._volume = 1.0

        self._loop = loop = Loop(self._gpu, self._clock.now, self._period, self._errors)
        self._recorder = loop.add(Recorder(self._gpu, loop.now))
        self._lifecycle = loop.add(Lifecycle(loop, self._recorder))
        self._hierarchy = loop.add(Hierarchy(self._lifecycle))
        self._ml, self._pipeline = MLScheduler(loop), Pipeline(self._lifecycle)
        self._input_state = InputState()

        self.time = loop.time
        """The `Time` of the current frame."""
        self.input = Input(self._input_state)
        """The `Input` from the keys, the mouse and the gamepads."""
        self._widgets = loop.add(Interaction(loop, self.input, self._input_state))
        self.scene = Scene(self, self._hierarchy, partial(read_object, self._gpu))
        """The `Scene`, which holds all the objects and their components."""
        self.draw = self._gpu.service(Draw)
        """The `Draw` that puts pictures, rectangles and text over the frame, from a script's `on_render`."""
        self.profiler = Profiler(self._recorder)
        """The `Profiler`, which measures what each frame costs."""
        self._overlay_view, self._error_panel = OverlayView(self, loop), ErrorPanel(self._errors, self.draw)
        self.overlay = Overlay(self._overlay_view)
        """The `Overlay`, which is the profiler on screen. F3 shows it."""
        self._shape_window()
        join(self._host, self, loop)

    @property
    def context(self) -> moderngl.Context:
        """The window's moderngl context, for drawing of your own."""
        return self._window.context

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the frame, in pixels. Assigning asks for a new size from the next frame on."""
        return self._window.size

    @size.setter
    def size(self, value: tuple[int, int]) -> None:
        self._loop.check_open()
        self._wanted_size = window_size(value)

    @property
    def density(self) -> float:
        """How many pixels there are for each of the desktop's points. It is 2 on a typical dense screen."""
        return self._window.density

    @property
    def is_software_rendered(self) -> bool:
        """Whether OpenGL runs on the CPU here, so that a scene should ask for less."""
        return self._gpu.record.is_software

    @property
    def vsync(self) -> bool:
        """Whether presenting waits for the screen. It is False if that was asked for and the driver refused."""
        return self._window.vsync

    @vsync.setter
    def vsync(self, value: bool) -> None:
        raise StateError("vsync is chosen when the window opens: App(vsync=True).")

    @property
    def fps(self) -> float:
        """The frames a second that `run` holds. With 0 it goes as fast as it can."""
        return self._fps

    @fps.setter
    def fps(self, value: float) -> None:
        if not (isinstance(value, Real) and (value == 0 or _LEAST_FPS <= value < math.inf)):
            raise InputError(
                f"The frame rate is a positive number from {_LEAST_FPS} up, or 0 for unpaced, not {value!r}."
            )
        self._fps: float = value

    @property
    def volume(self) -> float:
        """The volume of all sound effects and music, from 0 to 1. It multiplies their own."""
        return self._volume

    @volume.setter
    def volume(self, value: float) -> None:
        self._volume = checked_between("app.volume", value, 0, 1)

    @property
    def on_error(self) -> OnError:
        """What an exception in a script does.

        With "raise" it comes out of `step` or `run`. With "show" it is shown on screen, and stops only that script.
        """
        return self._errors.on_error

    @on_error.setter
    def on_error(self, value: OnError) -> None:
        if not isinstance(value, str) or value not in ("raise", "show"):
            raise InputError(f"on_error is 'raise' or 'show', not {value!r}.")
        self._errors.on_error = value

    @property
    def ml_budget(self) -> Budget | None:
        """One budget that all the ML components share, on top of their own. None sets no such limit."""
        return self._ml.budgets.shared

    @ml_budget.setter
    def ml_budget(self, value: Budget | None) -> None:
        self._ml.budgets.shared = checked_budget(value)

    @property
    def is_running(self) -> bool:
        """Whether it goes on. It is False once the user has closed the window, or a script has called `quit`."""
        return not (self._quitting or self._closing)

    def step(self) -> None:
        """Run one frame, with no wait for the frame rate."""
        self._host.before_frames()
        self._frame()

    def run(self, frames: int | None = None) -> None:
        """Run frames at the rate `fps` until the app quits, or until that many `frames` have run."""
        if not (frames is None or (isinstance(frames, Real) and frames >= 0)):
            raise InputError(f"frames is a number from 0 up, or None to run until the app quits, not {frames!r}.")
        last = math.inf if frames is None else self.time.frame + frames
        self._check_usable()
        self._host.before_frames()
        while self.is_running and self.time.frame < last:
            self._frame(paced=True)

    def capture_frame(self) -> NDArray[np.uint8]:
        """Run one frame, wait for it, and return it as (height, width, RGB) with the top row first."""
        captured: list[NDArray[np.uint8]] = []
        self._frame(capture=captured)
        return captured[0]

    def capture_frame_async(self) -> Readback:
        """Give a future of the next frame's picture, as `capture_frame` gives it. It runs no frame, and never waits."""
        self._loop.check_open()
        return self._pipeline.capture_async()

    def quit(self) -> None:
        """End `run` after this frame. Any thread may call it."""
        self._quitting = True

    def close(self) -> None:
        """Destroy the scene and close the window. A second call does nothing."""
        if self._closing:
            return
        self._loop.check_thread()
        if self._loop.in_frame:
            raise StateError("An app cannot be closed in the middle of a frame. Call app.quit().")
        try:
            self._host.closing()
        finally:
            self._tear_down()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _period(self) -> float:
        """The seconds that a frame should take."""
        screen = self._window.refresh_rate if self.vsync else 0
        return 1 / min(filter(None, (self.fps, screen)), default=60)

    def _tear_down(self) -> None:
        self._closing = True
        try:
            self._hierarchy.clear()
        finally:
            self._loop.is_closed = True
            self._loop.watchers.clear()
            self._recorder.close()
            self._overlay_view.close()
            self._pipeline.close()
            self._window.close()

    def _check_usable(self) -> None:
        self._loop.check_open()
        if self._loop.in_frame or self._closing:
            raise StateError("A frame cannot start inside another, or while the app closes.")
        self._gpu.activate()

    def _frame(self, paced: bool = False, capture: list[NDArray[np.uint8]] | None = None) -> None:
        self._check_usable()
        loop, start, waited, presenting = self._loop, self._clock.now(), 0.0, 0.0
        loop.in_frame = True
        self._recorder.begin_frame(start)
        try:
            fixed_steps = advance_time(self.time, 0.0 if loop.frame_start is None else start - loop.frame_start)
            loop.frame_start = start
            self._take_input()
            self._update(fixed_steps)
            self._late_update()
            self._render(capture)
            waited, presenting = self._present(paced)
        finally:  # Also after an error, so that a caller who goes on gets a whole next frame.
            loop.in_frame = False
            work = self._clock.now() - start - waited
            self._recorder.end_frame(work, self._period())
            self._ml.end_frame(work, work - presenting)
        self._host.after_frame()

    def _redraw(self) -> NDArray[np.uint8]:
        """The scene as it stands, with no update. If a script ends the drawing too, it is what was drawn by then."""
        self._check_usable()
        self._loop.in_frame = True
        with suppress(BaseException):
            self._pipeline.render(self._window, lambda **order: None, lambda: None)
        self._loop.in_frame = False
        return self._pipeline.capture(self._window)

    def _take_input(self) -> None:
        self._shape_window()
        self._quitting |= self._window.poll(self.input)
        self._input_state.begin_frame(self.input)
        self.fullscreen ^= self.input.was_pressed("f11")
        self._overlay_view.take_input(self._input_state)

    def _shape_window(self) -> None:
        if self.title is not self._shown_title:
            title, self.title = self.title, self._shown_title  # One that is refused must not stop every frame.
            self._window.set_title(_checked_title(title))
            self.title = self._shown_title = title
        self.fullscreen = bool(self.fullscreen)
        if self.fullscreen != self._window.is_fullscreen:
            self._window.set_fullscreen(self.fullscreen)
        if self._wanted_size is not None and not self.fullscreen:
            size, self._wanted_size = self._wanted_size, None
            self._window.resize(size)

    def _update(self, fixed_steps: int) -> None:
        self._recorder.enter("Update")
        for watcher in tuple(self._loop.watchers):
            watcher()
        self._widgets.take_input()
        self._lifecycle.start_new()
        self._ml.reach(FrameTiming.UPDATE)
        for _ in range(fixed_steps):
            # As in Unity, `delta` is the fixed step inside `fixed_update`.
            delta, self.time.delta = self.time.delta, self.time.fixed_delta
            try:
                self._lifecycle.call("fixed_update")
            finally:
                self.time.delta = delta
        self._lifecycle.call("update")
        try:
            poll_readbacks()
        except Exception as error:
            self._lifecycle.blame(error)
        self._lifecycle.coroutines.step()

    def _late_update(self) -> None:
        self._recorder.enter("LateUpdate")
        self._ml.reach(FrameTiming.LATE_UPDATE)
        self._lifecycle.call("late_update")
        self._hierarchy.destroy_doomed()

    def _render(self, capture: list[NDArray[np.uint8]] | None) -> None:
        self._recorder.enter("OnRender")
        self._pipeline.render(self._window, partial(self._ml.reach, FrameTiming.ON_RENDER), self._draw_on_top)
        if capture is not None:
            capture.append(self._pipeline.capture(self._window))

    def _draw_on_top(self) -> None:
        if self.overlay.visible or self._errors.shown:
            self._recorder.enter("Overlay")
            scale = panel_scale(self.size, self.density)
            self._overlay_view.draw(self._window.framebuffer, scale)
            self._error_panel.draw(self.size, scale)

    def _present(self, paced: bool) -> tuple[float, float]:
        """Wait, then present, so that frames reach the screen evenly. It returns the seconds of waiting and of work."""
        before = self._recorder.enter("Wait")
        if paced and self.fps:
            self._gpu.submit_queued()
            self._pacer.wait(1 / self.fps)
        after = self._recorder.enter("Present")
        self._window.present()
        end = self._clock.now()
        return (end - before, 0.0) if self.vsync else (after - before, end - after)


def _checked_title(title: str) -> str:
    if not isinstance(title, str) or "\0" in title:
        raise InputError(f"A window's title is text, not {title!r}.")
    return title


redraw = App._redraw  # noqa: SLF001  Only a host needs a picture once frames can no longer run.


def loop_of(app: App) -> Loop:
    if not isinstance(app, App):
        raise InputError(f"An App is needed, not {app!r}.")
    return app._loop  # noqa: SLF001  Scripts do not see it.
