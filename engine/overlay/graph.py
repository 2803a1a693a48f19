"""The scrolling graph of frames. It is one rectangle, so that it costs little even on a software renderer."""

from typing import Any

import moderngl
import numpy as np
from numpy.typing import NDArray

from framefit import shaders
from framefit.engine.profiling.recorder import KEPT_TIMELINES
from framefit.engine.profiling.timeline import Column
from framefit.engine.rendering.color import rgba
from framefit.inference.embedding import Gpu

COLORS = {
    "models": "#ffb454",
    "update": "#5cb8ff",
    "late update": "#b79bff",
    "render": "#4fd1a5",
    "other": "#8793ab",
    "idle": "#2b364d",
    "device": "#ffffff",
    "missed": "#ff5470",
    "target": "#c9d2e3",
    "empty": "#131a2c",
}

# From a frame's row of figures to the shader's two texels.
_STACKING = np.zeros((len(Column), 8))
for _index, _column in enumerate((Column.MODELS, Column.UPDATE, Column.LATE_UPDATE, Column.RENDER)):
    _STACKING[_column, _index:4] = 1
_STACKING[[Column.WORK, Column.FRAME, Column.INFERENCE, Column.DRAWING, Column.MISSED], [4, 5, 6, 6, 7]] = 1


class Graph:
    def __init__(self, gpu: Gpu) -> None:
        self._context = context = gpu.context
        colors = {name: rgba(color) for name, color in COLORS.items()}
        self._program: Any = context.program(
            shaders.render("overlay/graph.vert"), shaders.render("overlay/graph.frag", colors=colors)
        )
        self._array = context.vertex_array(self._program, [])
        self._texture = context.texture((2, KEPT_TIMELINES), 4)
        self._texture.filter = (moderngl.NEAREST, moderngl.NEAREST)

    def draw(self, rows: NDArray[np.float64], bars: int, top_ms: float, **uniforms: object) -> None:
        """The rows fill the rightmost of the bars."""
        heights = np.zeros((bars, 8), np.uint8)
        heights[bars - len(rows) :] = np.ceil(rows @ _STACKING * (255 / top_ms)).clip(0, 255)
        self._texture.write(heights, (0, 0, 2, bars))
        self._texture.use(0)
        for name, value in {"count": bars, **uniforms}.items():
            self._program[name].value = value
        self._context.enable_only(moderngl.NOTHING)
        self._array.render(moderngl.TRIANGLE_STRIP, 4)
