"""`app.overlay`: what it shows and when, pausing it, and picking a frame."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from framefit.engine.profiling import pages
from framefit.engine.profiling.graph import Graph
from framefit.engine.profiling.panel import Panel
from framefit.engine.profiling.profiler import KEPT_TIMELINES
from framefit.engine.profiling.timeline import Column, Timeline
from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.target import RenderTarget
from framefit.inference import InputError, StateError

if TYPE_CHECKING:
    from framefit.engine.app import App

Mode = Literal["off", "compact", "full"]

_MODES: tuple[Mode, ...] = ("off", "compact", "full")
_REFRESH_SECONDS = 0.25  # Figures that change every frame cannot be read.


class Overlay:
    """The profiler on screen. F3 goes through its modes, and F4 pauses it. The game goes on while it is paused."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._mode: Mode = "off"
        self._page: pages.Page | None = None
        self._drawn: pages.Page | None = None  # The one that the pixels show.
        self._pixels: RenderTarget | None = None
        self._page_frame, self._page_time = 0, 0.0
        self._frozen: tuple[NDArray[np.float64], list[Timeline]] | None = None
        self._picked = 0  # An index of the frozen frames.

    @property
    def mode(self) -> Mode:
        return self._mode

    @mode.setter
    def mode(self, value: Mode) -> None:
        if value not in _MODES:
            raise InputError(f"The overlay's mode is one of {', '.join(_MODES)}, not {value!r}.")
        self._mode, self._page = value, None
        if value != "full":
            self.resume()

    @property
    def visible(self) -> bool:
        """Whether the mode is not "off". Making it visible from there makes it compact."""
        return self._mode != "off"

    @visible.setter
    def visible(self, value: bool) -> None:
        if bool(value) != self.visible:
            self.mode = "compact" if value else "off"

    @property
    def picked_frame(self) -> int | None:
        """The number of the frame whose timeline is shown. None unless it is paused."""
        return None if self._frozen is None else self._frozen[1][self._picked].number

    def pause(self, frame: int | None = None) -> None:
        """Hold the graph, and show the timeline of one of its frames: by default the longest."""
        rows, timelines = self._frozen or self._latest(KEPT_TIMELINES)
        if not timelines:
            raise StateError("There is no frame to show yet.")
        first, last = timelines[0].number, timelines[-1].number
        if frame is not None and frame not in range(first, last + 1):
            raise InputError(f"The overlay has the frames from {first} to {last}, and not {frame!r}.")
        self.mode, self._frozen = "full", (rows, timelines)
        self._picked = int(rows[:, Column.FRAME].argmax() if frame is None else frame - first)

    def resume(self) -> None:
        self._frozen = self._page = None

    def _latest(self, count: int) -> tuple[NDArray[np.float64], list[Timeline]]:
        timelines = self._app.profiler._latest(count)
        return self._app.profiler._rows(len(timelines)), timelines

    def _take_input(self) -> None:
        events = self._app.input
        if events.was_pressed("f3"):
            self.mode = _MODES[(_MODES.index(self._mode) + 1) % len(_MODES)]
        if self._mode == "off" or not self._app.profiler._count:
            return
        if events.was_pressed("f4"):
            self.pause() if self._frozen is None else self.resume()
        if self._mode == "full" and events.was_pressed("mouse_left"):
            left, top, width, height = pages.FULL_GRAPH
            x, y = (value / self._app._ui_scale for value in events.mouse_position)
            if left <= x < left + width and top <= y < top + height:
                events._swallow("mouse_left")
                self.pause()
                self._pick(self._frozen_count - KEPT_TIMELINES + math.floor((x - left) / width * KEPT_TIMELINES))
        for key, step in ("comma", -1), ("period", 1):
            if self._frozen is not None and events.was_pressed(key):
                events._swallow(key)
                self._pick(self._picked + step)

    @property
    def _frozen_count(self) -> int:
        return len(self._frozen[1]) if self._frozen else 0

    def _pick(self, index: int) -> None:
        self._picked, self._page = min(max(index, 0), self._frozen_count - 1), None

    def _draw(self) -> None:
        app = self._app
        if self._mode == "off" or not app.profiler._count:
            return
        page = self._current_page()
        self._show(page)
        panel = page.panel
        _, top, width, height = area = panel.pixels(*page.graph)
        _, label_top, label_width, label_height = panel.pixels(*page.label)
        above = 1 - (label_top - top) / height
        app._gpu.service(Graph).draw(
            self._frozen[0] if self._frozen else app.profiler._rows(page.bars),
            page.bars,
            page.top_ms,
            area=tuple(value / side for value, side in zip(area, app.size * 2, strict=True)),
            label=(label_width / width, above - label_height / height, above),
            target=1000 * app._period / page.top_ms,
            line=round(panel.scale) / height,
            picked=self._picked + page.bars - self._frozen_count if self._frozen else -1,
        )

    def _show(self, page: pages.Page) -> None:
        """Text is slow to draw on a software renderer, so a page is drawn once, and its pixels are copied after."""
        app = self._app
        left, top, width, height = place = page.panel.pixels(*page.area)
        app.draw.flush()
        if self._pixels is None or self._pixels.size[0] < width or self._pixels.size[1] < height:
            self._close()
            self._pixels = RenderTarget((width, height))
        across, down = self._pixels.size
        if page is not self._drawn:
            self._drawn, framebuffer = page, self._pixels.framebuffer
            framebuffer.viewport = (-left, down + top - app.size[1], *app.size)
            framebuffer.use()
            framebuffer.clear(*rgba(pages.BACKGROUND))  # type: ignore[arg-type]
            page.panel.draw()
            app.draw.flush()
            app._window.framebuffer.use()
        app.draw.image(self._pixels.texture, place, region=(0, 0, width / across, height / down))

    def _close(self) -> None:
        if self._pixels is not None:
            self._pixels.dispose()

    def _current_page(self) -> pages.Page:
        app, page = self._app, self._page
        frame, now = app.time.frame, app.profiler._now()
        age = max((frame - self._page_frame) * app._period, now - self._page_time)
        is_stale = self._frozen is None and age >= _REFRESH_SECONDS - 1e-9
        if page is None or is_stale or (page.panel.window, page.panel.scale) != (app.size, app._ui_scale):
            panel = Panel(app.draw, app.size, app._ui_scale)
            if self._mode == "compact":
                page = pages.compact(panel, app.profiler._rows(pages.COMPACT_BARS), 1000 * app._period)
            elif self._frozen is None:
                page = pages.full(panel, app, *self._latest(KEPT_TIMELINES))
            else:
                page = pages.paused(panel, app, *self._frozen, self._picked)
            self._page, self._page_frame, self._page_time = page, frame, now
        return page
