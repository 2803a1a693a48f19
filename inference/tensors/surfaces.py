"""pygame surfaces to tensors and back. Only the surface's own methods are used, so either pygame will do."""

import sys
from dataclasses import replace
from typing import Any

import moderngl
import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.base.texture_transform import TextureTransform
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.tensors.conversion import tensor_to_texture, texture_to_tensor
from framefit.inference.tensors.tensor import Tensor

_SRCALPHA = 0x10000
# Red first in memory, as a texture has it.
_MASKS = [int.from_bytes(bytes(255 * (place == channel) for place in range(4)), sys.byteorder) for channel in range(4)]


class _Scratch:
    """A texture of the last size that was asked for."""

    def __init__(self, gpu: Gpu) -> None:
        self._context = gpu.context
        self._texture = gpu.context.texture((1, 1), 4)

    def texture(self, size: tuple[int, int]) -> moderngl.Texture:
        if self._texture.size != size:
            self._texture.release()
            self._texture = self._context.texture(size, 4)
        return self._texture


def surface_to_tensor(surface: Any, tensor: Tensor, transform: TextureTransform | None = None) -> None:
    """Fill a tensor from a surface of any pixel format. The transform's `origin` does not apply."""
    plain, texture = _rgba_twins(surface)
    plain.blit(surface, (0, 0))  # Onto clear pixels a blit copies, alpha and all.
    with find_gpu().gl.host_state():
        texture.write(plain.get_buffer().raw)
    texture_to_tensor(texture, tensor, _top_first(transform))


def tensor_to_surface(tensor: Tensor, surface: Any, transform: TextureTransform | None = None) -> None:
    """Fill a surface from a tensor. It waits for the tensor."""
    plain, texture = _rgba_twins(surface)
    tensor_to_texture(tensor, texture, _top_first(transform))
    with find_gpu().gl.host_state():
        pixels = np.frombuffer(texture.read(), np.uint8).reshape(-1, 4).copy()
    if not surface.get_masks()[3]:
        pixels[:, 3] = 255
    plain.get_buffer().write(pixels.tobytes())
    surface.fill((0, 0, 0, 0))
    surface.blit(plain, (0, 0))


def _rgba_twins(surface: Any) -> tuple[Any, moderngl.Texture]:
    kind = next((cls for cls in reversed(type(surface).__mro__) if hasattr(cls, "get_masks")), None)
    if kind is None or 0 in surface.get_size():
        raise InputError(f"A pygame.Surface with some pixels is needed, not {surface!r}.")
    size, gpu = surface.get_size(), find_gpu()
    with gpu.gl.host_state():
        return kind(size, _SRCALPHA, 32, _MASKS), gpu.service(_Scratch).texture(size)


def _top_first(transform: TextureTransform | None) -> TextureTransform:
    if not isinstance(transform, TextureTransform | None):
        raise InputError(f"A transform is a TextureTransform, not a {type(transform).__name__}.")
    return replace(transform or TextureTransform(), origin="top_left")
