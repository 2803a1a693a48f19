"""Raw OpenGL: the calls and limits that moderngl does not expose."""

import ctypes
import ctypes.util
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_ssize_t, c_ubyte, c_uint, c_uint64, c_void_p
from functools import cache, partial
from typing import Any

import moderngl

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import DeviceError

TEXTURE0 = 0x84C0
TEXTURE_2D = 0x0DE1
TEXTURE_BUFFER = 0x8C2A
SHADER_STORAGE_BUFFER = 0x90D2

MAX_TEXTURE_BUFFER_SIZE = 0x8C2B
MAX_COMBINED_TEXTURE_IMAGE_UNITS = 0x8B4D
MAX_COMPUTE_SHARED_MEMORY_SIZE = 0x8262
MAX_SHADER_STORAGE_BLOCK_SIZE = 0x90DE
MAX_SHADER_STORAGE_BUFFER_BINDINGS = 0x90DD

# Internal formats of a buffer texture, by GLSL scalar type and components in a texel.
TEXEL_FORMATS = {
    ("float", 1): 0x822E, ("int", 1): 0x8235, ("uint", 1): 0x8236,
    ("float", 4): 0x8814, ("int", 4): 0x8D82, ("uint", 4): 0x8D70,
    ("half", 1): 0x822D, ("half", 4): 0x881A,
}  # fmt: skip

NUM_PROGRAM_BINARY_FORMATS = 0x87FE

_TRIANGLES, _COMPLETION_STATUS, _MIN_FILTER, _LINEAR = 4, 0x91B1, 0x2801, 0x2601
_PARALLEL_COMPILING = frozenset({"GL_KHR_parallel_shader_compile", "GL_ARB_parallel_shader_compile"})
_UNIFORM_SETTERS = ("2iv", "4iv", "2fv", "4fv")
_TIMESTAMP, _QUERY_COUNTER_BITS, _QUERY_RESULT, _QUERY_RESULT_AVAILABLE = 0x8E28, 0x8864, 0x8866, 0x8867
_SYNC_GPU_COMMANDS_COMPLETE, _SYNC_FLUSH_COMMANDS_BIT = 0x9117, 1
_TIMEOUT_EXPIRED, _WAIT_FAILED = 0x911B, 0x911D
_TRUSTED_SECONDS = 0.25
_RESET_CAUSES = {0x8253: "this program's work", 0x8254: "another program's work", 0x8255: "an unknown cause"}
_DRAW_FRAMEBUFFER, _DRAW_FRAMEBUFFER_BINDING, _FRAMEBUFFER_COMPLETE = 0x8CA9, 0x8CA6, 0x8CD5
_READ_FRAMEBUFFER, _READ_FRAMEBUFFER_BINDING, _COLOR_BUFFER_BIT, _NEAREST = 0x8CA8, 0x8CAA, 0x4000, 0x2600
_COLOR_ATTACHMENT0, _VIEWPORT, _COLOR_WRITEMASK = 0x8CE0, 0x0BA2, 0x0C23
_CURRENT_PROGRAM, _ACTIVE_TEXTURE, _COPY_WRITE_BUFFER, _STREAM_READ = 0x8B8D, 0x84E0, 0x8F37, 0x88E1
_TEXTURE_INTERNAL_FORMAT, _SRGB_FORMATS = 0x1003, (0x8C40, 0x8C41, 0x8C42, 0x8C43)
_VERTEX_SHADER, _FRAGMENT_SHADER, _COMPILE_STATUS, _LINK_STATUS = 0x8B31, 0x8B30, 0x8B81, 0x8B82
_COMPUTE_SHADER, _DEPTH = 0x91B9, 0x1801
# Blending, face culling, depth, stencil and scissor tests, dithering, sRGB encoding, rasteriser discard.
_DRAW_SWITCHES = (0x0BE2, 0x0B44, 0x0B71, 0x0B90, 0x0C11, 0x0BD0, 0x8DB9, 0x8C89)


class GL:
    """The entry points of one context.

    They keep the GIL: giving it up costs milliseconds a call beside a busy Python thread. A driver returns an
    address for any name, so callers decide by version what they may call.
    """

    def __init__(self, context: moderngl.Context) -> None:
        load = context.mglo._context.load_opengl_function  # noqa: SLF001

        def bind(name: str, *arguments: Any, result: Any = None) -> Callable[..., Any]:
            return ctypes.PYFUNCTYPE(result, *arguments)(load(name) or 0)

        def bind_unchecked(name: str) -> Callable[..., Any]:
            """For each dispatch's calls. With no declared types, 32-bit integers and arrays pass in half the time."""
            function: Any = bind(name)
            function.argtypes = None
            return function  # type: ignore[no-any-return]

        self.binds_many = context.version_code >= 440 or "GL_ARB_multi_bind" in context.extensions
        self._compiles_in_parallel = not _PARALLEL_COMPILING.isdisjoint(context.extensions)
        self.use_program = bind_unchecked("glUseProgram")
        self.set_uniform = bind_unchecked("glUniform1i")
        self._set_uniforms = bind_unchecked("glUniform1iv")
        self.dispatch = bind_unchecked("glDispatchCompute")
        self.memory_barrier = bind_unchecked("glMemoryBarrier")
        self._bind_buffer_ranges = bind_unchecked("glBindBuffersRange")
        self._bind_textures = bind_unchecked("glBindTextures")
        self.bind_buffer_range = bind("glBindBufferRange", c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t)
        self.active_texture = bind("glActiveTexture", c_uint)
        self.bind_texture = bind("glBindTexture", c_uint, c_uint)
        self.flush = bind("glFlush")
        self.attach_buffer = bind("glTexBuffer", c_uint, c_uint, c_uint)
        self.attach_buffer_range = bind("glTexBufferRange", c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t)
        self.delete_fence = bind("glDeleteSync", c_void_p)
        self._bind_buffer = bind("glBindBuffer", c_uint, c_uint)
        self._buffer_data = bind("glBufferData", c_uint, c_ssize_t, c_void_p, c_uint)
        self._texture_parameter = bind("glGetTexLevelParameteriv", c_uint, c_int, c_uint, c_void_p)
        self._uniform_location = bind("glGetUniformLocation", c_uint, c_char_p, result=c_int)
        self._get_integers = bind("glGetIntegerv", c_uint, c_void_p)
        self._get_integer64 = bind("glGetInteger64v", c_uint, c_void_p)
        self._fence = bind("glFenceSync", c_uint, c_uint, result=c_void_p)
        self._wait_fence = bind("glClientWaitSync", c_void_p, c_uint, c_uint64, result=c_uint)
        self._query_counter = bind_unchecked("glQueryCounter")
        self._query_result = bind_unchecked("glGetQueryObjectui64v")
        self._query_target = bind("glGetQueryiv", c_uint, c_uint, c_void_p)
        self._reset_status: Callable[[], int] = int  # It gives 0, for a driver that cannot tell.
        if context.version_code >= 450 or "GL_KHR_robustness" in context.extensions:
            self._reset_status = bind("glGetGraphicsResetStatus", result=c_uint)
        elif "GL_ARB_robustness" in context.extensions:
            self._reset_status = bind("glGetGraphicsResetStatusARB", result=c_uint)
        self._loss: str | None = None
        self._trusted_until = 0.0
        self._bind_framebuffer = bind("glBindFramebuffer", c_uint, c_uint)
        self._attach_texture = bind("glFramebufferTexture2D", c_uint, c_uint, c_uint, c_uint, c_int)
        self._framebuffer_status = bind("glCheckFramebufferStatus", c_uint, result=c_uint)
        self._copy_to_texture = bind("glCopyTexSubImage2D", c_uint, *[c_int] * 7)
        self._copy_image = bind("glCopyImageSubData", *[c_uint, c_uint, c_int, c_int, c_int, c_int] * 2, *[c_int] * 3)
        self._get_setting = bind("glGetTexParameteriv", c_uint, c_uint, c_void_p)
        self._set_setting = bind("glTexParameteri", c_uint, c_uint, c_int)
        self._blit = bind("glBlitFramebuffer", *[c_int] * 8, c_uint, c_uint)
        self._viewport = bind("glViewport", c_int, c_int, c_int, c_int)
        self._color_mask = bind("glColorMaski", c_uint, c_ubyte, c_ubyte, c_ubyte, c_ubyte)
        self._depth_mask = bind("glDepthMask", c_ubyte)
        self._clear_buffer = bind("glClearBufferfv", c_uint, c_int, c_void_p)
        self._create_shader = bind("glCreateShader", c_uint, result=c_uint)
        self._is_shader = bind("glIsShader", c_uint, result=c_ubyte)
        self._set_source = bind("glShaderSource", c_uint, c_int, c_void_p, c_void_p)
        self._get_source = bind("glGetShaderSource", c_uint, c_int, c_void_p, c_void_p)
        self._compile = bind("glCompileShader", c_uint)
        self._create_program = bind("glCreateProgram", result=c_uint)
        self._attach_shader = bind("glAttachShader", c_uint, c_uint)
        self._link = bind("glLinkProgram", c_uint)
        stages = ("Shader", "Program")
        self._status = {kind: bind(f"glGet{kind}iv", c_uint, c_uint, c_void_p) for kind in stages}
        self._log = {kind: bind(f"glGet{kind}InfoLog", c_uint, c_int, c_void_p, c_void_p) for kind in stages}
        self._drop = {kind: bind(f"glDelete{kind}", c_uint) for kind in stages}
        self._program_binary = bind("glProgramBinary", c_uint, c_uint, c_char_p, c_int)
        self._set_vector = {kind: bind(f"glUniform{kind}", c_int, c_int, c_char_p) for kind in _UNIFORM_SETTERS}
        self._set_matrix = bind("glUniformMatrix3x2fv", c_int, c_int, c_ubyte, c_char_p)
        self._bind_vertex_array = bind("glBindVertexArray", c_uint)
        self._draw = bind("glDrawArrays", c_uint, c_int, c_int)
        self._is_program = bind("glIsProgram", c_uint, result=c_ubyte)
        self._is_enabled = bind("glIsEnabled", c_uint, result=c_ubyte)
        self._enable = bind("glEnable", c_uint)
        self._disable = bind("glDisable", c_uint)
        kinds = ("Textures", "Queries", "Framebuffers", "VertexArrays")
        self._generate = {kind: bind(f"glGen{kind}", c_int, c_void_p) for kind in kinds}
        self._delete = {kind: bind(f"glDelete{kind}", c_int, c_void_p) for kind in kinds}

    def generate(self, kind: str) -> int:
        """Make one of `Textures`, `Queries`, `Framebuffers` or `VertexArrays`."""
        name = c_uint()
        self._generate[kind](1, ctypes.byref(name))
        return name.value

    def delete(self, kind: str, name: int) -> None:
        self._delete[kind](1, ctypes.byref(c_uint(name)))

    def array_setter(self, program: int, name: str, numbers: Sequence[int]) -> Callable[[], None]:
        """The call that fills a uniform array of integers, once the program is in use."""
        array = (c_int * len(numbers))(*numbers)
        return partial(self._set_uniforms, self.uniform_location(program, name), len(numbers), array)

    def storage_binders(self, first: int, ranges: Sequence[tuple[int, int, int]]) -> list[Callable[[], None]]:
        """The fewest calls that bind each (buffer, offset, size), from the binding point `first` on."""
        if not (self.binds_many and ranges):
            return [
                partial(self.bind_buffer_range, SHADER_STORAGE_BUFFER, i, *each) for i, each in enumerate(ranges, first)
            ]
        columns = zip((c_uint, c_ssize_t, c_ssize_t), zip(*ranges, strict=True), strict=True)
        arrays = [(kind * len(ranges))(*column) for kind, column in columns]
        return [partial(self._bind_buffer_ranges, SHADER_STORAGE_BUFFER, first, len(ranges), *arrays)]

    def texture_binders(self, first: int, views: Sequence[int]) -> list[Callable[[], None]]:
        """The same for buffer textures, from the unit `first` on."""
        if self.binds_many and views:
            return [partial(self._bind_textures, first, len(views), (c_uint * len(views))(*views))]
        return [
            call
            for unit, view in enumerate(views, TEXTURE0 + first)
            for call in (partial(self.active_texture, unit), partial(self.bind_texture, TEXTURE_BUFFER, view))
        ]

    def leave_mark(self) -> tuple[int, bytes]:
        """Put something in the context that no other has: a shader object with a random text."""
        shader, text = self._create_shader(_VERTEX_SHADER), secrets.token_hex(8).encode()
        self._set_source(shader, 1, ctypes.byref(c_char_p(text)), None)
        return shader, text

    def has_mark(self, mark: tuple[int, bytes]) -> bool:
        text = ctypes.create_string_buffer(32)
        if self._is_shader(mark[0]):
            self._get_source(mark[0], len(text), None, text)
        return text.value == mark[1]

    def fault_in(self, vertex: str, fragment: str) -> str | None:
        """The driver's log, if these make no program. moderngl never frees what it has made of one that fails."""
        return self._fault_in_stages({_VERTEX_SHADER: vertex, _FRAGMENT_SHADER: fragment})

    def fault_in_kernel(self, source: str) -> str | None:
        return self._fault_in_stages({_COMPUTE_SHADER: source})

    def _fault_in_stages(self, sources: dict[int, str]) -> str | None:
        program, fault = self._create_program(), None
        for stage, source in sources.items():
            shader = self._create_shader(stage)
            self._set_source(shader, 1, ctypes.byref(c_char_p(source.encode(errors="replace"))), None)
            self._compile(shader)
            self._attach_shader(program, shader)
            fault = fault or self._fault("Shader", shader, _COMPILE_STATUS)
        self._link(program)
        linking = self._fault("Program", program, _LINK_STATUS)
        return fault or linking

    def load_program(self, binary_format: int, binary: bytes) -> int | None:
        """A program from what glGetProgramBinary gave, or None if the driver refuses it, which it may at any time."""
        program, linked = int(self._create_program()), c_int()
        self._program_binary(program, binary_format, binary, len(binary))
        self._status["Program"](program, _LINK_STATUS, ctypes.byref(linked))
        if linked.value:
            return program
        self.delete_program(program)
        return None

    def has_compiled(self, program: int) -> bool:
        """Whether the driver's own threads have done with a program, so that using it does not wait for them."""
        done = c_int(1)
        if self._compiles_in_parallel:
            self._status["Program"](program, _COMPLETION_STATUS, ctypes.byref(done))
        return bool(done.value)

    def delete_program(self, program: int) -> None:
        self._drop["Program"](program)

    def uniform_setter(self, program: int, name: str, value: Array) -> Callable[[], None]:
        """A call that gives the program in use a vector of two or four, or a matrix of two rows and three columns."""
        location = self.uniform_location(program, name)
        if value.ndim == 2:
            return partial(self._set_matrix, location, 1, False, value.T.tobytes())
        return partial(self._set_vector[f"{value.size}{value.dtype.kind}v"], location, 1, value.tobytes())

    def draw_triangle(self, vertex_array: int, corners: int = 3) -> None:
        """With fewer corners, the driver takes up the state and draws nothing."""
        self._bind_vertex_array(vertex_array)
        self._draw(_TRIANGLES, 0, corners)

    def _fault(self, kind: str, name: int, status: int) -> str | None:
        """This also deletes the object. An attached shader lasts as long as its program."""
        passed, log = c_int(), ctypes.create_string_buffer(4096)
        self._status[kind](name, status, ctypes.byref(passed))
        self._log[kind](name, len(log), None, log)
        self._drop[kind](name)
        return None if passed.value else log.value.decode(errors="replace").strip() or "The driver gave no reason."

    def limit(self, name: int) -> int:
        value = ctypes.c_int64()
        self._get_integer64(name, ctypes.byref(value))
        return value.value

    def uniform_location(self, program: int, name: str) -> int:
        """-1, which GL accepts and ignores, if the compiler found the uniform unused."""
        return int(self._uniform_location(program, name.encode()))

    def check_not_lost(self, lately: bool = False) -> None:
        """Asking can wait for the driver's thread, so with `lately` a recent answer will do.

        A driver reports a reset only until it is over, but the context stays dead, so the news is kept.
        """
        if self._loss is None and not (lately and time.monotonic() < self._trusted_until):
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
            if status := self._reset_status():
                self._loss = f"the GPU was reset because of {_RESET_CAUSES.get(status, 'an unknown cause')}"
        if self._loss is not None:
            raise DeviceError(
                f"The OpenGL context was lost: {self._loss}. Every texture, tensor and model on the GPU went with it. "
                "Start the program again. If it happens often, update the driver, or use the CPU backend."
            )

    def lose(self, evidence: str) -> None:
        """Raise for a loss that shows in another way. Most contexts are never told of a reset."""
        self.check_not_lost()
        self._loss = evidence
        self.check_not_lost()

    def fence(self) -> int:
        if not (fence := self._fence(_SYNC_GPU_COMMANDS_COMPLETE, 0)):
            self.lose("the driver can no longer make a fence")
        return int(fence)

    def fence_passed(self, fence: int) -> bool:
        answer = self._wait_fence(fence, _SYNC_FLUSH_COMMANDS_BIT, 0)
        if answer in (_WAIT_FAILED, 0):
            self.lose("the driver can no longer wait for a fence")
        return bool(answer != _TIMEOUT_EXPIRED)

    def timestamp_bits(self) -> int:
        """The width that the driver declares for its counter. 0 means that it has none."""
        bits = c_int()
        self._query_target(_TIMESTAMP, _QUERY_COUNTER_BITS, ctypes.byref(bits))
        return bits.value

    def write_timestamp(self, query: int) -> None:
        self._query_counter(query, _TIMESTAMP)

    def read_timestamp(self, query: int) -> int | None:
        """Nanoseconds on the device's clock, or None if the device has not come that far."""
        value = c_uint64()
        self._query_result(query, _QUERY_RESULT_AVAILABLE, ctypes.byref(value))
        if not value.value:
            return None
        self._query_result(query, _QUERY_RESULT, ctypes.byref(value))
        return value.value

    def prepare_for_reading(self, buffer: moderngl.Buffer) -> None:
        """Have the driver put a buffer where the CPU reads it fast. Its contents are lost."""
        self._bind_buffer(_COPY_WRITE_BUFFER, buffer.glo)
        self._buffer_data(_COPY_WRITE_BUFFER, buffer.size, None, _STREAM_READ)

    def bound_texture_format(self) -> int:
        value = c_int()
        self._texture_parameter(TEXTURE_2D, 0, _TEXTURE_INTERNAL_FORMAT, ctypes.byref(value))
        return value.value

    def bound_texture_is_srgb(self) -> bool:
        return self.bound_texture_format() in _SRGB_FORMATS

    def viewport(self) -> tuple[int, ...]:
        return self._integers(_VIEWPORT)

    def draw_framebuffer(self) -> int:
        return self._integers(_DRAW_FRAMEBUFFER_BINDING)[0]

    def host_state(self) -> "_HostState":
        """Put back the program and the active texture unit, which hosts such as SDL's renderer assume unchanged."""
        return _HostState(self, self._get_integers, self._is_program)

    def attach_color(self, texture: int) -> bool:
        """Attach a texture, or 0 for none, to the bound draw framebuffer, and say whether it can be drawn to."""
        self._attach_texture(_DRAW_FRAMEBUFFER, _COLOR_ATTACHMENT0, TEXTURE_2D, texture, 0)
        return bool(self._framebuffer_status(_DRAW_FRAMEBUFFER) == _FRAMEBUFFER_COMPLETE)

    def copy_to_bound_texture(self, spare_framebuffer: int, source: int, size: tuple[int, int]) -> None:
        """Copy a texture to the one on the active unit."""
        with self._reading(spare_framebuffer, source):
            self._copy_to_texture(TEXTURE_2D, 0, 0, 0, 0, 0, *size)

    def copy_bound_texture(self, source: int, destination: int, size: tuple[int, int]) -> None:
        """GL refuses to copy a texture whose filter asks for mipmaps that it lacks, so that filter is set aside."""
        self._get_setting(TEXTURE_2D, _MIN_FILTER, ctypes.byref(setting := c_int()))
        if needs_mipmaps := setting.value not in (_NEAREST, _LINEAR):
            self._set_setting(TEXTURE_2D, _MIN_FILTER, _NEAREST)
        self._copy_image(source, TEXTURE_2D, 0, 0, 0, 0, destination, TEXTURE_2D, 0, 0, 0, 0, *size, 1)
        if needs_mipmaps:
            self._set_setting(TEXTURE_2D, _MIN_FILTER, setting.value)

    def copy_to_framebuffer(self, spare_framebuffer: int, source: int, corners: tuple[int, ...]) -> None:
        """Copy pixels of a texture to the bound framebuffer. `corners` is x0, y0, x1, y1 in the one, then the other."""
        with self._reading(spare_framebuffer, source):
            self._blit(*corners, _COLOR_BUFFER_BIT, _NEAREST)

    @contextmanager
    def _reading(self, framebuffer: int, texture: int) -> Iterator[None]:
        before = self._integers(_READ_FRAMEBUFFER_BINDING)[0]
        self._bind_framebuffer(_READ_FRAMEBUFFER, framebuffer)
        self._attach_texture(_READ_FRAMEBUFFER, _COLOR_ATTACHMENT0, TEXTURE_2D, texture, 0)
        yield
        self._attach_texture(_READ_FRAMEBUFFER, _COLOR_ATTACHMENT0, TEXTURE_2D, 0, 0)
        self._bind_framebuffer(_READ_FRAMEBUFFER, before)

    @contextmanager
    def plain_drawing(self, framebuffer: int, viewport: tuple[int, ...]) -> Iterator[None]:
        """Draw to a framebuffer with no blending, tests or masks, then put the host's state back."""
        enabled = [switch for switch in _DRAW_SWITCHES if self._is_enabled(switch)]
        old_framebuffer, old_viewport = self.draw_framebuffer(), self.viewport()
        old_mask = self._integers(_COLOR_WRITEMASK)
        for switch in enabled:
            self._disable(switch)
        self._bind_framebuffer(_DRAW_FRAMEBUFFER, framebuffer)
        self._viewport(*viewport)
        self._color_mask(0, 1, 1, 1, 1)
        try:
            yield
        finally:
            self._color_mask(0, *old_mask)
            self._viewport(*old_viewport)
            self._bind_framebuffer(_DRAW_FRAMEBUFFER, old_framebuffer)
            for switch in enabled:
                self._enable(switch)

    def clear_depth(self) -> None:
        """Of the bound framebuffer. As moderngl's `clear` does, it leaves depth open to writing."""
        self._depth_mask(1)
        self._clear_buffer(_DEPTH, 0, ctypes.byref(ctypes.c_float(1)))

    def _integers(self, name: int) -> tuple[int, ...]:
        values = (c_int * 4)()
        self._get_integers(name, values)
        return tuple(values)


class _HostState:
    """Every run enters this, and a brief one would notice the cost of a generator."""

    def __init__(self, calls: GL, get_integers: Callable[..., None], is_program: Callable[[int], int]) -> None:
        self._calls, self._get_integers, self._is_program = calls, get_integers, is_program

    def __enter__(self) -> None:
        self._get_integers(_CURRENT_PROGRAM, value := _OneInteger())
        self._program = value[0]
        self._get_integers(_ACTIVE_TEXTURE, value)
        self._unit = value[0]

    def __exit__(self, *exception: object) -> None:
        self._calls.active_texture(self._unit)
        if not self._program or self._is_program(self._program):  # A deleted one lasts only until it is replaced.
            self._calls.use_program(self._program)


_OneInteger = c_int * 1


def current_context_handle() -> int:
    """The native handle of the GL context that is current on this thread, or 0."""
    for getter in _context_getters():
        if handle := getter():
            return int(handle)
    return 0


@cache
def _context_getters() -> list[Callable[[], int | None]]:
    libraries = {
        "win32": [("opengl32.dll", "wglGetCurrentContext")],
        "darwin": [("/System/Library/Frameworks/OpenGL.framework/OpenGL", "CGLGetCurrentContext")],
    }.get(sys.platform, [("libEGL.so.1", "eglGetCurrentContext"), ("libGL.so.1", "glXGetCurrentContext")])
    getters: list[Callable[[], int | None]] = []
    for library, name in libraries:
        try:
            getters.append(ctypes.PYFUNCTYPE(c_void_p)((name, ctypes.CDLL(library))))
        except OSError:
            continue  # Without that library there can be no context of its kind.
    return getters
