"""The frozen network whose features define "style" and "content"."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

_BLOCKS = [f"layer{layer}.{block}" for layer in (1, 2, 3) for block in (0, 1)]


class Features:
    """The stem and first six blocks of ResNet-18, with average pooling, which leaves fewer grid marks than max."""

    CONTENT = 4  # The index of the second stage's output.

    def __init__(self) -> None:
        self._weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        self._mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self._deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

    def __call__(self, picture: torch.Tensor, count: int = 7) -> list[torch.Tensor]:
        features = [self._convolve((picture - self._mean) / self._deviation, "conv1", "bn1", 2).relu()]
        x = functional.avg_pool2d(features[0], 3, 2, 1)
        for block in _BLOCKS[: count - 1]:
            shrinks = f"{block}.downsample.0.weight" in self._weights
            y = self._convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu()
            y = self._convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
            x = (y + (self._convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x)).relu()
            features.append(x)
        return features

    def _convolve(self, x: torch.Tensor, convolution: str, norm: str, stride: int) -> torch.Tensor:
        weight = self._weights[f"{convolution}.weight"]
        statistics = (self._weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *statistics)
