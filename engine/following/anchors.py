"""Points and boxes of a camera's picture, fixed to the meshes that were seen there."""

import numpy as np

from framefit.engine.following.boxes import CENTRAL, INSIDE, Floats, moved_boxes, places_in
from framefit.engine.following.poses import Pose

_TURNS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_AROUND = 0.9 * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])  # It is a ring outside a box.


class AnchoredPoints:
    def __init__(self, pose: Pose, survey: Floats, places: Floats) -> None:
        """`survey` has the depth, mesh and instance at each pixel of the pose's picture."""
        keys, seen = list(pose.meshes), _seen(survey, places)
        things, self._which = np.unique(seen[:, 1] + 1j * seen[:, 2], return_inverse=True)
        self._things = [(keys[round(each.real) - 1], round(each.imag)) if each.real else None for each in things]
        # A mesh that has been scaled flat has no inverse, but what was seen of it has a place.
        to_mesh = np.linalg.pinv(np.nan_to_num(self._matrices(pose)), 1e-12)[self._which]
        self._in_mesh = to_mesh @ np.column_stack([2 * places - 1, seen[:, 0], np.ones(len(places))])[..., None]

    def at(self, pose: Pose) -> Floats:
        clip = (self._matrices(pose)[self._which] @ self._in_mesh)[..., 0]
        return np.asarray(0.5 + 0.5 * clip[:, :2] / np.where(clip[:, 3:] > 0, clip[:, 3:], np.nan))

    def _matrices(self, pose: Pose) -> Floats:
        """The background stays where it is."""
        return np.reshape([np.eye(4) if each is None else pose.to_clip(*each) for each in self._things], (-1, 4, 4))


class AnchoredBoxes:
    """A box goes with the mesh that fills most of it and little of its surroundings."""

    def __init__(self, pose: Pose, survey: Floats, boxes: Floats) -> None:
        places, inside = places_in(boxes, np.concatenate([INSIDE, _AROUND])), len(INSIDE)
        seen = _seen(survey, places)
        things = seen[..., 1] + 1j * seen[..., 2]
        things[(np.abs(places - 0.5) > 0.5).any(axis=2)] = np.nan
        is_same = things[:, :inside, None] == things[:, None]
        scores = (is_same[..., :inside] @ CENTRAL) / (1 + is_same[..., inside:].sum(axis=2))
        self._boxes, self._is_chosen = boxes.copy(), is_same[np.arange(len(boxes)), scores.argmax(axis=1), :inside]
        self._points = AnchoredPoints(pose, survey, places[:, :inside][self._is_chosen])

    def at(self, pose: Pose) -> Floats:
        now = np.full((*self._is_chosen.shape, 2), np.nan)
        now[self._is_chosen] = self._points.at(pose)
        return moved_boxes(self._boxes, now, CENTRAL * self._is_chosen, has_strays=False)


def _seen(survey: Floats, places: Floats) -> Floats:
    size = np.array(survey.shape[1::-1])
    pixels = np.clip(places * size, 0, size - 1).astype(int)
    return np.asarray(survey[pixels[..., 1], pixels[..., 0], :3], np.float64)
