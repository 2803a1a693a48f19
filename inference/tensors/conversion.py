"""Textures to tensors and back. With a GPU tensor these stay on the GPU; a CPU tensor is transferred."""

from collections.abc import Callable

import moderngl

from framefit.inference.base.errors import InputError
from framefit.inference.base.observing import converting
from framefit.inference.base.texture_transform import Picture, TextureTransform
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.converter import Converter, check_texture
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.devices.opengl.memory import on_gpu
from framefit.inference.tensors.tensor import Tensor, buffer_of, fill, memory_of


@converting
def texture_to_tensor(texture: moderngl.Texture, tensor: Tensor, transform: TextureTransform | None = None) -> None:
    """Fill a tensor from a texture, resampled to the tensor's size."""
    prepare_texture_to_tensor(texture, tensor, transform)()


@converting
def tensor_to_texture(tensor: Tensor, texture: moderngl.Texture, transform: TextureTransform | None = None) -> None:
    """Fill a texture from a tensor, resampled to the texture's size."""
    prepare_tensor_to_texture(tensor, texture, transform)()


@converting
def render_to_screen(tensor: Tensor, transform: TextureTransform | None = None) -> None:
    """Draw a tensor, upright, over the viewport of the framebuffer that is in use."""
    prepare_render_to_screen(tensor, transform)()


def prepare_texture_to_tensor(
    texture: moderngl.Texture, tensor: Tensor, transform: TextureTransform | None
) -> Callable[[], None]:
    check_texture(texture)
    gpu, picture, transform = _resolve(tensor, texture, transform)
    convert, shape = gpu.service(Converter).reader(texture, picture, transform), tensor.shape
    fills_it = picture.width * picture.height * picture.channels == tensor.size

    def run() -> None:
        _check_unchanged(gpu, tensor, shape)
        buffer = on_gpu(memory_of(tensor), gpu, tensor.dtype) if fills_it else buffer_of(tensor, gpu)
        convert(buffer)
        fill(tensor, buffer, shape, tensor.dtype)

    return run


def prepare_tensor_to_texture(
    tensor: Tensor, texture: moderngl.Texture, transform: TextureTransform | None
) -> Callable[[], None]:
    check_texture(texture)
    return _prepare_drawing(tensor, texture, transform)


def prepare_render_to_screen(tensor: Tensor, transform: TextureTransform | None) -> Callable[[], None]:
    return _prepare_drawing(tensor, None, transform)


def _prepare_drawing(
    tensor: Tensor, texture: moderngl.Texture | None, transform: TextureTransform | None
) -> Callable[[], None]:
    gpu, picture, transform = _resolve(tensor, texture, transform)
    if texture is None and gpu.context.screen is None and not gpu.gl.draw_framebuffer():
        raise InputError("A headless context has no screen. Call use() on a framebuffer first.")
    convert, shape = gpu.service(Converter).writer(texture, picture, transform), tensor.shape

    def run() -> None:
        _check_unchanged(gpu, tensor, shape)
        convert(buffer_of(tensor, gpu))

    return run


def _resolve(
    tensor: Tensor, texture: moderngl.Texture | None, transform: TextureTransform | None
) -> tuple[Gpu, Picture, TextureTransform]:
    if not isinstance(tensor, Tensor):
        raise InputError(f"A Tensor is needed, not a {type(tensor).__name__}.")
    gpu = find_gpu(texture.ctx if texture else None)
    if not gpu.can_read(memory_of(tensor)):
        raise InputError("The tensor and the texture are on different GL contexts.")
    transform = TextureTransform() if transform is None else transform
    if not isinstance(transform, TextureTransform):
        raise InputError(f"A transform is a TextureTransform, not a {type(transform).__name__}.")
    return gpu, Picture.of(tensor.shape, tensor.dtype, transform), transform


def _check_unchanged(gpu: Gpu, tensor: Tensor, shape: tuple[int, ...]) -> None:
    gpu.activate()
    if tensor.shape != shape:
        raise InputError(f"This conversion was recorded for the shape {shape}, and the tensor is now {tensor.shape}.")
