"""Post effects from the user's own fragment shaders."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import moderngl
import numpy as np

from framefit import shaders
from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import state_of
from framefit.engine.core.spelling import suggestion
from framefit.engine.core.watching import FileWatch, read_text
from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.inference import InputError
from framefit.inference.embedding import Gpu

UniformValue = float | Sequence[float] | str | TextureLike  # Text is a colour.

_SAMPLER_2D = 0x8B5E
# Where Mesa, NVIDIA and the others put the line number.
_LOG_LINE = re.compile(r"^(?:ERROR: )?\d+[:(](\d+)\)?(?:\(\d+\))? ?: ?(?!warning)(?:error: )?(.*)", re.MULTILINE)


class PostEffect(Component):
    """Runs a GLSL fragment shader over the frame. Give it either `shader` or `code`.

    The shader has `source`, `uv`, `resolution` and `time`, and writes `color`. One with a `#version` line must declare
    those that it uses. Until all its textures have a picture, the frame passes unchanged.
    """

    shader: str | os.PathLike[str] | None = None
    """The path of the shader's file, which is reloaded when it is saved."""
    code: str | None = None
    """The shader's text."""
    uniforms: Mapping[str, UniformValue] = {}
    """The values of the shader's own uniforms, by name. Each is numbers, an array, a colour or a texture."""

    _program: "_Program | None" = None
    _watch: FileWatch | None = None
    _loaded: tuple[object, object] = (None, None)

    def awake(self) -> None:
        self.uniforms = dict(self._checked_uniforms())
        self._load()

    def on_render_image(self, source: moderngl.Texture, destination: moderngl.Framebuffer) -> None:
        values = {"source": source, "resolution": source.size, "time": self.time.elapsed, **self._checked_uniforms()}
        if not self._is_loaded():
            self._load()
        elif self._watch is not None and self._watch.was_saved(self.time.unscaled_delta):
            self._reload(self._watch, values)
        assert self._program is not None
        self._program.check_names(self.uniforms)
        if self._program.set_uniforms(values):
            self._program.draw()
        else:
            self.app.draw.image(source)

    def on_destroy(self) -> None:
        self._use(None)

    def _is_loaded(self) -> bool:
        try:
            return self._loaded == (self.shader, self.code)
        except ValueError:  # One is an array, which loading refuses.
            return False

    def _checked_uniforms(self) -> Mapping[str, UniformValue]:
        if type(self.uniforms) is not dict and not isinstance(self.uniforms, Mapping):
            raise InputError(f"A PostEffect's uniforms are a dictionary of names and values, not {self.uniforms!r}.")
        return self.uniforms

    def _load(self) -> None:
        if not (isinstance(self.shader, str | os.PathLike | None) and isinstance(self.code, str | None)):
            raise InputError(
                f"A PostEffect's shader is a path and its code is text, not {self.shader!r}, {self.code!r}."
            )
        if (self.shader is None) == (self.code is None):
            raise InputError("A PostEffect takes either shader, the path of a file, or code.")
        watch = None if self.shader is None else FileWatch(Path(self.shader))
        name, code = (str(watch.path), read_text(watch.path)) if watch else ("A PostEffect's code", str(self.code))
        self._use(_Program(state_of(self).loop.gpu, name, code))
        self._loaded, self._watch = (self.shader, self.code), watch

    def _reload(self, watch: FileWatch, values: dict[str, Any]) -> None:
        try:
            program = _Program(state_of(self).loop.gpu, str(watch.path), read_text(watch.path))
            try:
                program.set_uniforms(values)
            except BaseException:
                program.free()  # The error that is shown refers to it, so it would not be collected.
                raise
        except InputError as error:
            state_of(self).loop.errors.show(watch, error, "The last good shader goes on")
        else:
            program.words |= self.uniforms.keys()  # Taking a uniform out of the file is no mistake.
            self._use(program)

    def _use(self, program: "_Program | None") -> None:
        if self._program is not None:
            self._program.free()
            state_of(self).loop.errors.clear(self._watch)
        self._program = program


class _Program:
    def __init__(self, gpu: Gpu, name: str, code: str) -> None:
        if re.search("[\0\ud800-\udfff]", code):  # The check below and moderngl would each read it differently.
            raise InputError(f"{name} has a null or a broken character in it.")
        has_version = re.search(r"^\s*#\s*version\b", code, re.MULTILINE)
        fragment = code if has_version else shaders.render("render/effect.frag", code=code)
        vertex = shaders.render("render/cover.vert")
        if (log := gpu.gl.fault_in(vertex, fragment)) is not None:
            found = _LOG_LINE.search(log)
            raise InputError(f"{name}, line {found[1]}: {found[2]}" if found else f"{name}: {log.splitlines()[-1]}")
        try:
            program = gpu.context.program(vertex, fragment)
        except (moderngl.Error, ValueError, KeyError) as error:  # Such as an #include, which moderngl reads itself.
            raise InputError(f"{name}: {error}") from None
        self._array = array = gpu.context.vertex_array(program, [])
        self._name, self._context = name, gpu.context
        self._members: dict[str, Any] = {
            key: member for key in program if isinstance(member := program[key], moderngl.Uniform)
        }
        self._defaults: dict[str, bytes] = {}  # What the shader itself gave the uniforms that have been set.
        self.words = set(re.findall(r"\w+", fragment))

        def free() -> None:
            array.release()
            program.release()

        self.free = gpu.own(self, free)

    def check_names(self, names: Iterable[str]) -> None:
        for name in names:
            # One that is only unused has been compiled away, and is no mistake.
            if name not in self.words and name not in self._members:
                raise InputError(f"{self._name} has no uniform {name!r}.{suggestion(str(name), self._members)}")

    def set_uniforms(self, values: dict[str, Any]) -> bool:
        """Say whether every texture is there."""
        textures: list[moderngl.Texture | None] = []
        for name, member in self._members.items():
            if member.gl_type == _SAMPLER_2D:
                if name not in values:
                    raise InputError(f"{self._name} reads the texture {name!r}, which is not in its uniforms.")
                if member.array_length > 1:
                    raise InputError(f"{self._name}: {name!r} is an array of textures. Give each a uniform of its own.")
                member.value = len(textures)
                textures.append(current_texture(values[name]))
            elif name in values:
                if name not in self._defaults:
                    self._defaults[name] = member.read()
                self._set_numbers(member, values[name])
            elif name in self._defaults:
                member.write(self._defaults.pop(name))
        for unit, texture in enumerate(textures):
            if texture is None:
                return False
            texture.use(unit)
        return True

    def draw(self) -> None:
        self._context.enable_only(moderngl.NOTHING)
        self._array.render(vertices=3)

    def _set_numbers(self, member: Any, value: Any) -> None:
        count, kind = (
            member.dimension * member.array_length,
            {"f": "f4", "I": "u4", "d": "f8"}.get(member.fmt[-1], "i4"),
        )
        try:
            numbers = np.array(rgba(value)[:count] if isinstance(value, str) else value, np.float64)
        except (TypeError, ValueError, OverflowError):
            numbers = np.empty(0)
        if value is None or numbers.size != count or (kind[0] != "f" and not np.array_equal(numbers, numbers.round())):
            wanted = f"{count} {'' if kind[0] == 'f' else 'whole '}number{'s' * (count > 1)}"
            raise InputError(f"{self._name}: the uniform {member.name!r} takes {wanted}, not {value!r}.")
        # Matrices are columns first in GL, and rows first in NumPy.
        member.write(numbers.astype(kind).tobytes("F" if member.matrix and numbers.ndim == 2 else "C"))
