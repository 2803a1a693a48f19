"""Compiling a shader, and running it once, in a context of a helper's own.

A helper process loads this file alone, so it imports nothing of the library, and nothing that is slow to import.
Its GL calls give up the GIL, which moderngl's do not, so it also serves on a thread.
"""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from ctypes import byref, c_char_p, c_int, c_ssize_t, c_uint
from pathlib import Path
from typing import Any, NamedTuple

import glcontext  # type: ignore[import-untyped]

Binary = tuple[int, bytes]  # The driver's format, and the program.
BufferView = tuple[int, int, int, int]  # The unit, the texel format, the buffer's bytes and the view's.
TextureKind = tuple[int, int, str, int, int, str]  # The internal format, components, dtype, width, height and swizzle.
RowLayout = tuple[tuple[str, int], ...]  # The name and the floats of each field in a buffer's rows.

_MOST_DEVICES, _KEPT_BUFFERS = 16, 8
_LONGEST_CACHE_WRITE = 2.0  # Seconds.
_RENDERER, _DITHER, _TRIANGLES, _NEAREST, _SEAMLESS_CUBE_MAPS = 0x1F01, 0x0BD0, 4, 0x2600, 0x884F
_VERTEX, _FRAGMENT, _COMPUTE, _LINK_STATUS = 0x8B31, 0x8B30, 0x91B9, 0x8B82
_BINARY_LENGTH, _RETRIEVABLE = 0x8741, 0x8257
_TEXTURE0, _TEXTURE_2D, _TEXTURE_BUFFER, _STORAGE_BUFFER, _STATIC_DRAW = 0x84C0, 0x0DE1, 0x8C2A, 0x90D2, 0x88E4
_MAG_FILTER, _MIN_FILTER, _SWIZZLE_RED, _FRAMEBUFFER, _COLOR_ATTACHMENT0 = 0x2800, 0x2801, 0x8E42, 0x8D40, 0x8CE0
_LINEAR, _WRAP_S, _WRAP_T, _CLAMP_TO_EDGE, _ARRAY_BUFFER = 0x2601, 0x2802, 0x2803, 0x812F, 0x8892
_RENDERBUFFER, _DEPTH_ATTACHMENT, _DEPTH_COMPONENT24, _DEPTH_TEST = 0x8D41, 0x8D00, 0x81A6, 0x0B71
_LAYOUTS = {1: 0x1903, 2: 0x8227, 3: 0x1907, 4: 0x1908}
_SCALARS = {"f1": 0x1401, "f2": 0x140B, "f4": 0x1406, "nu1": 0x1401, "nu2": 0x1403, "ni1": 0x1400, "ni2": 0x1402}
_SWIZZLES = {"R": 0x1903, "G": 0x1904, "B": 0x1905, "A": 0x1906, "0": 0, "1": 1}


class Rehearsal(NamedTuple):
    """A shader, with all of its first use that a driver may compile into it."""

    source: str  # Of a compute shader, or of a fragment shader if there is a vertex shader.
    vertex: str = ""
    uniforms: tuple[tuple[str, int], ...] = ()
    views: tuple[BufferView, ...] = ()
    blocks: tuple[tuple[int, int], ...] = ()  # The binding point and the bytes of each storage block.
    sampled: tuple[int, TextureKind] | None = None  # With its unit.
    target: TextureKind | None = None
    # These are read with clamped edges. Each has its uniform's name, and whether its filter is linear.
    pictures: tuple[tuple[str, TextureKind, bool], ...] = ()
    tests_depth: bool = False
    # One layout for the buffer of vertices, and then one for each buffer of instances.
    layouts: tuple[RowLayout, ...] = ()
    after: tuple[Any, ...] = ()  # The fields of a rehearsal to run first, for the state that it leaves.

    @property
    def variant(self) -> object:
        """Rehearsals with the same variant compile the same code."""
        return self._replace(uniforms=(), blocks=())


class Stage:
    """A context on the renderer of that name, current on the thread that made it."""

    def __init__(self, renderer: str, runs: bool) -> None:
        """`runs` is for a driver whose binaries are not machine code, but which shares that through a disk cache."""
        self._runs = runs
        self._buffers: dict[int, int] = {}
        found: list[str] = []
        for self._context, self._is_egl in _contexts(found):
            get_string = ctypes.CFUNCTYPE(c_char_p, c_uint)(self._context.load("glGetString"))
            found.append((get_string(_RENDERER) or b"").decode(errors="replace"))
            if found[-1] == renderer:
                break
            self.close()
        else:
            raise RuntimeError(f"no second context opens on {renderer}, only on {found or 'nothing'}")
        self._call("BindFramebuffer", _FRAMEBUFFER, self._generate("Framebuffers"))
        self._call("Disable", _DITHER)
        self._call("Enable", _SEAMLESS_CUBE_MAPS)  # moderngl does so, and llvmpipe compiles it into samplers.
        self._sampler = self._generate("Samplers")
        for name in _MIN_FILTER, _MAG_FILTER:
            self._call("SamplerParameteri", self._sampler, name, _NEAREST)
        self._clamping = [self._generate("Samplers") for _ in range(2)]
        for sampler, kind in zip(self._clamping, (_NEAREST, _LINEAR), strict=True):
            for name in _MIN_FILTER, _MAG_FILTER, _WRAP_S, _WRAP_T:
                self._call("SamplerParameteri", sampler, name, _CLAMP_TO_EDGE if name in (_WRAP_S, _WRAP_T) else kind)

    def rehearse(self, fields: tuple[Any, ...]) -> Binary | None:
        """None is for a shader that does not compile. Its user then compiles it too, and gets the driver's message."""
        rehearsal = Rehearsal(*fields)
        if rehearsal.after:
            self.rehearse(rehearsal.after)
        binary = self._compile(rehearsal)
        if binary is not None and self._runs:
            # It runs from the binary, as its user's will, so that the driver files it under the same key.
            program = self._call("CreateProgram")
            self._call("ProgramBinary", program, c_uint(binary[0]), binary[1], len(binary[1]))
            self._run(program, rehearsal)
            self._call("DeleteProgram", program)
            _wait_for_cache_writes()
        return binary

    def close(self) -> None:
        # Only EGL's context stays current when it is released. The others' `__exit__` follows an unset pointer.
        if self._is_egl:
            self._context.__exit__(None, None, None)
        self._context.release()

    def _compile(self, rehearsal: Rehearsal) -> Binary | None:
        program, linked, length, binary_format = self._call("CreateProgram"), c_int(), c_int(), c_uint()
        drawing = {_VERTEX: rehearsal.vertex, _FRAGMENT: rehearsal.source}
        for stage, source in (drawing if rehearsal.vertex else {_COMPUTE: rehearsal.source}).items():
            shader = self._call("CreateShader", stage)
            self._call("ShaderSource", shader, 1, byref(c_char_p(source.encode(errors="replace"))), None)
            self._call("CompileShader", shader)
            self._call("AttachShader", program, shader)
            self._call("DeleteShader", shader)
        self._call("ProgramParameteri", program, _RETRIEVABLE, 1)
        self._call("LinkProgram", program)
        self._call("GetProgramiv", program, _LINK_STATUS, byref(linked))
        if linked.value:
            self._call("GetProgramiv", program, _BINARY_LENGTH, byref(length))
        data = ctypes.create_string_buffer(length.value)
        if length.value:
            self._call("GetProgramBinary", program, len(data), byref(length), byref(binary_format), data)
        self._call("DeleteProgram", program)
        if linked.value and not length.value:
            raise RuntimeError("the driver gave no binary of a program")
        return (binary_format.value, data.raw[: length.value]) if linked.value else None

    def _run(self, program: int, rehearsal: Rehearsal) -> None:
        call, textures = self._call, []
        call("UseProgram", program)
        for name, value in rehearsal.uniforms:
            call("Uniform1i", call("GetUniformLocation", program, name.encode()), value)
        for binding, size in rehearsal.blocks:
            call("BindBufferBase", _STORAGE_BUFFER, binding, self._buffer(size))
        if rehearsal.target is not None:
            textures.append(self._texture(rehearsal.target))
            call("FramebufferTexture2D", _FRAMEBUFFER, _COLOR_ATTACHMENT0, _TEXTURE_2D, textures[-1], 0)
            call("Viewport", 0, 0, *rehearsal.target[3:5])
        for unit, texel_format, whole, size in rehearsal.views:
            textures.append(self._generate("Textures"))
            call("ActiveTexture", _TEXTURE0 + unit)
            call("BindTexture", _TEXTURE_BUFFER, textures[-1])
            call("TexBufferRange", _TEXTURE_BUFFER, texel_format, self._buffer(whole), c_ssize_t(0), c_ssize_t(size))
        if rehearsal.sampled is not None:
            unit, kind = rehearsal.sampled
            call("ActiveTexture", _TEXTURE0 + unit)
            textures.append(self._texture(kind))
            call("BindSampler", unit, self._sampler)
        for unit, (name, kind, is_linear) in enumerate(rehearsal.pictures):
            call("ActiveTexture", _TEXTURE0 + unit)
            textures.append(self._texture(kind))
            call("BindSampler", unit, self._clamping[is_linear])
            call("Uniform1i", call("GetUniformLocation", program, name.encode()), unit)
        if rehearsal.vertex:
            self._draw(program, rehearsal)
        else:
            call("DispatchCompute", 1, 1, 1)
        call("Finish")
        for texture in textures:
            call("DeleteTextures", 1, byref(c_uint(texture)))
        for size in list(self._buffers)[:-_KEPT_BUFFERS]:
            call("DeleteBuffers", 1, byref(c_uint(self._buffers.pop(size))))

    def _draw(self, program: int, rehearsal: Rehearsal) -> None:
        call = self._call
        with ExitStack() as undo:
            if rehearsal.tests_depth and rehearsal.target is not None:
                call("BindRenderbuffer", _RENDERBUFFER, depths := self._generate("Renderbuffers"))
                undo.callback(call, "DeleteRenderbuffers", 1, byref(c_uint(depths)))  # That detaches it too.
                call("RenderbufferStorage", _RENDERBUFFER, _DEPTH_COMPONENT24, *rehearsal.target[3:5])
                call("FramebufferRenderbuffer", _FRAMEBUFFER, _DEPTH_ATTACHMENT, _RENDERBUFFER, depths)
                call("Enable", _DEPTH_TEST)
                undo.callback(call, "Disable", _DEPTH_TEST)
            # Mesa lays out the attributes of an array that keeps changing in another way, and compiles that in.
            call("BindVertexArray", array := self._generate("VertexArrays"))
            undo.callback(call, "DeleteVertexArrays", 1, byref(c_uint(array)))
            for index, layout in enumerate(rehearsal.layouts):
                self._feed(program, layout, index > 0, undo)
            call("DrawArrays", _TRIANGLES, 0, 3)

    def _feed(self, program: int, layout: RowLayout, is_per_instance: bool, undo: ExitStack) -> None:
        """From a buffer of its own, since a driver compiles apart for attributes that share one."""
        call, stride, offset = self._call, 4 * sum(count for _, count in layout), 0
        call("BindBuffer", _ARRAY_BUFFER, buffer := self._generate("Buffers"))
        undo.callback(call, "DeleteBuffers", 1, byref(c_uint(buffer)))
        call("BufferData", _ARRAY_BUFFER, c_ssize_t(3 * stride), None, _STATIC_DRAW)
        for name, count in layout:
            if (place := call("GetAttribLocation", program, name.encode())) >= 0:
                call("EnableVertexAttribArray", place)
                call("VertexAttribPointer", place, count, _SCALARS["f4"], 0, stride, c_ssize_t(offset))
                call("VertexAttribDivisor", place, int(is_per_instance))
            offset += 4 * count

    def _buffer(self, size: int) -> int:
        """What a shader reads and writes here is of no account, so one buffer serves every use of its size."""
        if (buffer := self._buffers.pop(size, None)) is None:
            self._call("BindBuffer", _TEXTURE_BUFFER, buffer := self._generate("Buffers"))
            self._call("BufferData", _TEXTURE_BUFFER, c_ssize_t(max(size, 4)), None, _STATIC_DRAW)
        self._buffers[size] = buffer
        return buffer

    def _texture(self, kind: TextureKind) -> int:
        internal_format, components, dtype, width, height, swizzle = kind
        self._call("BindTexture", _TEXTURE_2D, texture := self._generate("Textures"))
        layout = _LAYOUTS[components], _SCALARS[dtype]
        self._call("TexImage2D", _TEXTURE_2D, 0, internal_format, width, height, 0, *layout, None)
        self._call("TexParameteri", _TEXTURE_2D, _MIN_FILTER, _NEAREST)
        for name, letter in enumerate(swizzle, _SWIZZLE_RED):
            self._call("TexParameteri", _TEXTURE_2D, name, _SWIZZLES[letter])
        return texture

    def _generate(self, kind: str) -> int:
        self._call(f"Gen{kind}", 1, byref(name := c_uint()))
        return name.value

    def _call(self, name: str, *arguments: object) -> int:
        function: Any = ctypes.CFUNCTYPE(c_int)(self._context.load(f"gl{name}"))
        function.argtypes = None
        return int(function(*arguments))


def _contexts(found: list[str]) -> Iterator[tuple[Any, bool]]:
    """A context on each device that has compute shaders, and whether it is EGL's. A first failure joins `found`."""
    if sys.platform == "linux":
        for index in range(_MOST_DEVICES):
            settings = {"device_index": index, "libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
            try:
                yield glcontext.get_backend_by_name("egl")(mode="standalone", glversion=430, **settings), True
            except Exception as error:  # glcontext raises plain Exception for a device that is not there.
                found += [f"nothing ({error})"] * (index == 0)
    with suppress(Exception):
        yield glcontext.default_backend()(mode="standalone", glversion=430), False


def _wait_for_cache_writes() -> None:
    """Mesa writes its cache on threads of the lowest priority, and GL has no call that waits for them."""
    deadline = time.monotonic() + _LONGEST_CACHE_WRITE
    while _is_writing() and time.monotonic() < deadline:
        time.sleep(0.001)


def _is_writing() -> bool:
    for status in Path("/proc/self/task").glob("*/stat"):
        with suppress(OSError):  # The thread has ended.
            name, _, rest = status.read_bytes().rpartition(b") ")
            if b"disk$" in name and rest[:1] in (b"R", b"D"):
                return True
    return False
