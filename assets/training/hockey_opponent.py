"""Train the hockey demo's opponent, and measure it: `python -m framefit.assets.training.hockey_opponent`.

The network learns by imitation, with DAgger: it plays, and a scripted coach says what it should have done.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from framefit.assets import HOCKEY
from framefit.demos.hockey import GOAL, LENGTH, PUCK, SHOT_SECONDS, WIDTH, Rink, limit
from framefit.inference import FunctionalGraph, Worker, load_model, save_model
from framefit.inference import functional as F

Policy = Callable[[np.ndarray], np.ndarray]  # From rows of `Rink.view` to rows of (x, z), at most 1 long.
SIZES, BATCH, ROUNDS = (6, 64, 64, 2), 256, 8
FRAME, LAG = 1 / 60, 2  # In the game, a result comes a frame or two after its input.


def coach(view: np.ndarray) -> np.ndarray:
    """It strikes a slow puck towards the far goal, and otherwise guards its own."""
    puck, velocity, mallet = view.astype(float).view(complex).T * [[1], [3], [1]]
    reach = WIDTH - PUCK
    arrival = puck.imag + velocity.imag * np.clip((1.35 - puck.real) / np.maximum(velocity.real, 0.1), 0, 0.6)
    arrival = abs((arrival - reach) % (4 * reach) - 2 * reach) - reach  # It bounces off the sides.
    guard = 1.35 + 1j * np.clip(np.where(velocity.real > 0.8, arrival, 0.3 * puck.imag), -GOAL, GOAL)
    ahead = puck + 0.12 * velocity
    aim = limit(1e3 * (-LENGTH - ahead), 1)
    offset = (mallet - ahead) * aim.conj()  # Its real part is negative once the mallet is behind the puck.
    lined_up = np.clip(3 * (-offset.real / (abs(offset) + 1e-6) - 0.5), 0, 1)
    around = 0.3j * np.sign(offset.imag) * np.clip(1 + 6 * offset.real, 0, 1)
    strike = ahead + aim * (0.35 * lined_up - 0.25 + around)
    target = np.where((ahead.real > 0.05) & (abs(velocity) < 2), strike, guard)
    return np.asarray(limit((target - mallet) / 0.2, 1)[:, None].view(float))


def match(right: Policy, left: Policy, tables: int, frames: int, rng: np.random.Generator) -> tuple[Any, list[int]]:
    """All that the right player saw, and each player's goals, with the right one's first."""
    rink, seen, goals, held = Rink(tables), [], [0, 0], np.full(tables, np.inf)
    speeds, views = rng.uniform(1.2, 3.5, tables), deque[tuple[Any, Any]](maxlen=LAG)
    for _ in range(frames):
        is_over = (abs(rink.puck.real) > LENGTH + PUCK) | (held > SHOT_SECONDS)
        for index, sign in enumerate((-1, 1)):
            goals[index] += int((sign * rink.puck.real > LENGTH + PUCK).sum())
        places, velocities = rng.uniform(-1, 1, (2, is_over.sum(), 2)).view(complex)[..., 0]
        rink.puck[is_over], rink.velocity[is_over], held[is_over] = 0.6 * places, velocities, 0
        turned = -np.stack([rink.puck, rink.velocity / 3, rink.mallets[0]], 1).view(float)
        views.append((turned, rink.view()))
        seen.append(views[-1][1])
        wishes = np.stack([-left(views[0][0]), right(views[0][1])]).astype(float).view(complex)[..., 0]
        side = np.sign(rink.puck.real)
        for _ in range(2):
            rink.step(limit(wishes, 1) * speeds, FRAME / 2)
        held = np.where(np.sign(rink.puck.real) == side, held + FRAME, 0)
    return np.concatenate(seen).astype(np.float32), goals


def activations(layers: list[np.ndarray], view: Any, relu: Callable[[Any], Any] = lambda x: x.clip(0)) -> list[Any]:
    """A layer's last row is its bias."""
    values = [view]
    for layer in layers:
        value = values[-1] @ layer[:-1] + layer[-1]
        values.append(value if layer is layers[-1] else relu(value))
    return values


def train(steps: int, seed: int, out: Path) -> None:
    rng = np.random.default_rng(seed)
    layers = [rng.normal(0, rows**-0.5, (rows + 1, columns)).astype(np.float32) for rows, columns in pairwise(SIZES)]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    views = np.zeros((0, SIZES[0]), np.float32)
    for step in range(steps):
        if step % -(-steps // ROUNDS) == 0:
            player = (lambda view: activations(layers, view)[-1]) if step else coach
            views = np.concatenate([views, match(player, coach, 300, 500, rng)[0][::7]])
            advice = coach(views).astype(np.float32)
        chosen = rng.integers(len(views), size=BATCH)
        values = activations(layers, views[chosen])
        error = np.clip(values[-1] - advice[chosen], -0.2, 0.2)  # This is the slope of Huber's loss.
        rate = 4e-3 * min(step / 300, 1 - step / steps)
        for layer, mean, square, given in reversed(list(zip(layers, means, squares, values, strict=False))):
            slope = np.vstack([given.T @ error, error.sum(0)])
            error = (error @ layer[:-1].T) * (given > 0)
            mean += 0.1 * (slope - mean)  # These three lines are Adam.
            square += 0.01 * (slope**2 - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-6)
    graph = FunctionalGraph()
    move = activations(layers, graph.add_input("view", ("tables", SIZES[0])), F.relu)[-1]
    save_model(graph.compile(move, name="opponent"), out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40_000, help="0 only measures.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=HOCKEY / "opponent.onnx")
    options = parser.parse_args()
    if options.steps:
        start = time.process_time()
        train(options.steps, options.seed, options.out)
        print(f"Training took {time.process_time() - start:.0f} s of CPU.")
    with Worker(load_model(options.out), "cpu") as worker:

        def network(view: np.ndarray) -> np.ndarray:
            return worker.schedule(view.astype(np.float32)).peek_output().numpy()

        rivals: dict[str, Policy] = {
            "its coach": coach,
            "a mallet that stands in its goal": lambda view: 0 * view[:, :2],
        }
        for name, rival in rivals.items():
            goals = match(network, rival, 200, 3600, np.random.default_rng(1000))[1]
            print(f"Against {name}, in 200 games of a minute: {goals[0]} goals to {goals[1]}.")


if __name__ == "__main__":
    main()
