"""Each function against NumPy or ONNX Runtime: on both backends, at once on tensors, and saved."""

import math
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view as sliding
from PIL import Image

from framefit.inference import FunctionalGraph, InputError, Tensor, Worker, functional
from framefit.inference.model.saving import whole_proto
from support import ROOT, assert_same, floats, ints, make_proto, normal, oracle, resized

LINES = (Path(__file__).parent / "functional_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = dict(line.split(" => ") for line in LINES if " => " in line)
FUNCTIONS = {name: getattr(functional, name) for name in functional.__all__}

_corners = np.abs(normal(12, 2)) * 2
DATA = {
    "a": normal(3, 5),
    "b": normal(3, 5, seed=1),
    "p": np.abs(normal(3, 5, seed=2)) + 0.1,
    "u": np.tanh(normal(3, 5, seed=3)),
    "v": normal(5),
    "j": ints([-7, 3, 0, 5, 3], [2, -1, 7, 0, -4], [1, 6, -5, 7, 2]),
    "k": ints([2, 3, 1, 4, 3], [2, 1, 1, 3, 4], [1, 4, 2, 3, 3]),
    "m": np.array([[1, 0, 1, 1, 0], [0, 0, 1, 0, 1], [1, 0, 1, 0, 0]], bool),
    "odd": floats(np.nan, np.inf, 1, -np.inf, np.nan),
    "x": normal(2, 4, 6, 8),
    "w": normal(4, 4, 3, 3),
    "boxes": np.hstack([_corners, _corners + 2 + np.abs(normal(12, 2, seed=1))]),
    "scores": np.abs(normal(12)),
    # The numbers that it is compared with, and those of Slaney's bands, are from the transformers package's features.
    "chirp": np.sin(np.arange(480, dtype="f4") ** 2 / 300) * np.linspace(0, 1, 480, dtype="f4"),
}


def node(text, *arrays):
    """One ONNX node in ONNX Runtime."""
    feeds = {f"x{index}": np.ascontiguousarray(each) for index, each in enumerate(arrays) if each is not None}
    names = ", ".join('""' if each is None else f"x{index}" for index, each in enumerate(arrays))
    return oracle(make_proto(f"y = {text}({names})", feeds, opset=21), feeds)[0]


def put(x, index, value):
    x = x.copy() if isinstance(x, np.ndarray) else functional.clone(x)
    x[index] = value
    return x


def at(ufunc, x, index, value):
    ufunc.at(x := x.copy(), index, value)
    return x


def windows(x, size):
    """Side by side, over the last axes."""
    every = sliding(x, size, range(-len(size), 0))
    return every[(..., *(slice(None, None, n) for n in size), *[slice(None)] * len(size))]


def adaptive(x, reduce, *counts):
    for axis, count in enumerate(counts, -len(counts)):
        step = x.shape[axis] / count
        cells = (x.take(range(int(i * step), math.ceil((i + 1) * step)), axis) for i in range(count))
        x = np.stack([reduce(cell, axis) for cell in cells], axis)
    return x


def overlap(one, other):
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return shared / ((one[2:] - one[:2]).prod() + (other[2:] - other[:2]).prod() - shared)


def suppressed(boxes, scores, most):
    kept = []
    for index in (-scores).argsort():
        kept += [index] * all(overlap(boxes[index], boxes[other]) <= most for other in kept)
    return ints(*kept)


HELPERS = {
    "each": lambda function, x: np.vectorize(function, "f")(x),
    "shares": lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True),
    "standard": lambda x, axes: (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5),
    "pairs": lambda z: np.stack([z.real, z.imag], -1).astype("f4"),
    "rows": np.arange(3)[:, None],
    "int32": np.int32,
} | {"math": math, "np": np, "Image": Image, "sliding": sliding}
HELPERS |= {f.__name__: f for f in (node, put, at, windows, adaptive, overlap, suppressed, resized, ints, floats)}


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def expected(call):
    return [np.asarray(each) for each in listed(eval(CASES[call], HELPERS | DATA))]


def built(call, dynamic=False):
    graph = FunctionalGraph()
    feeds = {name: DATA[name] for name in DATA if re.search(rf"\b{name}\b", call)}
    shapes = {name: (f"{name}_rows", *x.shape[1:]) if dynamic else x.shape for name, x in feeds.items()}
    inputs = {name: graph.add_input(name, shapes[name], x.dtype) for name, x in feeds.items()}
    return graph.compile(*listed(eval(call, HELPERS | FUNCTIONS | inputs))), feeds


def check(model, feeds, want, backend):
    with Worker(model, backend, cpu_fallback=False) as worker:
        worker.schedule(feeds)
        assert_same([worker.peek_output(index).numpy() for index in range(len(want))], want)
    for info, array in zip(model.outputs, want, strict=True):
        assert info.dtype == array.dtype
        assert all(ours == real for ours, real in zip(info.shape, array.shape, strict=True) if isinstance(ours, int))


@pytest.mark.parametrize("call", CASES)
def test_a_function_is_right_on_both_backends_and_in_onnx_runtime(call):
    want, (model, feeds) = expected(call), built(call)
    onnx.checker.check_model(whole_proto(model), full_check=True)
    assert_same(oracle(whole_proto(model), feeds), want)
    check(model, feeds, want, "cpu")
    check(model, feeds, want, "gpu")


def test_with_a_dynamic_axis_a_function_is_right_or_says_that_it_needs_a_fixed_one():
    refused = []
    for call in CASES:
        try:
            model, feeds = built(call, dynamic=True)
        except InputError as error:
            assert "fixed extent" in str(error), call
            refused.append(call)
        else:
            check(model, feeds, expected(call), "cpu")
    assert len(refused) < len(CASES) / 10, refused


def test_each_function_runs_at_once_on_tensors():
    calls = [call for call in CASES if re.fullmatch(r"\w+\([abpuvjkmxw][^][*/+%.~]*\)", call.replace("0.", ""))]
    calls = [call for call in calls if not re.search(r"-k|> 0", call)]
    assert len(calls) > 120
    tensors = {name: Tensor(array) for name, array in DATA.items()}
    for call in calls:
        results = listed(eval(call, HELPERS | FUNCTIONS | tensors))
        assert all(isinstance(each, Tensor) for each in results)
        assert_same([each.numpy() for each in results], expected(call))


# A draw, and the mean and the variance of its distribution.
DRAWS = {
    "rand(4000, seed=1)": (1 / 2, 1 / 12),
    "rand_like(h, seed=1)": (1 / 2, 1 / 12),
    "randn(40, 100, seed=1)": (0, 1),
    "randn_like(h, seed=1)": (0, 1),
    "randint(4, (4000,), seed=1)": (1.5, 15 / 12),
    "randint_like(h, -2, 2, seed=1)": (-0.5, 15 / 12),
    "normal(h, 2.0, seed=1)": (0.25, 4),
    "bernoulli(h, seed=1)": (0.25, 3 / 16),
    "dropout(h, 0.75, seed=1)": (0.25, 3 / 16),
    "multinomial([1, 0, 3], 4000, True, seed=1)": (1.5, 3 / 4),
    "multinomial(h[:, None] * [1, 0, 3], 2, seed=1)[:, 0]": (1.5, 3 / 4),
    "(randperm(4000, seed=1) - arange(4000)) / 4000": (0, 1 / 6),
}


@pytest.mark.parametrize("call", DRAWS)
def test_random_numbers_have_their_distribution_and_differ_between_runs(call, backend):
    graph, feeds = FunctionalGraph(), {"h": np.full(4000, 0.25, "f4")}
    model = graph.compile(eval(call, FUNCTIONS | {"h": graph.add_input("h", (4000,))}))
    with Worker(model, backend, cpu_fallback=False) as worker:
        first, second = (worker.schedule(feeds).peek_output().numpy() for _ in range(2))
    mean, variance = DRAWS[call]
    for drawn in first, second, oracle(whole_proto(model), feeds)[0]:
        assert drawn.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / 4000))
        assert drawn.var() == pytest.approx(variance, rel=0.1)
    assert (first != second).any()


def test_every_function_has_a_case():
    assert set(functional.__all__) - set(re.findall(r"(\w+)\(", " ".join([*CASES, *DRAWS]))) == {"forward"}


def test_the_manual_lists_every_function():
    rows = re.findall(r"^\| \w[\w ]* \| ([a-z0-9_ ]+) \|$", (ROOT / "docs/models.md").read_text(encoding="utf-8"), re.M)
    assert sorted(["forward", *" ".join(rows).split()]) == sorted(functional.__all__)
