"""The style network, and writing it as ONNX."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def style_network() -> nn.Sequential:
    def convolution(inputs: int, outputs: int, stride: int = 1, bias: bool = False) -> nn.Conv2d:
        return nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="reflect", bias=bias)

    def stage(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
        return [convolution(inputs, outputs, stride), nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    return nn.Sequential(
        *stage(3, 16, stride=2),
        *stage(16, 32, stride=2),
        *(Residual(*stage(32, 32), *stage(32, 32)[:2]) for _ in range(3)),
        nn.Upsample(scale_factor=2),
        *stage(32, 16),
        nn.Upsample(scale_factor=2),
        convolution(16, 3, bias=True),
        nn.Sigmoid(),
    )


def export(network: nn.Sequential, path: Path, metadata: dict[str, str]) -> None:
    """Write the graph directly: PyTorch's exporters add hundreds of nodes, and the paths of this machine."""
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(operator: str, *inputs: str | np.ndarray | torch.Tensor, **attributes: object) -> str:
        name, names = f"{operator.lower()}{len(nodes)}", []
        for index, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{name}.{index}")
            if not isinstance(value, str):
                array = value if isinstance(value, np.ndarray) else value.detach().numpy()
                weights.append(numpy_helper.from_array(array, names[-1]))
        nodes.append(helper.make_node(operator, names, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def write(module: nn.Module, x: str) -> str:
        if isinstance(module, nn.Sequential):
            y = x
            for child in module:
                y = write(child, y)
            return add("Add", x, y) if isinstance(module, Residual) else y
        if isinstance(module, nn.Conv2d):
            padded = add("Pad", x, np.array([0, 0, 1, 1] * 2, np.int64), mode="reflect")
            return add("Conv", padded, *module.parameters(), strides=module.stride)
        if isinstance(module, nn.InstanceNorm2d):
            return add("InstanceNormalization", x, module.weight, module.bias, epsilon=module.eps)
        if isinstance(module, nn.Upsample):
            scales = np.array([1, 1, 2, 2], np.float32)
            return add("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        return add({nn.ReLU: "Relu", nn.Sigmoid: "Sigmoid"}[type(module)], x)

    write(network, "image")
    nodes[-1].output[0] = "styled"
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, "height", "width"])
    styled = helper.make_tensor_value_info("styled", onnx.TensorProto.FLOAT, [1, 3, "styled_height", "styled_width"])
    graph = helper.make_graph(nodes, path.stem, [image], [styled], weights)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="framefit"
    )
    helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)
