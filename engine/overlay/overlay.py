"""`app.overlay`: what it shows and when, pausing it, and picking a frame."""

import math
from typing import Literal

import moderngl

from framefit.engine.core.component import AppLike
from framefit.engine.core.input import InputState
from framefit.engine.core.loop import Loop
from framefit.engine.overlay import pages
from framefit.engine.overlay.graph import Graph
from framefit.engine.overlay.panel import Panel, panel_scale
from framefit.engine.profiling.recorder import KEPT_TIMELINES, Recorder
from framefit.engine.profiling.timeline import Column, Timeline
from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.target import RenderTarget
from framefit.inference import InputError, StateError

Mode = Literal["off", "compact", "full"]

_MODES: tuple[Mode, ...] = ("off", "compact", "full")
_REFRESH_SECONDS = 0.25  # Figures that change every frame cannot be read.


class Overlay:
    """The profiler on screen. You get it as `app.overlay`.

    F3 goes through its modes, and F4 pauses it. The game goes on while it is paused.
    """

    def __init__(self, view: "OverlayView") -> None:
        self._view = view

    @property
    def mode(self) -> Mode:
        """How much it shows. It is "off", "compact" or "full"."""
        return self._view.mode

    @mode.setter
    def mode(self, value: Mode) -> None:
        if value not in _MODES:
            raise InputError(f"The overlay's mode is one of {', '.join(_MODES)}, not {value!r}.")
        self._view.mode, self._view.page = value, None
        if value != "full":
            self.resume()

    @property
    def visible(self) -> bool:
        """Whether the mode is not "off". Making it visible from there makes it compact."""
        return self._view.mode != "off"

    @visible.setter
    def visible(self, value: bool) -> None:
        if bool(value) != self.visible:
            self.mode = "compact" if value else "off"

    @property
    def picked_frame(self) -> int | None:
        """The number of the frame whose timeline is shown. It is None unless the overlay is paused."""
        return None if self._view.frozen is None else self._view.frozen[1][self._view.picked].number

    def pause(self, frame: int | None = None) -> None:
        """Hold the graph, and show the timeline of one of its frames. By default that is the longest."""
        rows, timelines = self._view.frozen or self._view.latest()
        if not timelines:
            raise StateError("There is no frame to show yet.")
        first, last = timelines[0].number, timelines[-1].number
        if frame is not None and frame not in range(first, last + 1):
            raise InputError(f"The overlay has the frames from {first} to {last}, and not {frame!r}.")
        self.mode, self._view.frozen = "full", (rows, timelines)
        self._view.picked = int(rows[:, Column.FRAME].argmax() if frame is None else frame - first)

    def resume(self) -> None:
        """Let the graph move again after `pause`."""
        self._view.frozen = self._view.page = None


class OverlayView:
    """The engine's side of `Overlay`: its keys, and drawing it."""

    def __init__(self, app: AppLike, loop: Loop) -> None:
        self._app, self._loop, self._recorder = app, loop, loop[Recorder]
        self.mode: Mode = "off"
        self.page: pages.Page | None = None
        self.frozen: tuple[pages.Rows, list[Timeline]] | None = None
        self.picked = 0  # An index of the frozen frames.
        self._drawn: pages.Page | None = None  # The one that the pixels show.
        self._pixels: RenderTarget | None = None
        self._page_frame, self._page_time = 0, 0.0

    def latest(self) -> tuple[pages.Rows, list[Timeline]]:
        timelines = self._recorder.latest(KEPT_TIMELINES)
        return self._recorder.rows(len(timelines)), timelines

    def take_input(self, keys: InputState) -> None:
        events, overlay = self._app.input, self._app.overlay
        if events.was_pressed("f3"):
            overlay.mode = _MODES[(_MODES.index(self.mode) + 1) % len(_MODES)]
        if self.mode == "off" or not self._recorder.count:
            return
        if events.was_pressed("f4"):
            overlay.pause() if self.frozen is None else overlay.resume()
        if self.mode == "full" and events.was_pressed("mouse_left"):
            left, top, width, height = pages.FULL_GRAPH
            x, y = (value / panel_scale(self._app.size, self._app.density) for value in events.mouse_position)
            if left <= x < left + width and top <= y < top + height:
                keys.swallow("mouse_left")
                overlay.pause()
                self._pick(self._frozen_count - KEPT_TIMELINES + math.floor((x - left) / width * KEPT_TIMELINES))
        for key, step in ("comma", -1), ("period", 1):
            if self.frozen is not None and events.was_pressed(key):
                keys.swallow(key)
                self._pick(self.picked + step)

    @property
    def _frozen_count(self) -> int:
        return len(self.frozen[1]) if self.frozen else 0

    def _pick(self, index: int) -> None:
        self.picked, self.page = min(max(index, 0), self._frozen_count - 1), None

    def draw(self, screen: moderngl.Framebuffer, scale: float) -> None:
        if self.mode == "off" or not self._recorder.count:
            return
        page = self._current_page(scale)
        self._show(page, screen)
        panel = page.panel
        _, top, width, height = area = panel.pixels(*page.graph)
        _, label_top, label_width, label_height = panel.pixels(*page.label)
        above = 1 - (label_top - top) / height
        self._loop.gpu.service(Graph).draw(
            self.frozen[0] if self.frozen else self._recorder.rows(page.bars),
            page.bars,
            page.top_ms,
            area=tuple(value / side for value, side in zip(area, panel.window * 2, strict=True)),
            label=(label_width / width, above - label_height / height, above),
            target=1000 * self._loop.period() / page.top_ms,
            line=round(panel.scale) / height,
            picked=self.picked + page.bars - self._frozen_count if self.frozen else -1,
        )

    def _show(self, page: pages.Page, screen: moderngl.Framebuffer) -> None:
        """Text is slow to draw on a software renderer, so a page is drawn once, and its pixels are copied after."""
        app = self._app
        left, top, width, height = place = page.panel.pixels(*page.area)
        app.draw.flush()
        if self._pixels is None or self._pixels.size[0] < width or self._pixels.size[1] < height:
            self.close()
            self._pixels = RenderTarget((width, height))
        across, down = self._pixels.size
        if page is not self._drawn:
            self._drawn, framebuffer = page, self._pixels.framebuffer
            framebuffer.viewport = (-left, down + top - app.size[1], *app.size)
            framebuffer.use()
            framebuffer.clear(*rgba(pages.BACKGROUND))  # type: ignore[arg-type]
            page.panel.draw()
            app.draw.flush()
            screen.use()
        app.draw.image(self._pixels.texture, place, region=(0, 0, width / across, height / down))

    def close(self) -> None:
        if self._pixels is not None:
            self._pixels.dispose()

    def _current_page(self, scale: float) -> pages.Page:
        app, page = self._app, self.page
        frame, now = app.time.frame, self._loop.now()
        age = max((frame - self._page_frame) * self._loop.period(), now - self._page_time)
        is_stale = self.frozen is None and age >= _REFRESH_SECONDS - 1e-9
        if page is None or is_stale or (page.panel.window, page.panel.scale) != (app.size, scale):
            panel = Panel(app.draw, app.size, scale)
            if self.mode == "compact":
                page = pages.compact(panel, self._recorder.rows(pages.COMPACT_BARS), 1000 * self._loop.period())
            elif self.frozen is None:
                page = pages.full(panel, self._loop, *self.latest())
            else:
                page = pages.paused(panel, self._loop, *self.frozen, self.picked)
            self.page, self._page_frame, self._page_time = page, frame, now
        return page
