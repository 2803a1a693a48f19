"""The networks, and writing them as ONNX."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

Port = tuple[str, list[int | str]]  # A name and a shape.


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


def _stage(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def digit_network() -> nn.Sequential:
    """From 28×28 to a score for each digit."""
    stages = _stage(1, 16), _stage(16, 32, 2), _stage(32, 32), _stage(32, 64, 2), _stage(64, 64, 2)
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(64 * 4 * 4, 10))


def detector_network(kinds: int) -> nn.Sequential:
    """For each cell of 8×8 pixels, the four sides of a box and a score for each kind."""
    return nn.Sequential(
        _stage(3, 16, 2),
        _stage(16, 24, 2),
        _stage(24, 40, 2),
        *(Residual(_stage(40, 40, dilation=dilation)) for dilation in (1, 2, 3, 1)),
        nn.Conv2d(40, 4 + kinds, 1),
    )


def load_weights(network: nn.Sequential, path: Path) -> None:
    """From a file that `export` wrote."""
    graph = onnx.load(path).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    learned = [node for node in graph.node if node.op_type in ("Conv", "InstanceNormalization")]
    for parameter, name in zip(network.parameters(), (n for node in learned for n in node.input[1:]), strict=True):
        parameter.data = torch.tensor(stored[name])


def export(network: nn.Sequential, path: Path, source: Port, result: Port, metadata: dict[str, str]) -> None:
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
        if isinstance(module, nn.Conv2d) and module.padding_mode == "reflect":
            padded = add("Pad", x, np.array([0, 0, 1, 1] * 2, np.int64), mode="reflect")
            return add("Conv", padded, *module.parameters(), strides=module.stride)
        if isinstance(module, nn.Conv2d):
            spacing = {"strides": module.stride, "pads": module.padding * 2, "dilations": module.dilation}
            return add("Conv", x, *module.parameters(), **spacing)
        if isinstance(module, nn.BatchNorm2d):
            statistics = module.running_mean, module.running_var
            return add("BatchNormalization", x, *module.parameters(), *statistics, epsilon=module.eps)
        if isinstance(module, nn.Linear):
            return add("Gemm", x, *module.parameters(), transB=1)
        if isinstance(module, nn.InstanceNorm2d):
            return add("InstanceNormalization", x, module.weight, module.bias, epsilon=module.eps)
        if isinstance(module, nn.Upsample):
            scales = np.array([1, 1, 2, 2], np.float32)
            return add("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        return add(
            {nn.ReLU: "Relu", nn.Sigmoid: "Sigmoid", nn.Flatten: "Flatten", nn.Softmax: "Softmax"}[type(module)], x
        )

    write(network, source[0])
    nodes[-1].output[0] = result[0]
    first, last = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in (source, result)
    )
    graph = helper.make_graph(nodes, path.stem, [first], [last], weights)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="framefit"
    )
    helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)
