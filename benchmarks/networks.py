"""Networks with random weights, which cost what the trained ones do."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def johnson(channels: int = 32, blocks: int = 5) -> onnx.ModelProto:
    """The style network of Johnson, Alahi and Fei-Fei (2016), with dynamic height and width."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(operator: str, x: str, *rest: str | np.ndarray, **attributes: object) -> str:
        name = f"{operator.lower()}{len(nodes)}"
        names = [each if isinstance(each, str) else f"{name}.{index}" for index, each in enumerate(rest)]
        weights.extend(numpy_helper.from_array(a, n) for a, n in zip(rest, names, strict=True) if a is not n)
        nodes.append(helper.make_node(operator, [x, *names], [name], name, **attributes))
        return name

    def noise(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, dtype=np.float32)

    def convolve(x: str, inputs: int, outputs: int, size: int, stride: int = 1) -> str:
        x = add("Pad", x, np.array([0, 0, size // 2, size // 2] * 2, np.int64), mode="reflect")
        return add(
            "Conv", x, noise(outputs, inputs, size, size) / (size * inputs**0.5), noise(outputs), strides=[stride] * 2
        )

    def normalized(x: str, inputs: int, outputs: int, size: int, stride: int = 1) -> str:
        return add(
            "InstanceNormalization", convolve(x, inputs, outputs, size, stride), 1 + noise(outputs) / 4, noise(outputs)
        )

    x, wide = "x", 4 * channels
    for stage in (3, channels, 9, 1), (channels, 2 * channels, 3, 2), (2 * channels, wide, 3, 2):
        x = add("Relu", normalized(x, *stage))
    for _ in range(blocks):
        x = add("Add", x, normalized(add("Relu", normalized(x, wide, wide, 3)), wide, wide, 3))
    for width in wide, wide // 2:
        twice = np.array([1, 1, 2, 2], np.float32)
        x = add("Resize", x, "", twice, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        x = add("Relu", normalized(x, width, width // 2, 3))
    convolve(x, channels, 3, 9)
    nodes[-1].output[0] = "y"
    image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, "height", "width"])
    graph = helper.make_graph(nodes, "johnson", [image], [onnx.ValueInfoProto(name="y")], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
