"""Effects that blur or replace what is behind a mask. Each makes a texture, such as a camera's background."""

from typing import Any, ClassVar

import moderngl

from framefit.engine.core import rules
from framefit.engine.core.lifecycle import state_of
from framefit.engine.following.passes import Passes, Pool, Sampled, pixel_size, scaled
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.prepass import Prepass
from framefit.engine.rendering.textures import TextureLike, current_texture, is_texture_like
from framefit.engine.vision import settings
from framefit.engine.vision.drawn import DrawnTexture, draw_pass, first_picture
from framefit.engine.vision.person_mask import PersonMask
from framefit.engine.vision.tracker import source_of
from framefit.inference import InputError

_DEVIATION = 1.55  # In the small picture's pixels: that of the binomial filter, with the shrinking and the enlarging.
_MOST_TAPS = 6


class _MaskEffect(settings.Checked, Prepass):
    mask: TextureLike | None = None
    """A picture whose red is 1 where the source stays. None takes the `PersonMask` on the same object.

    While there is no mask, everything counts as background, so that a room is never shown by accident.
    """
    source: TextureLike | None = None
    """The picture to change. None takes the source of the `PersonMask`."""

    _RULES: ClassVar[dict[str, rules.Rule]] = {"mask": settings.PICTURE, "source": settings.PICTURE}
    _drawn: DrawnTexture | None = None

    @property
    def is_ready(self) -> bool:
        """Whether it has a picture. Asking never waits."""
        if self._drawn is None:
            return False
        return self._drawn.is_ready if self.is_active else current_texture(self._source()) is not None

    @property
    def texture(self) -> moderngl.Texture | None:
        """The result, which is the same object while the source keeps its size. Asking waits for the first picture.

        While the effect is disabled, this is the source's own texture.
        """
        if (picture := first_picture(self._source())) is None or self._drawn is None:
            return None
        return self._drawn.sized(picture.size).texture if self.is_active else picture

    def awake(self) -> None:
        self._gpu = state_of(self).loop.gpu
        self._drawn = DrawnTexture(self._gpu)

    def on_disable(self) -> None:
        assert self._drawn is not None
        self._drawn.blank()

    def prepare(self) -> None:
        assert self._drawn is not None
        if (picture := current_texture(self._source())) is None:
            return self._drawn.blank()
        mask, target = (
            current_texture(self._mask()) or self._gpu.service(Passes).nothing,
            self._drawn.sized(picture.size),
        )
        behind = self._behind(picture, mask)
        if any(target.texture is each for each in (picture, mask, *behind.values())):
            raise InputError(f"A {type(self).__name__} cannot read its own texture.")
        form = {"has_picture": "behind" in behind}
        shown = Sampled(mask, is_linear=mask.size != picture.size and self._shows_steps_of(mask, picture))
        draw_pass(self._gpu, "composite", form, target, picture=Sampled(picture), mask=shown, **behind)
        self._drawn.is_ready = True

    def _behind(self, picture: moderngl.Texture, mask: moderngl.Texture) -> dict[str, Any]:
        """The uniforms that say what is behind the mask."""
        raise NotImplementedError

    def _shows_steps_of(self, mask: moderngl.Texture, picture: moderngl.Texture) -> bool:
        """Whether a smaller mask needs a linear filter, which on a software renderer is a third of the work."""
        return True

    def _mask(self) -> TextureLike:
        if (mask := self.mask or self.get_component(PersonMask)) is None:
            raise InputError(f"A {type(self).__name__} needs a mask: as its input, or a PersonMask on the same object.")
        return mask

    def _source(self) -> TextureLike:
        if self.source is self:
            raise InputError(f"A {type(self).__name__} cannot read its own texture.")
        if self.source is not None:
            return self.source
        if not isinstance(mask := self._mask(), PersonMask):
            raise InputError(f"A {type(self).__name__} needs a source, since its mask is not a PersonMask.")
        return source_of(mask)


class BackgroundBlur(_MaskEffect):
    """Makes a texture from a picture by blurring what is behind a mask. Use it as a camera's background."""

    radius: float = 0.02
    """The blur's standard deviation, as a fraction of the picture's shorter side."""

    _RULES: ClassVar[dict[str, rules.Rule]] = _MaskEffect._RULES | {"radius": rules.number(0, 1)}  # noqa: SLF001

    def awake(self) -> None:
        super().awake()
        self._pool_size: tuple[int, int] | None = None

    def _shows_steps_of(self, mask: moderngl.Texture, picture: moderngl.Texture) -> bool:
        return not self._gpu.record.is_software or 2 * mask.width < picture.width

    def _behind(self, picture: moderngl.Texture, mask: moderngl.Texture) -> dict[str, Any]:
        deviation = self.radius * min(picture.size)
        factor = min(1, _DEVIATION / max(deviation, 1e-9))
        if (size := scaled(picture.size, factor)) != self._pool_size:  # A radius that is animated leaves many sizes.
            self._pool, self._pool_size = Pool(self._gpu), size
        small, half_blurred, blurred = (self._pool.take(size, 4, dtype) for dtype in ("f4", "f4", "f1"))
        taps, (across, down) = min(max(1, round(0.5 / factor)), _MOST_TAPS), pixel_size(size)
        spacing, stride = (across / taps, down / taps), min(1, deviation / _DEVIATION)
        gpu = self._gpu
        draw_pass(gpu, "shrink_behind", {"taps": taps}, small, picture=picture, mask=Sampled(mask), spacing=spacing)
        draw_pass(gpu, "blur", {"is_last": False}, half_blurred, picture=Sampled(small), stride=(across * stride, 0))
        draw_pass(gpu, "blur", {"is_last": True}, blurred, picture=Sampled(half_blurred), stride=(0, down * stride))
        return {"behind": blurred, "kept": (1, 1)}


class BackgroundReplace(_MaskEffect):
    """Makes a texture from a picture by replacing what is behind a mask. Use it as a camera's background."""

    background: Color | TextureLike = "#00b140"
    """The colour to put there, or a texture, such as that of `source_for("beach.jpg")`.

    A picture keeps its shape and fills the frame. It is black until its first frame has come.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "background" and not is_texture_like(value):
            try:
                rgba(value)
            except InputError as error:
                raise InputError(f"{error} For a picture or a video, add source_for(path), and give that.") from None
        super().__setattr__(name, value)

    def _behind(self, picture: moderngl.Texture, mask: moderngl.Texture) -> dict[str, Any]:
        background: Any = self.background
        if not is_texture_like(background):
            return {"color": rgba(background)}
        if (behind := current_texture(background)) is None:
            return {"color": (0, 0, 0, 1)}
        wider = (behind.width / behind.height) / (picture.width / picture.height)
        return {"behind": behind, "kept": (min(1, 1 / wider), min(1, wider))}
