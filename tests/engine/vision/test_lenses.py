"""The lenses of the manual and of the demo, with Google's models on a real photograph."""

import ast
import re

import numpy as np
import pytest
from PIL import Image

import framefit.engine
from framefit.demos import lens
from framefit.engine import FaceTracker, PersonMask, Slider, Toggle, load_scene
from framefit.engine.vision.tracker import Tracker
from framefit.inference import Worker
from support import ROOT

PAGE = (ROOT / "docs/lens.md").read_text(encoding="utf-8")
LENS, SHOUT, FILM, CHAIN = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
NOSE, WIDTH = np.array([222.6, 131.5]), 92.8  # As MediaPipe has them in the photograph.


@pytest.fixture(autouse=True)
def every_frame_on_the_cpu(models, monkeypatch):
    monkeypatch.setattr(Tracker, "backend", "cpu")
    for kind in FaceTracker, PersonMask:
        monkeypatch.setattr(kind, "budget", None)


def settled(app):
    for tracker in app.scene.find_components(Tracker):
        tracker.wait_on_loading()
    for _ in range(6):
        app.step()
    return app.capture_frame().astype(int)


def sharpness(picture):
    return np.abs(np.diff(np.asarray(picture, int), 2, axis=1)).mean()


def test_the_manuals_lens_is_short_blurs_the_room_and_wears_a_hat_that_turns(app, astronaut, tmp_path, monkeypatch):
    last_import = max(node.end_lineno for node in ast.parse(LENS).body if isinstance(node, ast.ImportFrom))
    assert len("\n".join(LENS.splitlines()[last_import:]).strip().splitlines()) <= 15
    picture = astronaut.rotate(-25, Image.Resampling.BICUBIC, center=tuple(NOSE)).crop((-98, -70, 542, 290))
    picture.save(tmp_path / "me.png")
    frames = []
    monkeypatch.setattr(framefit.engine, "App", lambda size, fps: setattr(app, "size", size) or app)
    monkeypatch.setattr(app, "run", lambda: frames.append(settled(app)))
    exec(LENS.replace('"camera"', repr(str(tmp_path / "me.png"))), {})

    frame, before, (x, y) = frames[0], np.asarray(picture), np.add(NOSE, (98, 70)).astype(int)
    assert np.abs(frame - before)[y - 30 : y + 30, x - 30 : x + 30].max() <= 1
    assert sharpness(frame[100:200, 130:200]) < sharpness(before[100:200, 130:200]) / 2
    red, green, blue = frame.transpose(2, 0, 1)
    down, across = np.nonzero((green == 0) & (red == blue) & (red > 20))
    up = np.array([across.mean() - x, y - down.mean()]) / WIDTH
    assert 0.7 < len(down) / WIDTH**2 < 1.6 and 0.8 < np.hypot(*up) < 1.3
    assert np.degrees(np.arctan2(*up)) == pytest.approx(25 + 3, abs=4)  # She leans by 3 degrees herself.


def test_the_manuals_scene_file_needs_no_code(app, astronaut, tmp_path):
    astronaut.save(tmp_path / "me.png")
    (text,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    text = text.replace("WebcamSource = { mirror = true }", 'PictureSource = { path = "me.png" }')
    (tmp_path / "lens.toml").write_text(text)
    app.size = astronaut.size
    load_scene(app, tmp_path / "lens.toml")
    frame = settled(app)
    down, across = np.nonzero((frame[..., 0] > 100) & (frame[..., 1:].sum(2) == 0))
    assert (across.mean(), down.mean()) == pytest.approx(NOSE, abs=2)
    assert sharpness(frame[:200, :80]) < sharpness(np.asarray(astronaut)[:200, :80]) / 2


def test_the_manuals_script_measures_the_mouth_and_its_toggle_shows_the_room(app, astronaut, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (picture := astronaut.crop((0, 0, 448, 252))).save("me.png")
    Image.new("RGB", (8, 8), "blue").save("beach.jpg")
    exec(SHOUT.replace('"camera"', '"me.png"'), names := {})
    app.size = picture.size
    names["setup"](app)
    frames = [settled(app)]
    app.scene.find_component(Slider).value = 0.06  # She only smiles.
    app.scene.find_component(Toggle).on_change(False)
    frames.append(app.capture_frame())
    assert [(frame == (255, 255, 0)).all(2).sum() > 100 for frame in frames] == [False, True]
    assert np.abs(frames[0][:100, :60] - (0, 0, 255)).max() < 8
    assert (frames[1][:100] == np.asarray(picture)[:100]).all()


def test_the_manuals_film_has_every_frame_once(astronaut, tmp_path, monkeypatch):
    import av

    monkeypatch.chdir(tmp_path)
    pictures = [np.asarray(astronaut.crop((left, 0, left + 320, 180))) for left in (60, 70, 80)]
    with av.open("me.mp4", "w") as file:
        stream = file.add_stream("h264", rate=30, width=320, height=180)
        for frame in *(av.VideoFrame.from_ndarray(each, "rgb24") for each in pictures), None:
            file.mux(stream.encode(frame))
    exec(FILM, {})
    with av.open("blurred.mp4") as file:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0)]
    for frame, picture in zip(frames, pictures, strict=True):
        assert np.abs(frame - picture)[90:150, 135:175].mean() < 7
        assert sharpness(frame[:, :30]) < sharpness(picture[:, :30]) / 2


def test_the_manuals_chain_finds_the_face_and_no_second_one(astronaut):
    exec(CHAIN, names := {})
    with Worker(names["model"], "cpu") as worker:
        worker.schedule({"picture": np.float32(astronaut).transpose(2, 0, 1)[None] / 255})
        points, scores = (worker.peek_output(index).numpy() for index in range(2))
    assert scores[0] > 0.8 and scores[1] == 0 and np.hypot(*points[0, 1, :2] - NOSE) < 0.02 * WIDTH


def test_the_demos_keys_change_what_it_shows(app, astronaut, tmp_path):
    astronaut.crop((64, 0, 448, 216)).save(tmp_path / "me.png")
    lens.setup(app, str(tmp_path / "me.png"))
    frames = [settled(app)]
    assert app.size == (384, 216) and len(app.scene.find_component(FaceTracker).faces) == 1
    for key in "bbhl":
        app.input.press(key)
        app.step()
        app.input.release(key)
        frames.append(app.capture_frame().astype(int))
    blurred, painted, plain, bare, marked = frames
    original, wall, head = np.asarray(astronaut)[:216, 64:448], np.s_[60:170, :40], np.s_[10:170, 100:220]
    assert sharpness(blurred[wall]) < sharpness(original[wall]) and np.abs(painted - original)[wall].mean() > 30
    assert (plain[wall] == original[wall]).all() and not app.scene.find_component(PersonMask).enabled
    assert (plain[head] != original[head]).any() and (bare[head] == original[head]).all()
    assert (marked[head] != original[head]).any(2).sum() > 300
