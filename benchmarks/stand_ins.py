"""Tiny models with the inputs and outputs of a lens's. To them, any bright picture shows a face and a person."""

from pathlib import Path

import numpy as np

from framefit.inference import FunctionalGraph, save_model
from framefit.inference import functional as F

_ANCHORS, _MIDDLE_ANCHOR, _MESH_SIDE = 896, 2 * (8 * 16 + 8), 192


def write_stand_ins(folder: Path) -> None:
    """A tracker that is given this folder as its `models` downloads nothing."""
    offsets = np.zeros((1, _ANCHORS, 16), np.float32)
    offsets[..., 2:8] = 48, 48, -12, -8, 12, -8  # The box's size, and the eyes.
    others = np.where(np.arange(_ANCHORS) == _MIDDLE_ANCHOR, 0, -20).astype(np.float32).reshape(1, -1, 1)
    graph = FunctionalGraph()
    light = graph.add_input("picture", (1, 128, 128, 3))[:, 64, 64, :1]
    _save(graph, folder, "face_detection_short_range", light * 0 + offsets, 8 * light + 4 + others)

    # They fill two thirds of the crop and the eyes are level, so the next crop is the same.
    points = np.random.default_rng(0).uniform(_MESH_SIDE / 6, _MESH_SIDE * 5 / 6, (468, 3)).astype(np.float32)
    points[[33, 263, 234, 454], :2] = (64, 80), (128, 80), (32, 32), (160, 160)
    graph = FunctionalGraph()
    light = graph.add_input("picture", (1, _MESH_SIDE, _MESH_SIDE, 3))[:, 96, 96, :1]
    _save(graph, folder, "face_landmark", light * 0 + points.reshape(1, -1), light - 0.25)

    graph = FunctionalGraph()
    _save(graph, folder, "selfie_segmentation_landscape", F.sqrt(graph.add_input("picture", (1, 18, 32, 3))[..., :1]))


def _save(graph: FunctionalGraph, folder: Path, name: str, *outputs) -> None:
    """A file's format is told by what it holds, so ONNX can go by these names."""
    save_model(graph.compile(*outputs), folder / "model.onnx")
    (folder / "model.onnx").rename(folder / f"{name}.tflite")
