"""Small dense networks, which are one dispatch, and running them again with little Python."""

import numpy as np
import pytest

from framefit.inference import InputError, StateError, Tensor, Worker, load_model
from framefit.inference.compiler import dense
from framefit.inference.runtime.programs import ProgramCache
from support import assert_same, floats, make_proto, normal, oracle

# No width is a multiple of four, so every value has spare lanes.
WEIGHTS = {"w": normal(5, 11), "b": normal(11), "v": normal(11, 11), "u": normal(3, 11), "c": normal(3), "m": normal(5)}
POLICY = "h = Gemm(x, w, b); t = Tanh(h); o = Gemm<transB=1>(t, u, c); y = Softmax(o)"
NETWORKS = {
    "a policy": (POLICY, (19, 5), ["dense"]),
    "a scaled input, a norm and a residual": (
        "s = Sub(x, m); h = MatMul(s, w); n = LayerNormalization(h, b, b); g = MatMul(n, v); e = Elu(g);"
        "r = Add(e, h); y = LogSoftmax(r)",
        (2, 3, 5),
        ["dense"],
    ),
    # A spare lane's 0 / 0 must not reach the next sum, and one number a row is spread over all the lanes.
    "a gate": (
        "h = MatMul(x, w); q = Div(h, h); g = MatMul(q, one); a = Mul(g, h); y = MatMul(a, v)",
        (1, 5),
        ["dense"],
    ),
}


def proto_of(body, shape):
    return make_proto(body, {"x": shape}, WEIGHTS | {"one": normal(11, 1)})


def templates(worker):
    return [each.template for plan in worker._runner.program.plans for each in plan.dispatches]


@pytest.mark.parametrize("name", NETWORKS)
def test_its_layers_are_one_dispatch(least_gl, name):
    body, shape, expected = NETWORKS[name]
    proto, x = proto_of(body, shape), normal(*shape)
    with Worker(load_model(proto), "gpu", cpu_fallback=False) as worker:
        assert_same([worker.schedule(x).peek_output().numpy()], oracle(proto, {"x": x}))
        assert templates(worker) == expected


def test_a_value_that_is_needed_elsewhere_ends_the_dispatch():
    proto, x = proto_of("h = MatMul(x, w); t = Tanh(h); y0 = MatMul(t, v); y1 = MatMul(y0, v)", (4, 5)), normal(4, 5)
    with Worker(load_model(proto), "gpu") as worker:
        worker.schedule(x)
        assert_same([worker.peek_output(index).numpy() for index in range(2)], oracle(proto, {"x": x}))
        assert templates(worker)[0] == "dense" != templates(worker)[1]


def test_a_batch_that_is_worth_tiles_gets_them(monkeypatch):
    monkeypatch.setattr(dense, "_MOST_READS", dict.fromkeys(dense._MOST_READS, 1000))
    with Worker(load_model(proto_of(POLICY, (19, 5))), "gpu") as worker:
        assert "dense" not in templates(worker)


def test_sliced_equals_unsliced_and_rows_stay_apart(family, monkeypatch):
    x = normal(19, 5)
    x[3], x[8, 1] = np.inf, np.nan
    with Worker(load_model(proto_of(POLICY, x.shape)), "gpu") as worker:
        whole = worker.schedule(x).peek_output().numpy()
        assert np.flatnonzero(np.isnan(whole).any(1)).tolist() == [3, 8]
        worker.schedule(np.zeros_like(x))
        slices = []

        def one_group(meter, work, first):
            slices.append(work.submit(first, 1))
            return 1

        monkeypatch.setattr(type(worker._runner.meter), "perform", one_group)
        assert worker.start_manual_schedule(x).advance()
        assert len(slices) == (3 if family == "software" else 19)
        np.testing.assert_array_equal(worker.peek_output().numpy(), whole)


def test_one_plan_serves_every_batch(family):
    proto = proto_of(POLICY, ("n", 5))
    with Worker(load_model(proto), "gpu") as worker:
        worker.prepare_for_input((19, 5), up_to=True)
        for x in normal(9, 5), normal(9, 5, seed=1), normal(19, 5), normal(1, 5), normal(1, 5, seed=1):
            assert_same([worker.schedule(x).peek_output().numpy()], oracle(proto, {"x": x}))
        assert templates(worker).count("dense") == 1


@pytest.mark.usefixtures("native")
def test_a_repeated_run_looks_nothing_up_and_keeps_every_rule(backend, monkeypatch):
    proto = make_proto("s = Mul(a, b); y = Relu(s)", {"a": ("n",), "b": ("n",)})
    with Worker(load_model(proto), backend) as worker:
        first = worker.schedule({"a": floats(1, 2), "b": floats(3, 4)}).peek_output()
        kept = worker.copy_output()
        with monkeypatch.context() as patch:
            patch.delattr(ProgramCache, "loaded")
            a = floats(5, 0, 6, 0)[::2]
            assert worker.schedule(a).schedule_progress == 1
            a[0] = 7
            assert worker.peek_output().numpy().tolist() == [15, 24]
            assert worker.schedule({"b": floats(1, -1)}).peek_output().numpy().tolist() == [7, 0]
            worker.set_input("b", floats(2, 2))
            assert worker.schedule().peek_output().numpy().tolist() == [14, 12]
        assert kept.numpy().tolist() == [3, 8]
        with pytest.raises(StateError, match="another run started"):
            first.numpy()
        for wrong, cause in (np.ones(2), "was given float64"), ({"c": a}, "has no input 'c'"):
            with pytest.raises(InputError, match=cause):
                worker.schedule(wrong)
            assert worker.peek_output().numpy().tolist() == [14, 12]
        assert np.isnan(worker.schedule(floats(np.nan, 1)).peek_output().numpy()).tolist() == [True, False]
        assert worker.schedule(Tensor(floats(1, 2))).peek_output().numpy().tolist() == [2, 4]
        assert worker.schedule({"a": floats(3), "b": floats(3)}).peek_output().numpy().tolist() == [9]
