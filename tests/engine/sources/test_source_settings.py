"""A source's inputs at any time, the user's mistakes, and its end."""

import gc
import queue
import threading
import time
import weakref

import numpy as np
import pytest

from framefit.engine import ArraySource, PictureSource, VideoSource, WebcamSource, source_for
from framefit.engine.sources import cameras, components
from framefit.engine.sources.feed import Controls
from framefit.inference import InputError, StateError
from media import add, numbered, write
from support import picture_of, run_python


def shown_after(app, clock, source, steps):
    """The number of the frame after each step of one frame's time, with the decoder as far ahead as it goes."""
    seen = []
    for _ in range(steps):
        for seconds in 0.04, 0:
            deadline = time.monotonic() + 30
            while len(source._feed._frames) < 4 and source._feed._is_decoding:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            clock.seconds += seconds
            app.step()
        seen.append(round(picture_of(source.texture)[4, 4, 1] / 10))
    return seen


def started(app, clock, source):
    _ = add(app, source).texture
    app.step()
    clock.seconds += 0.01
    app.step()
    return source


def test_loop_changes_at_any_time(app, clock, tmp_path):
    source = started(app, clock, VideoSource(path=write(tmp_path / "v.mp4", numbered(3))))
    texture = source.texture
    assert shown_after(app, clock, source, 4) == [1, 2, 0, 1]
    source.loop = False  # The next time round has been decoded already.
    assert shown_after(app, clock, source, 3) == [2, 2, 2]
    assert source.is_finished
    source.loop = True
    assert not source.is_finished
    assert shown_after(app, clock, source, 1) == [0]
    source.speed = 1.01
    assert shown_after(app, clock, source, 4) == [1, 2, 0, 1]
    assert source.texture is texture


def test_a_video_that_was_decoded_to_its_end_can_still_be_told_to_loop(app, clock, tmp_path):
    source = started(app, clock, VideoSource(path=write(tmp_path / "v.mp4", numbered(3)), loop=False))
    assert shown_after(app, clock, source, 1) == [1]
    source.loop, source.speed = True, 1.01
    assert shown_after(app, clock, source, 5) == [2, 0, 1, 2, 0]


@pytest.mark.parametrize("loop", [False, True])
def test_a_cut_video_fails_at_its_end_or_warns_as_it_loops(app, clock, tmp_path, caplog, loop):
    path, failures = write(tmp_path / "v.mp4", numbered(4), muxer={"movflags": "faststart"}, max_b_frames=0), []
    path.write_bytes(path.read_bytes()[:-9])
    source = started(app, clock, VideoSource(path=path, loop=loop, on_failed=failures.append))
    assert shown_after(app, clock, source, 1) == [1] and not failures
    assert shown_after(app, clock, source, 5) == ([2, 0, 1, 2, 0] if loop else [2] * 5)
    assert caplog.text.count("v.mp4 is cut short") == loop
    assert ["v.mp4 is cut short" in str(error) for error in failures] == ([] if loop else [True])


def test_a_cut_video_that_no_script_listens_to_plays_to_its_end_and_warns(app, clock, tmp_path, caplog):
    path = write(tmp_path / "v.mp4", numbered(4), muxer={"movflags": "faststart"}, max_b_frames=0)
    path.write_bytes(path.read_bytes()[:-9])
    source = started(app, clock, VideoSource(path=path, loop=False))
    assert shown_after(app, clock, source, 6) == [1, 2, 2, 2, 2, 2]
    assert source.is_finished and source.is_active
    assert [each.levelname for each in caplog.records if "v.mp4 is cut short" in each.message] == ["WARNING"]


def test_mirror_changes_at_any_time(app, monkeypatch):
    graph = "color=black:s=16x8:r=10:d=1,format=gbrp,geq=r='lt(X,8)*200':g=0:b=0"
    monkeypatch.setattr(cameras, "camera_address", lambda device: (graph, "lavfi"))
    frames = cameras.camera_frames(0, None, controls := Controls(), 64)
    assert next(frames).pixels[0, ::15, 0].tolist() == [200, 0]
    controls.mirror = True
    assert next(frames).pixels[0, ::15, 0].tolist() == [0, 200]
    frames.close()
    given = []
    monkeypatch.setattr(components, "camera_frames", lambda *inputs: given.append(inputs[2]) or (x for x in ()))
    add(app, WebcamSource()).mirror = True
    assert given[0].mirror


def test_what_decides_the_texture_is_refused_later(app, tmp_path):
    path = write(tmp_path / "v.mp4", numbered(1))
    camera = WebcamSource(device=str(tmp_path / "video9"))
    for source, changes in [
        (VideoSource(path=path), {"path": "other.mp4", "max_side": 8}),
        (PictureSource(path=path, max_side=8), {"path": None, "max_side": None}),
        (camera, {"device": 1, "size": (8, 8), "max_side": 8}),
        (ArraySource(size=(4, 4)), {"size": (8, 8), "frames": []}),
    ]:
        add(app, source)
        for name, value in changes.items():
            setattr(source, name, before := getattr(source, name))
            with pytest.raises(StateError, match=rf"{type(source).__name__}\.{name} cannot change"):
                setattr(source, name, value)
            assert getattr(source, name) == before


def test_an_array_sources_first_size_and_its_order_can_come_later(app):
    source = add(app, ArraySource())
    source.size, source.channel_order = [2, 1], "BGR"
    assert source.texture.size == (2, 1)
    source.push(np.full((1, 2, 3), (1, 2, 3), "u1"))
    assert picture_of(source.texture)[0, 0].tolist() == [3, 2, 1, 255]


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (PictureSource, "path", 3),
        (PictureSource, "path", b"a.png"),
        (PictureSource, "max_side", "big"),
        (PictureSource, "max_side", float("nan")),
        (PictureSource, "on_failed", "print"),
        (VideoSource, "speed", -1),
        (VideoSource, "speed", "2"),
        (VideoSource, "loop", "no"),
        (WebcamSource, "device", None),
        (WebcamSource, "size", 640),
        (WebcamSource, "size", "64"),
        (WebcamSource, "size", (640, 0)),
        (ArraySource, "channel_order", "bgr"),
        (ArraySource, "frames", print),
        (ArraySource, "frames", "a.mp4"),
        (ArraySource, "frames", np.zeros((8, 8, 3), "u1")),
    ],
)
def test_a_wrong_input_is_named(app, kind, name, value):
    with pytest.raises(InputError, match=rf"{kind.__name__}\.{name} is "):
        kind(**{name: value})
    with pytest.raises(InputError, match=rf"Mine\.{name} is "):
        add(app, type("Mine", (kind,), {name: value})())


def test_other_mistakes_are_named(app):
    with pytest.raises(InputError, match="source_for takes a path"):
        source_for(None)
    with pytest.raises(InputError, match=r"https://example\.invalid/a\.mp4 is an address"):
        _ = add(app, source_for("https://example.invalid/a.mp4")).texture
    with pytest.raises(InputError, match="this list cannot be made one"):
        add(app, ArraySource()).push([[1], [1, 2]])


def test_on_failed_can_be_async(app, tmp_path):
    failures = []

    async def on_failed(error):
        failures.append(error)

    source = add(app, PictureSource(path=tmp_path / "gone.png", on_failed=on_failed))
    source._feed.wait()
    app.step()
    assert len(failures) == 1


def test_destroying_a_source_never_waits_for_its_thread_and_frees_it(app, monkeypatch):
    arrays = queue.Queue()
    arrays.put(np.zeros((4, 4), "u1"))
    source = add(app, ArraySource(frames=(arrays.get() for _ in range(9))))
    texture, thread = weakref.ref(source.texture), source._feed._thread
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", lambda *_: pytest.fail("The frame waited."))
        source.scene_object.destroy()
        app.step()
    del source
    gc.collect()
    assert texture() is None and thread.is_alive()
    arrays.put(np.zeros((4, 4), "u1"))
    thread.join(30)
    assert not thread.is_alive()


def test_a_program_ends_while_its_sources_are_stuck_or_decoding(tmp_path):
    script = """
import queue, sys
from framefit.engine import App, ArraySource, VideoSource
add = App("headless", (8, 8)).scene.create_object().add_component
add(ArraySource(frames=iter(queue.Queue().get, None)))
print(add(VideoSource(path=sys.argv[1])).texture.size)
"""
    done = run_python("-c", script, str(write(tmp_path / "v.mp4", numbered(9))))
    assert (done.returncode, done.stdout, done.stderr) == (0, "(32, 32)\n", "")
