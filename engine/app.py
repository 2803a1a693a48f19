"""The frame loop."""

import math
from typing import Self

import moderngl
import numpy as np
from numpy.typing import NDArray

from framefit.engine.clock import Clock, Pacer, Time
from framefit.engine.input import Input
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.scheduler import MLScheduler
from framefit.engine.ml.timing import FrameTiming
from framefit.engine.profiling.overlay import Overlay
from framefit.engine.profiling.profiler import Profiler
from framefit.engine.rendering.draw import Draw
from framefit.engine.rendering.pipeline import Pipeline
from framefit.engine.scene import Scene
from framefit.engine.windows import open_window
from framefit.inference.errors import InputError, StateError
from framefit.inference.gpu.context import find_gpu
from framefit.inference.readback import poll_readbacks


class App:
    """A window, a scene, and the loop that drives them. `fps` is the rate that `run` holds; 0 is unpaced."""

    def __init__(
        self,
        window: str = "pygame",
        size: tuple[int, int] = (960, 540),
        *,
        title: str = "framefit",
        fps: float = 60,
        clock: Clock | None = None,
    ) -> None:
        self.fps = fps
        self._clock = clock or Clock()
        self._pacer = Pacer(self._clock)
        self._window = open_window(window, size, title)
        self._gpu = find_gpu(self._window.context)
        self._frame_start: float | None = None
        self._last_present: float | None = None
        self._quitting = self._closed = self._in_frame = False

        self.time = Time()
        self.input = Input()
        self.scene = Scene(self)
        self.draw = self._gpu.service(Draw)
        self.profiler = Profiler(self._gpu.device.renderer)
        self.overlay = Overlay(self.profiler)
        self.ml_budget: Budget | None = None  # Shared by all ML components, on top of their own budgets.
        self._ml = MLScheduler(self)
        self._pipeline = Pipeline(self)

    @property
    def context(self) -> moderngl.Context:
        return self._window.context

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the frame, in pixels."""
        return self._window.size

    @property
    def fps(self) -> float:
        return self._fps

    @fps.setter
    def fps(self, value: float) -> None:
        if not 0 <= value < math.inf:
            raise InputError(f"The frame rate is a positive number, or 0 for unpaced, not {value}.")
        self._fps = value

    @property
    def is_running(self) -> bool:
        """False once the user has closed the window, or a script has called `quit`."""
        return not (self._quitting or self._closed)

    def step(self) -> None:
        """Run one frame, unpaced."""
        self._frame()

    def run(self, frames: int | None = None) -> None:
        """Run frames at the target rate: that many, or until the app quits."""
        last = math.inf if frames is None else self.time.frame + frames
        self._check_usable()
        while self.is_running and self.time.frame < last:
            self._frame(paced=True)

    def capture_frame(self) -> NDArray[np.uint8]:
        """Run one frame, wait for it, and return it as (height, width, RGB) with the top row first."""
        captured: list[NDArray[np.uint8]] = []
        self._frame(capture=captured)
        return captured[0]

    def quit(self) -> None:
        """End `run` after this frame."""
        self._quitting = True

    def close(self) -> None:
        """Destroy the scene and close the window. Twice is fine."""
        if self._in_frame:
            raise StateError("An app cannot be closed in the middle of a frame. Call app.quit().")
        if not self._closed:
            self._closed = True
            try:
                self.scene._clear()
            finally:
                self._pipeline.close()
                self._window.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_usable(self) -> None:
        if self._closed or self._in_frame:
            raise StateError("This app has been closed." if self._closed else "A frame cannot start inside another.")
        self._gpu.activate()

    def _frame(self, paced: bool = False, capture: list[NDArray[np.uint8]] | None = None) -> None:
        self._check_usable()
        start, self._in_frame = self._clock.now(), True
        try:
            self._simulate(start)
            self._pipeline.render(self._draw_on_top)
        except BaseException:
            self._ml.end_frame(self._clock.now() - start)  # So that a caller who goes on gets a whole next frame.
            raise
        finally:
            self._in_frame = False
        if capture is not None:
            capture.append(self._pipeline.capture())
        self._present(start, paced)

    def _simulate(self, now: float) -> None:
        self._quitting |= self._window.poll(self.input)
        self.input._begin_frame()
        self.overlay.visible ^= self.input.was_pressed("f3")
        fixed_steps = self.time._begin_frame(0.0 if self._frame_start is None else now - self._frame_start)
        self._frame_start = now
        self.scene._start_new()

        self._ml.reach(FrameTiming.UPDATE)
        for _ in range(fixed_steps):
            self.scene._call("fixed_update")
        self.scene._call("update")
        poll_readbacks()
        self.scene._coroutines.step()

        self._ml.reach(FrameTiming.LATE_UPDATE)
        self.scene._call("late_update")
        self.scene._destroy_doomed()

    def _draw_on_top(self) -> None:
        self.overlay._draw(self.draw, self.size, self.fps)

    def _present(self, start: float, paced: bool) -> None:
        """Wait, then present: frames reach the screen evenly, however much their work varies."""
        waited = 0.0
        if paced and self.fps:
            self._gpu.submit_queued()
            before = self._clock.now()
            self._pacer.wait(1 / self.fps)
            waited = self._clock.now() - before
        self._window.present()
        now = self._clock.now()
        self.profiler._end_frame(
            now - (start if self._last_present is None else self._last_present), now - start - waited
        )
        self._ml.end_frame(now - start - waited)
        self._last_present = now
