"""One model, texture in and texture out, run three ways: whole, some layers a frame, and on a millisecond budget."""

from pathlib import Path

import numpy as np

from framefit.engine import (
    App,
    Budget,
    FrameTiming,
    InputPlaceholder,
    MLComponent,
    OutputMode,
    OutputPlaceholder,
    RenderTarget,
)
from measuring import chosen_model, on_software, parser_with_model


def measure(app: App, ml: MLComponent, budget: Budget | None, frames: int) -> tuple[np.ndarray, int]:
    """Each frame's milliseconds after one learning run, and how many results came."""
    ml.cancel()
    ml.budget, before = budget, ml.output_frame
    ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.NONE)
    while ml.output_frame == before:
        app.run(1)
    app.run(frames + 8)  # Device times come a few frames late.
    records = app.profiler.recent(frames + 8)[:frames]
    return np.array([(each.inference_ms, each.work_ms) for each in records]).T, sum(
        each.runs_finished for each in records
    )


def plot(results: dict[str, tuple[np.ndarray, int]], budget_ms: float, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3.3), dpi=100, layout="constrained")
    figure.suptitle(title, fontsize=11)
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (name, ((_, work), _)), color in zip(
        panels, results.items(), ("#d1495b", "#edae49", "#00798c"), strict=True
    ):
        axes.stairs(work[:90], fill=True, color=color)
        axes.axhline(1000 / 60, color="#333", linewidth=1, linestyle="--")
        axes.set(title=f"{name}: p95 {np.percentile(work, 95):.1f} ms", xlabel="frame", yscale="log", xlim=(0, 90))
        axes.spines[["top", "right"]].set_visible(False)
    ticks = [1, budget_ms, 16.7, 50, 200]
    panels[0].set(ylabel="work in the frame, ms (log scale)", ylim=(0.5, None))
    panels[0].set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    panels[2].text(89, 18, "60 frames a second", horizontalalignment="right", fontsize=9)
    figure.savefig(path)


def main() -> None:
    parser = parser_with_model(__doc__)
    parser.add_argument("--ms", type=float, default=5)
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--plot", type=Path, help="write a picture of the frame times")
    options = parser.parse_args()
    size = (192, 192) if on_software() else (1280, 720)

    with App("headless", (64, 64)) as app:
        source, target = InputPlaceholder(shape=(*size, 3)), RenderTarget(size)
        source.texture = target.texture
        placeholders = [source, OutputPlaceholder(mode=OutputMode.TEXTURE)]
        ml = app.scene.create_object().add_component(
            MLComponent(chosen_model(options), placeholders=placeholders, backend="gpu")
        )
        ml.wait_on_loading()
        # The budget goes first, so that it has learned from one run and no more.
        budgeted = measure(app, ml, Budget(ms=options.ms), options.frames)
        results = {
            "Whole": measure(app, ml, None, 90),
            f"Budget(layers={options.layers})": measure(app, ml, Budget(layers=options.layers), options.frames),
            f"Budget(ms={options.ms:g})": budgeted,
        }
        renderer = app.profiler.report()["renderer"]

    for name, (both, finished) in results.items():
        print(f"{name}: {finished} results in {both.shape[1]} frames")
        for what, times in zip(("model", "frame"), both, strict=True):
            figures = {"mean": times.mean(), **{f"p{p}": np.percentile(times, p) for p in (95, 99)}, "max": times.max()}
            print(
                f"  {what}: " + ", ".join(f"{key} {ms:.2f} ms ({ms / options.ms:.2f}×)" for key, ms in figures.items())
            )
    if options.plot:
        plot(results, options.ms, f"Johnson style network at {size[0]}×{size[1]} on {renderer}", options.plot)


if __name__ == "__main__":
    main()
