"""The model that finds a face: a detector and the face mesh, joined so that nothing is read back between them."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from framefit.engine.vision.fetching import Folder, fetching_steps
from framefit.inference import FunctionalGraph, Model
from framefit.inference import functional as F
from framefit.inference.embedding import Steps, idle_until, portion

SIDE = 384  # Of the picture that is searched. It is a multiple of each detector's side.
MESH_SIDE = 192
CROP_SCALE = 1.5  # The mesh was trained on crops with this much room around the face.
MOST_KNOWN = 16
_NEARLY_SQUARE, _MOST_SQUARES = 0.85, 9


class _Detector(NamedTuple):
    name: str
    side: int
    strides: tuple[int, ...]
    anchors_per_cell: tuple[int, ...]
    least_score: float


_NEAR = _Detector("face_detection_short_range", 128, (8, 16), (2, 6), 0.5)
_FAR = _Detector("face_detection_full_range_sparse", 192, (4,), (1,), 0.6)


def views_of(size: tuple[int, int]) -> list[tuple[float, float, float, float]]:
    """The crops that are searched by turns: the whole picture, and then squares along it, from the middle outward.

    The detector's input is square, so a face in a wide or a tall picture would otherwise be too small for it.
    """
    share = min(size) / max(size)
    count = 0 if share > _NEARLY_SQUARE else min(math.ceil(2 / share - 1), _MOST_SQUARES)  # They overlap by half.
    starts = sorted(np.linspace(0, 1 - share, count).tolist(), key=lambda start: abs(2 * start + share - 1))
    return [(0, 0, 1, 1), *((start, 0, share, 1) if size[0] > size[1] else (0, start, 1, share) for start in starts)]


def search_steps(far: bool, folder: Folder | None) -> Steps[Model]:
    kind = _FAR if far else _NEAR
    detector = yield from portion(fetching_steps(kind.name, folder), 0, 0.9)
    mesh = yield from portion(fetching_steps("face_landmark", folder), 0.9, 1)
    pool = ThreadPoolExecutor(1)  # Joining them takes several frames' time, and cannot be cut into steps.
    joined = pool.submit(_joined, kind, detector, mesh)
    pool.shutdown(wait=False)
    yield from idle_until(joined.done, 1)
    return joined.result()


def _joined(kind: _Detector, detector: Model, mesh: Model) -> Model:
    """It takes a picture and the boxes of `known` faces, and gives the best face that lies in none of them.

    The score is the detector's, or 0 if it found nothing. The presence is the mesh's logit. Places are in pixels.
    """
    graph, shrink = FunctionalGraph(), SIDE // kind.side
    picture, known = graph.add_input("picture", (1, 3, SIDE, SIDE)), graph.add_input("known", (MOST_KNOWN, 4))
    offsets, logits = F.forward(detector, (F.avg_pool2d(picture, shrink) * 2 - 1).permute(0, 2, 3, 1))
    anchors = F.ssd_anchors(kind.side, kind.strides, kind.anchors_per_cell)
    rows = F.decode_anchors(offsets[0, :, :8], anchors) * shrink  # The first two key points are the eyes.
    centers = (rows[:, None, :2] + rows[:, None, 2:4]) / 2
    is_known = F.amax(F.amin(F.minimum(centers - known[:, :2], known[:, 2:] - centers), 2), 1) > 0
    scores = F.where(is_known, 0, F.sigmoid(logits[0, :, 0]))
    best, score = F.weighted_nms(rows, scores, 0.3, score_threshold=kind.least_score)
    regions = F.turned_regions(best[:, :4], best[:, 4:6], best[:, 6:], CROP_SCALE)
    points, presence = F.forward(mesh, F.turned_crops(picture, regions, MESH_SIDE, "border").permute(0, 2, 3, 1))
    graph.add_output(F.uncrop_points(points.reshape(1, -1, 3), regions, MESH_SIDE)[0], "landmarks")
    graph.add_output(F.cat([best[0, :4], score, presence.flatten()]), "box_score_presence")
    return graph.compile(name="face search")
