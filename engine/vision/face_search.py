"""The model that finds a face: a detector and the face mesh, joined so that nothing is read back between them."""

from typing import NamedTuple

import numpy as np

from framefit.engine.vision.fetching import Folder, fetching_steps
from framefit.inference import FunctionalGraph, Model
from framefit.inference import functional as F
from framefit.inference.embedding import Steps, portion

SIDE = 384  # Of the picture that is searched. It is a multiple of each detector's side.
MESH_SIDE = 192
CROP_SCALE = 1.5  # The mesh was trained on crops with this much room around the face.
MOST_KNOWN = 16


class _Detector(NamedTuple):
    name: str
    side: int
    strides: tuple[int, ...]
    anchors_per_cell: tuple[int, ...]
    least_score: float


_NEAR = _Detector("face_detection_short_range", 128, (8, 16), (2, 6), 0.5)
_FAR = _Detector("face_detection_full_range_sparse", 192, (4,), (1,), 0.6)


def search_steps(far: bool, folder: Folder | None) -> Steps[Model]:
    """It takes a picture and the boxes of `known` faces, and gives the best face that lies in none of them.

    `score` is the detector's, or 0 if it found nothing. `presence` is the mesh's logit. Places are in pixels.
    """
    kind, graph = _FAR if far else _NEAR, FunctionalGraph()
    detector = yield from portion(fetching_steps(kind.name, folder), 0, 0.9)
    mesh = yield from portion(fetching_steps("face_landmark", folder), 0.9, 1)
    picture, known = graph.add_input("picture", (1, 3, SIDE, SIDE)), graph.add_input("known", (MOST_KNOWN, 4))
    shrink = SIDE // kind.side
    small = (F.avg_pool2d(picture, shrink) * 2 - 1).permute(0, 2, 3, 1)
    yield 1
    offsets, logits = F.forward(detector, small)
    yield 1
    rows = F.decode_anchors(offsets[0], F.ssd_anchors(kind.side, kind.strides, kind.anchors_per_cell)) * shrink
    yield 1
    centers = (rows[:, None, :2] + rows[:, None, 2:4]) / 2
    is_known = F.amax(F.amin(F.minimum(centers - known[:, :2], known[:, 2:] - centers), 2), 1) > 0
    scores = F.where(is_known, np.float32(0), F.sigmoid(logits[0, :, 0]))
    yield 1
    best, score = F.weighted_nms(rows[:, :8], scores, 0.3, score_threshold=kind.least_score)
    yield 1
    regions = F.turned_regions(best[:, :4], best[:, 4:6], best[:, 6:8], CROP_SCALE)  # The key points are the eyes.
    yield 1
    crops = F.turned_crops(picture, regions, MESH_SIDE, "border").permute(0, 2, 3, 1)
    yield 1
    points, presence = F.forward(mesh, crops)
    yield 1
    graph.add_output(F.uncrop_points(points.reshape(1, -1, 3), regions, MESH_SIDE)[0], "landmarks")
    yield 1
    graph.add_output(F.cat([best[0, :4], score, presence.flatten()]), "box_score_presence")
    yield 1
    return graph.compile(name="face search")
