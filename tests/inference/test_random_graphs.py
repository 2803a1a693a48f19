"""Small random graphs of awkward sizes, on the GPU fused and unfused and on the CPU, against ONNX Runtime."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framefit.inference.compiler import fusion
from framefit.inference.gpu.device import DeviceKind
from support import assert_same, floats, ints, make_proto, normal, oracle, run_model


class Graph:
    """Grows a node at a time. Every value has rank 4, and ONNX Runtime says what shape it has."""

    def __init__(self, random):
        self.random = random
        self.feeds = {"x": normal(random.choice([1, 1, 2]), *(random.choice([1, 2, 3, 4, 5, 8, 9]) for _ in range(3)))}
        self.shapes, self.nodes, self.constants = {"x": self.feeds["x"].shape}, [], {}

    def constant(self, array):
        self.constants[f"k{len(self.constants)}"] = array
        return f"k{len(self.constants) - 1}"

    def noise(self, *shape):
        return self.constant(normal(*shape, seed=len(self.constants)) / 2)

    def grow(self):
        x = self.random.choice(list(self.shapes)[-2:])
        step = self.random.choice(
            [getattr(self, name) for name in sorted(vars(Graph)) if name.startswith("by_")] + [self.by_convolving] * 3
        )
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {step(x, self.shapes[x])}")
        self.shapes[name] = oracle(self.proto([name]), self.feeds)[0].shape

    def proto(self, outputs):
        body = ";".join([*self.nodes, *(f"y{index} = Identity({name})" for index, name in enumerate(outputs))])
        return make_proto(body, self.feeds, self.constants)

    def by_convolving(self, x, shape):
        pick = self.random.choice
        groups = pick([1, 1, shape[1]])
        outputs, size = groups if groups > 1 else pick([1, 3, 4, 6, 8]), pick([1, 2, 3])
        pads = [size // 2 if min(shape[2:]) < size else pick([0, size // 2])] * 4
        weights = self.noise(outputs, shape[1] // groups, size, size)
        attributes = f"group={groups}, pads={pads}, strides=[{pick([1, 1, 2])},{pick([1, 2])}]"
        return f"Conv<{attributes}>({x}, {weights}, {self.noise(outputs)})"

    def by_transposed_convolving(self, x, shape):
        return f"ConvTranspose<strides=[2,1]>({x}, {self.noise(shape[1], 3, 3, 2)})"

    def by_activating(self, x, shape):
        functions = ["Relu", "Tanh", "Sigmoid", "Abs", "HardSwish", "Sin", "Softmax", "Softmax<axis=1>"]
        return f"{self.random.choice(functions)}({x})"

    def by_combining(self, x, shape):
        alike = [
            name for name, other in self.shapes.items() if all(a in (1, b) for a, b in zip(other, shape, strict=True))
        ]
        other = self.random.choice([*alike, self.noise(*(self.random.choice([1, n]) for n in shape[1:]))])
        return f"{self.random.choice(['Add', 'Mul', 'Sub', 'Max'])}({x}, {other})"

    def by_normalizing(self, x, shape):
        return f"InstanceNormalization<epsilon=0.5>({x}, {self.noise(shape[1])}, {self.noise(shape[1])})"

    def by_padding(self, x, shape):
        mode = self.random.choice(["constant", "reflect", "edge"])
        room = [0, (mode == "constant") * self.random.choice([0, 2]), *(min(2, n - 1) for n in shape[2:])]
        return f'Pad<mode="{mode}">({x}, {self.constant(ints(*(self.random.randint(0, most) for most in room * 2)))})'

    def by_resizing(self, x, shape):
        mode = self.random.choice(
            ['coordinate_transformation_mode="asymmetric", nearest_mode="floor"', 'mode="linear"']
        )
        return f"Resize<{mode}>({x}, , {self.constant(floats(1, 1, 2, self.random.choice([1, 2])))})"

    def by_pooling(self, x, shape):
        return (
            f"{self.random.choice(['MaxPool', 'AveragePool'])}<kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1]>({x})"
        )

    def by_reducing(self, x, shape):
        axes = self.constant(ints(*self.random.sample(range(4), self.random.choice([1, 2]))))
        return f"{self.random.choice(['ReduceMean', 'ReduceMax'])}({x}, {axes})"

    def by_transposing(self, x, shape):
        return f"Transpose<perm={self.random.sample(range(4), 4)}>({x})"

    def by_reshaping(self, x, shape):
        return f"Reshape({x}, {self.constant(ints(*self.random.sample(shape, 4)))})"

    def by_slicing(self, x, shape):
        axis, step = self.random.randrange(4), self.random.choice([1, 1, 2, -1])
        arguments = (self.random.randrange(shape[axis]), 99 if step > 0 else -99, axis, step)
        return f"Slice({x}, {', '.join(self.constant(ints(each)) for each in arguments)})"

    def by_joining(self, x, shape):
        axis = self.random.choice([1, 1, 0, 2, 3])
        alike = [
            name
            for name, other in self.shapes.items()
            if np.delete(other, axis).tolist() == np.delete(shape, axis).tolist()
        ]
        return f"Concat<axis={axis}>({self.random.choice(alike)}, {x})"

    def by_multiplying(self, x, shape):
        return f"MatMul({x}, {self.noise(*self.random.choice([(), shape[1:2]]), shape[3], 5)})"

    def by_gathering(self, x, shape):
        axis = self.random.randrange(4)
        indices = ints(*(self.random.randrange(-shape[axis], shape[axis]) for _ in range(3)))
        return f"Gather<axis={axis}>({x}, {self.constant(indices)})"

    def by_summing_along(self, x, shape):
        return f"CumSum<reverse={self.random.randrange(2)}>({x}, {self.constant(np.int64(self.random.randrange(4)))})"


def check_graph(gpu, random):
    graph = Graph(random)
    for _ in range(random.randint(3, 8)):
        graph.grow()
    proto = graph.proto([list(graph.shapes)[-1], random.choice(list(graph.shapes))])
    expected = oracle(proto, graph.feeds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu, "device", replace(gpu.device, kind=random.choice(list(DeviceKind))))
        for backend in ("cpu", "gpu"):
            assert_same(run_model(proto, graph.feeds, backend), expected, 1e-4)
        patch.setattr(fusion, "_has_room", lambda layer, value: False)
        assert_same(run_model(proto, graph.feeds, "gpu"), expected, 1e-4)


def test_random_graphs(gpu):
    @settings(max_examples=60)
    @given(st.randoms(use_true_random=True))
    def check(random):
        check_graph(gpu, random)

    check()
