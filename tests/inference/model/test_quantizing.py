import numpy as np
import onnx
import onnxruntime
import pytest

from framefit.inference import InputError, load_model, quantize_weights, save_model
from framefit.inference.model.model import contents_of
from framefit.inference.model.saving import whole_proto
from support import assert_same, doubler, ints, johnson_like, make_model, make_proto, normal, oracle, run_model


def stored_types(model):
    tensors = contents_of(model).proto.graph.initializer
    return {onnx.helper.tensor_dtype_to_np_dtype(each.data_type).name for each in tensors if np.prod(each.dims) > 255}


@pytest.mark.parametrize(("dtype", "share", "error"), [("float16", 0.5, 2e-3), ("uint8", 0.25, 4e-2)])
def test_a_style_network_shrinks_and_onnx_runtime_agrees(dtype, share, error, tmp_path):
    proto, feeds = johnson_like(32), {"x": np.abs(normal(1, 3, 16, 16))}
    model = load_model(proto)
    save_model(quantize_weights(model, dtype), tmp_path / "small.onnx")
    assert share < (tmp_path / "small.onnx").stat().st_size / proto.ByteSize() < share + 0.02
    assert whole_proto(model) == proto
    small = onnx.load(tmp_path / "small.onnx")
    ours = run_model(small, feeds, "cpu")
    assert_same(ours, oracle(small, feeds), 1e-4)
    assert_same(ours, oracle(proto, feeds), error)


# Each channel is of its own size, so one scale for all, or scales along another axis, would lose the small ones.
SIZES = np.logspace(-6, 0, 20, dtype="f4")
BY_ROW = normal(20, 20) * SIZES[:, None]
FILTERS = BY_ROW[..., None, None]


@pytest.mark.parametrize(
    ("body", "shape", "weights"),
    [
        ("y = Conv(x, w)", (1, 20, 4, 5), FILTERS),
        ("y = ConvTranspose(x, w)", (1, 20, 4, 5), FILTERS.swapaxes(0, 1)),
        ("y = MatMul(x, w)", (20, 20), BY_ROW.T),
        ("t = MatMul(w, x); y = Transpose(t)", (20, 20), BY_ROW),
        ("y = Gemm(x, w, z)", (20, 20), BY_ROW.T),
        ("y = Gemm<transB=1>(x, w, z)", (20, 20), BY_ROW),
        ("i = Identity(w); t = Transpose(i); y = MatMul(x, t)", (20, 20), BY_ROW),
        ("g = Gather(w, rows); t = Transpose(g); y = Mul(t, x)", (20, 20), BY_ROW),
    ],
)
def test_each_output_channel_has_its_own_scale(body, shape, weights, backend):
    feeds = {"x": normal(*shape, seed=1)}
    proto = make_proto(body, feeds, {"w": weights, "z": np.zeros(20, "f4"), "rows": np.arange(20)}, opset=9)
    small = quantize_weights(load_model(proto), "uint8")
    assert (stored_types(small), small.metadata.opset) == ({"uint8"}, 9)
    sizes = SIZES.reshape(-1, *[1] * (len(shape) - 2))
    (ours,) = run_model(whole_proto(small), feeds, backend)
    assert_same([ours / sizes], [oracle(proto, feeds)[0] / sizes], 1e-2)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It keeps its optimisations, as it does for users.
    theirs = onnxruntime.InferenceSession(whole_proto(small).SerializeToString(), options).run(None, feeds)[0]
    assert_same([ours / sizes], [theirs / sizes])


def test_zeros_stay_zeros():
    weights = np.abs(BY_ROW) * (np.arange(20) % 2) * (np.arange(20)[:, None] % 3 > 0)
    small = quantize_weights(make_model("y = MatMul(x, w)", {"x": (20, 20)}, {"w": weights.astype("f4")}), "uint8")
    assert not run_model(whole_proto(small), {"x": np.eye(20, dtype="f4")}, "cpu")[0][weights == 0].any()


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("y = Add(x, w)", BY_ROW),
        ("p = MatMul(x, w); y = Add(p, w)", BY_ROW),
        ("p = MatMul(x, w); y = Identity(w)", BY_ROW),
        ("y = Gather(w, i)", normal(100, 4)),
        ("y = MatMul(x, w)", np.where(np.eye(20), np.float32("inf"), BY_ROW)),
    ],
    ids=["table", "also a table", "an output", "anchors", "infinite"],
)
def test_what_is_not_a_weight_or_would_not_fit_is_left_alone(body, weights, dtype):
    model = make_model(body, {"x": (20, 20)}, {"w": weights, "i": ints(1)})
    assert whole_proto(quantize_weights(model, dtype)) == whole_proto(model)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_weights_outside_the_range_of_halves_stay_floats(factor):
    model = make_model("y = MatMul(x, w)", {"x": (20, 20)}, {"w": BY_ROW * factor})
    assert stored_types(quantize_weights(model, "float16")) == {"float32"}


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_weights_in_constant_nodes_branches_and_old_files_shrink_too(dtype):
    feeds, branch = {"x": normal(2, 64), "c": np.array(True)}, "g () => (float[2, 64] r) { r = MatMul(x, k) }"
    body = f"h = If<then_branch={branch}, else_branch={branch}>(c); y = MatMul(h, w)"
    proto = make_proto(body, feeds | {"w": normal(64, 64)}, {"w": normal(64, 64)}, opset=8)
    proto.ir_version = 3
    for attribute in proto.graph.node[0].attribute:
        value = onnx.numpy_helper.from_array(normal(64, 64, seed=1))
        attribute.g.node.insert(0, onnx.helper.make_node("Constant", [], ["k"], value=value))
    small = quantize_weights(load_model(proto), dtype)
    assert contents_of(small).bytes < 0.52 * proto.ByteSize()
    assert [info.name for info in small.inputs] == ["x", "c"]
    assert whole_proto(quantize_weights(small, dtype)) == whole_proto(small)
    for found in oracle(whole_proto(small), feeds), run_model(whole_proto(small), feeds, "cpu"):
        assert_same(found, oracle(proto, feeds), 2e-2)


def test_another_type_is_refused():
    with pytest.raises(InputError, match="'float16' or 'uint8', not 'int4'"):
        quantize_weights(doubler(), "int4")
