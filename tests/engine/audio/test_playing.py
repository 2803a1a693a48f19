"""Sound effects and music. What reaches the speakers is read back from SDL's disk driver."""

import gc
import threading
import time
import wave
import weakref
from pathlib import Path

import numpy as np
import pytest

from framefit.engine import Music, SoundEffect, load_scene
from framefit.engine.audio.mixer import CHANNELS, shared_mixer
from framefit.inference import InputError, StateError
from support import no_display, run_python


def write(path, level=8000, samples=2400):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 48_000, 0, "NONE", ""))
        file.writeframes(np.full(samples, level, np.int16).tobytes())
    return path


def until(app, condition):
    for _ in range(5000):
        app.step()
        if condition():
            return
        time.sleep(0.004)
    pytest.fail("It never happened.")


@pytest.fixture
def add(app):
    return app.scene.create_object().add_component


def test_what_is_heard_beside_a_microphone_that_came_first(tmp_path):
    write(tmp_path / "bëep.wav"), write(tmp_path / "tune.mp3", 4000)  # The tune's extension is wrong.
    (tmp_path / "air.raw").write_bytes(np.ones(400_000, np.float32).tobytes())
    disk = {"SDL_AUDIODRIVER": "disk", "SDL_DISKAUDIOFILE": "out.raw", "SDL_DISKAUDIOFILEIN": "air.raw"}
    assert (
        run_python(Path(__file__).with_name("listening.py"), env=no_display() | disk, cwd=tmp_path).stdout == "done\n"
    )


def test_with_no_device_it_runs_on_and_says_so_once(tmp_path):
    script = """
from framefit.engine import App, Music, SoundEffect
for _ in range(2):
    with App("headless", (8, 8)) as app:
        add = app.scene.create_object().add_component
        music, effect = add(Music(path="a.wav")), add(SoundEffect(path="a.wav", loop=True))
        effect.play()
        app.step()
        while music.is_playing or effect.is_playing:
            app.run(1)
"""
    write(tmp_path / "a.wav")
    said = run_python("-c", script, env=no_display() | {"SDL_AUDIODRIVER": "absent"}, cwd=tmp_path).stderr
    assert len(said.splitlines()) == 1 and "no sound device can be opened" in said


@pytest.mark.parametrize("kind", [SoundEffect, Music])
@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot be read"), (b"", "is empty"), (b"<html>", "web page"), (b"\0\0\0 ftypM4A ", "is not a WAV")],
)
def test_a_wrong_file_is_refused_at_once(add, tmp_path, kind, content, message):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(InputError, match=message):
        add(kind(path=tmp_path / "a.wav"))


@pytest.mark.parametrize("kind", [SoundEffect, Music])
def test_damage_is_raised_from_a_frame_or_handed_over(app, add, tmp_path, kind):
    (path := tmp_path / "a.flac").write_bytes(b"fLaC" + bytes(range(200)))
    add(kind(path=path, auto_play=True))
    with pytest.raises(InputError, match=r"a\.flac cannot be played"):
        until(app, lambda: False)
    errors = []
    player = add(kind(path=path, auto_play=True, on_failed=errors.append))
    until(app, lambda: errors and not player.is_playing)
    assert len(errors) == 1


def test_limits_and_mistakes(app, add, tmp_path, caplog):
    path = write(tmp_path / "a.wav")
    for wrong in ({"volume": 50}, {"pan": -2}, {"volume": "loud"}, {"path": 3}, {"path": None}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            add(SoundEffect(**{"path": path} | wrong))
    with pytest.raises(InputError, match="volume"):
        app.volume = float("nan")
    with pytest.raises(InputError, match="as Music"):
        add(SoundEffect(path=write(tmp_path / "long.wav", samples=2**23)))
    with pytest.raises(StateError, match="disabled"):
        add(SoundEffect(path=path, enabled=False)).play()
    path.write_bytes(path.read_bytes()[:1000])
    add(SoundEffect(path=path))
    assert "cut short" in caplog.text


def test_frames_go_on_while_a_file_is_decoded(app, add, tmp_path, monkeypatch):
    mixer, gate = shared_mixer()._pygame.mixer, threading.Event()
    decode = mixer.Sound
    monkeypatch.setattr(mixer, "Sound", lambda path: gate.wait(30) and decode(path))
    effect = add(SoundEffect(path=write(tmp_path / "a.wav"), auto_play=True))
    app.run(3)
    assert effect.is_playing and effect._clip.sound is None
    gate.set()
    until(app, lambda: not effect.is_playing)
    assert effect._clip.sound.get_length() == pytest.approx(0.05)


def test_a_loop_outlasts_a_flood_of_effects_and_music_takes_turns(app, add, tmp_path):
    path = write(tmp_path / "a.wav")
    (tmp_path / "s.toml").write_text('version = 1\nobjects.hum.SoundEffect = {path="a.wav", loop=true, auto_play=true}')
    hum = load_scene(app, tmp_path / "s.toml")["hum"].get_component(SoundEffect)
    first, second, shot = add(Music(path=path)), add(Music(path=path)), add(SoundEffect(path=path))
    app.step()
    for _ in range(2 * CHANNELS):
        shot.play()
    until(app, lambda: not (shot.is_playing or first.is_playing))
    assert hum.is_playing and second.is_playing
    app.close()
    assert not (hum.is_playing or second.is_playing)


def test_sounds_that_nothing_names_any_more_are_not_kept_without_end(app, add, tmp_path):
    kept, clips = add(SoundEffect(path=write(tmp_path / "kept.wav"))), []
    for index in range(40):
        effect = add(SoundEffect(path=write(tmp_path / f"{index}.wav")))
        clips.append(weakref.ref(effect._clip))
        effect.destroy()
    until(app, lambda: effect._clip.sound is not None)
    gc.collect()
    assert not any(clip() for clip in clips[:20]) and clips[-2]()
    assert add(SoundEffect(path=kept.path))._clip is kept._clip


def test_a_file_that_is_written_again_is_read_when_its_path_is_assigned(app, add, tmp_path):
    effect = add(SoundEffect(path=write(tmp_path / "a.wav")))
    until(app, lambda: effect._clip.sound is not None)
    effect.path = write(tmp_path / "a.wav", samples=4800)
    until(app, lambda: effect._clip.sound is not None)
    assert effect._clip.sound.get_length() == pytest.approx(0.1)
