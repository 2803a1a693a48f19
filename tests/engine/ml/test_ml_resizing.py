"""Inputs whose size changes from run to run, and state that grows."""

import moderngl
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.engine import Budget, InputPlaceholder, MLComponent, OutputMode, OutputPlaceholder, Transformer
from framefit.inference import InputError, StateError, Tensor, load_model
from framefit.inference.runtime import programs
from support import assert_same, built, live_gl_objects, normal, oracle, picture_of, record_device_work, texture_of


def proto_of(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> g ' + text)


ROWS = proto_of(
    "(float[N,3] x) => (float[N,3] y, float[] sum) { y = Add(x, x)  sum = ReduceSum<keepdims=0>(y) }",
)
PAIR = proto_of("(float[N,M] x, float[N,1] k) => (float[N,M] y) { y = Mul(x, k) }")
DECODER = proto_of(
    """(float[B,2,S,4] x, float[B,2,P,4] past) => (float[B,2,S,4] y, float[B,2,Q,4] present) {
    present = Concat<axis=2>(past, x)  t = Transpose<perm=[0,1,3,2]>(present)  s = MatMul(x, t)  p = Softmax(s)
    y = MatMul(p, present) }"""
)


def resizable(name, *shape, **settings):
    return InputPlaceholder(name, tensor_shape=shape, resizable=True, **settings)


def run(ml, **arrays):
    for name, array in arrays.items():
        ml.get_input(name).resize(array.shape)
        ml.get_input(name).data[...] = array
    ml.run_immediate(True)
    return ml.get_output().data


def decoder(app, backend):
    placeholders = [resizable("x", 2, 2, 3, 4), resizable("past", 2, 2, 8, 4, state="present")]
    return built(app, load_model(DECODER), backend=backend, placeholders=placeholders)


def test_every_size_runs_with_no_planning_compiling_or_allocation(app, backend, gpu, monkeypatch):
    ml = built(app, load_model(ROWS), backend=backend, placeholders=[resizable("x", 9, 3)])
    made = record_device_work(gpu, monkeypatch)
    for name in ("_exact", "_resizable"):
        monkeypatch.delattr(programs.ProgramCache, name)
    for rows in (4, 9, 0, 1):
        assert_same([run(ml, x=(x := normal(rows, 3))), ml.get_output("sum").data], oracle(ROWS, {"x": x}))
    assert made == [] and ml.error is None


def test_resizing_keeps_what_fits_and_leaves_the_run_in_flight_alone(app, backend):
    ml = built(app, load_model(ROWS), backend=backend, placeholders=[resizable("x", 9, 3)], budget=Budget(layers=1))
    source = ml.get_input()
    source.data[...] = 1
    source.resize((2, 3))
    ml.run_immediate(False)
    source.resize((3, 3))
    assert source.data.tolist() == [[1] * 3, [1] * 3, [0] * 3] and source.current_shape == (3, 3)
    ml.wait_on_running()
    assert ml.get_output().data.tolist() == [[2] * 3] * 2


def test_a_tensor_brings_its_own_shape_so_components_chain(app, backend):
    output = OutputPlaceholder(mode=OutputMode.TENSOR)
    first = built(app, load_model(ROWS), backend=backend, placeholders=[resizable("x", 9, 3), output])
    second = built(app, load_model(ROWS), backend=backend, placeholders=[resizable("x", 6, 3)])
    second.get_input().tensor = output.tensor
    for rows in (5, 2):
        first.get_input().resize((rows, 3))
        first.get_input().data[...] = x = normal(rows, 3)
        first.run_immediate(True)
        assert_array_equal(run(second), 4 * x)
    with pytest.raises(InputError, match=r"cannot be \[7, 3\].*up to \[6, 3\]"):
        second.get_input().tensor = Tensor(normal(7, 3))


def test_a_picture_can_be_run_at_a_lower_resolution(app, backend, gpu):
    model = load_model(proto_of("(float[1,3,H,W] x) => (float[1,3,H,W] y, float[1,3,H,W] z) { y = Abs(x) z = Neg(x) }"))
    source = InputPlaceholder(shape=(8, 6, 3), resizable=True)
    shown = OutputPlaceholder("y", mode=OutputMode.TEXTURE, texture_dtype="f4", filter="nearest")
    ml = built(app, model, backend=backend, placeholders=[source, shown])
    small = abs(normal(3, 4, 3))
    source.texture = texture_of(gpu, picture := small.repeat(2, 0).repeat(2, 1))
    for size in (4, 3), (8, 6):
        source.resize((*size, 3))
        ml.run_immediate(True)
        assert ml.get_output("z").data.shape == (1, 3, *size[::-1])
        assert_allclose(picture_of(shown.texture)[..., :3], picture, atol=1e-5)


def test_a_texture_is_fitted_by_its_own_runs_size_and_outlives_an_empty_run(app, backend):
    model = load_model(proto_of("(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Abs(x) }"))
    shown = OutputPlaceholder(mode=OutputMode.TEXTURE, layout="NCHW", transformer=Transformer(stretch=False))
    ml = built(app, model, backend=backend, placeholders=[source := resizable("x", 1, 3, 4, 4), shown])
    errors = []
    ml.on_running_failed = errors.append
    for shape, row in ((1, 3, 4, 2), [0, 1, 1, 0]), ((0, 3, 4, 4), [0, 1, 1, 0]), ((1, 3, 4, 4), [1, 1, 1, 1]):
        source.resize(shape)
        source.data[...] = 1
        ml.run_immediate(True)
        assert_array_equal(picture_of(shown.texture)[0, :, 0] / 255, row)
    assert "[0, 3, 4, 4], which is empty" in str(*errors)


def test_a_cache_grows_on_the_device_until_it_is_full(app, backend, gpu, monkeypatch):
    ml = decoder(app, backend)
    made, past = record_device_work(gpu, monkeypatch), np.zeros((1, 2, 0, 4), "f4")
    copy = moderngl.Context.copy_buffer
    copies = []
    monkeypatch.setattr(moderngl.Context, "copy_buffer", lambda *given: (copies.append(given[3]), copy(*given)))
    for step, length in enumerate((3, 1, 1, 2, 1)):
        x = normal(1, 2, length, 4, seed=step)
        y, past = oracle(DECODER, {"x": x, "past": past})
        copies.clear()
        assert_same([run(ml, x=x)], [y])
        assert copies == [y.nbytes] * (backend == "gpu") and ml.get_input("past").current_shape == past.shape
    assert made == [] and ml.error is None
    run(ml, x=x)
    assert "'past' is full: this run would make it [1, 2, 9, 4]" in str(ml.error)
    assert_same([ml.get_output().data, ml.get_output("present").data], [y, past])


def test_a_cancelled_run_leaves_the_cache_and_a_reset_empties_it(app, backend, gpu):
    kept = decoder(app, backend)
    before, ml, x = live_gl_objects(gpu), decoder(app, backend), normal(2, 2, 1, 4)
    run(ml, x=x)
    ml.get_input().data[...] = 7
    ml.run_immediate(False)
    ml.cancel()
    run(ml, x=2 * x)
    assert_array_equal(ml.get_output("present").data, np.concatenate([x, 2 * x], 2))
    run(ml, x=x[:1])
    assert "Axis 0 of the state 'past' is 2" in str(ml.error) and "reset_state" in str(ml.error)
    ml.reset_state()
    assert ml.get_input("past").current_shape == (1, 2, 0, 4)
    run(ml)
    assert_array_equal(ml.get_output("present").data, x[:1])
    ml.destroy()
    app.step()
    assert live_gl_objects(gpu) == before and kept.error is None


def test_a_state_of_one_size_works_beside_a_resizable_input(app, backend):
    text = """(float[N] x, float[1] a, float[1] b) => (float[1] y, float[1] last) {
    s = ReduceSum(x)  y = Add(a, s)  last = Identity(a) }"""
    states = [InputPlaceholder("a", state="y"), InputPlaceholder("b", state="last")]
    ml = built(app, load_model(proto_of(text)), backend=backend, placeholders=[resizable("x", 5), *states])
    seen = [(run(ml, x=np.ones(count, "f4"))[0], ml.get_output("last").data[0]) for count in (2, 5, 1)]
    assert seen == [(2, 0), (7, 2), (8, 7)]


def test_mistakes_with_sizes_name_the_thing(app, backend):
    ml = built(
        app,
        load_model(PAIR),
        backend=backend,
        placeholders=[resizable("x", 4, 5), InputPlaceholder("k", tensor_shape=(4, 1))],
    )
    with pytest.raises(InputError, match=r"cannot be \[4, 6\].*up to \[4, 5\]"):
        ml.get_input().resize((4, 6))
    with pytest.raises(InputError, match="shares 'N' with 'k', which must be resizable too"):
        ml.get_input().resize((3, 5))
    with pytest.raises(StateError, match="'k' was not built with resizable=True"):
        ml.get_input("k").resize((4, 1))
    with pytest.raises(StateError, match="'past' is a state"):
        decoder(app, backend).get_input("past").resize((1, 2, 0, 4))
    fixed = proto_of("(float[2] x) => (float[2] y) { y = Neg(x) }")
    cube = proto_of("(float[A,B,C] x) => (float[A,B,C] y) { y = Neg(x) }")
    for proto, placeholder, message in (
        (fixed, InputPlaceholder(resizable=True), "none of its axes can vary: the model fixes"),
        (ROWS, InputPlaceholder(resizable=True), "a shape or a tensor_shape"),
        (ROWS, resizable("x", 2, 3, constant=1), "is a constant, so it cannot be resizable"),
        (cube, resizable("x", 2, 3, 4, state="y"), "could grow along any of the axes [0, 1, 2]"),
    ):
        ml = app.scene.create_object().add_component(MLComponent(load_model(proto), placeholders=[placeholder]))
        ml.wait_on_loading()
        assert message in str(ml.error)
