"""One face from one result to the next: where it is now, and the crop in which the mesh looks for it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.ml.transformer import Transformer
from framefit.engine.vision.face import EYE_CORNERS, Points, box_of, width_of
from framefit.engine.vision.face_search import CROP_SCALE
from framefit.engine.vision.smoothing import OneEuroFilter

# These lie well inside the face. At its outline the flow is partly the background's, and at the jaw it is the speech's.
_INNER = np.array(
    [151, 9, 168, 6, 4, 2, 0, 105, 334, 107, 336, 33, 263, 133, 362, 118, 347, 50, 280, 205, 425, 98, 327]
)
_FEWEST_FOLLOWED = 6
_MIN_CUTOFF, _BETA = 1.0, 40.0  # A moving face is then at most 1 / (2 pi beta) of its width behind.


@dataclass(eq=False)
class Track:
    id: int
    size: tuple[int, int]  # It is the source's.
    measured: Points
    origin: InputPlaceholder  # This input saw the picture in which they were measured.
    points: Points = field(init=False)  # They are where the face is now.
    _filter: OneEuroFilter = field(default_factory=OneEuroFilter, init=False)

    def __post_init__(self) -> None:
        self.points = self.measured

    def measure(self, points: Points, origin: InputPlaceholder) -> None:
        self.measured = self.points = points
        self.origin = origin

    def follow(self) -> None:
        """Shift, turn and scale the face as a whole. Where the flow has lost it, it stays until the next result."""
        moved = self.origin.follow_points(self.measured[_INNER, :2] / self.size) * self.size
        is_known = np.isfinite(moved).all(1)
        if is_known.sum() < _FEWEST_FOLLOWED:
            return
        flat = self.measured[:, :2] @ (1, 1j)
        then, now = flat[_INNER][is_known], moved[is_known] @ (1, 1j)
        spread = then - then.mean()
        factor = np.vdot(spread, now) / max(np.vdot(spread, spread).real, 1e-9)
        flat = (flat - then.mean()) * factor + now.mean()
        self.points = np.stack([flat.real, flat.imag, self.measured[:, 2] * abs(factor)], 1)

    def smoothed(self, smoothing: float, seconds: float) -> Points:
        if not smoothing:
            self._filter.reset()
            return self.points
        self._filter.min_cutoff, self._filter.beta = _MIN_CUTOFF / smoothing, _BETA / smoothing
        return self._filter(self.points, seconds, width_of(self.points))

    def aim(self, transformer: Transformer) -> None:
        """The crop is a square around the landmarks, turned to put the eyes level."""
        box, (across, down) = box_of(self.points), np.subtract(*self.points[EYE_CORNERS[::-1], :2])
        side = max(1.0, CROP_SCALE * (box[2:] - box[:2]).max())
        left, top = ((box[:2] + box[2:] - side) / 2 / self.size).tolist()
        transformer.crop = (left, top, side / self.size[0], side / self.size[1])
        transformer.angle = float(np.degrees(np.arctan2(down, across)))


def in_the_source(points: NDArray[np.float32], side: int, image: InputPlaceholder, size: tuple[int, int]) -> Points:
    """From the pixels of a model's square input to the source's, for the run that made the current outputs."""
    assert image.captured_transformer is not None
    back = image.captured_transformer.inverse_matrix[:2] * np.array(size)[:, None] / (side, side, 1)
    return np.column_stack([points[:, :2] @ back[:, :2].T + back[:, 2], points[:, 2] * np.hypot(*back[:, 0])])


def overlap(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    """The intersection of two boxes over their union."""
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return float(shared / max((one[2:] - one[:2]).prod() + (other[2:] - other[:2]).prod() - shared, 1e-9))
