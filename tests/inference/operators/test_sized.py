"""One plan, with room for the largest shapes, gives ONNX Runtime's answer at every smaller size."""

import itertools
import random

import numpy as np
import onnx
import onnxruntime
import pytest

from framefit.inference import InputError, ModelError, load_model
from framefit.inference.base.steps import complete
from framefit.inference.compiler import trimming
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.sized_tracing import trace_sized
from padding import on_numpy, on_the_gpu, shapes_at
from support import assert_same, floats, ints, normal

CONSTANTS = {f"i{n}".replace("-", "m"): ints(n) for n in range(-3, 6)} | {
    "s0": np.array(0),
    "s1": np.array(1),
    "far": ints(2**63 - 1),
    "near": ints(-(2**63)),
    "half": np.array(0.5, "f4"),
    "w": normal(4, 4),
    "v": normal(4, seed=1),
    "table": normal(16, 4, seed=2),
    "taps": normal(4, 4, 3, seed=3),
    "causal": np.tril(np.ones((16, 16), bool)),
    "pads": ints(0, 1, 0, 1, 2, 1),
    "twice": floats(1, 1, 2),
}
INPUTS = {"x": ("B", "S", 4), "z": ("B", "P", 4)}
SIZES = "dims = Shape(x)  b = Gather(dims, i0)  s = Gather(dims, i1)  past = Shape<start=1, end=2>(z)  "


def proto_of(body, inputs=INPUTS, opset=18):
    declared = ", ".join(f"float[{','.join(map(str, shape))}] {name}" for name, shape in inputs.items())
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g ({declared}) => () {{ {body} }}')
    proto.graph.output.append(onnx.ValueInfoProto(name="y"))
    used = {name for node in proto.graph.node for name in node.input}
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(a, name) for name, a in CONSTANTS.items() if name in used
    )
    return proto


def compare(body, runner=on_numpy, most=None, inputs=INPUTS, opset=18, lengths=None):
    most, proto = most or {"B": 2, "S": 4, "P": 3}, proto_of(body, inputs, opset)
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, compared = onnxruntime.InferenceSession(proto.SerializeToString(), settings), 0
    used = {axis for node in proto.graph.node for name in node.input for axis in inputs.get(name, ())}
    tried = [[n for n in lengths or sorted({0, 1, 2, m}) if n <= m] if a in used else [m] for a, m in most.items()]
    with runner(load_model(proto), shapes_at(inputs, most)) as run:
        for seed, sizes in enumerate(itertools.product(*tried)):
            shapes = shapes_at(inputs, dict(zip(most, sizes, strict=True)))
            feeds = {name: normal(*shape, seed=2 * seed + i) for i, (name, shape) in enumerate(shapes.items())}
            try:
                expected = session.run(None, feeds)
            except Exception:  # These sizes do not suit the model.
                continue
            try:
                actual = run(feeds)
            except InputError:
                if 0 not in sizes:  # ONNX Runtime lets some empty tensors by that break an operator's rules.
                    raise
                continue
            try:
                assert_same(actual, expected, 2e-4)
            except AssertionError as error:
                raise AssertionError(f"{body}\nat {shapes}: {error}") from None
            compared += 1
    assert compared > 1


ATTENTION = (
    SIZES + "all = Concat<axis=1>(z, x)  k = Add(past, s)  t = Transpose<perm=[0,2,1]>(all)  q = MatMul(x, w)"
    "  scores = MatMul(q, t)  first = Sub(k, s)  rows = Slice(causal, first, k, i0)  seen = Slice(rows, i0, k, i1)"
    "  masked = Where(seen, scores, half)  odds = Softmax(masked)  y = MatMul(odds, all)"
)
MERGED = SIZES + "to = Concat<axis=0>(im1, i4)  r = Reshape(x, to)  g = Gemm<transB=1>(r, w, v)  y = Reshape(g, dims)"
CONVOLVED = "t = Transpose<perm=[0,2,1]>(x)  y = Conv<pads=[1,2], strides=[2]>(t, taps, v)"
TURNED = "t = Transpose<perm=[0,2,1]>(x)  "
BODIES = [
    ATTENTION,
    MERGED,
    CONVOLVED,
    "p = Unsqueeze(taps, i0)  e = Slice(x, i0, i2, i2)  g = Unsqueeze(e, i0)  y = GridSample(p, g)",
    "e = Slice(z, i0, i2, i2)  g = Unsqueeze(e, i1)  m = ReduceSum(x, i1)  p = Unsqueeze(m, i1)  y = GridSample(p, g)",
    "y = Add(x, z)",
    "y = Identity(x)",
    "y = Shape(x)",
    "y = Size(x)",
    "c = Greater(x, half)  y = Where(c, z, x)",
    "y = Concat<axis=1>(x, z, x)",
    "y = Concat<axis=2>(x, z)",
    "y = Flatten<axis=2>(x)",
    "y = Flatten(x)",
    "y = Squeeze(x, i1)",
    "y = Unsqueeze(x, i1)",
    "y = Gather<axis=1>(x, im1)",
    "y = Gather<axis=1>(x, i2)",
    "a, y = Split<axis=2, num_outputs=2>(x)",
    "y, a = TopK(x, i2)",
    "y = Pad(x, pads, half)",
    "y = Trilu(x)",
    "y = Dropout(x)",
    "y = Mish(x)",
    "y = MatMul(x, v)",
    "y = LayerNormalization(x, v, v)",
    "y = ArgMax<axis=1>(x)",
    "y = ArgMin<axis=0, keepdims=0>(x)",
    "y = CumSum<reverse=1, exclusive=1>(x, s1)",
    "q = QuantizeLinear(x, half)  y = DequantizeLinear(q, half)",
    "r = Slice(table, i0, i3, i0)  y = Add(x, r)",
    "r = ReduceSum<keepdims=0>(x, i0)  q = ReduceSum<keepdims=0>(z, i0)  y = Gemm<transA=1, alpha=2.0>(r, q, v)",
    *(f"y = Reduce{name}(x, i1)" for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare")),
    "y = ReduceMean<keepdims=0>(x)",
    "y = ReduceLogSumExp(x, i1)",
    TURNED + "a = Abs(v)  y = BatchNormalization(t, v, v, v, a)",
    SIZES + "r = Slice(table, i0, s, i0)  y = Add(x, r)",
    SIZES + "e = Add(past, s)  a = Squeeze(past)  c = Squeeze(e)  r = Range(a, c, s1)  y = Gather(table, r)",
    SIZES + "n = Squeeze(s)  r = Range(s0, n, s1)  m = Mul(past, i0)  y = Add(r, m)",
    SIZES + "n = Squeeze(s)  r = Range(s0, n, s1)  y = Gather<axis=1>(x, r)",
    SIZES + "y = ConstantOfShape<value=float[1] {2}>(dims)",
    SIZES + "y = Expand(z, dims)",
    SIZES + "y = Expand(v, dims)",
    SIZES + "to = Concat<axis=0>(i2, past, i1)  y = Tile(x, to)",
    SIZES + "f = Cast<to=1>(s)  r = Sqrt(f)  y = Mul(x, r)",
    SIZES + "to = Concat<axis=0>(s, b, i2, i2)  y = Reshape(x, to)",
    SIZES + "to = Concat<axis=0>(i0, im1, i2)  y = Reshape(x, to)",
    SIZES + "to = Concat<axis=0>(i2, im1)  y = Reshape(x, to)",
    SIZES + "y = Slice(x, past, far, i1)",
]


@pytest.mark.parametrize("body", BODIES)
def test_operators(body):
    compare(body)


@pytest.mark.parametrize("body", [ATTENTION, MERGED, "y = Add(x, z)", "y = ReduceMean(x)", "y = Softmax<axis=1>(x)"])
def test_a_largest_length_of_one(body):
    compare(body, most={"B": 1, "S": 1, "P": 3})
    compare(body, most={"B": 3, "S": 1, "P": 1})


def test_an_old_softmax_flattens():
    compare("y = Softmax<axis=1>(x)", opset=11)


@pytest.mark.parametrize(
    "body", ["y = MaxPool<kernel_shape=[2]>(x)", "y = GlobalAveragePool(x)", "y = InstanceNormalization(x, v, v)"]
)
def test_layers_on_a_batch(body):
    compare(body, most={"B": 3}, inputs={"x": ("B", 4, 5)})


def test_resizing_a_batch():
    compare("y = Resize(x, , twice)", most={"B": 3}, inputs={"x": ("B", 4, 5)})


# Each takes `@` to `$`, and both have three axes. `#` is an axis.
STEPS = [
    "$ = Transpose<perm=[1,0,2]>(@)",
    "$ = Transpose<perm=[0,2,1]>(@)",
    "$ = Softmax<axis=#>(@)",
    "$ = Cos(@)",
    "$ = Concat<axis=#>(@, @)",
    "$a = ReduceMean(@, i#)  $ = Sub(@, $a)",
    "$ = ReduceSum(@, i#)",
    "$ = Slice(@, i1, far, i#)",
    "$ = Slice(@, i0, im1, i#, i2)",
    "$ = Slice(@, im2, far, i#)",
    "$ = Slice(@, im1, near, i#, im1)",
    "$a = Slice(@, i0, i1, i#)  $ = Mul($a, @)",
    "$a = Transpose<perm=[0,2,1]>(@)  $b = Tanh($a)  $ = MatMul(@, $b)",
    "$a = Flatten<axis=#>(@)  $ = Unsqueeze($a, i1)",
    "$a = Shape(@)  $b = Transpose(@)  $ = Reshape<allowzero=1>($b, $a)",
    "$a = Squeeze(i#)  $ = CumSum(@, $a)",
    "$ = Pad(@, pads, half)",
]


def random_body(seed):
    choose = random.Random(seed)
    lines = [choose.choice(["t0 = Concat<axis=1>(z, x)", "t0 = Add(x, z)", "t0 = MatMul(x, w)"])]
    for index, step in enumerate(choose.choices(STEPS, k=5)):
        lines.append(step.replace("@", f"t{index}").replace("$", f"t{index + 1}").replace("#", choose.choice("012")))
    return "  ".join([*lines, "y = Identity(t5)"])


@pytest.mark.parametrize("seed", range(30))
def test_random_models(seed):
    compare(random_body(seed))


@pytest.mark.parametrize("body", [ATTENTION, MERGED, CONVOLVED], ids=["attention", "merged", "convolved"])
def test_kernels_skip_only_spare_room(body, family, monkeypatch):
    monkeypatch.setattr(trimming, "_LEAST_EFFORT", 1)
    most = {"B": 5, "S": 9, "P": 7} if body is ATTENTION else {"B": 5, "S": 200, "P": 1}
    compare(body, on_the_gpu, most, lengths=(0, 1, 5, 9, 131))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("y = LayerNormalization<axis=1>(x, v)", r"axis 1 \('S'\) of the input 'x' cannot vary.*LayerNormalization"),
        ("y = Squeeze(x)", "node 'y' .Squeeze.*rank of its result"),
        ("y = NonZero(x)", "node 'y' .NonZero"),
        (SIZES + "y = Split(table, s)", r"axis 1 \('S'\) of the input 'x' cannot vary.*Split"),
    ],
)
def test_an_axis_that_cannot_vary_is_named_with_its_node(body, complaint):
    model = load_model(proto_of(body))
    with pytest.raises(ModelError, match=complaint):
        complete(trace_sized(Largest.of(model, [(2, 4, 4), (2, 3, 4)]), {}, False))


def test_sizes_that_do_not_suit_a_node_are_refused():
    with (
        on_numpy(load_model(proto_of("y = Add(x, z)")), {"x": (2, 4, 4), "z": (2, 3, 4)}) as run,
        pytest.raises(InputError, match=r"node 'y' .Add.*input 'x' is 2 and .*'z' is 3.*do not broadcast"),
    ):
        run({"x": normal(1, 2, 4), "z": normal(1, 3, 4)})
