"""What the benchmarks share."""

import argparse
import mmap
from pathlib import Path

import numpy as np
import onnx

from framefit.inference import Worker
from framefit.inference.devices.opengl.finding import find_gpu
from networks import johnson


def parser_with_model(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, help="a 1×3×H×W network, instead of Johnson's with random weights")
    return parser


def chosen_model(options: argparse.Namespace) -> onnx.ModelProto:
    return onnx.load(options.model) if options.model else johnson()


def picture(width: int, height: int) -> np.ndarray:
    return np.random.default_rng(0).random((1, 3, height, width), np.float32)


def result_of(worker: Worker, inputs) -> np.ndarray:
    return worker.schedule(inputs).peek_output().numpy()


def resident_mb() -> float:
    """NaN where there is no /proc."""
    pages = Path("/proc/self/statm")
    return int(pages.read_text().split()[1]) * mmap.PAGESIZE / 1e6 if pages.exists() else np.nan


def session_on_one_thread(proto: onnx.ModelProto):
    """Idle threads of ONNX Runtime's own would spin during our turn."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def on_software() -> bool:
    print(find_gpu().record.renderer)
    return find_gpu().record.is_software
