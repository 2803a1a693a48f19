"""The face tracker and its anchors, with Google's models on a real photograph."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from pyglm import glm

from framefit.engine import Camera, FaceAnchor, FaceTracker, Mesh, MeshRenderer, MLComponent
from framefit.engine.vision.face import face_from
from framefit.inference import InputError

# The forehead, the eyes' outer corners, the nose, the mouth's corners, the chin and the sides of the face, and the
# pixels at which MediaPipe 0.10.21's own FaceMesh has them after ten frames of each picture.
CHOSEN = [10, 33, 263, 1, 61, 291, 152, 234, 454]
PLAIN, MIRRORED, TURNED = (
    np.array(row.split(), float).reshape(-1, 2)
    for row in (
        "226.9 69.3 193.8 101.0 256.6 104.3 222.6 131.5 200.4 139.1 246.0 142.0 220.2 176.9 178.9 111.6 271.6 116.6",
        "285.6 67.7 255.8 103.9 317.2 100.7 287.0 131.4 265.4 141.2 310.3 139.6 288.0 177.7 240.9 116.0 332.5 111.9",
        "171.4 82.0 158.6 126.0 214.6 97.1 199.1 138.3 184.1 156.2 224.2 135.8 220.2 179.2 151.2 142.3 234.1 99.6",
    )
)
WIDTH = 92.8


def on_a_wall(size, *pictures):
    wall = Image.new("RGB", size, (90, 110, 130))
    for picture, corner in pictures:
        wall.paste(picture, corner)
    return np.asarray(wall)


def error_of(face, source, expected):
    """The worst landmark's, in widths of the face."""
    return np.linalg.norm(face.landmarks[CHOSEN, :2] * source.size - expected, axis=1).max() / WIDTH


@pytest.fixture
def track(add, models):
    def tracker_of(source, **inputs):
        (tracker := add(FaceTracker(source=source, backend="cpu", budget=None, **inputs))).wait_on_loading()
        return tracker

    return tracker_of


def test_landmarks_are_mediapipes_however_the_picture_lies_and_no_face_gives_none(app, show, track, astronaut):
    cases = [
        (astronaut, PLAIN, 3),
        (on_a_wall((1300, 512), (astronaut, (750, 0))), np.add(PLAIN, (750, 0)), 3),
        (ImageOps.mirror(astronaut), MIRRORED, -3),
        (on_a_wall((512, 910), (astronaut, (0, 300))), np.add(PLAIN, (0, 300)), 3),
        (astronaut.rotate(30, Image.Resampling.BICUBIC, center=(224, 180)), TURNED, -27),
    ]
    tracker = track(show(astronaut), smoothing=0)
    for picture, expected, roll in cases:
        tracker.source = show(picture)
        app.run(7)
        (face,) = tracker.faces
        assert face.landmarks.shape == (468, 3) and error_of(face, tracker.source, expected) < 0.02
        assert (face.pose.yaw, face.pose.pitch, face.pose.roll) == pytest.approx((0, -3.5, roll), abs=2.5)
        assert face.pose.width * tracker.source.size[0] == pytest.approx(WIDTH, rel=0.03)
    # A photograph cannot turn its head, so its landmarks are turned: to the picture's right, and then upward.
    points, before = face.landmarks.astype(float) * 512, face.pose.rotation
    for axis, angle in ((0, 1, 0), "yaw"), ((-1, 0, 0), "pitch"):
        turn = glm.angleAxis(glm.radians(35), glm.vec3(axis))
        turned = (points * (1, -1, -1)) @ np.array(glm.mat3_cast(turn * glm.inverse(before)).to_list()) * (1, -1, -1)
        pose = face_from(0, 0, turned, (512, 512)).pose
        assert getattr(pose, angle) == pytest.approx(35, abs=0.01) and pose.width == pytest.approx(face.pose.width)
    tracker.source.push(np.asarray(astronaut.crop((256, 256, 512, 512)).resize((512, 512))))
    for _ in range(5):
        app.step()
        assert tracker.faces == []


def test_it_is_ready_once_it_has_a_face_or_has_searched_everywhere(app, show, track, astronaut):
    tracker = track(show(on_a_wall((1300, 512), (astronaut, (750, 0)))))
    assert not tracker.is_ready
    for _ in range(7):
        app.step()
        assert tracker.is_ready == bool(tracker.faces)
    assert tracker.is_ready
    tracker.source = show(on_a_wall((1200, 512)))
    app.run(2)
    assert not tracker.is_ready
    app.run(8)
    assert tracker.is_ready and tracker.faces == []
    tracker.enabled = False
    app.step()
    assert not tracker.is_ready


def test_two_faces_keep_their_ids_as_they_move_and_after_a_moment_out_of_sight(app, show, track, astronaut):
    head = astronaut.crop((144, 10, 304, 200))

    def frame(step, both=True):
        """They pass each other, one above and one below."""
        corners = (20 + 14 * step, 0), (300 - 14 * step, 200)
        return on_a_wall((480, 400), *list(zip((head, ImageOps.mirror(head)), corners, strict=True))[: 1 + both])

    source, found, lost = show(frame(0)), [], []
    tracker = track(source, max_faces=2, smoothing=0, on_face_found=found.append, on_face_lost=lost.append)
    app.run(8)
    upper, lower = sorted(tracker.faces, key=lambda face: face.box[1])
    for step in range(1, 21):
        source.push(frame(step))
        app.step()
        places = {face.id: np.multiply(face.pose.center, source.size) for face in tracker.faces}
        assert places.keys() == {upper.id, lower.id}
        np.testing.assert_allclose(places[upper.id], (101 + 14 * step, 104), atol=4)
        np.testing.assert_allclose(places[lower.id], (379 - 14 * step, 304), atol=4)
    source.push(frame(20, both=False))
    app.run(2)
    assert [face.id for face in tracker.faces] == [upper.id] and [face.id for face in lost] == [lower.id]
    source.push(frame(19))
    while len(found) < 3 and app.time.frame < 100:
        app.step()
    assert {(face.id, face.index) for face in tracker.faces} == {(face.id, face.index) for face in (upper, lower)}
    assert len(found) == 3


def test_between_results_a_face_follows_its_picture_and_anchors_stay_on_it(app, add, show, track, astronaut):
    app.size, source = (300, 200), show(astronaut)
    tracker, camera = track(source), add(Camera(background=source, background_fit="contain"))
    nose, hat = (app.scene.create_object().add_component(FaceAnchor(point=point)) for point in ("nose", "top"))
    hat.transform.scale = 2
    app.run(8)
    for ml in app.scene.find_components(MLComponent):
        ml.stop()
    for step in range(1, 9):
        source.push(np.asarray(astronaut.rotate(-2 * step, Image.Resampling.BILINEAR, False, (0, 0), (8 * step, 0))))
        app.step()
    turn = np.exp(1j * np.radians(16))
    expected = PLAIN @ (1, 1j) * turn + 64
    assert error_of(tracker.faces[0], source, np.column_stack([expected.real, expected.imag])) < 0.06

    camera.transform.position = 3, 1, -2
    camera.transform.set_rotation(10, 70, 0)
    for camera.orthographic_size in None, 7, None:
        app.step()
        face, enlargement = nose.face, hat.transform.scale.x / 2
        ears = [hat.transform.transform_point((side, -0.25, 0.025)) for side in (-0.25, 0.25)]
        seen = camera.world_to_screen([nose.transform.world_position, *ears])
        np.testing.assert_allclose(seen, camera.background_to_screen(face.landmarks[[1, 234, 454], :2]), atol=1)
        assert enlargement == pytest.approx(14 * face.pose.width if camera.orthographic_size else 1)
        assert glm.dot(hat.transform.forward, camera.transform.forward) > 0.9  # Its +Z is toward the viewer.

    # A plate through the middle of the head is hidden there, and shows beside it.
    plate = nose.scene_object.add_component(MeshRenderer(mesh=Mesh.quad().placed(scale=3), color=(0, 1, 0)))
    nose.point = "head"
    x, y = camera.background_to_screen(nose.face.pose.center).astype(int)
    assert [tuple(each) == (0, 255, 0) for each in app.capture_frame()[y, [x, x + 30]]] == [False, True]
    tracker.enabled = False
    assert not (app.capture_frame() == (0, 255, 0)).all(2).any() and nose.face is None and plate.enabled


def test_a_missing_model_is_reported_once_and_a_tracker_leaves_nothing_behind(app, add, show, tmp_path):
    (tmp_path / "face_landmark.tflite").write_bytes(b"<html>")
    (tmp_path / "face_detection_short_range.tflite").write_bytes(b"<html>")
    errors, source = [], show(np.zeros((8, 8, 3), np.uint8))
    tracker = add(FaceTracker(source=source, models=tmp_path, on_failed=errors.append))
    app.run(5)
    assert errors == [tracker.error] and ".tflite" in str(tracker.error) and tracker.faces == []
    tracker.destroy()
    app.run(2)
    assert [each.name for each in app.scene.find_objects()] == ["lens"] and not app._ml.budgets.pools


@pytest.mark.parametrize(
    ("kind", "inputs", "message"),
    [
        (FaceTracker, {"max_faces": 1000}, "from 1 to 8"),
        (FaceTracker, {"source": "video.mp4"}, "source is a texture"),
        (FaceTracker, {"budget": 4}, "budget is a Budget"),
        (FaceTracker, {"backend": "cuda"}, "one of"),
        (FaceTracker, {"smoothing": -1}, "from 0 up"),
        (FaceTracker, {}, "needs a source"),
        (FaceAnchor, {"point": "ear"}, "one of head, top"),
        (FaceAnchor, {"point": 468}, "from 0 to 467"),
        (FaceAnchor, {"offset": (1, 2)}, "three numbers"),
        (FaceAnchor, {}, "the scene has 0 FaceTrackers"),
    ],
)
def test_a_mistake_is_named(app, add, kind, inputs, message):
    with pytest.raises(InputError, match=message):
        add(kind(**inputs))
        app.step()


def test_an_anchor_refuses_to_move_its_own_camera(app, add, show):
    source = show(np.zeros((8, 8, 3), np.uint8))
    add(FaceTracker(source=source, enabled=False))
    anchor = add(FaceAnchor())
    app.scene.create_object(parent=anchor.scene_object).add_component(Camera(background=source))
    with pytest.raises(InputError, match="an object of its own"):
        app.step()


def test_a_face_that_was_found_is_lost_when_its_tracker_is_disabled(app, show, track, astronaut):
    found, lost = [], []
    tracker = track(show(astronaut), on_face_found=found.append, on_face_lost=lost.append)
    for tracker.enabled in True, False, True:
        app.run(3)
    assert [face.id for face in found] == [0, 1] and [face.id for face in lost] == [0]
    app.close()
    assert len(lost) == 1


def test_with_no_budget_the_first_frame_has_its_face(app, show, track, astronaut):
    tracker = track(show(astronaut))
    app.step()
    assert len(tracker.faces) == 1


def test_the_pose_and_a_hat_turn_the_way_that_a_warped_face_looks(app, add, show, track, astronaut):
    down, across = np.mgrid[:256, 96:352]
    nearness = np.exp(-((across - 223) ** 2 + (down - 128) ** 2) / 40**2)  # What is nearest moves most in a turn.
    source, hat = show(np.asarray(astronaut)[down, across]), app.scene.create_object()
    tracker = track(source, smoothing=0)
    add(Camera(background=source, field_of_view=10)), hat.add_component(FaceAnchor(point="top"))
    for right, up in (1, 0), (-1, 0), (0, 1), (0, -1):
        shift = np.rint(14 * nearness).astype(int)
        source.push(np.asarray(astronaut)[down + up * shift, across - right * shift])
        app.run(4)
        pose, ahead = tracker.faces[0].pose, -hat.transform.forward
        assert right * pose.yaw + up * (pose.pitch + 3.5) > 8 and right * ahead.x + up * (ahead.y + 0.06) > 0.12
