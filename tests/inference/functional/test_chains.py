"""The functions that join a detector to a second model, beyond their cases in functional_cases.txt."""

import numpy as np
import pytest

from framefit.inference import FunctionalGraph, InputError, Worker
from framefit.inference import functional as F
from support import assert_same, floats


def run(build, backend, **feeds):
    graph = FunctionalGraph()
    model = graph.compile(*build(*(graph.add_input(name, each.shape) for name, each in feeds.items())))
    with Worker(model, backend, cpu_fallback=False) as worker:
        worker.schedule(feeds)
        return [worker.peek_output(index).numpy() for index in range(len(model.outputs))]


def test_weighted_nms_averages_overlaps_and_passes_over_what_is_weak_or_not_finite(backend):
    rows = floats(
        [0, 0, 4, 4, 10], [1, 0, 5, 4, 20], [7, 7, 7, 7, 30], [0, 0, 4, 4, np.inf], [0, 0, 4, 4, 99], [9, 9, 10, 10, 5]
    )
    scores = floats(0.9, 0.6, 0.7, 0.95, 0.2, np.nan)
    got = run(lambda r, s: F.weighted_nms(r, s, 0.3, score_threshold=0.5, max_output=3), backend, r=rows, s=scores)
    assert_same(got, [floats([0.4, 0, 4.4, 4, 14], rows[2], [0] * 5), floats(0.9, 0.7, 0)])


def test_a_point_found_in_a_turned_crop_is_mapped_back_to_where_it_was(backend):
    y, x = np.mgrid[:30, :40] + 0.5
    spot = np.exp(-((x - 23) ** 2 + (y - 11) ** 2) / 3).astype("f4")[None, None]

    def chain(picture, boxes):
        regions = F.turned_regions(boxes, boxes[:, :2], boxes[:, 2:], 1.5)
        crops = F.turned_crops(picture, regions, (20, 24)).flatten(1)
        centers = crops @ F.ssd_anchors((20, 24), 1) / crops.sum(1, keepdim=True)
        return F.uncrop_points(centers[:, None], regions, (20, 24)), centers

    found, in_crops = run(chain, backend, picture=spot, boxes=floats([14, 4, 28, 20], [16, 8, 34, 14]))
    np.testing.assert_allclose(found, [[[23, 11]]] * 2, atol=0.05)
    assert np.abs(in_crops[0] - in_crops[1]).max() > 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.ssd_anchors(128, (8, 0)), "strides takes whole numbers"),
        (lambda: F.ssd_anchors(128, (8, 16), (1, 2, 3)), "per_cell needs one value or 2"),
        (lambda: F.decode_anchors(F.zeros(3, 5), F.zeros(3, 2)), "2 for each key point"),
        (lambda: F.weighted_nms(F.zeros(3, 4), F.zeros(3), 0.3, max_output=10**6), "from 1 to 64"),
        (lambda: F.turned_crops(F.zeros(2, 3, 4, 4), F.zeros(1, 5), 2), "one picture"),
        (lambda: F.uncrop_points(F.zeros(1, 3, 2), F.zeros(1, 4), 2), r"regions of \(N, 5\)"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
