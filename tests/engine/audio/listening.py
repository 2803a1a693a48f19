"""A program for test_playing.py, which runs it with SDL's disk driver. Its sounds each hold one level."""

from pathlib import Path

import numpy as np

from framefit.engine import App, MicrophoneSource, Music, SoundEffect


def output():
    written = Path("out.raw").read_bytes() if Path("out.raw").exists() else b""
    return np.frombuffer(written[: len(written) // 4 * 4], np.int16).reshape(-1, 2).astype(int)


def until(condition):
    for _ in range(1500):
        app.run(1)
        if condition():
            return
    raise AssertionError(output()[-3:])


def hear(left, right, samples=512):
    until(lambda: len(last := output()[-samples:]) == samples and np.abs(last - (left, right)).max() < 70)


with App("headless", (8, 8)) as app:
    add = app.scene.create_object().add_component
    microphone = add(MicrophoneSource())
    until(lambda: microphone.samples.any())
    effect = add(SoundEffect(path="bëep.wav"))
    effect.play(volume=0.5, pan=-1)
    until(lambda: output().any() and not output()[-1].any())
    heard = output()[output().any(1)]
    assert len(heard) == 2400 and np.abs(heard - (4000, 0)).max() < 70, heard

    effect.loop, effect.pan = True, 0.5
    effect.play()
    hear(4000, 8000, samples=6000)
    music = add(Music(path="tune.mp3", volume=0.5))
    hear(6000, 10_000, samples=6000)
    effect.pan, app.volume = 0, 0.5
    hear(5000, 5000)
    effect.enabled = False
    hear(1000, 1000)
    music.enabled, effect.enabled = False, True
    hear(4000, 4000)
    effect.stop()
    music.enabled = True
    hear(1000, 1000)
    until(lambda: len(microphone.samples))
    music.destroy()
    hear(0, 0)
print("done")
