"""Fragment shaders that draw whole textures, as commands that a meter can time."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import moderngl
import numpy as np

from framefit import shaders
from framefit.inference.embedding import Command, Cost, Gpu, GpuMemory, Reading, RowLayout, Work

T = TypeVar("T")
Size = tuple[int, int]
Drawing = Generator[Command, None, T]  # It returns what it has drawn, once its commands are done.

_EFFORT_OF_A_PIXEL = 100
_MOST_COSTS = 256


class _Kind(NamedTuple):
    size: Size
    components: int
    dtype: str
    has_depth: bool


class Surface:
    """A texture that can be drawn into. It goes back to its pool once nothing refers to it."""

    def __init__(self, framebuffer: moderngl.Framebuffer, pool: "Pool", spares: list[moderngl.Framebuffer]) -> None:
        self.framebuffer, self._pool, self._spares = framebuffer, pool, spares
        self.texture: moderngl.Texture = framebuffer.color_attachments[0]  # type: ignore[assignment]
        self.size = self.texture.size

    def __del__(self) -> None:
        self._spares.append(self.framebuffer)


class Pool:
    """Surfaces, so that a frame allocates none. All are freed when the pool and the last of them have gone."""

    def __init__(self, gpu: Gpu) -> None:
        self._context = gpu.context
        self._spares: dict[_Kind, list[moderngl.Framebuffer]] = defaultdict(list)
        self._made = made = list[Any]()

        def free() -> None:
            for each in made:
                each.release()

        gpu.own(self, free)

    def take(self, size: Size, components: int = 4, dtype: str = "f1", has_depth: bool = False) -> Surface:
        """It holds whatever was last drawn into it."""
        spares = self._spares[kind := _Kind(size, components, dtype, has_depth)]
        return Surface(spares.pop() if spares else self._new(kind), self, spares)

    def grow(self) -> None:
        """Add one of each kind. After a rehearsal with one mark, that is enough for two."""
        for kind, spares in self._spares.items():
            spares.append(self._new(kind))

    def around(self, texture: moderngl.Texture) -> Surface:
        """For someone else's texture. It has a depth buffer."""
        return Surface(self._framebuffer(texture, has_depth=True), self, [])

    def _new(self, kind: _Kind) -> moderngl.Framebuffer:
        self._made.append(texture := self._context.texture(kind.size, kind.components, dtype=kind.dtype))
        return self._framebuffer(texture, kind.has_depth)

    def _framebuffer(self, texture: moderngl.Texture, has_depth: bool) -> moderngl.Framebuffer:
        depth = self._context.depth_renderbuffer(texture.size) if has_depth else None
        framebuffer = self._context.framebuffer(texture, depth)
        self._made += filter(None, (framebuffer, depth))
        return framebuffer


class Sampled(NamedTuple):
    """A texture and how to read it. On a software renderer the nearest pixel costs a quarter of a linear filter."""

    texture: Surface | moderngl.Texture
    is_linear: bool = False


@dataclass(eq=False)
class Shader:
    """Two templates and their variables. It is compiled when it first draws, so that a helper can do that before."""

    context: moderngl.Context
    vertex: str
    fragment: str
    settings: Mapping[str, object]

    @cached_property
    def sources(self) -> tuple[str, str]:
        """moderngl strips them, and a helper must compile the very same text."""
        vertex, fragment = (shaders.render(each, **self.settings).strip() for each in (self.vertex, self.fragment))
        return vertex, fragment

    @cached_property
    def program(self) -> moderngl.Program:
        return self.context.program(*self.sources)

    @cached_property
    def triangle(self) -> moderngl.VertexArray:
        """For a vertex shader that makes its own corners."""
        return self.context.vertex_array(self.program, [])


class Use(NamedTuple):
    """A shader, with all else that a driver may compile into it."""

    shader: Shader
    target: Surface
    uniforms: Mapping[str, Any]
    tests_depth: bool = False
    layouts: tuple[RowLayout, ...] = ()  # That of its vertices, and then those of its instances.


@dataclass(eq=False, slots=True)
class Pass(Work):
    uses: Sequence[Use] = ()


def sampled(value: object) -> tuple[moderngl.Texture, bool] | None:
    """A uniform's texture and whether its filter is linear, if it is a texture."""
    texture, is_linear = value if isinstance(value, Sampled) else (value, True)
    if isinstance(texture, Surface):
        return texture.texture, is_linear
    return (texture, is_linear) if isinstance(texture, moderngl.Texture) else None


class Passes:
    """One for each context. A uniform is a number, a tuple, a matrix with its rows first, or a texture."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._shaders: dict[object, Shader] = {}
        self._costs: dict[object, Cost] = {}
        self._samplers = [
            gpu.context.sampler(repeat_x=False, repeat_y=False, filter=(each, each))
            for each in (moderngl.NEAREST, moderngl.LINEAR)
        ]
        self.nothing = gpu.context.texture((1, 1), 4, bytes(16), dtype="f4")  # As motion, it is rest.
        self.no_flow = gpu.context.texture((3, 3), 2, bytes(72), dtype="f4")  # A driver compiles it as a flow.

    def shader(self, fragment: str, vertex: str = "render/cover.vert", **settings: object) -> Shader:
        key = (fragment, *settings.items())
        if key not in self._shaders:
            path = fragment if "/" in fragment else f"following/{fragment}"
            self._shaders[key] = Shader(self._gpu.context, vertex, f"{path}.frag", settings)
        return self._shaders[key]

    def cover(self, shader: Shader, target: Surface, **uniforms: Any) -> Pass:
        """Run the shader for every pixel of the target."""

        def draw() -> None:
            with self.drawing_into(target), self.uniforms(shader.program, uniforms):
                shader.triangle.render(vertices=3)

        return self.work(draw, shader, target.size, Use(shader, target, uniforms))

    def work(self, action: Callable[[], object], name: object, size: Size, *uses: Use) -> Pass:
        """It cannot be cut, or wait for a later frame. What it costs is remembered by its name and size."""
        if (name, size) not in self._costs:
            if len(self._costs) >= _MOST_COSTS:  # A window that is being resized leaves many behind.
                self._costs.clear()
            self._costs[name, size] = Cost(_EFFORT_OF_A_PIXEL * size[0] * size[1])
        return Pass(lambda first, count: action(), self._costs[name, size], urgent=True, uses=uses)

    def drawing_into(self, target: Surface) -> AbstractContextManager[None]:
        return self._gpu.gl.plain_drawing(target.framebuffer.glo, (0, 0, *target.size))

    @contextmanager
    def testing_depth(self, target: Surface, culls: bool = False) -> Iterator[None]:
        """Draw into a target whose depth has been cleared. Its colours have not, so every pixel must be drawn."""
        context = self._gpu.context
        with self.drawing_into(target):
            self._gpu.gl.clear_depth()
            context.enable_only(moderngl.DEPTH_TEST | (moderngl.CULL_FACE if culls else moderngl.NOTHING))
            try:
                yield
            finally:
                context.enable_only(moderngl.NOTHING)

    @contextmanager
    def uniforms(self, program: moderngl.Program, values: Mapping[str, Any], first_unit: int = 0) -> Iterator[None]:
        """Those that this form of the program does not use are passed over."""
        units = first_unit
        try:
            for name, value in values.items():
                if not isinstance(member := program.get(name, None), moderngl.Uniform):
                    continue
                if (picture := sampled(value)) is not None:
                    picture[0].use(units)
                    self._samplers[picture[1]].use(units)
                    member.value, units = units, units + 1
                elif isinstance(value, np.ndarray):
                    member.write(value.astype(np.float32).tobytes("F"))
                else:
                    member.value = value
            yield
        finally:
            for unit in range(first_unit, units):
                self._samplers[0].clear(unit)


class Download:
    """Brings surfaces of four floats to NumPy, as (rows from the first, columns, 4), without ever waiting."""

    _MOST_UNDER_WAY = 3

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._memory: GpuMemory | None = None
        self._under_way: list[Reading] = []
        self._latest: Any = None

    def request(self, surface: Surface) -> Work:
        def read() -> None:
            width, height = surface.size
            self._collect()
            if self._memory is None:
                self._memory = GpuMemory(self._gpu, 4 * width * height)
            # The oldest are kept so that something arrives, and the newest because there may be none after it.
            del self._under_way[self._MOST_UNDER_WAY - 1 :]
            surface.framebuffer.read_into(self._memory.buffer, components=4, dtype="f4")
            self._under_way.append(self._memory.read((height, width, 4), np.dtype(np.float32)))

        return self._gpu.service(Passes).work(read, Download, surface.size)

    def latest(self) -> Any:
        """None until the first has arrived."""
        self._collect()
        return self._latest

    def _collect(self) -> None:
        while self._under_way and self._under_way[0].done():
            self._latest = self._under_way.pop(0).result()


def scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def pixel_size(size: Size) -> tuple[float, float]:
    return 1 / size[0], 1 / size[1]
