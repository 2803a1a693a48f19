"""What the benchmarks share."""

import argparse
from pathlib import Path

import numpy as np
import onnx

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


def on_software() -> bool:
    print(find_gpu().record.renderer)
    return find_gpu().record.is_software
