import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from PIL import Image

from framefit.assets import MODELS
from framefit.assets.training.frames import island_frames
from framefit.demos import style
from framefit.demos.style_model import RANGES, load_style
from framefit.engine import App, Budget, FrameTiming, MLComponent, ModelState, load_scene
from framefit.inference import InputError, ModelError
from support import ROOT, floats, make_proto, oracle, picture_of, record_device_work

SIZE = (320, 176)


@pytest.fixture
def open_demo(app, monkeypatch):
    # A dropped model is then ready at once, however busy the machine is.
    shutdown = ThreadPoolExecutor.shutdown
    monkeypatch.setattr(ThreadPoolExecutor, "shutdown", lambda self, **_: shutdown(self))

    def open_it(size=SIZE, **flags):
        app.size = size
        app.step()
        style.setup(app, **flags)
        (painter,) = app.scene.find_components(style.Painter)
        settle(painter)
        return painter

    return open_it


def settle(painter):
    for _ in range(6):
        painter.app.step()
        for ml in painter.components:
            if ml.state is ModelState.LOADING:
                ml.wait_on_loading()
    painter.ml.wait_on_running()


def tap(app, key):
    app.input.press(key)
    app.input.release(key)
    app.step()


def rgb(texture):
    return picture_of(texture)[..., :3] / 255


def recoloring(path, takes="0..1", gives="0..1", shape=(1, 3, "h", "w"), metadata=None):
    """A style network that changes nothing but the range."""
    (low, high), (least, most) = RANGES[takes], RANGES[gives]
    scale = (most - least) / (high - low)
    constants = {"a": floats(scale), "b": floats(least - low * scale), "l": np.float32(least), "m": np.float32(most)}
    proto = make_proto("s = Mul(x, a); t = Add(s, b); y = Clip(t, l, m)", {"x": shape}, constants)
    onnx.helper.set_model_props(proto, metadata or {})
    onnx.save(proto, path)
    return path


def test_the_styles_keep_the_subject_differ_from_each_other_and_are_steady():
    frame = np.asarray(island_frames(1)[0].resize((448, 240)), "f4").transpose(2, 0, 1)[None] / 255
    first, moved = frame[..., :432], frame[..., 2:434]
    results = []
    for name in style.STYLES:
        here, there = (oracle(onnx.load(MODELS / f"{name}.onnx"), {"image": each})[0] for each in (first, moved))
        coarse = [each.reshape(3, 15, 16, 27, 16).mean((0, 2, 4)).ravel() for each in (first, here)]
        assert np.corrcoef(coarse)[0, 1] > 0.6, name
        # Strokes move with the picture, and do not stay on the screen or jump.
        assert np.abs(here[..., 2:] - there[..., :-2]).mean() < 0.6 * np.abs(here - there).mean(), name
        results.append(here)
    assert min(np.abs(a - b).mean() for a, b in itertools.combinations([first, *results], 2)) > 0.07


def test_changing_style_loads_nothing_and_never_shows_a_gap(open_demo, app, gpu, monkeypatch):
    painter = open_demo()
    made = record_device_work(gpu, monkeypatch)
    for index, name in reversed(list(enumerate(style.STYLES))):
        tap(app, str(index + 1))
        for _ in range(3):
            assert painter.view.painted is not None
            app.step()
        live = rgb(painter.view.live.texture).astype("f4").transpose(2, 0, 1)[None]
        wanted = oracle(onnx.load(MODELS / f"{name}.onnx"), {"image": live})[0][0].transpose(1, 2, 0)
        assert np.abs(rgb(painter.view.painted) - wanted).max() < 0.01
        assert [ml.is_recurring for ml in painter.components] == [each == index for each in range(3)]
    assert made == []


def test_keys_change_when_it_runs_and_how_much(open_demo, app):
    ml = open_demo().ml
    on_render, update, none = FrameTiming.ON_RENDER, FrameTiming.UPDATE, FrameTiming.NONE
    for key, wanted in [
        ("down", (on_render, none, Budget.auto(min_ms=3))),
        ("r", (on_render, none, Budget(ms=16))),
        ("down", (on_render, none, Budget(ms=15))),
        ("q", (on_render, on_render, None)),
        ("up", (on_render, on_render, None)),
        ("w", (update, on_render, None)),
        ("e", (on_render, none, Budget(layers=2))),
        ("down", (on_render, none, Budget(layers=1))),
        ("down", (on_render, none, Budget(layers=1))),
        ("t", (on_render, none, Budget.auto(min_ms=3))),
        ("r", (on_render, none, Budget(ms=15))),
    ]:
        tap(app, key)
        assert (ml.scheduled_start, ml.scheduled_end, ml.budget) == wanted


def test_it_follows_until_a_key_holds_the_result(open_demo, app, clock):
    painter = open_demo()
    pictures = []
    for key in "e", "x", "f", "x":
        clock.seconds += 0.05
        tap(app, key)
        pictures.append(rgb(painter.view.painted))
    assert np.abs(pictures[1] - pictures[0]).mean() > 0.005
    assert np.array_equal(pictures[3], pictures[2])


def test_on_hardware_it_paints_every_frame_at_full_size_and_follows_the_window(open_demo, app, clock, monkeypatch):
    monkeypatch.setattr(App, "is_software_rendered", False)
    monkeypatch.setattr(style, "SMALL", 32 * 32)
    monkeypatch.setattr(style, "STYLES", ["glass"])
    painter = open_demo((96, 64))
    assert (painter.ml.get_input().shape, painter.ml.output_frame) == ((96, 64, 3), app.time.frame)
    app.size = SIZE
    for _ in range(8):
        clock.seconds += 0.1
        app.step()
    settle(painter)
    assert (painter.ml.get_input().shape, painter.view.painted.size) == ((*SIZE, 3), SIZE)
    assert len(app.scene.find_components(MLComponent)) == 1


@pytest.mark.parametrize(("takes", "gives"), [*itertools.permutations(RANGES, 2)])
def test_ranges_are_guessed(takes, gives, tmp_path):
    found = load_style(recoloring(tmp_path / "m.onnx", takes, gives))
    assert (found.input_range, found.output_range) == (takes, gives)
    assert found.about.count("a guess") == 2


def test_flags_outrank_metadata_and_metadata_outranks_a_guess(tmp_path):
    path = recoloring(tmp_path / "m.onnx", metadata={"input_range": "-1..1", "output_range": "-1..1"})
    assert "takes 0..255 (from the flag), gives -1..1 (from its metadata)" in load_style(path, "0..255").about
    with pytest.raises(InputError, match=r"output_range is one of 0\.\.1, .* not '0-1' \(from the flag\)"):
        load_style(path, None, "0-1")


def test_a_model_that_gives_no_picture_is_refused():
    with pytest.raises(ModelError, match="gives an RGB picture"):
        load_style(MODELS / "harbor.onnx")


@pytest.mark.parametrize("shape", [(1, 3, "h", "w"), ("n", 176, 320, 3), (3, 176, 320)])
def test_anyones_network_paints_a_picture(shape, open_demo, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(style, "STYLES", [])
    picture = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    Image.fromarray(picture).save(tmp_path / "p.png")
    painter = open_demo(source=tmp_path / "p.png", model=recoloring(tmp_path / "m.onnx", "0..255", "-1..1", shape))
    assert painter.view.source.texture.size == SIZE
    settle(painter)
    assert np.abs(rgb(painter.view.painted) * 255 - picture).max() <= 1
    layout = "NHWC" if shape[-1] == 3 else "NCHW"
    assert f"m.onnx: 320x176, {layout}, takes 0..255 (a guess), gives -1..1 (a guess)" in capsys.readouterr().out


def test_dropped_files_are_used_and_bad_ones_change_nothing(open_demo, app, tmp_path):
    painter = open_demo()

    def drop(name):
        painter.message = ""
        app.input.drop_file(tmp_path / name)
        app.step()
        while not painter.message and painter.view.source is None:
            app.step()
        settle(painter)

    for name in "bad.onnx", "bad.png", "bad.txt":
        (tmp_path / name).write_text("not that")
    (tmp_path / "folder").mkdir()
    for name in "bad.onnx", "bad.png", "bad.txt", "folder", "gone.mp4":
        drop(name)
        assert name in painter.message
        assert (painter.chosen, painter.view.source, painter.ml.is_recurring) == (0, None, True)
    Image.new("RGB", (40, 80), "red").save(tmp_path / "red.png")
    drop("red.png")
    for name in "first.onnx", "second.onnx":
        drop(recoloring(tmp_path / name, "-1..1", "0..255"))
    assert [each.name for each in painter.styles] == [*style.STYLES, "second"]
    frame = app.capture_frame()
    assert (frame[120, 180].tolist(), frame[120, 280].tolist()) == ([255, 0, 0], [0, 0, 0])
    tap(app, "space")
    assert painter.view.camera.enabled


def test_the_scene_file_paints_its_camera(app):
    objects = load_scene(app, ROOT / "demos/style.toml")
    ml = objects["painter"].get_component(MLComponent)
    ml.wait_on_loading()
    app.time.scale = 0
    app.run(4)
    live = rgb(ml.get_input().texture)
    wanted = oracle(onnx.load(MODELS / "brushwork.onnx"), {"image": live.astype("f4").transpose(2, 0, 1)[None]})[0]
    app.size = 432, 240
    assert np.abs(app.capture_frame()[120:200] / 255 - wanted[0].transpose(1, 2, 0)[120:200]).max() < 0.01


def test_the_shipped_models_are_small():
    assert sum(path.stat().st_size for path in MODELS.iterdir()) < 5e6
