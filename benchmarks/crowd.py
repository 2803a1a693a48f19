"""What a crowd of ML components costs a frame on one budget, and the weights that ten hold on one model."""

import time
from functools import partial

import numpy as np

from framefit.engine import App, Budget, InputPlaceholder, MLComponent
from framefit.inference import FunctionalGraph, Model, load_model
from framefit.inference import functional as F
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.devices.opengl.weights import Weights
from measuring import on_software
from networks import johnson

BUDGET_MS, FRAMES = 4, 400


def brain(layers: int) -> Model:
    graph, rng = FunctionalGraph(), np.random.default_rng(0)
    x = graph.add_input("senses", (1, 64))
    for _ in range(layers):
        x = F.tanh(x @ rng.normal(size=(64, 64)).astype(np.float32))
    return graph.compile(x)


def add(app: App, model: Model, **settings) -> MLComponent:
    ml = app.scene.create_object().add_component(MLComponent(model, **settings))
    ml.wait_on_loading()
    return ml


def frame_times(app: App) -> np.ndarray:
    app.run(50)
    moments = [time.perf_counter()]
    for _ in range(FRAMES):
        app.step()
        moments.append(time.perf_counter())
    return 1000 * np.diff(moments)


def main() -> None:
    on_software()
    for layers, count in (1, 10), (1, 100), (8, 100):
        with App("headless", (32, 32), fps=0) as app:
            empty, model, results = np.median(frame_times(app)), brain(layers), []
            app.ml_budget = Budget(ms=BUDGET_MS)
            for index in range(count):
                add(app, model, auto_run=True).on_running_finished = partial(results.append, index)
            middle, high = np.percentile(frame_times(app) - empty, (50, 95))
        print(
            f"{count} components of {layers} layer(s) on {BUDGET_MS} ms: they add {middle:.2f} ms to a frame, and "
            f"{high:.2f} ms at p95, which is {high / BUDGET_MS:.2f} budgets. "
            f"{len(results) / (FRAMES + 50):.1f} results a frame, and the least served has "
            f"{np.bincount(results, minlength=count).min() * count / len(results):.2f} of an even share"
        )
    with App("headless", (32, 32)) as app:
        weights, model, held = find_gpu().service(Weights), load_model(johnson()), []
        before = weights.bytes
        for _ in range(10):
            add(app, model, placeholders=[InputPlaceholder(shape=(64, 64, 3))])
            held.append(weights.bytes - before)
    print(f"Ten components on one model hold {held[-1] / held[0]:.2f}× the {held[0] / 2**20:.1f} MiB of weights of one")


if __name__ == "__main__":
    main()
