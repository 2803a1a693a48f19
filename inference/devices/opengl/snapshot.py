"""An exact copy of a texture, which can be converted over several frames while the original is drawn to."""

import moderngl

from framefit.inference.devices.opengl.context import Gpu


class Snapshot:
    """It needs OpenGL 4.3, whose copy takes any format and changes no bits."""

    def __init__(self, gpu: Gpu, source: moderngl.Texture) -> None:
        self._gpu, self._kind = gpu, _kind_of(gpu, source)
        size, components, dtype, internal_format, swizzle = self._kind
        gpu.context.clear_errors()
        with gpu.gl.host_state():
            self.texture = gpu.context.texture(size, components, dtype=dtype, internal_format=internal_format)
            self.texture.swizzle = swizzle
        self.free = gpu.own(self, self.texture.release)
        self.take(source)
        error = gpu.context.error
        self.fault = None if error == "GL_NO_ERROR" else error

    def suits(self, source: moderngl.Texture) -> bool:
        return _kind_of(self._gpu, source) == self._kind

    def take(self, source: moderngl.Texture) -> None:
        with self._gpu.gl.host_state():
            source.use(self._gpu.record.first_texture_unit)
            self._gpu.gl.copy_bound_texture(source.glo, self.texture.glo, source.size)


def _kind_of(gpu: Gpu, texture: moderngl.Texture) -> tuple[tuple[int, int], int, str, int, str]:
    with gpu.gl.host_state():
        texture.use(gpu.record.first_texture_unit)
        return texture.size, texture.components, texture.dtype, gpu.gl.bound_texture_format(), texture.swizzle
