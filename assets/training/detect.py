"""Train the detector, and measure it: `python -m framefit.assets.training.detect`."""

import argparse
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from framefit.assets import MODELS
from framefit.assets.training.frames import Rows, detection_rates, harbor_frames
from framefit.assets.training.network import Port, detector_network, export
from framefit.demos.detect import CELL, CENTERS, SIZE
from framefit.demos.harbor import KINDS

IMAGE: Port = "image", [1, 3, SIZE[1], SIZE[0]]
CELLS: Port = "cells", [1, 4 + len(KINDS), SIZE[1] // CELL, SIZE[0] // CELL]
BATCH = 8


def targets(boxes: Rows) -> NDArray[np.float32]:
    """For each cell: the distances to the sides of its box, that box's kind, and how central the cell is."""
    cells = np.zeros((len(CENTERS), 6), np.float32)
    for box in boxes[boxes[:, 5] > 0.3]:
        sides = np.hstack([CENTERS - box[:2], box[2:4] - CENTERS])
        reach = np.maximum((box[2:4] - box[:2]) * 0.3, CELL)
        centrality = 1 - np.abs((CENTERS - (box[:2] + box[2:4]) / 2) / reach).max(axis=1)
        mine = centrality > cells[:, 5]
        cells[mine] = np.column_stack([sides, np.full(len(sides), box[4]), centrality])[mine]
    return cells


def loss_of(grid: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Generalised overlap for the boxes. A score is trained to be its box's overlap, so that NMS keeps the best."""
    cells, has_box = grid.flatten(2).transpose(1, 2), wanted[..., 5] > 0
    found, true, kinds = CELL * cells[has_box][:, :4], wanted[has_box][:, :4], wanted[has_box][:, 4].long()

    def area(sides: torch.Tensor) -> torch.Tensor:
        return (sides[:, :2] + sides[:, 2:]).clamp(min=0.01).prod(1)

    shared = area(torch.minimum(found, true))
    either = area(found) + area(true) - shared
    overlap = shared / either
    box_loss = 2 - overlap - either / area(torch.maximum(found, true)) + 0.02 * (found - true).abs().mean(1)
    scores, goal = cells[..., 4:], torch.zeros_like(cells[..., 4:])
    goal[has_box] = functional.one_hot(kinds, len(KINDS)) * overlap.detach()[:, None]
    errors = functional.binary_cross_entropy_with_logits(scores, goal, reduction="none")
    return 2 * box_loss.mean() + (errors * (scores.sigmoid() - goal).square()).sum() / len(true)


def train(steps: int, seed: int, out: Path) -> None:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    examples = [(picture, targets(boxes)) for picture, boxes in harbor_frames(4000, SIZE, seed)]
    network = detector_network(len(KINDS)).to(memory_format=torch.channels_last)
    network[-1].bias.data = torch.tensor([1.5] * 4 + [-4.0] * len(KINDS))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, steps, pct_start=0.1)
    for step in range(1, steps + 1):
        chosen = [examples[index] for index in rng.integers(len(examples), size=BATCH)]
        pictures, wanted = (torch.from_numpy(np.stack(part)) for part in zip(*chosen, strict=True))
        loss = loss_of(network(pictures.permute(0, 3, 1, 2) / 255), wanted)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        schedule.step()
        if step % 200 == 0 or step == steps:
            print(step, round(loss.item(), 3), flush=True)
            export(network, out, IMAGE, CELLS, {"input_range": "0..1", "labels": ",".join(KINDS)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000, help="0 only measures.")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.steps:
        train(options.steps, options.seed, MODELS / "harbor.onnx")
    for size in (864, 486), (640, 640), (400, 800), (1260, 420):
        recall, precision = detection_rates(size, 100, seed=1000)
        print(f"{size[0]}×{size[1]}: recall {recall:.1%}, precision {precision:.1%}")


if __name__ == "__main__":
    main()
