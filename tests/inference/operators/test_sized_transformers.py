"""The operators of language models and sequence encoders give ONNX Runtime's answer at every size up to the largest."""

import itertools
import re

import numpy as np
import pytest

from framefit.inference import ModelError, load_model
from framefit.inference.base.steps import complete
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.sized_tracing import trace_sized
from padding import on_numpy, on_the_gpu, shapes_at
from support import assert_same, floats, ints, make_proto, normal, oracle

INPUTS = {"x": ("B", "S", 8), "z": ("B", "P", 8), "k": ("B", 2, "P", 4), "m": ("B", "T"), "h": (2, "B", 3)}
INPUTS |= {"both": (2, "B", 2, "P", 4), "q": ("B", 2, "S", 4), "ring": ("B", 6, 8)}
CONSTANTS = {
    "w": normal(8, 8),
    "w3": normal(8, 24),
    "v": normal(8),
    "v3": normal(24),
    "table": normal(9, 8),
    "turns": normal(9, 2),
    "others": normal(9, 2, seed=1),
    "half": np.float32(0.5),
    "depth": ints(3),
    **{f"in{n}": normal(2, 3 * n, 8) for n in (1, 3, 4)},
    **{f"own{n}": normal(2, 3 * n, 3) for n in (1, 3, 4)},
    "bytes": (normal(8, 24) * 20).astype("i1"),
    "nibbles": np.arange(64, dtype="u1").reshape(8, 1, 8) * 3,
    "i0": ints(0),
    "i1": ints(1),
    "i2": ints(2),
    "pair": floats(2, 5),
    "one": np.int64(1),
}
FLAGS = "f = Greater(m, half); g = Not(f); flags = Cast<to=6>(g);"
TOKENS = "a = ArgMax<axis=2, keepdims=0>(x); ids = Cast<to=6>(a);"
# Indices of 0 and -1, with the shape of z.
ENDS = "f = Greater(z, half); c = Cast<to=7>(f); ends = Neg(c);"
TUPLES = ENDS + "tuples = Slice(ends, i0, i2, i2);"
MS, BOTH_WAYS = "com.microsoft.", '<direction="bidirectional", hidden_size=3>'
CACHED = FLAGS + f"y, y1, y2 = {MS}MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, v3, flags, , k, k)"
BODIES = [
    CACHED,
    f"y = {MS}MultiHeadAttention<num_heads=2>(x, z, z)",
    f"y = {MS}MultiHeadAttention<num_heads=2>(x, k, k)",
    f"y = {MS}Attention<num_heads=2>(x, w3, v3)",
    f"c = Shape<start=1, end=2>(x); b = Shape<end=1>(x); e = Expand(c, b); n = Cast<to=6>(e);"
    f"y = {MS}Attention<num_heads=2>(x, w3, v3, n)",
    FLAGS + f"y, y1 = {MS}Attention<num_heads=2, unidirectional=1>(x, w3, v3, flags, both)",
    f"l, s, o = DynamicQuantizeLinear(x); y = {MS}QAttention<num_heads=2>(l, bytes, v3, s, half, , o)",
    "y = Attention(q, k, k)",
    "y, y1, y2 = Attention<is_causal=1>(q, q, q, , k, k)",
    "y = Attention<q_num_heads=2, kv_num_heads=2>(x, z, z)",
    TOKENS + f"y = {MS}RotaryEmbedding(q, a, turns, others)",
    TOKENS + "y = RotaryEmbedding(q, turns, others, a)",
    TOKENS + f"y, y1 = {MS}EmbedLayerNormalization(ids, ids, table, table, table, v, v)",
    f"y, a, b, y1 = {MS}SkipLayerNormalization(x, x, v, v)",
    f"y = {MS}SkipSimplifiedLayerNormalization(x, x, v)",
    "y = SimplifiedLayerNormalization(x, v)",
    f"a = {MS}FastGelu(x, v); y = {MS}BiasGelu(a, v)",
    f"y = {MS}FusedMatMul<transB=1, alpha=0.5>(x, z)",
    f"y = {MS}MatMulNBits<K=8, N=8, block_size=16>(x, nibbles, v)",
    f"y = {MS}DynamicQuantizeMatMul(x, bytes, half)",
    "l, y1, o = DynamicQuantizeLinear(x); y = MatMulInteger(l, bytes, o)",
    "y = LpNormalization<axis=1>(x)",
    'y = Einsum<equation="bsd,bpd->bsp">(x, z)',
    'y = Einsum<equation="bsd,bpe->de">(x, z)',
    'a = Einsum<equation="...sd,...pd->...sp">(x, z); y = Einsum<equation="bsp,bpd,de->bse">(a, z, w)',
    *(
        f"t = Transpose<perm=[1,0,2]>(x); y, y1 = {name}{BOTH_WAYS}(t, in{n}, own{n}, , , h)"
        for name, n in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    ),
    ENDS + "y = GatherElements<axis=1>(x, ends)",
    ENDS + 'y = ScatterElements<axis=1, reduction="add">(x, ends, z)',
    TUPLES + "y = GatherND(x, tuples)",
    ENDS + "last = Slice(ends, i0, i1, i2); y = GatherND<batch_dims=1>(x, last)",
    TUPLES + 'y = ScatterND<reduction="add">(x, tuples, z)',
    "b = Shape<end=1>(x); starts = Expand(one, b); y = TensorScatter(ring, x, starts)",
    TOKENS + "y = OneHot<axis=1>(a, depth, pair)",
    "y = Concat<axis=2>(k, q); y1 = Concat<axis=2>(y, k)",
]


def compare(body, runner, most):
    inputs = {name: shape for name, shape in INPUTS.items() if name in re.findall(r"[( ](\w+)(?=[,)])", body)}
    constants = {name: array for name, array in CONSTANTS.items() if name in body}
    proto = make_proto(body, inputs, constants, opset=24)
    proto.opset_import.add(domain="com.microsoft", version=1)
    with runner(load_model(proto), shapes_at(inputs, most | {"T": most["S"] + most["P"]})) as run:
        for b, s, p in itertools.product(*(sorted({1, most[axis] // 2 + 1, most[axis]}) for axis in "BSP")):
            shapes = shapes_at(inputs, {"B": b, "S": s, "P": p, "T": s + p})
            feeds = {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
            if "m" in feeds:
                feeds["m"][:, 0] = 0  # Every query sees some key.
            assert_same(run(feeds), oracle(proto, feeds), 2e-4)


@pytest.mark.parametrize("body", BODIES)
def test_operators(body):
    compare(body, on_numpy, {"B": 2, "S": 3, "P": 2})


def test_a_cache_on_the_gpu(family):
    compare(CACHED, on_the_gpu, {"B": 2, "S": 2, "P": 300})


def test_a_matrix_for_each_item_of_a_batch_is_refused():
    body = "l, s, o = DynamicQuantizeLinear(x); y = MatMulInteger(l, each)"
    model = load_model(make_proto(body, {"x": INPUTS["x"]}, {"each": np.ones((2, 8, 3), "u1")}))
    with pytest.raises(ModelError, match=r"cannot vary.*MatMulInteger.*one matrix"):
        complete(trace_sized(Largest.of(model, [(2, 3, 8)]), {}, False))
