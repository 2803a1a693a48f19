"""The CPU backend beside ONNX Runtime used directly, at 256×256. Then the longest frames of a game that uses it."""

import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import onnxruntime

from framefit.engine import App, Budget, InputPlaceholder, MLComponent, ModelState
from framefit.inference import Model, Worker, load_model
from framefit.inference.measuring.timing import alternate
from measuring import chosen_model, parser_with_model, picture, result_of

RUNTIMES = {"on ONNX Runtime": None, "on NumPy": ()}


def race(model: Model, session: onnxruntime.InferenceSession, image: np.ndarray) -> None:
    contenders = {"directly": lambda: session.run(None, {model.inputs[0].name: image})[0]}
    with ExitStack() as stack:
        for name, providers in RUNTIMES.items():
            contenders[name] = partial(result_of, stack.enter_context(Worker(model, "cpu", providers=providers)), image)
        results = {name: work() for name, work in contenders.items()}
        # ONNX Runtime and BLAS keep their threads spinning for a while after a run, which would slow the next.
        seconds = alternate(contenders, rounds=7, pause=0.3)
    for name, each in seconds.items():
        error = np.linalg.norm(results[name] - results["directly"]) / np.linalg.norm(results["directly"])
        print(f"{name:16}{each * 1e3:7.1f} ms, {each / seconds['directly']:.2f}×, relative error {error:.0e}")


def play(name: str, model: Model, image: np.ndarray) -> None:
    """A frame's time runs from one frame's end to the next's, so it has any wait for the GIL in it."""
    with App("headless", (64, 64)) as app:

        def frame() -> float:
            start = time.perf_counter()
            time.sleep(0.004)
            app.step()
            return 1e3 * (time.perf_counter() - start - 0.004)

        app.run(5)
        given = InputPlaceholder(tensor_shape=image.shape)
        settings = {"budget": Budget(ms=2), "backend": "cpu", "providers": RUNTIMES[name], "auto_run": True}
        ml = app.scene.create_object().add_component(MLComponent(model, placeholders=[given], **settings))
        loading = [frame()]
        while ml.state is ModelState.LOADING:
            loading.append(frame())
        running = [frame() for _ in range(400)]
        assert ml.error is None and ml.output_frame is not None
    longest = f"{max(loading):.1f} ms while loading, and {max(running):.1f} ms while running"
    print(f"{name:16}the longest frame takes {longest} (p99 {np.percentile(running, 99):.1f})")


def main() -> None:
    proto, image = chosen_model(parser_with_model(__doc__).parse_args()), picture(256, 256)
    model = load_model(proto)
    race(model, onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"]), image)
    for name in RUNTIMES:
        play(name, model, image)


if __name__ == "__main__":
    main()
