"""Small random graphs of awkward sizes, on the GPU fused and unfused and on the CPU, against ONNX Runtime."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framefit.inference.compiler import fusion
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.kernels import recipes, reduction
from framefit.inference.compiler.kernels.tiles import StagedTile, shared_steps
from support import assert_same, floats, ints, make_proto, normal, oracle, run_model

NEAREST = 'coordinate_transformation_mode="asymmetric", nearest_mode="floor"'


class Graph:
    """Grows a node at a time. Every value has rank 4, and ONNX Runtime says what shape it has."""

    def __init__(self, random):
        self.random = random
        self.feeds = {"x": normal(random.choice([1, 1, 2]), *(random.choice([1, 2, 3, 4, 5, 8, 9]) for _ in range(3)))}
        self.shapes, self.nodes, self.constants = {"x": self.feeds["x"].shape}, [], {}

    def constant(self, array):
        self.constants[f"k{len(self.constants)}"] = array
        return f"k{len(self.constants) - 1}"

    def noise(self, *shape, scale=0.5):
        return self.constant(normal(*shape, seed=len(self.constants)) * np.float32(scale))

    def grow(self):
        x = self.random.choice(list(self.shapes)[-2:])
        step = self.random.choice(
            [getattr(self, name) for name in sorted(vars(Graph)) if name.startswith("by_")] + [self.by_convolving] * 3
        )
        self.add(step(x, self.shapes[x]))

    def add(self, node):
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {node}")
        self.shapes[name] = oracle(self.proto([name]), self.feeds)[0].shape
        return name

    def proto(self, outputs):
        body = ";".join([*self.nodes, *(f"y{index} = Identity({name})" for index, name in enumerate(outputs))])
        return make_proto(body, self.feeds, self.constants)

    def by_convolving(self, x, shape):
        pick = self.random.choice
        groups = pick([1, 1, 1, shape[1], 2 - shape[1] % 2])
        outputs, size = (
            groups * pick([1, 1, 4] if groups > 1 else [1, 3, 4, 6, 8]),
            [pick([1, 2, 3, 3, 5]) for _ in "yx"],
        )
        strides, dilations = ([pick([1, 2]) for _ in "yx"] if pick([0, 0, 1]) else [1, 1] for _ in range(2))
        spans = [(n - 1) * dilation for n, dilation in zip(size, dilations, strict=True)]
        pads = [
            pick([0, 0, 1, span // 2]) if n > span else span for n, span in zip(shape[2:] * 2, spans * 2, strict=True)
        ]
        weights = self.noise(outputs, shape[1] // groups, *size, scale=np.prod(size) ** -0.5)
        attributes = f"group={groups}, pads={pads}, strides={strides}, dilations={dilations}"
        return f"Conv<{attributes}>({x}, {weights}, {self.noise(outputs)})"

    def by_transposed_convolving(self, x, shape):
        pick = self.random.choice
        groups, size, strides = (
            pick([1, 1, shape[1]]),
            [pick([1, 2, 3, 4]) for _ in "yx"],
            [pick([1, 2, 3]), pick([1, 2])],
        )
        pads, extra = [pick([0, (n - 1) // 2]) for n in size * 2], [self.random.randrange(n) for n in strides]
        attributes = f"group={groups}, pads={pads}, strides={strides}, output_padding={extra}"
        return f"ConvTranspose<{attributes}>({x}, {self.noise(shape[1], pick([1, 3, 4]), *size)})"

    def by_convolving_repeated_pixels(self, x, shape):
        factors = self.constant(floats(1, 1, self.random.choice([1, 2, 2, 3]), self.random.choice([2, 3])))
        x = self.add(f"Resize<{NEAREST}>({x}, , {factors})")
        if self.random.randrange(2):
            x = self.add(self.by_padding(x, self.shapes[x]))
        return self.by_convolving(x, self.shapes[x])

    def by_scaling(self, x, shape):
        """After a convolution or a product, these may go into its weights."""
        x = self.add(self.random.choice([self.by_convolving, self.by_multiplying])(x, shape))
        axis = self.random.choice([1, 3, None])
        factor = self.constant(np.abs(normal(*(n if a == axis else 1 for a, n in enumerate(self.shapes[x])))) + 0.5)
        return f"{self.random.choice(['Mul', 'Div', 'Add'])}({x}, {factor})"

    def by_spelling_out_a_norm(self, x, shape):
        axes = self.constant(ints(*self.random.sample(range(4), self.random.choice([1, 2]))))
        centered = self.add(f"Sub({x}, {self.add(f'ReduceMean({x}, {axes})')})")
        variance = self.add(f"ReduceMean({self.add(f'Mul({centered}, {centered})')}, {axes})")
        total = self.add(f"Add({variance}, {self.constant(np.float32(0.5))})")
        return f"Div({centered}, {self.add(f'Sqrt({total})')})"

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
        mode = self.random.choice([NEAREST, 'mode="linear"'])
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


def any_recipe(random, problem, device, halves):
    """Small layers never favour Winograd, its bands or split sums, so draw them."""
    ranked = recipes.ranked_recipes(problem, device, halves)
    if (valid := [each for each in ranked if each.winograd]) and random.randrange(3):
        recipe = random.choice(valid)
        return replace(recipe, winograd=replace(recipe.winograd, bands=random.choice([1, 2, 3])))
    recipe = ranked[0]
    if not recipe.winograd and random.randrange(2):  # Nor do they favour a staged tile.
        return next((each for each in ranked if isinstance(each.tile, StagedTile) and not each.winograd), recipe)
    whole = problem.depthwise or recipe.winograd or isinstance(recipe.tile, StagedTile)
    splits = not whole and shared_steps(problem) > 1 < problem.row_steps
    return replace(recipe, parts=random.choice([1, 2])) if splits else recipe


def check_graph(gpu, random):
    graph, length = Graph(random), random.randint(3, 9)
    while len(graph.nodes) < length:
        graph.grow()
    proto = graph.proto([list(graph.shapes)[-1], random.choice(list(graph.shapes))])
    expected = oracle(proto, graph.feeds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu, "record", replace(gpu.record, family=random.choice(list(KernelFamily))))
        patch.setattr(recipes, "_FEWEST_WINOGRAD_CHANNELS", dict.fromkeys(KernelFamily, 1))
        patch.setattr(recipes, "choose_recipe", partial(any_recipe, random))
        patch.setattr(reduction, "_ITEMS", dict.fromkeys(KernelFamily, random.choice([2, 32])))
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
