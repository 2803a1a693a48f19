"""Following points and boxes."""

import numpy as np
import pytest

from following_rig import HEIGHT, SIZE, WIDTH, Rig, square, view
from framefit.engine import (
    ArraySource,
)
from framefit.inference import InputError


@pytest.mark.parametrize("origin", ["bottom_left", "top_left"])
def test_points_and_boxes_move_with_a_video(app, video, origin):
    rig = Rig(app, video, {"origin": origin}, follow=False)
    points = np.array([[0.5, 0.5], [0.03, 0.5], [np.nan, 0.5]])
    np.testing.assert_equal(rig.seen.follow_points(points), points)
    rig.run(view())
    video.extra(4, 2, 1)
    shift = np.array([-8 / WIDTH, (4 if origin == "top_left" else -4) / HEIGHT])
    np.testing.assert_allclose(rig.seen.follow_points(points), [0.5 + shift, [np.nan] * 2, [np.nan] * 2], atol=0.004)
    box = np.array([0.3, 0.2, 0.6, 0.7])
    np.testing.assert_allclose(rig.seen.follow_boxes([[box]]), [[box + np.tile(shift, 2)]], atol=0.006)
    assert rig.seen.follow_boxes([]).shape == (0, 4)
    with pytest.raises(InputError, match=r"shape \(\.\.\., 4\)"):
        rig.seen.follow_boxes([(0, 0)])


def test_a_box_goes_with_its_mesh_and_not_with_the_background(app, stage):
    rig = Rig(app, stage.texture, {"follow": True}, follow=False)
    box = np.array([30, 12, 66, 48]) / (2 * SIZE)  # The square fills less than half of it.
    rig.run(view())
    square(app).transform.position, square(app).transform.scale = (2, 0, 0), (1.5, 1, 1)
    app.step()
    np.testing.assert_allclose(rig.seen.follow_boxes(box) * (2 * SIZE), [33, 12, 87, 48], atol=1)
    square(app).scene_object.destroy()
    app.run(2)
    assert np.isnan(rig.seen.follow_boxes(box)).all()
    np.testing.assert_allclose(rig.seen.follow_points([0.1, 0.1]), [0.1, 0.1], 1e-5)


def test_points_never_wait_for_the_gpu(app, video, gpu, monkeypatch):
    rig = Rig(app, video, {"follow": True}, follow=False)
    rig.run(view())
    with monkeypatch.context() as patch:
        patch.setattr(gpu.gl, "fence_passed", lambda fence: False)
        patch.setattr("framefit.inference.devices.opengl.memory.Download.result", None)
        video.extra(5)
        np.testing.assert_allclose(rig.seen.follow_points([0.5, 0.5]), [0.5, 0.5], atol=0.002)
    app.step()
    np.testing.assert_allclose(rig.seen.follow_points([0.5, 0.5]), [0.5 - 5 / WIDTH, 0.5], atol=0.004)


def test_points_reach_where_a_video_stopped_while_the_gpu_was_behind(app, gpu, monkeypatch):
    source = app.scene.create_object().add_component(ArraySource())
    source.push(view())
    rig = Rig(app, source.texture, {"follow": True}, follow=False)
    rig.run(view())
    with monkeypatch.context() as patch:
        patch.setattr(gpu.gl, "fence_passed", lambda fence: False)
        for frame in range(1, 7):
            source.push(view(0, frame))
            app.run(2)
    np.testing.assert_allclose(rig.seen.follow_points([0.5, 0.5]), [0.5 - 6 / WIDTH, 0.5], atol=0.004)
