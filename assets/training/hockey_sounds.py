"""Synthesise the hockey demo's sounds: `python -m framefit.assets.training.hockey_sounds`."""

import wave

import av
import numpy as np

from framefit.assets import HOCKEY

RATE = 24_000
STEP = 0.125  # A sixteenth note, in seconds.
CHORDS = [(57, 60, 64), (53, 57, 60), (55, 60, 64), (55, 59, 62)]  # A minor, F, C and G, as MIDI notes.


def tone(note: float, seconds: float, brightness: float = 0.0, glide: float = 0.0) -> np.ndarray:
    """A plucked note. `glide` is the octaves that it rises by its end."""
    share = np.linspace(0, 1, int(seconds * RATE))
    phase = 2 * np.pi * np.cumsum(440 * 2 ** ((note - 69) / 12 + glide * share)) / RATE
    envelope = np.minimum(share * seconds / 0.002, 1) * np.exp(-4 * share) * (1 - share**4)
    return np.asarray(envelope * np.sin(phase + brightness * (1 - share) * np.sin(phase)))


def hiss(seconds: float) -> np.ndarray:
    count = int(seconds * RATE)
    return np.diff(np.random.default_rng(1).uniform(-0.5, 0.5, count + 1)) * np.exp(-np.linspace(0, 7, count))


def mixed(parts: list[tuple[float, np.ndarray]], seconds: float | None = None) -> np.ndarray:
    """Each part starts at its time. With `seconds` it is a loop, and what rings past the end goes to the start."""
    length = int(seconds * RATE) if seconds else max(int(start * RATE) + len(part) for start, part in parts)
    total = np.zeros(length)
    for start, part in parts:
        total[(int(start * RATE) + np.arange(len(part))) % length] += part
    return np.asarray(total * 24_000 / np.abs(total).max(), np.int16)


def jingle(notes: list[int], gap: float) -> np.ndarray:
    return mixed([(gap * index, tone(note, 4 * gap, 1.5)) for index, note in enumerate(notes)])


def music() -> np.ndarray:
    parts = []
    for step in range(128):
        chord, start = CHORDS[step // 16 % 4], step * STEP
        lead = 0.22 * tone(chord[(0, 1, 2, 1, 2, 0, 1, 2)[step % 8]] + 12 * (step >= 64), 0.3, 1.2)
        parts += [(start, lead), (start + 3 * STEP, 0.3 * lead)]
        if step % 4 == 0:
            parts.append((start, tone(45, 0.18, glide=-1.5)))
        if step % 4 == 2:
            parts += [(start, 0.55 * tone(chord[0] - 12, 0.35, 2)), (start, 0.18 * hiss(0.06))]
        if step % 8 == 4:
            parts.append((start, 0.35 * hiss(0.2)))
    return mixed(parts, 128 * STEP)


def main() -> None:
    effects = {
        "hit": mixed([(0, tone(81, 0.07, 3, -0.3)), (0, tone(57, 0.1)), (0, hiss(0.02))]),
        "wall": mixed([(0, tone(64, 0.08, 2, -0.4)), (0, 0.5 * hiss(0.015))]),
        "goal": jingle([69, 72, 76, 81], 0.07),
        "miss": jingle([64, 60, 57], 0.1),
    }
    for name, samples in effects.items():
        with wave.open(str(HOCKEY / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
    with av.open(str(HOCKEY / "music.ogg"), "w", options={"fflags": "bitexact"}) as container:
        stream = container.add_stream("libopus", RATE, layout="mono", bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(music()[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


if __name__ == "__main__":
    main()
