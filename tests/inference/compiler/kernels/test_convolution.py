"""Both families of kernels, and the CPU, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from framefit.assets import MODELS
from framefit.inference import Worker
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.tiles import SHARED_TILES, Recipe
from support import assert_same, check_against_oracle, floats, ints, johnson_like, make_model, normal, oracle, run_model

CASES = {
    "3x3": ((1, 8, 9, 13), (8, 8, 3, 3), "pads=[1,1,1,1]"),
    "channels that fill no quad": ((2, 5, 6, 7), (7, 5, 3, 3), "pads=[0,1,2,0]"),
    "one channel": ((1, 1, 5, 19), (1, 1, 2, 2), "group=1"),
    "9x9 from three channels": ((1, 3, 11, 12), (8, 3, 9, 9), "pads=[4,4,4,4]"),
    "5x5 to three channels": ((1, 12, 7, 9), (3, 12, 5, 5), "pads=[2,2,2,2], dilations=[1,2]"),
    "1x1": ((1, 24, 5, 7), (36, 24, 1, 1), "group=1"),
    "one pixel": ((3, 20, 1, 1), (10, 20, 1, 1), "group=1"),
    "strided and dilated": ((1, 4, 14, 17), (4, 4, 3, 2), "strides=[2,3], dilations=[2,3]"),
    "same, with a stride": ((1, 4, 6, 8), (4, 4, 3, 3), 'strides=[2,2], auto_pad="SAME_LOWER"'),
    "depthwise": ((2, 10, 9, 11), (10, 1, 3, 3), "group=10, pads=[1,1,1,1]"),
    "depthwise, strided": ((1, 8, 12, 21), (8, 1, 5, 5), "group=8, strides=[2,2], pads=[1,2,2,1]"),
    "groups of whole quads": ((2, 8, 5, 5), (24, 4, 3, 3), "group=2"),
    "groups of odd sizes": ((1, 6, 5, 5), (10, 3, 2, 2), "group=2, pads=[1,0,0,1]"),
    "large groups of odd sizes": ((2, 14, 5, 5), (10, 7, 2, 2), "group=2, pads=[1,0,0,1]"),
    "depthwise with a multiplier": ((1, 3, 5, 5), (6, 1, 3, 3), "group=3"),
    "1-D, wider than is unrolled": ((1, 4, 60), (4, 4, 26), "pads=[3,3]"),
    "3-D": ((1, 2, 4, 5, 6), (5, 2, 2, 3, 2), "pads=[1,0,1,0,1,1], strides=[1,2,1]"),
    "3-D, as pictures": (
        (2, 10, 8, 4, 5),
        (14, 5, 3, 2, 2),
        "group=2, pads=[2,0,1,1,1,0], strides=[2,1,2], dilations=[2,1,1]",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_convolution(target, case):
    x, w, attributes = CASES[case]
    constants = {"w": normal(*w), "b": normal(w[0])}
    check_against_oracle(target, f"y = Conv<{attributes}>(x, w, b)", {"x": normal(*x)}, constants)


def test_weights_can_be_inputs(target):
    check_against_oracle(
        target, "y = Conv(x, w, b)", {"x": normal(1, 5, 6, 6), "w": normal(6, 5, 3, 3), "b": normal(6)}
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "strides=[2,2]",
        "strides=[2,3], pads=[1,0,0,2], output_padding=[1,2], group=2",
        "dilations=[2,1], strides=[1,4]",
        'strides=[2,2], auto_pad="SAME_UPPER"',
        "strides=[2,2], output_shape=[8,9]",
    ],
)
def test_transposed_convolution(target, attributes):
    check_against_oracle(
        target, f"y = ConvTranspose<{attributes}>(x, w)", {"x": normal(1, 4, 4, 5)}, {"w": normal(4, 3, 3, 3)}
    )


@pytest.mark.parametrize("tile", SHARED_TILES, ids=str)
@pytest.mark.parametrize("family", ["hardware"], indirect=True)
def test_every_shared_memory_tile(family, tile, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(tile))
    weights = {"w": normal(4 * tile.group_quads + 3, 7, 3, 3)}
    check_against_oracle("gpu", "y = Conv<pads=[1,1,1,1]>(x, w)", {"x": normal(1, 7, 17, 19)}, weights)


def test_the_device_chooses_the_family(family):
    with Worker(make_model("y = Conv(x, w)", {"x": (1, 32, 64, 64)}, {"w": normal(32, 32, 3, 3)}), "gpu") as worker:
        assert {"software": "convolution_rows", "hardware": "convolution_shared"}[family] in worker.summary()


@pytest.mark.parametrize(
    ("mode", "core"),
    [
        ("constant", "convolution_2x2_spread"),
        ("edge", "pad + convolution_2x2_spread"),
        ("reflect", "resample + pad + convolution_3x3"),  # It mirrors further than one pixel's repeats.
    ],
)
def test_norm_upsampling_and_padding_fold_into_the_loads(target, mode, core):
    body = (
        "n = InstanceNormalization(x, g, b); r = Relu(n);"
        'u = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(r, , scales);'
        f'p = Pad<mode="{mode}">(u, pads); c = Conv(p, w, b); y = Tanh(c)'
    )
    feeds = {"x": normal(2, 6, 5, 4)}
    constants = {"g": normal(6), "b": normal(6, seed=1), "scales": floats(1, 1, 2, 3), "w": normal(6, 6, 3, 3) / 8}
    constants["pads"] = ints(0, 0, 1, 2, 0, 0, 2, 1)
    check_against_oracle(target, body, feeds, constants)
    with Worker(make_model(body, feeds, constants), target) as worker:
        assert list(worker.start_manual_schedule(feeds)) == [
            "statistics",
            f"multiply + add + maximum + {core} + add + tanh",
        ]


def test_an_activation_goes_with_the_convolution_before_it():
    body = "a = Conv(x, w); b = Relu(a); c = Conv(b, w); d = Add(c, b); y = Relu(d)"
    with Worker(make_model(body, {"x": (1, 4, 5, 5)}, {"w": normal(4, 4, 1, 1)}), "gpu") as worker:
        layers = list(worker.start_manual_schedule(normal(1, 4, 5, 5)))
    assert layers == ["convolution_1x1 + maximum", "convolution_1x1 + add + maximum"]


@pytest.mark.parametrize("channels", [3, 7])
def test_spare_lanes_do_not_spread_nan(family, channels):
    feeds = {"a": normal(1, channels, 6, 6), "b": normal(1, channels, 6, 6) ** 2 + 1}
    constants = {"w": normal(channels, channels, 1, 1), "v": normal(4, channels, 3, 3)}
    check_against_oracle(
        "gpu", "c = Conv(b, w); d = Conv(a, w); q = Div(d, c); y = Conv(q, v)", feeds, constants, tolerance=2e-3
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5, 7), (7, 3)),
        ((2, 3, 8), (8, 12)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((7,), (2, 7, 3)),
        ((4, 9), (9,)),
        ((3, 0), (0, 2)),
    ],
)
def test_matrix_product(target, a, b):
    check_against_oracle(target, "m = MatMul(a, b); y = Relu(m)", {"a": normal(*a), "b": normal(*b, seed=1)})


@pytest.mark.parametrize("name", ["shipped", "johnson"])
def test_style_networks(target, name):
    proto = onnx.load(MODELS / "brushwork.onnx") if name == "shipped" else johnson_like(4)
    feeds = {proto.graph.input[0].name: np.abs(normal(1, 3, 20, 28)) / 3}
    assert_same(run_model(proto, feeds, target), oracle(proto, feeds), 1e-4)
