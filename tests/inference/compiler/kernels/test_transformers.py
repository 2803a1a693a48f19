"""The kernels for a few tokens at a time: vectors times a large matrix, and attention."""

from dataclasses import replace

import numpy as np
import pytest

from framefit.inference import Worker, load_model, quantize_weights
from framefit.inference.compiler.kernels import attention
from framefit.inference.compiler.views import Role
from framefit.inference.devices.commands import Work
from framefit.inference.devices.cpu.device import as_memory
from framefit.inference.worker import runner_of
from padding import on_the_gpu
from support import assert_same, ints, make_proto, normal, oracle

INPUTS, OUTPUTS = 130, 523  # Neither is whole quads.


def checked(proto, feeds, model=None, precision="float32", tolerance=2e-5):
    """The plan, once its results are ONNX Runtime's, and the same when its work groups run alone, the last first."""
    with Worker(model or load_model(proto), "gpu", cpu_fallback=False, precision=precision) as worker:
        worker.schedule(feeds)
        whole = [worker.peek_output(each.name).numpy() for each in worker.model.outputs]
        assert_same(whole, oracle(proto, feeds), tolerance)
        program = runner_of(worker).program
        worker.schedule({name: np.zeros_like(x) for name, x in feeds.items()})
        started = program.start([as_memory(x) for x in feeds.values()])
        for command in started.commands:
            if isinstance(command, Work):
                for group in (0, *range(command.units - 1, 0, -1)):  # Group 0 carries the barrier.
                    command.submit(group, 1)
            elif callable(command):
                command()
        for memory, expected in zip(started.outputs, whole, strict=True):
            np.testing.assert_array_equal(memory.peek(expected.shape, expected.dtype), expected)
        return program.plans[0]


def templates(plan):
    return [each.template for each in plan.dispatches if each.template != "elementwise"]


def bytes_a_weight(plan):
    return plan.bytes_for(Role.CONSTANT) / (INPUTS * OUTPUTS)


LEVELS = (normal(INPUTS, OUTPUTS) * 30).astype("i1")
SCALES = np.abs(normal(OUTPUTS)) / 30
STORED = {
    "floats": ("w = Identity(q)", {"q": normal(INPUTS, OUTPUTS)}, 4),
    "halves": ("w = Cast<to=1>(q)", {"q": (normal(INPUTS, OUTPUTS) * SCALES**2).astype("f2")}, 2),
    "signed": ("t = DequantizeLinear<axis=0>(q, s); w = Transpose(t)", {"q": LEVELS.T, "s": SCALES}, 1),
    "unsigned": (
        "c = Cast<to=1>(q); d = Sub(c, o); w = Mul(d, s)",
        {"q": LEVELS.view("u1"), "o": np.arange(OUTPUTS, dtype="f4") % 256, "s": SCALES},
        1,
    ),
}


@pytest.mark.parametrize(("kind", "rows"), [("floats", 1), ("halves", 1), ("signed", 6), ("unsigned", 1)])
def test_a_matrix_is_read_as_it_is_stored(family, kind, rows):
    restoring, constants, size = STORED[kind]
    feeds = {"x": normal(1, rows, INPUTS)}
    proto = make_proto(restoring + "; p = MatMul(x, w); y = Add(p, b)", feeds, constants | {"b": normal(OUTPUTS)})
    plan = checked(proto, feeds)
    assert templates(plan) == ["vector_product"]
    assert size < bytes_a_weight(plan) < 1.45 * size


def test_integer_products_stay_exact():
    feeds = {"x": LEVELS[:2, :INPUTS].view("u1")}
    proto = make_proto(
        "y = MatMulInteger(x, q, a, b)", feeds, {"q": LEVELS.view("u1"), "a": np.uint8(3), "b": np.uint8(99)}
    )
    assert bytes_a_weight(checked(proto, feeds)) < 1.45


def test_float16_precision_halves_a_matrix_of_floats():
    feeds = {"x": normal(1, INPUTS)}
    proto = make_proto("y = MatMul(x, w)", feeds, {"w": normal(INPUTS, OUTPUTS)})
    assert bytes_a_weight(checked(proto, feeds, precision="float16", tolerance=1e-3)) < 2.9


def test_a_matrix_larger_than_a_binding_goes_in_pieces(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "record", replace(gpu.record, storage_block_bytes=150_000))
    feeds = {"x": normal(1, INPUTS)}
    plan = checked(make_proto("y = MatMul(x, w)", feeds, {"w": normal(INPUTS, OUTPUTS)}), feeds)
    assert len(templates(plan)) > 1 and set(templates(plan)) == {"vector_product"}


@pytest.mark.parametrize(
    "use",
    [
        "w = DequantizeLinear<axis=0>(q, tall); y = MatMul(x, w)",
        "w = DequantizeLinear(q, s); many = Tile(x, nine); y = MatMul(many, w)",
        "w = DequantizeLinear(q, s); r = Gather(w, few); y = MatMul(x, w); y1 = Identity(r)",
        "w = DequantizeLinear<axis=0>(q, tall); i = ArgMax<axis=1>(x); y = Gather(w, i)",
        "c = Cast<to=1>(q); d = Mul(c, s); w = Sub(d, s); y = MatMul(x, w)",
    ],
    ids=["scaled by row", "many rows", "constant rows", "looked up", "shifted last"],
)
def test_other_uses_of_a_narrow_matrix(use):
    feeds = {"x": normal(1, INPUTS)}
    constants = {"q": LEVELS, "s": SCALES, "tall": SCALES[:INPUTS], "nine": ints(9, 1), "few": ints(3, 1)}
    checked(make_proto(use, feeds, constants), feeds)


def test_a_table_and_its_transpose_as_quantize_weights_stores_them():
    feeds = {"i": ints(7)}
    proto = make_proto("x = Gather(w, i); t = Transpose(w); y = MatMul(x, t)", feeds, {"w": normal(OUTPUTS, INPUTS)})
    plan = checked(proto, feeds, quantize_weights(load_model(proto), "uint8"), tolerance=1e-2)
    assert [each.options["stored"] for each in plan.dispatches if "stored" in each.options] == ["uint8"]


SCORES = "t = Transpose<perm=[0,1,3,2]>(k); s = MatMul(q, t); d = Div(s, three); a = Add(d, mask); p = Softmax(a);"
AS_PYTORCH_WRITES_IT = (
    "t = Transpose<perm=[0,1,3,2]>(k); u = Mul(t, three); s = MatMul(q, u); a = Add(s, mask); o = Softmax(a);"
    "n = IsNaN(o); p = Where(n, zero, o);"
)
AS_THE_FUNCTIONAL_API_DOES = (
    SCORES.replace("p = ", "o = ") + "m = ReduceMax(a, last); n = Equal(m, least); p = Where(n, zero, o);"
)


@pytest.mark.parametrize(
    ("scores", "keys"),
    [(SCORES, 9), (AS_PYTORCH_WRITES_IT, 40), (AS_THE_FUNCTIONAL_API_DOES, 9)],
    ids=["whole", "in parts", "zeros for hidden keys"],
)
def test_attention_is_one_kernel(family, scores, keys, monkeypatch):
    monkeypatch.setattr(attention, "_KEYS", dict.fromkeys(attention._KEYS, 16))
    feeds = {
        "q": normal(2, 5, 3, 6),
        "k": normal(2, 5, keys, 6),
        "v": normal(2, 5, keys, 7),
        "mask": normal(2, 1, 3, keys),
    }
    feeds["mask"][0, 0, 0, :-1], feeds["mask"][0, 0, 1], feeds["mask"][1, 0, 1] = -np.inf, -np.inf, -1e30
    proto = make_proto(
        scores + "y = MatMul(p, v)",
        feeds,
        {"three": np.float32(3), "zero": np.float32(0), "last": ints(-1), "least": np.float32(-np.inf)},
    )
    assert templates(checked(proto, feeds)) == ["attention", "attention_parts"][: 1 + (keys > 16)]


def test_heads_that_queries_share_are_read_in_place():
    feeds = {
        "q": normal(1, 6, 1, 4),
        "a1": normal(1, 2, 1, 5, 4),
        "a2": normal(1, 2, 1, 5, 4, seed=1),
        "mask": normal(6, 1, 5),
    }
    body = "e = Expand(a1, more); k = Reshape(e, heads); f = Expand(a2, more); v = Reshape(f, heads);" + SCORES
    constants = {"three": np.float32(3), "more": ints(1, 2, 3, 5, 4), "heads": ints(1, 6, 5, 4)}
    plan = checked(make_proto(body + "y = MatMul(p, v)", feeds, constants), feeds)
    assert [each.template for each in plan.dispatches] == ["attention"]


def test_the_kernels_on_the_least_device(least_gl):
    feeds = {"q": normal(1, 1, 1, 4), "k": normal(1, 1, 300, 4), "mask": normal(300)}
    constants = {"three": np.float32(3), "levels": np.resize(LEVELS, (4, 17_000))}
    body = SCORES + "x = MatMul(p, k); w = DequantizeLinear(levels, three); y = MatMul(x, w)"
    plan = checked(make_proto(body, feeds, constants), feeds)
    assert templates(plan) == ["attention", "attention_parts", "vector_product"]


def test_rows_that_vary(family):
    proto = make_proto(
        "w = DequantizeLinear(q, s); y = MatMul(x, w)", {"x": ("B", "S", INPUTS)}, {"q": LEVELS, "s": SCALES}
    )
    with on_the_gpu(load_model(proto), {"x": (2, 3, INPUTS)}) as run:
        for seed, rows in enumerate([(1, 1), (1, 2), (2, 1), (2, 3), (1, 1)]):
            feeds = {"x": normal(*rows, INPUTS, seed=seed)}
            assert_same(run(feeds), oracle(proto, feeds))


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_table_of_bytes_stays_bytes(dtype):
    feeds, table = {"i": ints(0, -1, 77)}, np.ascontiguousarray(LEVELS.T[:, :128]).view(dtype)
    proto = make_proto("w = DequantizeLinear<axis=0>(q, s); y = Gather(w, i)", feeds, {"q": table, "s": SCALES})
    assert bytes_a_weight(checked(proto, feeds)) < 1.1
