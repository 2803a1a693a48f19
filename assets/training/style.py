"""Train a style network: `python -m framefit.assets.training.style NAME`."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from framefit.assets import MODELS
from framefit.assets.training import pictures
from framefit.assets.training.features import Features
from framefit.assets.training.frames import island_frames
from framefit.assets.training.network import Port, export, load_weights, style_network
from framefit.assets.training.pictures import photographs, random_crop

IMAGE: Port = "image", [1, 3, "height", "width"]
STYLED: Port = "styled", [1, 3, "styled_height", "styled_width"]
CROP = 128
COLOR_WEIGHT = 20.0
STEADINESS_WEIGHT = 10.0


def on_paper(content: torch.Tensor) -> torch.Tensor:
    brightness = (content * torch.tensor([0.35, 0.5, 0.15]).view(3, 1, 1)).sum(1, keepdim=True)
    ink, paper = (torch.tensor(color).view(3, 1, 1) / 255 for color in (pictures.INK, pictures.PAPER))
    return torch.lerp(ink, paper, (1.15 * brightness**0.7).clamp(max=1))


@dataclass(frozen=True)
class Style:
    draw: Callable[[np.random.Generator], Image.Image]
    steps: int
    content_weight: float  # With much less, the subject dissolves; with much more, the style is faint.
    starts_from: str | None = None
    colors: Callable[[torch.Tensor], torch.Tensor] = torch.clone  # What the result should be, seen from afar.
    grain_weight: float = 0.0


STYLES = {
    "brushwork": Style(pictures.draw_brushwork, 7000, 1.1),
    "glass": Style(pictures.draw_glass, 2500, 0.9, "brushwork", grain_weight=2.0),
    "ink": Style(pictures.draw_ink, 2000, 1.1, "brushwork", on_paper),
}


def gram(features: torch.Tensor) -> torch.Tensor:
    flat = features.flatten(2)
    return flat @ flat.transpose(1, 2) / flat.shape[2]


def grain(styled: torch.Tensor) -> torch.Tensor:
    """Ripples from pixel to pixel, which the features cannot see. The root spares real edges."""
    return sum((styled.diff(n=2, dim=axis).abs() + 1e-3).sqrt().mean() for axis in (2, 3))


def unsteadiness(
    network: torch.nn.Module, content: torch.Tensor, styled: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    """How far the strokes fail to follow a picture that moves a little and is a little noisy. It shows as flicker."""
    shift = tuple(int(pixels) for pixels in rng.integers(-3, 4, 2))
    moved = network(torch.roll(content, shift, (2, 3)) + 0.01 * torch.randn_like(content))
    return (moved - torch.roll(styled, shift, (2, 3)))[..., 12:-12, 12:-12].square().mean()


def train(style: Style, steps: int, seed: int, out: Path) -> None:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    features, network = Features(), style_network()
    if style.starts_from:
        load_weights(network, MODELS / f"{style.starts_from}.onnx")
    example = torch.from_numpy(np.array(style.draw(rng), np.float32) / 255).permute(2, 0, 1)[None]
    targets = [gram(layer) for layer in features(example)]
    photos, frames = photographs(), island_frames()
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    for step in range(1, steps + 1):
        sources = [(frames, False), (frames, False), (frames, True), (photos, rng.random() < 0.5)]
        crops = [random_crop(group[rng.integers(len(group))], CROP, rng, recolor) for group, recolor in sources]
        content = torch.from_numpy(np.stack(crops))
        styled = network(content)
        found, wanted = features(styled), features(content, Features.CONTENT + 1)[-1]
        losses = {
            "style": sum(
                (gram(x) - t).square().mean() / t.square().mean() for x, t in zip(found, targets, strict=True)
            ),
            "content": style.content_weight * functional.mse_loss(found[Features.CONTENT], wanted) / wanted.var(),
            "color": COLOR_WEIGHT * functional.avg_pool2d(styled - style.colors(content), 8).square().mean(),
            "grain": style.grain_weight * grain(styled),
            "steadiness": STEADINESS_WEIGHT * unsteadiness(network, content[:1], styled[:1], rng),
        }
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0 or step == steps:
            print(step, {name: round(torch.as_tensor(loss).item(), 3) for name, loss in losses.items()}, flush=True)
            export(network, out, IMAGE, STYLED, {"input_range": "0..1", "output_range": "0..1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=STYLES)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    style = STYLES[options.name]
    train(style, options.steps or style.steps, options.seed, options.out or MODELS / f"{options.name}.onnx")


if __name__ == "__main__":
    main()
