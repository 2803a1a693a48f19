"""Post effects from the user's own fragment shaders."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import moderngl
import numpy as np

from framefit import shaders
from framefit.engine.component import Component
from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.engine.spelling import suggestion
from framefit.engine.watching import FileWatch, read_text
from framefit.inference.errors import InputError

UniformValue = float | Sequence[float] | str | TextureLike  # Text is a colour.

_SAMPLER_2D = 0x8B5E
# Where Mesa, NVIDIA and the others put the line number.
_LOG_LINE = re.compile(r"^(?:ERROR: )?\d+[:(](\d+)\)?(?:\(\d+\))? ?: ?(?!warning)(?:error: )?(.*)", re.MULTILINE)


class PostEffect(Component):
    """Runs a fragment shader over the frame. Give it a file, `shader`, which reloads when it is saved, or `code`.

    The shader has `source`, `uv`, `resolution` and `time`, and writes `color`. With a `#version` line it declares
    those that it uses. Until all of its textures have a picture, the frame passes unchanged.
    """

    shader: str | os.PathLike[str] | None = None
    code: str | None = None
    uniforms: Mapping[str, UniformValue] = {}

    _free: Callable[[], object] | None = None
    _watch: FileWatch | None = None
    _has_reloaded = False

    def awake(self) -> None:
        self.uniforms = dict(self.uniforms)
        self._load()

    def on_render_image(self, source: moderngl.Texture, destination: moderngl.Framebuffer) -> None:
        if self._loaded != (self.shader, self.code):
            self._load()
        elif self._watch is not None and self._watch.was_saved(self.time.unscaled_delta):
            self._reload()
            self._has_reloaded = True
        given = {"source": source, "resolution": source.size, "time": self.time.elapsed}
        try:
            is_ready = self._set_uniforms(given)
        except InputError as error:
            if not self._has_reloaded:
                raise
            is_ready = False  # It goes on watching, since the next save may mend this.
            self.app._errors.show(self._watch, error)
        if is_ready:
            self.app.context.enable_only(moderngl.NOTHING)
            self._array.render(vertices=3)
        else:
            self.app.draw.image(source)

    def on_destroy(self) -> None:
        self._forget_error()
        if self._free is not None:
            self._free()

    def _load(self) -> None:
        if (self.shader is None) == (self.code is None):
            raise InputError("A PostEffect takes either shader, the path of a file, or code.")
        self._loaded, self._path = (
            (self.shader, self.code),
            None if self.shader is None else Path(self.shader).absolute(),
        )
        self._name = str(self._path or "A PostEffect's code")
        self._forget_error()
        self._watch = None if self._path is None else FileWatch(self._path)
        self._compile()

    def _reload(self) -> None:
        """A file that no longer works leaves the last good shader running."""
        try:
            self._compile()
        except InputError as error:
            self.app._errors.show(self._watch, error, "The last good shader is still running")
        else:
            self._forget_error()

    def _forget_error(self) -> None:
        if self._watch is not None:
            self.app._errors.clear(self._watch)

    def _compile(self) -> None:
        context, code = self.app.context, str(self.code) if self._path is None else read_text(self._path)
        has_version = re.search(r"^\s*#\s*version\b", code, re.MULTILINE)
        fragment = code if has_version else shaders.render("render/effect.frag", code=code)
        try:
            program = context.program(shaders.render("render/effect.vert"), fragment)
        except (moderngl.Error, ValueError) as error:
            found = _LOG_LINE.search(str(error))
            cause = f", line {found[1]}: {found[2]}" if found else f": {str(error).strip().splitlines()[-1]}"
            raise InputError(f"{self._name}{cause}") from None
        array = context.vertex_array(program, [])

        def free() -> None:
            array.release()
            program.release()

        release = self.app._gpu.own(self, free)
        if self._free is not None:
            self._free()
        self._array, self._free, self._words = array, release, set(re.findall(r"\w+", fragment))
        self._members: dict[str, Any] = {
            name: member for name in program if isinstance(member := program[name], moderngl.Uniform)
        }

    def _set_uniforms(self, given: dict[str, Any]) -> bool:
        """Say whether every texture is there."""
        for name in self.uniforms:
            if name not in self._words:  # One that is only unused has been compiled away, and is no mistake.
                raise InputError(f"{self._name} has no uniform {name!r}.{suggestion(name, self._members)}")
        values: dict[str, Any] = given | dict(self.uniforms)
        units = 0
        for name, member in self._members.items():
            if member.gl_type == _SAMPLER_2D:
                if name not in values:
                    raise InputError(f"{self._name} reads the texture {name!r}, which is not in its uniforms.")
                if (texture := current_texture(values[name])) is None:
                    return False
                texture.use(units)
                member.value, units = units, units + 1
            elif name in values:
                self._set_numbers(member, values[name])
        return True

    def _set_numbers(self, member: Any, value: Any) -> None:
        count, kind = (
            member.dimension * member.array_length,
            {"f": "f4", "I": "u4", "d": "f8"}.get(member.fmt[-1], "i4"),
        )
        try:
            numbers = np.array(rgba(value)[:count] if isinstance(value, str) else value, np.float64)
        except (TypeError, ValueError):
            numbers = np.empty(0)
        if numbers.size != count or (kind[0] != "f" and not np.array_equal(numbers, numbers.round())):
            wanted = f"{count} {'' if kind[0] == 'f' else 'whole '}number{'s' * (count > 1)}"
            raise InputError(f"{self._name}: the uniform {member.name!r} takes {wanted}, not {value!r}.")
        # Matrices are columns first in GL, and rows first in NumPy.
        member.write(numbers.astype(kind).tobytes("F" if member.matrix and numbers.ndim == 2 else "C"))
