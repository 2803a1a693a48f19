"""`functional.forward`."""

import numpy as np
import onnx
import pytest

from framefit.assets import MODELS
from framefit.inference import FunctionalGraph, InputError, ModelError, Worker, functional, load_model
from framefit.inference.model.model import contents_of
from framefit.inference.model.saving import whole_proto
from support import assert_same, doubler, floats, ints, johnson_like, make_model, make_proto, normal, oracle, run_model

X = {"x": normal(2, 4, 5, 6)}


def wrapped(model, change=lambda y: y, dynamic=False):
    graph = FunctionalGraph()
    inputs = [graph.add_input(info, ("batch", *info.shape[1:]) if dynamic else None) for info in model.inputs]
    return graph.compile(*map(change, functional.forward(model, *inputs)))


@pytest.mark.parametrize("source", [johnson_like(), MODELS / "brushwork.onnx"], ids=["johnson", "brushwork"])
def test_dividing_a_style_networks_output_costs_no_layer(source):
    model, picture = load_model(source), np.abs(normal(1, 3, 16, 24))
    image = {model.inputs[0].name: picture}
    scaled = wrapped(model, lambda y: y / 255)
    assert scaled.inputs == model.inputs
    assert dict(scaled.metadata) == dict(model.metadata)
    with Worker(model, "gpu") as before, Worker(scaled, "gpu") as after:
        assert len(list(after.start_manual_schedule(image))) == len(list(before.start_manual_schedule(image)))
        want = oracle(whole_proto(model), image)
        assert_same([after.peek_output().numpy() * 255], want, 1e-4)
    assert_same([oracle(whole_proto(scaled), image)[0] * 255], want, 1e-4)


BRANCH = "g () => (float[] r) {{ r = {} }}"
OLD = [
    (7, "y = Upsample<scales=[1.0, 1.0, 1.5, 2.5]>(x)", {}),
    (9, 'y = Upsample<mode="linear">(x, s)', {"s": floats(1, 1, 2, 2)}),
    (10, "y = Resize(x, s)", {"s": floats(1, 1, 0.6, 1.5)}),
    (10, 'y = Resize<mode="linear">(x, s)', {"s": floats(1, 1, 2, 2)}),
    (11, "y = Resize(x, r, s)", {"r": floats(), "s": floats(1, 1, 2, 2)}),
    (
        11,
        'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, r, s)',
        {"r": floats(), "s": floats(1, 1, 1.5, 0.5)},
    ),
    (11, "y = Softmax(x); y2 = LogSoftmax<axis=2>(x); y3 = Hardmax<axis=-1>(x)", {}),
    (9, "y, y2 = Split<axis=1>(x); y3, y4 = Split<axis=2, split=[1, 4]>(x)", {}),
    (13, "y, y2 = Split<axis=1>(x); y3 = ReduceMean<axes=[1]>(x); y4 = ReduceMax(x)", {}),
    (9, "y = Pad<pads=[0, 0, 1, 1, 0, 0, 2, 1], value=2.0>(x); y2 = Clip<max=0.5>(x)", {}),
    (9, "d = Cast<to=10>(x); y = Clip<min=0.5>(d)", {}),
    (9, "y = Slice<starts=[1], ends=[3], axes=[2]>(x); y2, y3 = TopK<k=2>(x); y4 = ReduceSum<axes=[1]>(x)", {}),
    (11, "u = Unsqueeze<axes=[1, 2]>(x); y = Squeeze<axes=[1]>(u)", {}),
    (9, "y, mask = Dropout<ratio=0.3>(x); y2 = Add(x, y)", {}),
    (7, "y = BatchNormalization<spatial=0>(x, a, a, a, a)", {"a": np.abs(normal(4, 5, 6))}),
    (7, "y = BatchNormalization<spatial=1>(x, a, a, a, a)", {"a": np.abs(normal(4))}),
    (18, "y = GroupNormalization<num_groups=2>(x, a, a)", {"a": normal(2)}),
    (16, 'y = GridSample<mode="bicubic">(x, g); y2 = GridSample(x, g)', {"g": normal(2, 3, 3, 2)}),
    (10, "y = RoiAlign<sampling_ratio=2>(x, r, i)", {"r": floats([0, 0, 2, 3]), "i": ints(0)}),
    (17, "u = Unsqueeze(x, a); y = DFT(u)", {"a": ints(4)}),
    (9, "y = Scatter(x, i, u)", {"i": np.ones((1, 4, 5, 6), "i8"), "u": normal(1, 4, 5, 6)}),
    (
        11,
        "s = ReduceSum<keepdims=0>(x); c = Less(s, z); y = If<then_branch={}, else_branch={}>(c)".format(
            BRANCH.format("Softmax(x)"), BRANCH.format("Softmax<axis=2>(x)")
        ).replace("float[]", "float[n, 4, 5, 6]"),
        {"z": np.float32(0)},
    ),
    (23, "y = RMSNormalization(x, a)", {"a": normal(6)}),
]


@pytest.mark.parametrize(("opset", "body", "constants"), OLD, ids=[f"{opset} {body[:40]}" for opset, body, _ in OLD])
def test_a_model_of_any_opset_means_the_same_once_wrapped(opset, body, constants):
    proto = make_proto(body, X, constants, opset)
    want = oracle(proto, X)
    for dynamic in False, True:
        new = whole_proto(wrapped(load_model(proto), functional.flipud, dynamic))
        onnx.checker.check_model(new, full_check=True)
        for found in oracle(new, X), run_model(new, X, "cpu"):
            assert_same([each[::-1] for each in found], want)


def test_a_negative_index_of_an_old_one_hot_stays_out_of_range():
    feeds = {"i": ints(-1, 1)}
    model = wrapped(make_model("y = OneHot(i, d, v)", feeds, {"d": ints(2), "v": floats(0, 1)}, opset=9))
    assert_same(oracle(whole_proto(model), feeds), [floats([0, 0], [0, 1])])


def test_the_mask_of_an_old_dropout_keeps_its_type():
    assert wrapped(make_model("y, y2 = Dropout(x)", X, opset=9)).outputs[1].dtype == np.float32


def test_a_models_own_functions_are_written_out():
    proto = make_proto("y = own.Soft<at=2>(x)", X, opset=11)
    text = '<domain: "own", opset_import: ["": 11]> Soft<at>(a) => (b) { b = Softmax<axis: int = @at>(a) }'
    proto.functions.append(onnx.parser.parse_function(text))
    proto.opset_import.add(domain="own", version=1)
    assert_same(oracle(whole_proto(wrapped(load_model(proto))), X), oracle(proto, X))
    proto.functions[0].node[0].CopyFrom(onnx.parser.parse_node("b = own.Soft(a)"))
    with pytest.raises(ModelError, match="nested more than 64 deep"):
        wrapped(load_model(proto))


def test_models_of_different_opsets_chain_and_share_their_weights(backend):
    weights = normal(48, 48) / 7
    old, new = make_model("y = MatMul(x, w)", {"x": (2, 48)}, {"w": weights}, 9), make_model("y = Neg(x)", {"x": None})
    graph, x = FunctionalGraph(), normal(2, 48)
    y = graph.add_input(old.inputs[0])
    for model in old, new, old:
        (y,) = functional.forward(model, y)
    model = graph.compile(y)
    assert [each is contents_of(old).weights["w"] for each in contents_of(model).weights.values()] == [True]
    assert_same(run_model(whole_proto(model), {"x": x}, backend), [-x @ weights @ weights])


def test_nms_after_a_detector_stays_on_the_gpu():
    rows = np.float32([[0, 0, 4, 4, 0.9], [1, 0, 4, 4, 0.95], [5, 5, 8, 8, 0.7], [0, 5, 2, 8, 0.2]])[None]
    graph = FunctionalGraph()
    (found,) = functional.forward(doubler((1, 4, 5)), graph.add_input("x", (1, 4, 5)))
    boxes, scores = found[0, :, :4], found[0, :, 4]
    kept = functional.nms(boxes, scores, 0.5, score_threshold=0.5)[:3]
    model = graph.compile(functional.cat([boxes[kept] / 2, scores[kept, None] / 2], 1))
    assert model.outputs[0].shape == (None, 5)
    for result in run_model(whole_proto(model), {"x": rows}, "gpu"), oracle(whole_proto(model), {"x": rows}):
        assert_same(result, [rows[0, [1, 2]]])


def test_what_does_not_fit_the_model_is_refused_at_the_call():
    graph = FunctionalGraph()
    with pytest.raises(InputError, match=r"forward: the model takes 'x' float32\[2, 3\], and was given 0"):
        functional.forward(doubler())
    for index, (shape, dtype) in enumerate([((2, 4), "f4"), ((2,), "f4"), ((2, 3), "i4")]):
        with pytest.raises(InputError, match=r"the input 'x' float32\[2, 3\] was given"):
            functional.forward(doubler(), graph.add_input(f"x{index}", shape, dtype))
    with pytest.raises(ModelError, match="Frobnicate"):
        functional.forward(make_model("y = Frobnicate(x)", X), X["x"])
    with pytest.raises(ModelError, match=r"node 'y' \(MatMul"):
        functional.forward(make_model("y = MatMul(x, x)", {"x": (None, None)}), graph.add_input("x", (2, 3)))
