"""Sound from files and microphones, and models that hear every window of it."""

import time
import wave

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.engine import (
    AudioSource,
    Budget,
    FrameTiming,
    InputPlaceholder,
    MicrophoneSource,
    MLComponent,
    load_scene,
)
from framefit.engine.core.samples import SampleSource, listeners_of
from framefit.inference import InputError, StateError, save_model
from support import built, make_model, no_display, run_python

RAMP = np.arange(1, 1001, dtype="f4") / 1024  # Each is exact in 16 bits.


def write_wave(path, samples, rate=1000):
    samples = np.reshape(samples, (len(samples), -1))
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(samples * 32768).astype("<i2").tobytes())
    return path


def add(app, component):
    return app.scene.create_object().add_component(component)


def step_until(app, is_done):
    """A thread decodes in real time, whatever the app's clock says."""
    for _ in range(5000):
        if is_done():
            return
        app.run(1)
        time.sleep(0.0002)
    pytest.fail("It never happened.")


def everything_from(app, source):
    heard = []
    step_until(app, lambda: heard.append(source.samples) or source.is_finished)
    return np.concatenate(heard)


def echo(window):
    return make_model("y = Neg(x)", {"x": (1, window)})


def listening(app, source, window, hop=None, **settings):
    ml = built(app, echo(window), placeholders=[InputPlaceholder(stream=source, hop=hop)], **settings)
    windows = []
    ml.on_running_finished = lambda: windows.append(-ml.get_output().data[0])
    return ml, windows


def windows_of(samples, window, hop):
    padded = np.pad(samples, (window - hop, -len(samples) % hop))
    return np.lib.stride_tricks.sliding_window_view(padded, window)[::hop]


class Live(SampleSource):
    sample_rate, max_backlog = 1000, 0.1

    def say(self, samples):
        for listener in listeners_of(self):
            listener.push(samples)


@pytest.mark.parametrize(
    ("end", "budget"), [(FrameTiming.NONE, Budget(ms=4)), (FrameTiming.UPDATE, None), (FrameTiming.ON_RENDER, None)]
)
def test_every_window_of_a_file_is_run_in_order_and_many_in_a_frame(app, backend, tmp_path, end, budget):
    source = add(app, AudioSource(path=write_wave(tmp_path / "a.wav", RAMP), sample_rate=1000, realtime=False))
    ml, windows = listening(app, source, 48, 32, backend=backend, budget=budget)
    step_until(app, lambda: source.is_finished)
    assert ml.get_input().backlog == 32 and not ml.get_input().is_finished
    ml.run_scheduled(True, FrameTiming.UPDATE, end)
    app.step()
    assert len(windows) >= 31
    step_until(app, lambda: not ml.is_recurring)
    assert_array_equal(windows, windows_of(RAMP, 48, 32))
    assert_array_equal(ml.get_input().data[0], windows[-1])
    assert ml.get_input().is_finished and ml.get_input().stream_seconds == 1.024


def test_a_backlog_is_worked_off_within_the_budget_and_scripts_count(app, clock):
    source = add(app, Live(max_backlog=1))
    ml, spent = listening(app, source, 10, backend="gpu", budget=Budget(ms=4), auto_run=True)

    def finished():
        clock.seconds += 0.001
        spent.append(app.time.frame)

    ml.on_running_finished = finished
    source.say(RAMP[:400])
    app.run(12)
    assert len(spent) == 40 and max(map(spent.count, spent)) in (4, 5)


def test_a_file_keeps_the_scenes_time_and_waits_for_a_model_that_is_behind(app, tmp_path, caplog):
    source = add(app, AudioSource(path=write_wave(tmp_path / "a.wav", RAMP), sample_rate=1000, max_backlog=0.5))
    app.fps, deadline = 50, time.monotonic() + 60
    while source._blocks.put_count < len(RAMP):  # The fake clock would outrun the thread that decodes.
        assert time.monotonic() < deadline
        time.sleep(0.001)
    ml, windows = listening(app, source, 100)
    step_until(app, lambda: source.seconds)
    before = source.seconds
    app.run(10)
    assert source.seconds - before == pytest.approx(0.2, abs=0.0011)
    assert "waits" not in caplog.text
    app.run(60)
    assert (source.seconds, ml.get_input().backlog) == (0.5, 5)
    assert caplog.text.count("so the file waits for it") == 1
    ml.auto_run = True
    step_until(app, lambda: ml.get_input().is_finished)
    assert_array_equal(np.concatenate(windows), RAMP)


def test_live_sound_past_the_limit_is_counted_and_reported(app, caplog):
    ml, _ = listening(app, source := add(app, Live()), 20, 10)
    source.say(RAMP[:10])
    ml.run_immediate(False)
    for start in range(10, 150, 20):
        source.say(RAMP[start : start + 20])
    ml.wait_on_running()
    assert (ml.get_input().backlog, ml.get_input().dropped) == (10, 4)
    assert caplog.text.count("oldest windows are being dropped") == 1
    ml.run_immediate(True)
    assert_array_equal(-ml.get_output().data[0], RAMP[40:60])


def test_a_cancelled_window_is_run_again_and_two_models_both_hear_it(app):
    source = add(app, Live())
    (first, _), (second, _) = listening(app, source, 10), listening(app, source, 20)
    with pytest.raises(StateError, match="No window of the stream is ready"):
        first.run_immediate(True)
    source.say(RAMP[:20])
    first.run_immediate(False)
    first.cancel()
    for ml, count in (first, 10), (second, 20):
        ml.run_immediate(True)
        assert_array_equal(-ml.get_output().data[0], RAMP[:count])
        ml.destroy()
    app.step()
    assert listeners_of(source) == []


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a"])
def test_a_file_is_mixed_to_one_channel_at_the_rate_that_is_asked_for(app, tmp_path, name):
    tone = np.sin(np.arange(22_050) * (2 * np.pi * 440 / 44_100), dtype="f4")
    with av.open(tmp_path / name, "w") as file:
        stream = file.add_stream(file.default_audio_codec, rate=44_100, bit_rate=256_000)
        frame = av.AudioFrame.from_ndarray(np.stack([0.6 * tone, 0.2 * tone]), "fltp", "stereo")
        frame.sample_rate, frame.pts = 44_100, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    heard = everything_from(app, add(app, AudioSource(path=tmp_path / name)))
    assert 8000 <= len(heard) < 8400 and heard.dtype == np.float32
    assert_allclose(heard[500:7500], 0.4 * np.sin(np.arange(500, 7500) * (2 * np.pi * 440 / 16_000)), atol=0.04)


def test_a_file_can_loop(app, tmp_path):
    path = write_wave(tmp_path / "a.wav", RAMP[:30])
    _, windows = listening(app, add(app, AudioSource(path=path, sample_rate=1000, loop=True)), 50, auto_run=True)
    step_until(app, lambda: len(windows) >= 3)
    assert_array_equal(np.concatenate(windows[:3]), np.tile(RAMP[:30], 5))


def test_bad_files_name_their_fault(app, tmp_path):
    whole = write_wave(tmp_path / "whole.wav", RAMP).read_bytes()
    cases = {"empty": b"", "not a sound file": b"words " * 99, "no sound in it": whole[:44], "cut short": whole[:1044]}
    for message, contents in {**cases, "cannot be read": None}.items():
        path, errors = tmp_path / f"{message.split()[0]}.wav", []
        if contents is not None:
            path.write_bytes(contents)
        heard = everything_from(app, add(app, AudioSource(path=path, sample_rate=1000, on_failed=errors.append)))
        assert message in str(*errors)
        assert_array_equal(heard, RAMP[: 500 * (message == "cut short")])


def test_mistakes_with_streams_name_the_thing(app, tmp_path):
    source = add(app, Live())
    for model, settings, message in (
        (echo(8), {"stream": source, "hop": 9}, "would miss samples"),
        (echo(8), {"hop": 4}, "has a hop, and no stream"),
        (echo(8), {"stream": source, "state": "y"}, "cannot have state too"),
        (echo(8), {"stream": source, "scale": 32767, "bias": [0.5]}, "cannot have scale or bias too"),
        (echo(8), {"stream": MicrophoneSource()}, "MicrophoneSource of the input 'x' is not in a scene"),
        (make_model("y = Neg(x)", {"x": (80, 30)}), {"stream": source}, "one row of floats"),
    ):
        (ml := add(app, MLComponent(model, placeholders=[InputPlaceholder(**settings)]))).wait_on_loading()
        assert message in str(ml.error) and listeners_of(source) == []
    for make, settings in (InputPlaceholder, {"stream": "a.wav"}), (AudioSource, {"sample_rate": 16.0}):
        with pytest.raises(InputError, match=next(iter(settings))):
            make(**settings)
    with pytest.raises(StateError, match="sample_rate cannot change"):
        add(app, AudioSource(path=write_wave(tmp_path / "a.wav", RAMP))).sample_rate = 8000


def test_two_inputs_on_one_source_need_one_hop(app):
    source, model = add(app, Live()), make_model("y = Concat<axis=0>(a, b)", {"a": (2,), "b": (4,)})
    ml = add(app, MLComponent(model, placeholders=[InputPlaceholder(name, stream=source) for name in "ab"]))
    ml.wait_on_loading()
    assert "hops of 2 and 4" in str(ml.error)
    ml.placeholders[1].hop = 2
    ml.build()
    ml.wait_on_loading()
    source.say(RAMP[:4])
    for _ in range(2):
        ml.run_immediate(True)
    assert_array_equal(ml.get_output().data, RAMP[[2, 3, 0, 1, 2, 3]])


def test_a_scene_file_joins_a_model_to_a_sound(app, tmp_path):
    write_wave(tmp_path / "a.wav", RAMP)
    save_model(make_model("y = Add(x, sum)", {"x": (100,), "sum": (100,)}), tmp_path / "adder.onnx")
    (tmp_path / "scene.toml").write_text("""version = 1
[objects.ear.MLComponent]
model = "adder.onnx"
auto_run = true
inputs = { x = { stream = "voice", hop = 100 }, sum = { state = "y" } }
[objects.voice]
AudioSource = { path = "a.wav", sample_rate = 1000, realtime = false }
""")
    ml = load_scene(app, tmp_path / "scene.toml")["ear"].get_component(MLComponent)
    step_until(app, lambda: ml.placeholders[0].is_finished)
    assert_array_equal(ml.get_output().data, RAMP.reshape(10, 100).sum(0))


def test_a_microphone_is_heard_until_it_stops_and_a_missing_one_is_named(tmp_path):
    """SDL's disk driver records from a file, in the format that it is asked for."""
    np.arange(1, 4001, dtype="f4").tofile(tmp_path / "air.raw")
    script = """
import numpy as np
from framefit.engine import App, MicrophoneSource
with App("headless", (8, 8)) as app:
    add, errors, heard = app.scene.create_object().add_component, [], np.zeros(0)
    missing, source = add(MicrophoneSource(device="Tin can", on_failed=errors.append)), add(MicrophoneSource())
    for _ in range(2):
        heard = np.zeros(0)
        while (heard > 0).sum() < 4000 and heard.size < 400_000:
            app.run(1)
            heard = np.concatenate([heard, source.samples])
        assert (np.trim_zeros(heard) == np.arange(1, 4001)).all()
        source.enabled = False
        app.run(2)
        assert not len(source.samples) and not source.is_finished
        source.enabled = True
    print(*errors, missing.is_finished)
"""
    disk = no_display() | {"SDL_AUDIODRIVER": "disk", "SDL_DISKAUDIOFILEIN": str(tmp_path / "air.raw")}
    assert "There is no microphone 'Tin can': 0 is " in run_python("-c", script, env=disk).stdout
