"""Models as ONNX Runtime's optimiser saves them, and the operators that it writes."""

import logging
import re
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from framefit.cli.inspection import describe_model
from framefit.inference import (
    FunctionalGraph,
    ModelError,
    Worker,
    functional,
    load_model,
    quantize_weights,
    register_operator,
    save_model,
)
from framefit.inference.operators.registry import OPERATORS
from support import assert_same, ints, make_proto, normal, oracle, run_model

LEVELS = onnxruntime.GraphOptimizationLevel
HIDDEN, HEADS, LENGTH = 16, 2, 5
NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "tiny": 1e-5, "root2": 2**0.5}
NUMBERS |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "quick": 1.702, "far": -10000, "root8": 8**0.5}


def build(body, feeds, opset=13, dynamic=False, **weights):
    """A tuple is the shape of random weights. Some fusions happen only with a dynamic batch and length."""
    constants = {name: np.float32(each) for name, each in NUMBERS.items()}
    for seed, (name, each) in enumerate(weights.items()):
        constants[name] = normal(*each, seed=seed) * 0.3 if isinstance(each, tuple) else each
    proto = make_proto(body, feeds, constants, opset)
    for value in proto.graph.input if dynamic else ():
        batch, length = value.type.tensor_type.shape.dim[:2]
        batch.dim_param, length.dim_param = "batch", "length"
    return onnx.shape_inference.infer_shapes(proto), feeds


def convolutional(first, second):
    body = (
        f"a = Conv<pads=[1,1,1,1]>(x, w, b); n = BatchNormalization(a, gain, b, b, spread); {first};"
        f"d = Conv<group=8, strides=[2,2]>(c, depthwise); {second}; g = Conv(e, point, b); y = Add(g, e)"
    )
    weights = {"w": (8, 3, 3, 3), "b": (8,), "gain": (8,), "depthwise": (8, 1, 3, 3), "point": (8, 8, 1, 1)}
    return build(body, {"x": normal(1, 3, 9, 9) * 9}, spread=np.abs(normal(8)) + 0.5, **weights)


def dense(*activations):
    layers = (
        f"p{i} = MatMul(x{i}, w{i}); s{i} = Add(p{i}, b); x{i + 1} = {each}(s{i})" for i, each in enumerate(activations)
    )
    body = f"{';'.join(layers)}; y = Gemm<transB=1>(x{len(activations)}, w0)"
    weights = {f"w{i}": (HIDDEN, HIDDEN) for i in range(len(activations))}
    return build(body, {"x0": normal(3, HIDDEN)}, b=(HIDDEN,), **weights)


def layer_norm(y, x):
    return (
        f"m{y} = ReduceMean<axes=[-1]>({x}); d{y} = Sub({x}, m{y}); s{y} = Pow(d{y}, two);"
        f"v{y} = ReduceMean<axes=[-1]>(s{y}); e{y} = Add(v{y}, tiny); r{y} = Sqrt(e{y}); n{y} = Div(d{y}, r{y});"
        f"g{y} = Mul(n{y}, gain); {y} = Add(g{y}, shift)"
    )


ERF_GELU = "g1 = Div(u, root2); g2 = Erf(g1); g3 = Add(g2, one); g4 = Mul(u, g3); act = Mul(g4, half)"
TANH_GELU = (
    "g1 = Pow(u, three); g2 = Mul(g1, cubic); g3 = Add(u, g2); g4 = Mul(g3, slope); g5 = Tanh(g4); g6 = Add(g5, one);"
    "g7 = Mul(u, half); act = Mul(g7, g6)"
)
QUICK_GELU = "g1 = Mul(u, quick); g2 = Sigmoid(g1); act = Mul(u, g2)"


def feed_forward(activation, x="x"):
    return (
        f"up = MatMul({x}, wide); u = Add(up, wide_bias); {activation}; down = MatMul(act, narrow);"
        f"biased = Add(down, bias); sum = Add(biased, {x}); {layer_norm('y', 'sum')}"
    )


BLOCK = {"wide": (HIDDEN, 24), "wide_bias": (24,), "narrow": (24, HIDDEN)}
BLOCK |= dict.fromkeys(("bias", "gain", "shift"), (HIDDEN,))


def block(activation):
    return build(feed_forward(activation), {"x": normal(2, LENGTH, HIDDEN)}, dynamic=True, **BLOCK)


def bert():
    """One layer, node for node as PyTorch exports it."""
    projections = ";".join(
        f"{n}1 = MatMul(h, {n}w); {n}2 = Add({n}1, {n}b); {n}3 = Reshape({n}2, heads);"
        f"{n} = Transpose<perm={order}>({n}3)"
        for n, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    body = (
        "size = Shape(ids); length = Gather(size, next); end = Cast<to=7>(length); count = Range(first, end, next);"
        "row = Unsqueeze<axes=[0]>(count); full = Shape(ids); steps = Expand(row, full);"
        "e1 = Gather(words, ids); e2 = Gather(places, steps); e3 = Gather(kinds, segments); e4 = Add(e1, e2);"
        f"e5 = Add(e4, e3); {layer_norm('h', 'e5')}; {projections};"
        "m1 = Unsqueeze<axes=[1]>(mask); m2 = Unsqueeze<axes=[2]>(m1); m3 = Cast<to=1>(m2); m4 = Sub(one, m3);"
        "m5 = Mul(m4, far); a1 = MatMul(q, k); a2 = Div(a1, root8); a3 = Add(a2, m5); a4 = Softmax<axis=3>(a3);"
        "a5 = MatMul(a4, v); a6 = Transpose<perm=[0,2,1,3]>(a5); a7 = Reshape(a6, joined); a8 = MatMul(a7, ow);"
        f"a9 = Add(a8, ob); a10 = Add(a9, h); {layer_norm('t', 'a10')}; {feed_forward(ERF_GELU, 't')}"
    )
    rng = np.random.default_rng(0)
    feeds = {"ids": rng.integers(0, 30, (2, LENGTH)), "segments": rng.integers(0, 2, (2, LENGTH))}
    feeds["mask"] = (np.arange(LENGTH) < [[LENGTH], [3]]).astype("i8")
    weights = {f"{n}w": (HIDDEN, HIDDEN) for n in "qkvo"} | {f"{n}b": (HIDDEN,) for n in "qkvo"}
    weights |= {
        "words": (30, HIDDEN),
        "places": (9, HIDDEN),
        "kinds": (2, HIDDEN),
        "first": np.int64(0),
        "next": np.int64(1),
    }
    return build(body, feeds, 12, True, heads=ints(0, 0, HEADS, 8), joined=ints(0, 0, HIDDEN), **weights, **BLOCK)


def decoder():
    body = (
        "s = Pow(x, two); m = ReduceMean<axes=[-1]>(s); e = Add(m, tiny); r = Sqrt(e); n = Div(x, r); h = Mul(n, gain);"
        "t = Transpose<perm=[0,2,1]>(h); p = MatMul(h, t); q = Div(p, root8); a = Softmax(q); u = MatMul(a, x);"
        "g = Sigmoid(u); y = Mul(u, g)"
    )
    return build(body, {"x": normal(2, LENGTH, HIDDEN)}, gain=(HIDDEN,))


def four_bits():
    body = "w = DequantizeLinear<axis=0, block_size=16>(levels, scales); y = MatMul(x, w)"
    proto, feeds = build(body, {"x": normal(3, 40)}, 21, scales=(3, 6))
    levels = np.random.default_rng(0).integers(-8, 8, 240).tolist()
    proto.graph.initializer.append(onnx.helper.make_tensor("levels", onnx.TensorProto.INT4, (40, 6), levels))
    return proto, feeds


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(make, static=False, **settings):
    proto, feeds = make()
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(proto, source := Path(folder) / "float.onnx")
            settings["extra_options"] = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            if static:
                quantization.quantize_static(source, source.with_stem("small"), Samples(feeds), **settings)
            else:
                quantization.quantize_dynamic(source, source.with_stem("small"), **settings)
            return onnx.load(source.with_stem("small")), feeds
    finally:
        logging.disable(logging.NOTSET)


def save_optimized(proto, level, path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level, options.optimized_model_filepath = level, str(path)
    # Otherwise ONNX Runtime rounds the activations of MatMulNBits, and its answer is no measure of ours.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    return path


@cache
def optimized(make, level=LEVELS.ORT_ENABLE_EXTENDED):
    proto, feeds = make()
    with tempfile.TemporaryDirectory() as folder:
        return onnx.load(save_optimized(proto, level, Path(folder) / "optimized.onnx")), feeds


def pooled():
    body = (
        "a = Conv(x, w, b); r = Relu(a); s = Sigmoid(r); m = Mul(r, s); p = AveragePool<kernel_shape=[2,2]>(m);"
        "c = Concat<axis=1>(p, p); g = GlobalAveragePool(c); f = Flatten(g); l = Gemm(f, v); y = Softmax(l)"
    )
    return build(body, {"x": normal(1, 3, 6, 6)}, w=(4, 3, 3, 3), b=(4,), v=(8, 3))


RELU_NETWORK = partial(convolutional, "c = Relu(n)", "e = Clip(d, zero, six)")
PLAIN_NETWORK = partial(dense, "Relu", "Tanh", "Sigmoid")
# Unsigned weights, since the products of signed ones can saturate on x86.
BYTES = {"weight_type": quantization.QuantType.QUInt8}
LEVELS_OF_8 = {"static": True, "activation_type": quantization.QuantType.QUInt8, **BYTES}
# What makes each, and what the extended level must have written for the test to mean something.
MODELS = {
    "relu convolutions": (RELU_NETWORK, "FusedConv"),
    "leaky convolutions": (
        partial(convolutional, "c = LeakyRelu<alpha=0.2>(n)", "e = HardSigmoid<alpha=0.3, beta=0.4>(d)"),
        "FusedConv",
    ),
    "smooth convolutions": (partial(convolutional, "c = Tanh(n)", "e = Sigmoid(d)"), "FusedConv"),
    "swish convolutions": (partial(convolutional, "s = Sigmoid(n); c = Mul(n, s)", "e = Relu(d)"), "QuickGelu"),
    "plain dense": (PLAIN_NETWORK, "FusedGemm"),
    "dense with settings": (
        partial(dense, "LeakyRelu<alpha=0.3>", "Selu<gamma=1.5>", "Elu<alpha=0.7>", "HardSigmoid<beta=0.2>"),
        "FusedGemm",
    ),
    "dense with defaults": (partial(dense, "Selu", "Softplus", "ThresholdedRelu", "Softsign"), "FusedGemm"),
    "gelu block": (partial(block, ERF_GELU), "BiasGelu SkipLayerNormalization"),
    "tanh gelu block": (partial(block, TANH_GELU), "FastGelu"),
    "quick gelu block": (partial(block, QUICK_GELU), "QuickGelu"),
    "bert": (bert, "Attention EmbedLayerNormalization SkipLayerNormalization"),
    "decoder": (decoder, "FusedMatMul SimplifiedLayerNormalization"),
    "four bits": (four_bits, "MatMulNBits"),
    "dynamic dense": (
        partial(quantized, partial(dense, "Relu", "Relu"), per_channel=True, **BYTES),
        "DynamicQuantizeMatMul",
    ),
    "dynamic bert": (partial(quantized, bert, **BYTES), "MatMulIntegerToFloat"),
    "optimised, then dynamic bert": (partial(quantized, partial(optimized, bert), **BYTES), "QAttention"),
    "static convolutions": (partial(quantized, pooled, **LEVELS_OF_8), "QLinearAveragePool QLinearConv QGemm"),
    "static dense": (partial(quantized, PLAIN_NETWORK, **LEVELS_OF_8), "QLinearAdd QLinearSigmoid"),
}


def tolerance(name):
    """The last bit of a softmax or a norm can move an activation to the next of its 256 levels."""
    return 1e-2 if "dynamic bert" in name else 2e-5


@pytest.mark.parametrize("name", MODELS)
def test_the_extended_level(backend, name):
    make, fused = MODELS[name]
    proto, feeds = optimized(make)
    assert set(fused.split()) <= {node.op_type for node in proto.graph.node}
    assert_same(run_model(proto, feeds, backend), oracle(proto, feeds), tolerance(name))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "four bits"])
def test_the_basic_level(backend, name):
    proto, feeds = optimized(MODELS[name][0], LEVELS.ORT_ENABLE_BASIC)
    assert_same(run_model(proto, feeds, backend), oracle(proto, feeds), tolerance(name))


def test_four_bits_are_refused_until_they_are_fused(backend):
    with pytest.raises(ModelError, match="INT4"):
        run_model(*optimized(four_bits, LEVELS.ORT_ENABLE_BASIC), backend)


@pytest.mark.parametrize("name", ["model.ort", "renamed.onnx"])
def test_its_own_format_says_what_to_use(tmp_path, name):
    path = save_optimized(PLAIN_NETWORK()[0], LEVELS.ORT_ENABLE_BASIC, tmp_path / "model.ort").rename(tmp_path / name)
    for source in path, path.read_bytes():
        with pytest.raises(ModelError, match=r"ONNX Runtime's own format.*\.onnx"):
            load_model(source)


@pytest.mark.parametrize("make", [RELU_NETWORK, MODELS["static convolutions"][0]])
def test_a_layout_for_one_processor_says_how_to_save_again(make):
    proto, _ = optimized(make, LEVELS.ORT_ENABLE_ALL)
    if not any("nchwc" in node.domain or (node.domain and node.op_type == "QLinearConv") for node in proto.graph.node):
        pytest.skip("ONNX Runtime has no such layout for this processor")
    with pytest.raises(ModelError, match=r"for one processor.*ORT_ENABLE_EXTENDED"):
        Worker(load_model(proto), "cpu")


@pytest.mark.parametrize(
    "make",
    [partial(build, "a = Conv(x, w); y = Relu(a)", {"x": normal(1, 8, 4, 4)}, w=(8, 8, 3, 3)), PLAIN_NETWORK, bert],
)
def test_quantising_saving_wrapping_and_inspecting(make, tmp_path):
    proto, feeds = optimized(make)
    model, want = load_model(proto), oracle(proto, feeds)
    shapes = [f"{name}={'x'.join(map(str, each.shape))}" for name, each in feeds.items()]
    assert any(re.search(r"\d (dispatch|dispatches) on", line) for line in describe_model(model, shapes, True, False))
    save_model(quantize_weights(model, "uint8"), tmp_path / "small.onnx")
    small = onnx.load(tmp_path / "small.onnx")
    assert not [each.name for each in small.graph.initializer if each.data_type == 1 and len(each.raw_data) >= 1024]
    assert_same(run_model(small, feeds, "cpu"), oracle(small, feeds))
    assert_same(run_model(small, feeds, "cpu"), want, 0.03)
    graph = FunctionalGraph()
    (y,) = functional.forward(model, *map(graph.add_input, model.inputs))
    with Worker(graph.compile(-y), "cpu") as worker:
        assert_same([-worker.schedule(feeds).peek_output().numpy()], want)


def operands():
    rng = np.random.default_rng(0)
    shapes = {"x": (2, 3, 8), "other": (2, 4, 8), "split": (2, 2, 4, 4), "cube": (3, 3, 3, 3), "image": (1, 2, 3, 3)}
    shapes |= {"w": (8, 24), "uneven": (8, 20), "b": (24,), "b20": (20,), "g": (8,), "past": (2, 2, 2, 1, 4)}
    shapes |= {"extra": (1, 2, 3, 3), "point": (2, 2, 1, 1), "table": (9, 8), "turns": (9, 2), "turn": (9, 1)}
    shapes |= {"long": (3, 40), "scales": (8, 3), "offsets": (8, 3), "s": (), "vector": (3,)}
    made = {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    integers = {"ends": [3, 2], "spans": [3, 2, 1, 0], "flags": [[1, 1, 0], [1, 0, 1]], "ids": [[4, 0, 8], [1, 1, 5]]}
    integers |= {"flags4": [[1, 1, 0, 1], [0, 1, 1, 1]], "pairs": rng.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int)}
    packed = {"two_bits": (8, 3, 4), "four_bits": (8, 3, 8), "bytes": (8, 3, 16), "zeros4": (8, 2), "zeros8": (8, 3)}
    packed |= {"levels": (9, 8), "row": (8,), "z": (), "pixels": (1, 4, 4, 3)}
    made |= {name: np.int32(each) for name, each in integers.items()}
    made |= {name: rng.integers(0, 256, shape).astype("u1") for name, shape in packed.items()}
    return made | {
        "start": ints(2),
        "places": made["ids"].astype("i8"),
        "step": np.float32(0.013),
        "z16": np.uint16(999),
    }


def single(node):
    results, _, rest = node.rpartition(" = ")
    used = {name: each for name, each in operands().items() if name in rest.rpartition("(")[2][:-1].split(", ")}
    feeds = {name: each for name, each in used.items() if each.dtype == "i4" or name in ("x", "cube", "image", "long")}
    constants = {name: each for name, each in used.items() if name not in feeds}
    body = f"{results or 'y'} = com.microsoft.{rest}".replace(", _", ', ""')
    proto = make_proto(body, feeds, constants)
    proto.opset_import.add(domain="com.microsoft", version=1)
    return proto, feeds


BLOCKS = "K=40, N=8, block_size=16"
NODES = [
    'FusedConv<activation="Relu">(image, point, _, extra)',
    "FusedMatMul<transA=1, transBatchA=1, transBatchB=1, alpha=0.5>(cube, cube)",
    "FusedMatMul<transB=1>(cube, vector)",
    "Gelu(x)",
    "FastGelu(x, g)",
    'y0, "", "", y1 = SkipLayerNormalization(x, x, g, _, g)',
    'y0, "", "", y1 = SkipSimplifiedLayerNormalization<epsilon=0.1>(x, x, g, g)',
    "y0, y1, y2 = EmbedLayerNormalization(ids, _, table, table, _, g, g, flags, ids)",
    "y0, y1 = QEmbedLayerNormalization(ids, flags, levels, levels, levels, row, row, flags, "
    "step, s, step, step, s, z, z, z, z, z)",
    "Attention<num_heads=2>(x, w, b, ends)",
    "Attention<num_heads=2, scale=0.1>(x, w, b, spans, _, extra)",
    "Attention<num_heads=2, qkv_hidden_sizes=[8,8,4], mask_filter_value=-2.0>(x, uneven, b20, pairs)",
    "y0, y1 = Attention<num_heads=2, unidirectional=1>(x, w, b, flags4, past)",
    "MultiHeadAttention<num_heads=2>(x, other, other, b, flags4)",
    "MultiHeadAttention<num_heads=2>(x, split, split, b)",
    "y0, y1, y2 = MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, _, _, _, split, split)",
    "RotaryEmbedding(x, places, turns, turns)",
    "RotaryEmbedding<interleaved=1>(split, start, turns, turns)",
    "RotaryEmbedding<num_heads=2, rotary_embedding_dim=2>(x, start, turn, turn)",
    f"MatMulNBits<{BLOCKS}, bits=2>(long, two_bits, scales)",
    f"MatMulNBits<{BLOCKS}, bits=4>(long, four_bits, scales, zeros4, _, g)",
    f"MatMulNBits<{BLOCKS}, bits=4>(long, four_bits, scales, offsets)",
    f"MatMulNBits<{BLOCKS}, bits=8>(long, bytes, scales, zeros8)",
    "QuantizeLinear(x, step, z16)",
    "DequantizeLinear(levels, step, z)",
    "QLinearAveragePool<kernel_shape=[3,3], channels_last=1>(pixels, step, z, step, z)",
]


@pytest.mark.parametrize("node", NODES)
def test_other_forms_of_its_operators(backend, node):
    proto, feeds = single(node)
    assert_same(run_model(proto, feeds, backend), oracle(proto, feeds))


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ('FusedConv<activation="Swirl">(image, point)', "activation 'swirl'"),
        ('FusedConv<activation="Clip", activation_params=[0.0]>(image, point)', "takes 2 activation_params"),
        ("Attention<num_heads=0>(x, w, b)", "in 0 heads"),
        ("Attention<num_heads=2, do_rotary=1>(x, w, b)", "do_rotary"),
        ("Attention<num_heads=2, qkv_hidden_sizes=[40,-8,-8]>(x, w, b)", "does not hold a query"),
        ("Attention<num_heads=2>(x, w, b, flags4)", "the mask .* does not fit"),
        ("EmbedLayerNormalization(ids, ids, table, table, _, g, g)", "table of segments"),
        ("RotaryEmbedding<num_heads=2, rotary_embedding_dim=64>(x, start, turn, turn)", "do not fit"),
        ("MatMulNBits<K=4000000000000, N=8, block_size=16>(long, four_bits, scales)", "does not hold"),
        ("MatMulNBits<K=40, N=8, block_size=0>(long, four_bits, scales)", "does not hold"),
        ("NhwcConv(image, point)", "for one processor"),
    ],
)
def test_what_does_not_fit_is_refused(node, cause):
    with pytest.raises(ModelError, match=cause):
        run_model(*single(node), "cpu")


def test_a_program_can_still_register_its_own(monkeypatch):
    monkeypatch.setitem(OPERATORS, "com.microsoft.Gelu", OPERATORS["com.microsoft.Gelu"])
    register_operator("com.microsoft.Gelu")(lambda x: x * 2)
    proto, feeds = single("Gelu(x)")
    assert_same(run_model(proto, feeds, "cpu"), [feeds["x"] * 2])
