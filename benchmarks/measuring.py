"""What the benchmarks share."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx

from framefit.inference.gpu.context import find_gpu
from networks import johnson


def parser_with_model(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, help="a 1×3×H×W network, instead of Johnson's with random weights")
    return parser


def chosen_model(options: argparse.Namespace) -> onnx.ModelProto:
    return onnx.load(options.model) if options.model else johnson()


def picture(width: int, height: int) -> np.ndarray:
    return np.random.default_rng(0).random((1, 3, height, width), np.float32)


def on_software() -> bool:
    print(find_gpu().device.renderer)
    return find_gpu().blocks


def keep_busy(work: Callable[[], object], seconds: float) -> None:
    """A GPU's clock takes a second or two of load to come up."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        work()


def alternate(contenders: Mapping[str, Callable[[], object]], rounds: int, pause: float = 0) -> dict[str, float]:
    """Median seconds. They take turns, so that a change in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(pause)
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}
