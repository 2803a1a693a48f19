"""The component that tells people from what is behind them."""

from functools import partial
from typing import ClassVar

import moderngl

from framefit.engine.core import rules
from framefit.engine.core.lifecycle import state_of
from framefit.engine.following.passes import Sampled, Surface, scaled
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.rendering.textures import current_texture
from framefit.engine.vision import settings
from framefit.engine.vision.drawn import DrawnTexture, draw_pass, first_picture
from framefit.engine.vision.fetching import fetching_steps
from framefit.engine.vision.tracker import Tracker, picture_of, source_of

_LEAST_WIDE = 1.25  # A picture of this shape, or wider, goes to the model for landscapes, which is also the quicker.
_REACH = 1 / 64  # The edge moves by up to so much of the picture's longer side, which is four of the model's pixels.
# The longest side of the mask, and the places that each pixel near its edge looks at, on software and on a GPU.
_LONGEST_SIDE, _TAPS = {True: 320, False: 1920}, {True: 8, False: 32}
# Moving a result at the model's own size would cost a software renderer as much as the model does.
_FOLLOWED_ON_SOFTWARE = {"selfie_segmentation_landscape": (128, 72, 1), "selfie_segmentation": (112, 112, 1)}


class PersonMask(Tracker):
    """Makes a texture that is white on people and black elsewhere. Between results it moves with its source.

    While it is disabled it finds nobody, so its texture is black.
    """

    budget: Budget | None = Budget.auto(min_ms=5)
    refine: bool = True
    """Whether the mask's edge is fitted to the edges of the picture, in every frame."""

    _RULES: ClassVar[dict[str, rules.Rule]] = Tracker._RULES | {"refine": settings.FLAG}  # noqa: SLF001
    _SOFTWARE_RATE = 7.5
    _drawn: DrawnTexture | None = None
    _has_result = False

    @property
    def is_ready(self) -> bool:
        """Whether it has a mask. Once it has been disabled, it needs a new one. Asking never waits."""
        return self._drawn is not None and self._drawn.is_ready

    @property
    def texture(self) -> moderngl.Texture | None:
        """The mask, which is black at first.

        It is the same object while the source keeps its size. Asking waits for the source's first picture.
        """
        picture = first_picture(source_of(self))
        return None if picture is None else self._target(picture).texture

    def awake(self) -> None:
        self._drawn = DrawnTexture(state_of(self).loop.gpu)

    def prepare(self) -> None:
        assert self._drawn is not None
        picture = picture_of(self)
        coarse = current_texture(self._coarse) if self._is_loaded() and self._has_result else None
        if picture is None or coarse is None:
            return self._drawn.blank()
        gpu, (width, height) = state_of(self).loop.gpu, picture.size
        draw_pass(
            gpu,
            "refine",
            {"taps": _TAPS[gpu.record.is_software] * bool(self.refine)},
            self._target(picture),
            picture=Sampled(picture),
            coarse=Sampled(coarse),
            smooth_coarse=coarse,
            reach=(_REACH * max(1, height / width), _REACH * max(1, width / height)),
        )
        self._drawn.is_ready = True

    def _withdraw(self) -> None:
        assert self._drawn is not None
        self._has_result = False
        self._drawn.blank()
        for ml, _ in self._runs:
            ml.cancel()
            ml.auto_run = self._error is None

    def _note_result(self) -> None:
        self._has_result = True

    def _target(self, picture: moderngl.Texture) -> Surface:
        assert self._drawn is not None
        longest = _LONGEST_SIDE[state_of(self).loop.gpu.record.is_software]
        return self._drawn.sized(scaled(picture.size, min(1, longest / max(picture.size))))

    def _model(self) -> str:
        """Until the source has a picture, it is taken to be as wide as a camera's."""
        picture = picture_of(self)
        is_wide = picture is None or picture.width >= _LEAST_WIDE * picture.height
        return "selfie_segmentation_landscape" if is_wide else "selfie_segmentation"

    def _shape(self) -> object:
        return super()._shape(), self._model()

    def _build(self) -> None:
        name, is_software = self._model(), state_of(self).loop.gpu.record.is_software
        shape = _FOLLOWED_ON_SOFTWARE[name] if is_software else None
        self._coarse = OutputPlaceholder(shape=shape, mode=OutputMode.TEXTURE, follow=True)
        steps = partial(fetching_steps, name, self.models)
        ml = self._add_model("person mask", steps, InputPlaceholder(), self._coarse)
        ml.auto_run, ml.on_running_finished = True, self._note_result
