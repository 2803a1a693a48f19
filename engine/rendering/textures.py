"""Whatever has a picture to give, and pictures on their way between NumPy and textures."""

import weakref
from collections.abc import Iterable
from functools import singledispatch
from numbers import Integral
from typing import Protocol

import moderngl
import numpy as np
from numpy.typing import NDArray

from framefit.inference import InputError
from framefit.inference.embedding import Gpu, check_alive

Pixels = NDArray[np.uint8]  # (height, width, channels), with the top row first.


class HasTexture(Protocol):
    @property
    def texture(self) -> moderngl.Texture | None: ...


class HasOutputs(Protocol):
    """An ML component, which stands for its first output."""

    def get_output(self) -> HasTexture: ...


TextureLike = moderngl.Texture | HasTexture | HasOutputs

BLANK: weakref.WeakSet[moderngl.Texture] = weakref.WeakSet()  # These are models' outputs that have had no result yet.
# How often each texture of a source or a canvas has been filled. While that stays the same, so does its picture.
UPLOADS: weakref.WeakKeyDictionary[moderngl.Texture, int] = weakref.WeakKeyDictionary()


@singledispatch
def current_texture(source: TextureLike | None) -> moderngl.Texture | None:
    """None while there is nothing to show, as before a source's first frame. The ml package registers its own kinds."""
    if not getattr(source, "is_ready", True):
        return None
    texture = getattr(source, "texture", source)
    if not isinstance(texture, moderngl.Texture | None):
        raise InputError(
            f"A texture, or something that has one, is needed, not a {type(source).__name__}. "
            "A Canvas shows pygame's surfaces, a PictureSource a file, and an ArraySource an array."
        )
    if texture is not None:
        check_alive(texture)
    return None if texture in BLANK else texture


def is_texture_like(thing: object) -> bool:
    """It does not ask for the texture, which a source would wait for."""
    has = hasattr(type(thing), "texture") or "texture" in getattr(thing, "__dict__", ())
    return has or isinstance(thing, moderngl.Texture) or hasattr(thing, "get_output")


def new_texture(gpu: Gpu, size: tuple[int, int], owner: str) -> moderngl.Texture:
    """An RGBA texture that is freed once nothing refers to it, so that whoever still shows it is safe."""
    texture = gpu.context.texture(texture_size(gpu, size, owner), 4)
    texture.repeat_x = texture.repeat_y = False
    gpu.own(texture, texture.mglo.release)
    return texture


def upload(texture: moderngl.Texture, pixels: Pixels) -> None:
    texture.write(np.ascontiguousarray(pixels[::-1]))
    UPLOADS[texture] = UPLOADS.get(texture, 0) + 1


def checked_size(size: tuple[int, int], owner: str, largest: int) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Iterable) else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and 0 < side <= largest for side in sides):
        raise InputError(f"{owner} has a size of (width, height), each from 1 to {largest} pixels, not {size!r}.")
    return int(sides[0]), int(sides[1])


def texture_size(gpu: Gpu, size: tuple[int, int], owner: str) -> tuple[int, int]:
    return checked_size(size, owner, gpu.context.info["GL_MAX_TEXTURE_SIZE"])
