"""The shaders that convert between a texture and a buffer, and their uniforms."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import moderngl
import numpy as np

from framefit import shaders
from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import DeviceError, InputError
from framefit.inference.base.steps import Steps, idle_until
from framefit.inference.base.texture_transform import STRETCHED, Picture, Placement, TextureTransform
from framefit.inference.compiler.views import glsl_type
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.compile_ahead import CompileAhead
from framefit.inference.devices.opengl.context import Gpu, check_alive, is_released
from framefit.inference.devices.opengl.memory import GpuMemory
from framefit.inference.devices.opengl.rehearsal import Binary, Rehearsal, TextureKind

ROWS_IN_A_BAND = 4
_GROUP = (32, ROWS_IN_A_BAND)
_FLOAT_TEXTURES = ("f1", "f2", "f4", "nu1", "nu2", "ni1", "ni2")
Size = tuple[int, int]


class _Recipe(NamedTuple):
    """All that a conversion's source depends on."""

    template: str
    channels: int
    dtype: np.dtype[Any]
    curves: tuple[str, ...]
    selection: tuple[int, ...]
    blends: bool


_SAMPLING = _Recipe("render/sampling.frag", 4, np.dtype(np.float32), (), (), False)


class _Shader(NamedTuple):
    name: int
    feedback: moderngl.VertexArray | None = None  # For a device with no compute shaders.


def check_texture(texture: moderngl.Texture) -> None:
    if not isinstance(texture, moderngl.Texture):
        advice = " Use its .texture." * hasattr(type(texture), "texture")
        raise InputError(f"A moderngl.Texture is needed, not a {type(texture).__name__}.{advice}")
    check_alive(texture)
    if texture.samples or texture.depth or texture.dtype not in _FLOAT_TEXTURES:
        raise InputError(
            f"A texture must hold colours as one of {', '.join(_FLOAT_TEXTURES)}, with no multisampling. "
            f"This one has dtype {texture.dtype!r}, samples={texture.samples} and depth={texture.depth}."
        )


class Converter:
    """One for each context. Its methods do the looking up, and return a call that converts."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._shaders: dict[_Recipe, _Shader] = {}
        self._compiled: list[object] = []  # In its "auto" mode, moderngl deletes a program that nobody holds.
        self._rehearsed: set[Rehearsal] = set()
        self._no_vertices = gpu.gl.generate("VertexArrays")
        self._framebuffer = gpu.gl.generate("Framebuffers")
        # With the texture's own filter, one that asks for mipmaps and has none would read as black.
        self._sampler = gpu.context.sampler(filter=(moderngl.NEAREST, moderngl.NEAREST))
        self._buffer_view = gpu.gl.generate("Textures")
        # A buffer has no sampler, so llvmpipe would compile a writer again for each that other drawing leaves behind.
        self._resets_sampler = gpu.record.renderer.startswith("llvmpipe")

    def reader(
        self,
        texture: moderngl.Texture,
        picture: Picture,
        transform: TextureTransform,
        placement: Placement = STRETCHED,
    ) -> Callable[..., None]:
        """From the texture to a tensor's memory. With compute shaders, the call can be given a range of bands."""
        check_texture(texture)
        gpu, calls, device = self._gpu, self._gpu.gl, self._gpu.record
        shader = self._shader(self._reading(texture, picture, transform))
        flipped = transform.origin == "bottom_left"
        settings = self._settings(
            shader, _uniforms(picture, transform, placement, texture.size, picture.size, flipped, False)
        )

        first_row, all_bands = calls.uniform_location(shader.name, "first_row"), range(-(-picture.height // _GROUP[1]))

        def convert(memory: GpuMemory, bands: range = all_bands) -> None:
            check_texture(texture)
            memory.make_visible()
            with calls.host_state():
                for call in settings:
                    call()
                texture.use(device.first_texture_unit)
                self._sampler.use(device.first_texture_unit)
                if shader.feedback is None:
                    if memory.buffer.size > device.storage_block_bytes:
                        raise DeviceError(f"This tensor is over the device's {device.storage_block_bytes:,} bytes.")
                    memory.buffer.bind_to_storage_buffer(device.first_storage_binding)
                    calls.set_uniform(first_row, bands.start * ROWS_IN_A_BAND)
                    calls.dispatch(-(-picture.width // _GROUP[0]), len(bands), 1)
                else:  # Without compute shaders, transform feedback writes one element for each vertex.
                    count = picture.width * picture.height * picture.channels
                    with calls.plain_drawing(self._framebuffer, (0, 0, 1, 1)):
                        calls.attach_color(gpu.service(_scrap_texture).glo)
                        shader.feedback.transform(
                            memory.buffer, moderngl.POINTS, count, buffer_offset=4 * picture.first
                        )
            memory.make_visible()
            gpu.check("converting a texture")

        return convert

    def writer(
        self,
        texture: moderngl.Texture | None,
        picture: Picture,
        transform: TextureTransform,
        placement: Placement = STRETCHED,
    ) -> Callable[..., None]:
        """From a tensor's memory to the texture, or with none to the bound framebuffer's viewport.

        For a texture, the call can be given a range of rows.
        """
        gpu, calls, unit = self._gpu, self._gpu.gl, self._gpu.record.first_texture_unit
        if texture is not None:
            check_texture(texture)
        if picture.first + picture.width * picture.height * picture.channels > gpu.record.texture_buffer_texels:
            raise DeviceError(
                f"This tensor is over the {gpu.record.texture_buffer_texels:,} elements that the device can draw."
            )
        shader = self._shader(_writing(texture, picture, transform, placement))
        settings: dict[tuple[int, ...], list[Callable[[], None]]] = {}
        sampling = self._shader(_SAMPLING) if self._resets_sampler else None

        def convert(memory: GpuMemory, rows: range | None = None) -> None:
            if texture is not None:
                check_texture(texture)
            area = calls.viewport() if texture is None else (0, 0, *texture.size)
            if area not in settings:
                settings.clear()
                flipped = texture is None or transform.origin == "bottom_left"
                uniforms = _uniforms(picture, transform, placement, picture.size, area[2:], False, flipped)
                settings[area] = self._settings(shader, uniforms | {"corner": np.array(area[:2], np.float32)})
            band = area if rows is None else (0, rows.start, area[2], len(rows))
            memory.make_visible()
            with (
                calls.host_state(),
                calls.plain_drawing(self._framebuffer if texture else calls.draw_framebuffer(), band),
            ):
                if texture is not None and not calls.attach_color(texture.glo):
                    raise DeviceError(
                        f"This device cannot draw to {texture.components} channels of {texture.dtype!r}. Use 4."
                    )
                if sampling is not None:
                    self._reset_sampler(sampling)
                for call in settings[area]:
                    call()
                calls.active_texture(gl.TEXTURE0 + unit)
                calls.bind_texture(gl.TEXTURE_BUFFER, self._buffer_view)
                calls.attach_buffer(gl.TEXTURE_BUFFER, gl.TEXEL_FORMATS[glsl_type(picture.dtype), 1], memory.buffer.glo)
                calls.draw_triangle(self._no_vertices)
                # An attachment would keep the texture or the buffer alive after its release.
                calls.attach_buffer(gl.TEXTURE_BUFFER, gl.TEXEL_FORMATS["float", 1], 0)
                if texture is not None:
                    calls.attach_color(0)
            gpu.check("converting a tensor")

        return convert

    def copy(self, source: moderngl.Texture, destination: moderngl.Texture) -> None:
        """Between textures of one size."""
        with self._gpu.gl.host_state():
            destination.use(self._gpu.record.first_texture_unit)
            self._gpu.gl.copy_to_bound_texture(self._framebuffer, source.glo, source.size)
        self._gpu.check("copying a texture")

    def reader_rehearsal(self, texture: moderngl.Texture, picture: Picture, transform: TextureTransform) -> Rehearsal:
        device = self._gpu.record
        source = self._source(self._reading(texture, picture, transform))
        sampled = device.first_texture_unit, self.kind_of(texture)
        blocks = ((device.first_storage_binding, 16),)
        return Rehearsal(source, "", (("source", device.first_texture_unit),), (), blocks, sampled)

    def prepare_reader(self, texture: moderngl.Texture, picture: Picture, transform: TextureTransform) -> Steps[None]:
        """Have a helper compile what `reader` needs, if the steps are paced."""
        ahead = self._gpu.service(CompileAhead)
        yield from ahead.templates(["compute/texture_to_tensor"])
        if ahead.is_on and not is_released(texture):
            recipe = self._reading(texture, picture, transform)
            yield from self._prepare(recipe, self.reader_rehearsal(texture, picture, transform))

    def prepare_writer(
        self,
        texture: moderngl.Texture,
        picture: Picture,
        transform: TextureTransform,
        placement: Placement,
        memory: GpuMemory,
    ) -> Steps[None]:
        """The same for `writer`."""
        ahead = self._gpu.service(CompileAhead)
        yield from ahead.templates(["render/tensor_to_texture.frag", "render/cover.vert", _SAMPLING.template])
        if ahead.is_on:
            recipe, unit = _writing(texture, picture, transform, placement), self._gpu.record.first_texture_unit
            view = unit, gl.TEXEL_FORMATS[glsl_type(picture.dtype), 1], memory.buffer.size, memory.buffer.size
            drawing = Rehearsal(
                "", shaders.render("render/cover.vert"), (("source", unit),), target=self.kind_of(texture)
            )
            rehearsal = drawing._replace(source=self._source(recipe), views=(view,))
            if self._resets_sampler:
                sampled = unit, self.kind_of(self._gpu.service(_scrap_texture))
                sampling = drawing._replace(source=self._source(_SAMPLING), sampled=sampled)
                yield from self._prepare(_SAMPLING, sampling)
                rehearsal = rehearsal._replace(after=tuple(sampling))
            yield from self._prepare(recipe, rehearsal)

    def _reset_sampler(self, shader: _Shader) -> None:
        unit = self._gpu.record.first_texture_unit
        self._gpu.service(_scrap_texture).use(unit)
        self._sampler.use(unit)
        self._gpu.gl.use_program(shader.name)
        self._gpu.gl.draw_triangle(self._no_vertices, corners=1)

    def _prepare(self, recipe: _Recipe, rehearsal: Rehearsal) -> Steps[None]:
        if rehearsal not in self._rehearsed:
            ahead = self._gpu.service(CompileAhead)
            asked = ahead.ask_for(rehearsal)
            yield 0
            shader = self._shader(recipe, (yield from ahead.outcome(asked)))
            yield from idle_until(partial(self._gpu.gl.has_compiled, shader.name))
            self._rehearsed.add(rehearsal)
            yield 1

    def kind_of(self, texture: moderngl.Texture) -> TextureKind:
        with self._gpu.gl.host_state():
            texture.use(self._gpu.record.first_texture_unit)
            internal_format = self._gpu.gl.bound_texture_format()
            # A driver may compile apart for sides that are powers of two, but the size matters no further.
            width, height = (6 if side & (side - 1) else 4 for side in texture.size)
            return internal_format, texture.components, texture.dtype, width, height, texture.swizzle

    def _reading(self, texture: moderngl.Texture, picture: Picture, transform: TextureTransform) -> _Recipe:
        calls, device = self._gpu.gl, self._gpu.record
        with calls.host_state():
            texture.use(device.first_texture_unit)
            decoded_by_gl = calls.bound_texture_is_srgb()
        wanted = {"stored": (), "linear": ("decode",), "srgb": ("encode",)}[transform.color_space]
        curves = ("encode",) * decoded_by_gl + wanted
        template = "compute/texture_to_tensor" if device.has_compute else "render/texture_to_tensor.vert"
        colors = "RRRA" if texture.components == 1 and transform.broadcast else "RGBA"
        selection = ["RGBA".index(colors["RGBA".index(each)]) for each in transform.channel_order[: picture.channels]]
        return _Recipe(template, picture.channels, picture.dtype, curves, (*selection,), transform.filter == "linear")

    def _source(self, recipe: _Recipe) -> str:
        return shaders.render(
            recipe.template,
            channels=recipe.channels,
            scalar=glsl_type(recipe.dtype),
            limits=_limits(recipe.dtype),
            curves=recipe.curves,
            selection=recipe.selection,
            blends=recipe.blends,
            group=_GROUP,
            binding=self._gpu.record.first_storage_binding,
        )

    def _shader(self, recipe: _Recipe, binary: Binary | None = None) -> _Shader:
        if recipe not in self._shaders:
            calls, context = self._gpu.gl, self._gpu.context
            if (name := self._gpu.service(CompileAhead).load(binary)) is not None:
                shader = _Shader(name)
            elif recipe.template.endswith("vert"):
                program = context.program(self._source(recipe), varyings=("element",))
                shader = _Shader(program.glo, context.vertex_array(program, []))
            else:
                compiled = (
                    context.compute_shader(self._source(recipe))
                    if recipe.template.startswith("compute")
                    else context.program(shaders.render("render/cover.vert"), self._source(recipe))
                )
                self._compiled.append(compiled)
                shader = _Shader(compiled.glo)
            with calls.host_state():
                calls.use_program(shader.name)
                calls.set_uniform(calls.uniform_location(shader.name, "source"), self._gpu.record.first_texture_unit)
            self._shaders[recipe] = shader
        return self._shaders[recipe]

    def _settings(self, shader: _Shader, uniforms: dict[str, Array]) -> list[Callable[[], None]]:
        """The calls that make a shader the one in use, with these uniforms."""
        calls = self._gpu.gl
        setters = (calls.uniform_setter(shader.name, name, value) for name, value in uniforms.items())
        return [partial(calls.use_program, shader.name), *setters]


def _writing(
    texture: moderngl.Texture | None, picture: Picture, transform: TextureTransform, placement: Placement
) -> _Recipe:
    curves = {"stored": (), "linear": ("encode",), "srgb": ("decode",)}[transform.color_space]
    order = transform.channel_order[: picture.channels]
    selection = [order.find(color) for color in "RGBA"]
    if picture.channels == 1 and transform.broadcast and order != "A":
        selection[:3] = 0, 0, 0
    # Where pixels fall on pixels, one tap is exact, and much faster.
    aligned = texture is not None and texture.size == picture.size and placement.to_source is STRETCHED.to_source
    blends = transform.filter == "linear" and not aligned
    return _Recipe("render/tensor_to_texture.frag", picture.channels, picture.dtype, curves, (*selection,), blends)


def _scrap_texture(gpu: Gpu) -> moderngl.Texture:
    """For draws that show nothing. Even they need a complete framebuffer, and a texture for each sampler."""
    with gpu.gl.host_state():
        return gpu.context.texture((1, 1), 4)


def _limits(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """The range that a value is rounded into, within what a float holds exactly."""
    if dtype.kind == "f":
        return None
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    return max(low, -(2**24)), min(high, 2**24)


def _unit_square(size: tuple[int, ...], flipped: bool) -> Array:
    """From a picture's pixel coordinates, as it is stored, to fractions from its top left."""
    return np.array([[1 / size[0], 0, 0], [0, (-1 if flipped else 1) / size[1], int(flipped)], [0, 0, 1]])


def _per_channel(transform: TextureTransform, name: str, channels: int) -> Array:
    numbers = np.asarray(getattr(transform, name), np.float64)
    if numbers.shape not in ((), (channels,)):
        raise InputError(f"{name} is one number, or one for each of the tensor's {channels} channels, not {numbers}.")
    return numbers


def _uniforms(
    picture: Picture,
    transform: TextureTransform,
    placement: Placement,
    source: tuple[int, ...],
    destination: tuple[int, ...],
    flipped_source: bool,
    flipped_destination: bool,
) -> dict[str, Array]:
    from_pixels = _unit_square(destination, flipped_destination)
    to_source = np.linalg.inv(_unit_square(source, flipped_source)) @ placement.to_source @ from_pixels
    scale, bias = np.zeros((2, 4), np.float32)
    scale[: picture.channels], bias[: picture.channels] = (
        _per_channel(transform, n, picture.channels) for n in ("scale", "bias")
    )
    return {
        "to_source": to_source[:2].astype(np.float32),
        "to_window": (placement.to_window @ from_pixels)[:2].astype(np.float32),
        "source_size": np.array(source, np.int32),
        "picture_size": np.array(picture.size, np.int32),
        "steps": np.array([*picture.steps, picture.first], np.int32),
        "fill": np.array(placement.fill, np.float32),
        "scale": scale,
        "bias": bias,
    }
