"""Networks with random weights, which cost what the trained ones do. They are spelled as exporters spell them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class _Network:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: object) -> str:
        name = f"{operator.lower()}{len(self._nodes)}"
        names = [each if isinstance(each, str) else f"{name}.{index}" for index, each in enumerate(inputs)]
        self._weights += (
            numpy_helper.from_array(np.asarray(a), n) for a, n in zip(inputs, names, strict=True) if a is not n
        )
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def noise(self, *shape: int) -> np.ndarray:
        return self._rng.standard_normal(shape, dtype=np.float32)

    def normalized_convolution(
        self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
    ) -> str:
        weights = self.noise(outputs, inputs // groups, size, size) / (size * (inputs // groups) ** 0.5)
        x = self.add("Conv", x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        gain, bias, mean, spread = self.noise(4, outputs) / 8
        return self.add("BatchNormalization", x, 1 + gain, bias, mean, np.exp(spread))

    def classifier(self, x: str, channels: int) -> None:
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        self.add("Gemm", x, self.noise(1000, channels) / channels**0.5, self.noise(1000), transB=1)

    def model(self, name: str, shape: list[int | str], kind: int = onnx.TensorProto.FLOAT) -> onnx.ModelProto:
        self._nodes[-1].output[0] = "y"
        given, made = helper.make_tensor_value_info("x", kind, shape), onnx.ValueInfoProto(name="y")
        graph = helper.make_graph(self._nodes, name, [given], [made], self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def johnson(channels: int = 32, blocks: int = 5) -> onnx.ModelProto:
    """The style network of Johnson, Alahi and Fei-Fei (2016), with dynamic height and width."""
    network = _Network()
    add, noise = network.add, network.noise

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
    return network.model("johnson", [1, 3, "height", "width"])


def mobilenet_v2() -> onnx.ModelProto:
    """Sandler and others (2018)."""
    network = _Network()
    convolve = network.normalized_convolution

    def clipped(x: str) -> str:
        return network.add("Clip", x, np.float32(0), np.float32(6))

    x, channels = clipped(convolve("x", 3, 32, 3, 2)), 32
    for outputs, repeats, stride in (
        (16, 1, 1),
        (24, 2, 2),
        (32, 3, 2),
        (64, 4, 2),
        (96, 3, 1),
        (160, 3, 2),
        (320, 1, 1),
    ):
        for repeat in range(repeats):
            wide = channels if outputs == 16 else 6 * channels
            y = x if wide == channels else clipped(convolve(x, channels, wide, 1))
            y = convolve(clipped(convolve(y, wide, wide, 3, 1 if repeat else stride, wide)), wide, outputs, 1)
            x, channels = network.add("Add", x, y) if repeat else y, outputs
    network.classifier(clipped(convolve(x, channels, 1280, 1)), 1280)
    return network.model("mobilenet_v2", [1, 3, 224, 224])


def resnet_18() -> onnx.ModelProto:
    """He and others (2016)."""
    network = _Network()
    add, convolve = network.add, network.normalized_convolution
    x, channels = add("Relu", convolve("x", 3, 64, 7, 2)), 64
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // channels
        y = convolve(add("Relu", convolve(x, channels, outputs, 3, stride)), outputs, outputs, 3)
        x, channels = add("Relu", add("Add", y, x if stride == 1 else convolve(x, channels, outputs, 1, 2))), outputs
    network.classifier(x, channels)
    return network.model("resnet_18", [1, 3, 224, 224])


def minilm(tokens: int = 128, width: int = 384, layers: int = 6, words: int = 30_522) -> onnx.ModelProto:
    """The encoder of Wang and others (2020), from token numbers, with its norms and GELU spelled out."""
    network, heads = _Network(), width // 32
    add, noise = network.add, network.noise

    def linear(x: str, inputs: int, outputs: int) -> str:
        return add("Add", noise(outputs) / 8, add("MatMul", x, noise(inputs, outputs) / inputs**0.5))

    def norm(x: str) -> str:
        x = add("Sub", x, add("ReduceMean", x, axes=[-1]))
        variance = add("ReduceMean", add("Pow", x, np.float32(2)), axes=[-1])
        x = add("Div", x, add("Sqrt", add("Add", variance, np.float32(1e-12))))
        return add("Add", add("Mul", x, 1 + noise(width) / 8), noise(width) / 8)

    def by_head(x: str, order: list[int]) -> str:
        return add("Transpose", add("Reshape", linear(x, width, width), np.array([1, tokens, heads, 32])), perm=order)

    x = norm(add("Add", add("Gather", noise(words, width), "x"), noise(1, tokens, width)))
    for _ in range(layers):
        scores = add("Div", add("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1])), np.float32(32**0.5))
        mixed = add("MatMul", add("Softmax", scores, axis=-1), by_head(x, [0, 2, 1, 3]))
        mixed = add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([1, tokens, width]))
        x = norm(add("Add", linear(mixed, width, width), x))
        y = linear(x, width, 4 * width)
        gate = add("Add", add("Erf", add("Div", y, np.float32(2**0.5))), np.float32(1))
        x = norm(add("Add", linear(add("Mul", add("Mul", y, gate), np.float32(0.5)), 4 * width, width), x))
    return network.model("minilm", [1, tokens], onnx.TensorProto.INT64)
