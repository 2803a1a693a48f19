"""No rewrite or fusion loses range that the model has when each of its own tensors is held in halves."""

import numpy as np
import pytest

from framefit.inference import Worker, load_model
from framefit.inference.compiler.kernels import recipes
from support import floats, make_proto, normal, oracle


def error_in_halves(body, x, constants, backend="gpu"):
    """The worst of the channels, each beside its own size."""
    proto = make_proto(body, {"x": x}, constants)
    with Worker(load_model(proto), backend, precision="float16", cpu_fallback=False) as worker:
        got, want = (each.astype("f8") for each in (worker.schedule(x).peek_output().numpy(), *oracle(proto, {"x": x})))
    others = tuple(axis for axis in range(want.ndim) if axis != 1)
    return (np.abs(got - want).max(others) / np.abs(want).max(others)).max()


X, W, ONES = normal(16, 8) * 1000, normal(8, 8) / 8, np.ones(8, "f4")
PICTURE, FILTERS = normal(1, 8, 6, 6) * 1000, normal(8, 8, 3, 3) / 16
BYTES = np.random.default_rng(0).integers(0, 256, (2, 64, 64), "u1")
CASES = {
    "a scale": ("c = MatMul(x, w); y = Mul(c, k)", X, {"w": W, "k": floats(1e-7)}),
    "a divisor": ("c = MatMul(x, w); y = Div(c, k)", X, {"w": W, "k": floats(1e7)}),
    "alpha": ("y = Gemm<alpha=0.0000001>(x, w)", X, {"w": W}),
    "one channel of a batch norm": (
        "c = Conv(x, w); y = BatchNormalization(c, gain, zeros, zeros, ones)",
        PICTURE,
        {"w": FILTERS, "gain": floats(1e-7, *ONES[1:]), "zeros": 0 * ONES, "ones": ONES},
    ),
    "tiny weights": ("y = MatMul(x, w)", X, {"w": W * 1e-7}),
    "the squares of a norm": ("c = MatMul(x, w); y = ReduceL2(c, axis)", X, {"w": W, "axis": np.array([0])}),
    "floats after halves": (
        "h = Cast<to=10>(x); c = MatMul(h, w); f = Cast<to=1>(c); s = Mul(f, k); y = ReduceMax(s, axis)",
        X,
        {"w": W.astype("f2"), "k": floats(1e4), "axis": np.array([0])},
    ),
    "floats before halves": (
        "j = Concat<axis=2>(x, x); s = Mul(j, k); h = Cast<to=10>(s); c = Conv(h, w); y = Cast<to=1>(c)",
        PICTURE * 1e4,
        {"w": FILTERS.astype("f2"), "k": floats(1e-6)},
    ),
    "integer sums": ("y = MatMulInteger(x, w)", BYTES[0], {"w": BYTES[1]}),
}


@pytest.mark.parametrize("case", CASES)
def test_range_is_kept(case):
    assert error_in_halves(*CASES[case]) <= (0 if case == "integer sums" else 4e-3)


def test_merged_weights_do_not_overflow_their_type():
    body = "h = Cast<to=10>(x); u = Resize(h, , twice); c = Conv<pads=[1,1,1,1]>(u, w); y = Cast<to=1>(c)"
    constants = {"twice": floats(1, 1, 2, 2), "w": np.full((4, 8, 3, 3), 30_000, "f2")}
    assert error_in_halves(body, PICTURE * 1e-6, constants, "cpu") < 4e-3


@pytest.mark.parametrize(("features", "weights"), [(30_000, 1 / 64), (1, np.where(np.arange(48), 1, 1e-6))])
def test_winograds_transforms_keep_range(monkeypatch, features, weights):
    def winograd(problem, device, halves):
        return next(each for each in recipes.ranked_recipes(problem, device, halves) if each.winograd)

    monkeypatch.setattr(recipes, "choose_recipe", winograd)
    x, w = np.sign(normal(1, 48, 12, 12)) * features, normal(48, 48, 3, 3) * np.float32(weights).reshape(-1, 1, 1, 1)
    assert error_in_halves("y = Conv(x, w)", x, {"w": w}) < 4e-3
