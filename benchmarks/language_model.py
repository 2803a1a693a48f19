"""Greedy tokens from a language model with a cache, beside ONNX Runtime.

It takes a decoder as PyTorch exports it: `optimum-cli export onnx --model distilbert/distilgpt2 FOLDER`.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import moderngl
import numpy as np
import onnxruntime

from framefit.inference import Model, Worker, load_model, quantize_weights
from measuring import on_software, resident_mb

PROMPT = [464, 1657, 2156, 28356, 531]  # "The light house keeper said", to GPT-2.
FRAME_SECONDS = 1 / 60

# From a token's inputs and the cache so far, to the scores of the next token and the new cache.
Step = Callable[[dict], tuple[np.ndarray, list]]


def feeds(model: Model, token: int, past: int) -> dict:
    """The inputs of one token, with an empty cache."""
    given = {"input_ids": [[token]], "attention_mask": [[1] * (past + 1)], "position_ids": [[past]]}
    return {
        info.name: np.array(given[info.name], info.dtype)
        if info.name in given
        else np.zeros((1, info.shape[1], past, info.shape[3]), info.dtype)
        for info in model.inputs
    }


def generate(model: Model, step: Step, count: int, after_each: Callable[[], None] = lambda: None) -> tuple[list, float]:
    """The new tokens, and the median seconds that one took."""
    tokens, seconds, inputs = list(PROMPT), [], feeds(model, 0, 0)
    caches = [name for name in inputs if name.startswith("past")]
    for past in range(len(PROMPT) + count - 1):
        inputs |= {name: x for name, x in feeds(model, tokens[past], past).items() if name not in caches}
        start = time.perf_counter()
        scores, cache = step(inputs)
        seconds.append(time.perf_counter() - start)
        inputs |= zip(caches, cache, strict=True)
        if past + 1 == len(tokens):
            tokens.append(int(scores.argmax()))
        after_each()
    return tokens[len(PROMPT) :], float(np.median(seconds))


def native(path: Path) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads would slow the next runs.
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def step(inputs: dict) -> tuple[np.ndarray, list]:
        scores, *cache = session.run(None, inputs)
        return scores, cache

    return step


def whole(worker: Worker) -> Step:
    def step(inputs: dict) -> tuple[np.ndarray, list]:
        worker.schedule(inputs)
        return worker.peek_output().numpy(), [worker.peek_output(each.name) for each in worker.model.outputs[1:]]

    return step


def budgeted(worker: Worker, ms: float, frames: list[float]) -> Step:
    """Starting a run and reading its scores come out of the budget. `frames` gains what each frame cost."""

    def step(inputs: dict) -> tuple[np.ndarray, list]:
        start, run, reading = time.perf_counter(), worker.start_manual_schedule(inputs), None
        while True:
            if reading is None and run.advance(ms=max(0.1, ms - 1000 * (time.perf_counter() - start))):
                reading = worker.peek_output().readback_async()
            scores = reading.result() if reading is not None and reading.done() else None
            frames.append(1000 * (time.perf_counter() - start))
            time.sleep(max(0, start + FRAME_SECONDS - time.perf_counter()))
            if scores is not None:
                return scores, [worker.peek_output(each.name) for each in worker.model.outputs[1:]]
            start = time.perf_counter()

    return step


def count_device_work() -> Counter:
    made: Counter = Counter()
    for name in ("buffer", "texture", "compute_shader"):
        real = getattr(moderngl.Context, name)
        setattr(moderngl.Context, name, lambda *a, real=real, name=name, **k: made.update([name]) or real(*a, **k))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the exported model.onnx")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--room", type=int, default=255, help="the longest cache to prepare for")
    parser.add_argument("--ms", type=float, default=5, help="the budget of a frame, or 0 to leave that part out")
    parser.add_argument("--weights", choices=("float16", "uint8"), help="store framefit's weights so")
    options = parser.parse_args()
    on_software()
    model, made, history = load_model(options.model), count_device_work(), []
    with Worker(quantize_weights(model, options.weights) if options.weights else model, "gpu") as worker:
        worker.prepare_for_input({name: x.shape for name, x in feeds(model, 0, options.room).items()}, up_to=True)
        expected, theirs = generate(model, native(options.model), options.tokens)
        tokens, ours = generate(
            model, whole(worker), options.tokens, lambda: history.append((made.total(), resident_mb()))
        )
        same = int(np.cumprod(np.equal(tokens, expected)).sum())
        print(f"ONNX Runtime, two threads: {1 / theirs:.1f} tokens a second")
        print(f"framefit, whole: {1 / ours:.1f} tokens a second, in {ours / theirs:.2f} times the time")
        print(f"The first {same} of {options.tokens} tokens are the same")
        print(f"Compiles and allocations after the first token: {history[-1][0] - history[0][0]}")
        print(f"Memory from the second token to the last: {history[-1][1] - history[1][1]:+.1f} MB")
        if options.ms:
            frames: list[float] = []
            sliced, seconds = generate(model, budgeted(worker, options.ms, frames), options.tokens)
            shares = ", ".join(f"p{p} {np.percentile(frames, p) / options.ms:.2f}" for p in (50, 95, 99))
            print(f"framefit, {options.ms:g} ms of each frame at 60 Hz: {1 / seconds:.1f} tokens a second")
            print(f"A frame's cost in budgets: {shares}. The tokens are {'the same' if sliced == tokens else 'others'}")
    sys.exit(tokens != expected and not options.weights)


if __name__ == "__main__":
    main()
