"""Train the style network: `python -m framefit.assets.training.style`."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from framefit.assets import MODELS
from framefit.assets.training.features import Features
from framefit.assets.training.network import export, style_network
from framefit.assets.training.pictures import draw_brushwork, photographs, random_crop, scene_frames

CROP = 128
# Much less content, and the subject dissolves; much more, and the style is faint.
CONTENT_WEIGHT = 1.1
COLOR_WEIGHT = 20.0
STEADINESS_WEIGHT = 10.0


def gram(features: torch.Tensor) -> torch.Tensor:
    flat = features.flatten(2)
    return flat @ flat.transpose(1, 2) / flat.shape[2]


def unsteadiness(
    network: torch.nn.Module, content: torch.Tensor, styled: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    """How far the strokes fail to follow a picture that moves a little and is a little noisy. It shows as flicker."""
    shift = tuple(int(pixels) for pixels in rng.integers(-3, 4, 2))
    moved = network(torch.roll(content, shift, (2, 3)) + 0.01 * torch.randn_like(content))
    return (moved - torch.roll(styled, shift, (2, 3)))[..., 12:-12, 12:-12].square().mean()


def train(steps: int, seed: int) -> torch.nn.Sequential:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    features, network = Features(), style_network()
    style = torch.from_numpy(np.array(draw_brushwork(rng), np.float32) / 255).permute(2, 0, 1)[None]
    targets = [gram(layer) for layer in features(style)]
    photos, frames = photographs(), scene_frames()
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    for step in range(steps):
        sources = [(frames, False), (frames, False), (frames, True), (photos, rng.random() < 0.5)]
        crops = [random_crop(group[rng.integers(len(group))], CROP, rng, recolor) for group, recolor in sources]
        content = torch.from_numpy(np.stack(crops))
        styled = network(content)
        found, wanted = features(styled), features(content, Features.CONTENT + 1)[-1]
        losses = {
            "style": sum(
                (gram(x) - t).square().mean() / t.square().mean() for x, t in zip(found, targets, strict=True)
            ),
            "content": CONTENT_WEIGHT * functional.mse_loss(found[Features.CONTENT], wanted) / wanted.var(),
            "color": COLOR_WEIGHT * functional.avg_pool2d(styled - content, 8).square().mean(),
            "steadiness": STEADINESS_WEIGHT * unsteadiness(network, content[:1], styled[:1], rng),
        }
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(step, {name: round(torch.as_tensor(loss).item(), 3) for name, loss in losses.items()}, flush=True)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=MODELS / "brushwork.onnx")
    options = parser.parse_args()
    export(train(options.steps, options.seed), options.out, {"input_range": "0..1", "output_range": "0..1"})


if __name__ == "__main__":
    main()
