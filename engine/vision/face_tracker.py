"""The component that finds faces and tracks them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefit.engine.core import rules
from framefit.engine.core.lifecycle import state_of
from framefit.engine.ml.component import MLComponent
from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.ml.transformer import Transformer
from framefit.engine.vision import settings
from framefit.engine.vision.face import Face, Points, box_of, center_of, face_from, width_of
from framefit.engine.vision.face_search import MESH_SIDE, MOST_KNOWN, SIDE, search_steps, views_of
from framefit.engine.vision.fetching import fetching_steps
from framefit.engine.vision.tracker import Tracker, picture_of
from framefit.engine.vision.tracks import Track, in_the_source, overlap

MOST_FACES = MOST_KNOWN // 2
_MOST_REFUSALS = 3  # Of what the detector offers in one view. Then the search goes on to the next.
# While some faces are tracked, a search that finds no other is followed by a pause of at least so many seconds, and
# of so many times its own length.
_LEAST_PAUSE, _PAUSE_FACTOR = 0.25, 3
_MEMORY, _REACH = 2.0, 1.5  # A face that comes back within so many seconds and so many of its widths keeps its id.
_SAME_FACE = 0.5  # Two boxes that overlap by more than this show one face.


@dataclass(eq=False)
class _Slot:
    """Room for one face, with the mesh that tracks it."""

    ml: MLComponent
    image: InputPlaceholder
    crop: Transformer
    track: Track | None = None


class _Lost(NamedTuple):
    track: Track
    slot: _Slot
    moment: float


class FaceTracker(Tracker):
    """Finds faces with a detector, and then tracks each from its own landmarks for as long as it is in view."""

    max_faces: int = 1
    """How many faces it can track at once, from 1 to 8."""
    far: bool = False
    """Whether to use the detector for small faces, which costs more and misses those that fill the picture."""
    smoothing: float = 1.0
    """How much the landmarks are steadied. More is steadier and later, and 0 is none."""
    on_face_found: Callable[[Face], object] | None = None
    """A function that is called with each new `Face`."""
    on_face_lost: Callable[[Face], object] | None = None
    """A function that is called with each `Face` that is no longer tracked."""

    _RULES: ClassVar[dict[str, rules.Rule]] = Tracker._RULES | {  # noqa: SLF001
        "max_faces": rules.whole_number(1, MOST_FACES),
        "far": settings.FLAG,
        "smoothing": rules.number(0),
        "on_face_found": rules.FUNCTION,
        "on_face_lost": rules.FUNCTION,
    }
    _BUILT_FROM = (*Tracker._BUILT_FROM, "max_faces", "far")  # noqa: SLF001
    _faces: tuple[Face, ...] = ()
    _next_id = 0
    _is_ready = False

    @property
    def faces(self) -> list[Face]:
        """The faces in the picture that was drawn last, with the longest known first.

        The list is renewed before the cameras draw, so in `update` it is one frame old.
        """
        return list(self._faces)

    @property
    def is_ready(self) -> bool:
        """Whether it has found a face or searched the whole picture. Until then, an empty `faces` tells nothing.

        It starts afresh when the tracker is disabled, and when the source changes its size.
        """
        return self._is_ready

    def prepare(self) -> None:
        faces = []
        if self._is_loaded() and self._size is not None:
            for index, slot in enumerate(self._slots):
                slot.image.follow = slot.track is not None  # Following costs time in every frame.
                if (track := slot.track) is not None:
                    track.follow()
                    track.aim(slot.crop)
                    faces.append(face_from(track.id, index, track.smoothed(self.smoothing, self._delta), track.size))
            self._is_ready = self._is_ready or bool(faces) or self._views_searched >= len(views_of(self._size))
        self._show(sorted(faces, key=lambda face: face.id))

    def _plan(self) -> None:
        if self._is_loaded() and self._size is not None:
            self._search_if_due(self._size)

    def _withdraw(self) -> None:
        if self._runs:
            self._forget()
        if self.scene_object.is_destroyed:  # The scripts that would hear of it may be gone too.
            self._faces = ()
        self._show([])

    def _show(self, faces: list[Face]) -> None:
        before, self._faces = self._faces, tuple(faces)
        for callback, these, others in (self.on_face_lost, before, faces), (self.on_face_found, faces, before):
            for face in these:
                if callback is not None and all(face.id != other.id for other in others):
                    state_of(self).call_back(callback, face)

    def _build(self) -> None:
        self._view = Transformer(stretch=False)
        self._picture = InputPlaceholder("picture", transformer=self._view, follow=True)
        self._search = self._add_model("face search", partial(search_steps, self.far, self.models), self._picture)
        self._search.on_running_finished = self._searched
        self._slots = [self._add_slot() for _ in range(self.max_faces)]
        self._texture: object = None
        self._size: tuple[int, int] | None = None
        self._forget()

    def _add_slot(self) -> _Slot:
        image = InputPlaceholder(transformer=(crop := Transformer()), follow=True)
        ml = self._add_model("face mesh", partial(fetching_steps, "face_landmark", self.models), image)
        slot = _Slot(ml, image, crop)
        ml.on_running_finished = partial(self._tracked, slot)
        return slot

    def _connect(self) -> None:
        super()._connect()
        if (texture := picture_of(self)) is not self._texture:
            if (size := None if texture is None else texture.size) != self._size:
                self._forget()
            self._texture, self._size = texture, size

    def _forget(self) -> None:
        for slot in self._slots:
            self._put(slot, None)
        self._search.auto_run = False
        self._search.cancel()
        self._lost: list[_Lost] = []
        self._refused: list[NDArray[np.float64]] = []
        self._views_searched, self._search_at, self._is_ready = 0, -math.inf, False

    def _search_if_due(self, size: tuple[int, int]) -> None:
        tracks = self._tracks()
        # A new face is followed from the search's picture until its own mesh has run, so that picture must stay.
        is_busy = self._search.auto_run or any(track.origin is self._picture for track in tracks)
        self._picture.follow = is_busy
        if is_busy or len(tracks) == len(self._slots) or (tracks and self._seconds < self._search_at):
            return
        views = views_of(size)
        self._view.crop = views[self._views_searched % len(views)]
        matrix = self._view.matrix_for(size, (SIDE, SIDE))[:2] * SIDE
        corners = np.reshape([*(box_of(track.points) for track in tracks), *self._refused], (-1, 2)) / size
        known = self._search.get_input("known").data
        known[...] = 0
        known[: len(corners) // 2] = (corners @ matrix[:, :2].T + matrix[:, 2]).reshape(-1, 4)
        self._search.auto_run = self._picture.follow = True
        self._search_at = self._seconds

    def _searched(self) -> None:
        assert self._size is not None
        self._search.auto_run = False
        *box, score, presence = self._search.get_output("box_score_presence").data
        if score > 0:
            points = in_the_source(self._search.get_output("landmarks").data, SIDE, self._picture, self._size)
            if _is_face(points, presence) and not self._doubles(points):
                return self._begin_track(points, self._size)
            corners = np.column_stack([np.reshape(box, (2, 2)), (0, 0)])
            self._refused.append(box_of(in_the_source(corners, SIDE, self._picture, self._size)))
        self._search_at = self._seconds + max(_LEAST_PAUSE, _PAUSE_FACTOR * (self._seconds - self._search_at))
        if score <= 0 or len(self._refused) > _MOST_REFUSALS:
            self._views_searched, self._refused = self._views_searched + 1, []

    def _begin_track(self, points: Points, size: tuple[int, int]) -> None:
        def distance(lost: _Lost) -> float:
            return float(np.hypot(*(center_of(lost.track.points) - center_of(points))[:2])) / width_of(points)

        self._lost = [each for each in self._lost if self._seconds - each.moment < _MEMORY]
        free = [slot for slot in self._slots if slot.track is None]
        if (known := min(self._lost, key=distance, default=None)) is not None and distance(known) < _REACH:
            self._lost = [each for each in self._lost if each is not known]
            identity, slot = known.track.id, known.slot if known.slot in free else free[0]
        else:
            identity, slot, self._next_id = self._next_id, free[0], self._next_id + 1
        self._put(slot, Track(identity, size, points, self._picture))
        self._refused = []

    def _tracked(self, slot: _Slot) -> None:
        track = slot.track
        assert track is not None
        points = in_the_source(slot.ml.get_output(0).data.reshape(-1, 3), MESH_SIDE, slot.image, track.size)
        if not _is_face(points, slot.ml.get_output(1).data.item()):
            return self._lose(slot)
        track.measure(points, slot.image)
        track.follow()
        track.aim(slot.crop)  # Its next run may start before this frame's `prepare`.
        if doubles := self._doubles(track.points, but=slot):
            self._lose(max([slot, *doubles], key=lambda each: each.track.id if each.track else -1))

    def _doubles(self, points: Points, but: _Slot | None = None) -> list[_Slot]:
        """The slots that already have this face."""
        others = (slot for slot in self._slots if slot is not but)
        return [
            each for each in others if each.track and overlap(box_of(points), box_of(each.track.points)) > _SAME_FACE
        ]

    def _lose(self, slot: _Slot) -> None:
        assert slot.track is not None
        self._lost.append(_Lost(slot.track, slot, self._seconds))
        self._put(slot, None)
        self._search_at = min(self._search_at, self._seconds)

    def _put(self, slot: _Slot, track: Track | None) -> None:
        slot.ml.cancel()
        slot.track, slot.ml.auto_run = track, track is not None
        if track is not None:
            slot.image.follow = True
            track.aim(slot.crop)

    def _tracks(self) -> list[Track]:
        return [slot.track for slot in self._slots if slot.track is not None]


def _is_face(points: Points, presence: float) -> bool:
    return bool(presence > 0 and np.isfinite(points).all())
