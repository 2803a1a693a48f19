"""Small dense networks, array to array, on each backend and beside ONNX Runtime."""

import argparse
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
import onnx.parser

from framefit.inference import Worker, load_model
from framefit.inference.measuring.timing import alternate
from measuring import result_of, session_on_one_thread

BACKENDS = {"GPU": ("gpu", None), "CPU": ("cpu", None), "CPU on NumPy": ("cpu", ())}


def policy(widths: list[int]) -> onnx.ModelProto:
    """A tanh follows each layer but the last, which has a softmax."""
    layers = [f"h{i} = Gemm(x{i}, w{i}) x{i + 1} = Tanh(h{i})" for i in range(len(widths) - 1)]
    body = " ".join(layers).rpartition(f"x{len(layers)}")[0] + f"y = Softmax(h{len(layers) - 1})"
    signature = f"(float[N,{widths[0]}] x0) => (float[N,{widths[-1]}] y)"
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> policy {signature} {{ {body} }}')
    for index, shape in enumerate(pairwise(widths)):
        weights = np.random.default_rng(index).normal(0, 0.2, shape).astype("f4")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{index}"))
    return proto


def race(widths: list[int], batch: int) -> None:
    proto, x = policy(widths), np.random.default_rng(0).normal(0, 1, (batch, widths[0])).astype("f4")
    session = session_on_one_thread(proto)
    contenders = {"ONNX Runtime": lambda: session.run(None, {"x0": x})[0]}
    with ExitStack() as stack:
        for name, (backend, providers) in BACKENDS.items():
            worker = stack.enter_context(Worker(load_model(proto), backend, providers=providers))
            contenders[name] = partial(result_of, worker, x)
            np.testing.assert_allclose(contenders[name](), contenders["ONNX Runtime"](), atol=1e-5)
        # Each turn is many runs, as a game's are.
        seconds = alternate({name: lambda run=run: [run() for _ in range(50)] for name, run in contenders.items()}, 9)
    times = ", ".join(f"{name} {each / 50 * 1e6:.0f} µs" for name, each in seconds.items())
    print(f"{'-'.join(map(str, widths))}, batch {batch}: {times}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=[12, 64, 4])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    given = parser.parse_args()
    for rows in given.batches:
        race(given.widths, rows)
