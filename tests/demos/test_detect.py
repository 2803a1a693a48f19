import numpy as np
import pytest
from PIL import ImageColor

from framefit.assets.training.frames import detection_rates, true_boxes
from framefit.demos import detect


@pytest.mark.parametrize("size", [(640, 360), (300, 420), (840, 300)])
def test_the_boxes_are_on_their_objects_in_a_window_of_any_shape(size):
    recall, precision = detection_rates(size, 8, seed=2000)
    assert recall > 0.8
    assert precision > 0.9


def test_on_its_budget_it_draws_the_boxes_and_follows_a_resize(app):
    detect.setup(app)
    (shown,) = app.scene.find_components(detect.Detections)
    shown.ml.wait_on_loading()
    for key in "p", "l":
        app.input.press(key)
    for size in (864, 486), (500, 500):
        app.size = size
        app.run(8)
        frame, truth = app.capture_frame(), true_boxes(shown.harbor)
        left, top, right, bottom, kind, _ = shown.found[0] * [*size, *size, 1, 1]
        assert np.abs(truth[truth[:, 4] == kind, :4] - (left, top, right, bottom)).max(axis=1).min() < 8
        color = ImageColor.getrgb(detect.COLORS[int(kind)])
        assert tuple(frame[round(bottom) - 1, round((left + right) / 2)]) == color


def test_a_box_eases_only_from_a_near_one_of_its_kind():
    drawn = np.array([[0.1, 0.1, 0.3, 0.3, 0, 1], [0.51, 0.5, 0.7, 0.68, 1, 1], [0.5, 0.5, 0.7, 0.7, 2, 1]])
    new = np.array([[0.5, 0.5, 0.7, 0.7, kind, 1] for kind in (1, 0, 3)] + [[np.nan] * 4 + [1, 1]])
    np.testing.assert_allclose(detect.steps_back(new, drawn), [[0.01, 0, 0, -0.02]] + 3 * [[0] * 4], atol=1e-9)
