"""The frame loop's own costs: how exactly it holds a rate, a thousand small scripts, and the overlay."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping

from framefit.engine import App, Component, SceneObject

SCRIPTS = 1000
SPELLS = 5


class Count(Component):
    speed: float = 30.0
    total = 0.0

    def update(self) -> None:
        self.total += self.speed * self.time.delta


class Fade(Component):
    alpha = 1.0

    def update(self) -> None:
        self.alpha -= self.time.delta


class Spin(Component):
    speed: float = 30.0

    def update(self) -> None:
        self.transform.rotate(y=self.speed * self.time.delta)


def pacing(app: App, fps: float, seconds: float) -> None:
    """In several spells, since one stall of the machine loses frames that the pacer rightly does not make up."""
    app.fps, frames, rates = fps, round(fps * seconds), []
    app.run(10)
    for _ in range(SPELLS):
        start = time.perf_counter()
        app.run(frames)
        rates.append(frames / (time.perf_counter() - start))
    rate = statistics.median(rates)
    print(
        f"fps={fps}: {rate:.2f} frames a second, off by {abs(rate / fps - 1):.2%}; the worst spell had {min(rates):.2f}"
    )


def added_costs(app: App, switches: Mapping[str, Callable[[bool], object]], rounds: int) -> None:
    """Each is switched on for some frames in turn. A mean over those takes in the overlay's refreshes."""

    def milliseconds() -> float:
        app.run(2)
        start = time.perf_counter()
        app.run(30)
        return (time.perf_counter() - start) / 30 * 1000

    app.fps = 0
    pairs: dict[str, list[tuple[float, float]]] = {name: [] for name in switches}
    for _ in range(rounds):
        for name, switch in switches.items():
            without = milliseconds()
            switch(True)
            pairs[name].append((without, milliseconds()))
            switch(False)
    for name, measured in pairs.items():
        empty, added = statistics.median(a for a, _ in measured), statistics.median(b - a for a, b in measured)
        print(f"{name}: adds {added:.2f} ms to an empty frame of {empty:.2f} ms, ratio {1 + added / empty:.2f}")


def scripts(app: App, *kinds: type[Component]) -> Callable[[bool], None]:
    made: list[SceneObject] = []

    def switch(on: bool) -> None:
        while made:
            made.pop().destroy()
        for index in range(SCRIPTS * on):
            made.append(app.scene.create_object())
            made[-1].add_component(kinds[index % len(kinds)]())

    return switch


def overlay(app: App, mode: str) -> Callable[[bool], None]:
    return lambda on: setattr(app.overlay, "mode", mode if on else "off")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", default="headless", choices=("headless", "pygame", "glfw"))
    parser.add_argument("--seconds", type=float, default=2, help="of each spell at a frame rate")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with App(options.window, (960, 540)) as app:
        print(app.profiler.report()["renderer"])
        for fps in (60, 144):
            pacing(app, fps, options.seconds)
        switches = {
            f"{SCRIPTS} scripts that count": scripts(app, Count),
            f"{SCRIPTS} scripts of two classes in turn": scripts(app, Count, Fade),
            f"{SCRIPTS} scripts that turn their objects": scripts(app, Spin),
            "The compact overlay": overlay(app, "compact"),
            "The full overlay": overlay(app, "full"),
        }
        added_costs(app, switches, options.rounds)
