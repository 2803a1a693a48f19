import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from framefit.inference import (
    DeviceError,
    FunctionalGraph,
    InputError,
    ModelError,
    Tensor,
    Worker,
    functional,
    load_model,
    register_kernel,
    register_operator,
    save_model,
)
from framefit.inference.model.saving import whole_proto
from framefit.inference.operators.registry import OPERATORS
from support import assert_same, ints, live_gl_objects, make_model, make_proto, normal, oracle, run_model

X = normal(1, 3, 5, 7)
SHIFTED = """
float compute(int index) {
    int channel = coordinate(index, 1), row = coordinate(index, 2), column = coordinate(index, 3);
    return gain * read_image(0, channel, row + step[0], column + step[1]) + read_bias(channel);
}
"""


@pytest.fixture(autouse=True)
def own_registry():
    before = dict(OPERATORS)
    yield
    OPERATORS.clear()
    OPERATORS.update(before)


def shifted_in_numpy(image, bias, *, gain, step):
    rows, columns = ((np.arange(n) + by).clip(0, n - 1) for n, by in zip(image.shape[2:], step, strict=True))
    return gain * image[:, :, rows][..., columns] + bias[:, None, None]


@pytest.fixture
def shifted(own_registry):
    @register_kernel("com.example.Shifted", SHIFTED, cpu=shifted_in_numpy)
    def shifted(image, bias, *, gain=1.0, step=(0, 1)):
        return image

    return shifted


def test_an_operator_from_functions_serves_a_loaded_model(backend):
    @register_operator("com.example.Mix")
    def mix(x, weights, other=None, *, sharpness=1.0):
        mixed = functional.softmax(x * sharpness, -1) @ weights
        return mixed, x.amax() if other is None else other.sum()

    body = "h = Relu(x); y, y2 = com.example.Mix<sharpness=2.0>(h, w); y3, y4 = com.example.Mix(x, w, x)"
    weights = normal(7, 50)
    sharp, soft = (np.exp(each) / np.exp(each).sum(-1, keepdims=True) @ weights for each in (X.clip(0) * 2, X))
    found = run_model(make_proto(body, {"x": X}, {"w": weights}), {"x": X}, backend)
    assert_same(found, [sharp, X.max(), soft, X.sum()])
    assert_same([mix(Tensor(X, backend), weights)[0].numpy()], [soft])
    graph = FunctionalGraph()
    standard = whole_proto(graph.compile(mix(graph.add_input("x", X.shape), weights)[0]))
    assert_same(oracle(standard, {"x": X}), [soft])


def test_a_node_that_does_not_fit_its_operator_is_named():
    register_operator("com.example.Rows")(lambda x, *, count=2: x.reshape(count, -1))
    with pytest.raises(ModelError, match=r"node 'y' \(Rows.*: reshape: "):
        Worker(make_model("y = com.example.Rows(x)", {"x": X}), "cpu")
    with pytest.raises(ModelError, match="the attribute 'cuont' of Rows"):
        Worker(make_model("y = com.example.Rows<cuont=3>(x)", {"x": X}), "cpu")


def test_a_kernel_runs_between_layers_of_any_layout(shifted, target):
    constants = {"w": normal(3, 3, 1, 1), "b": normal(3)}
    body = "c = Conv(x, w); s = com.example.Shifted<gain=2, step=[-2, 1]>(c, b); y = Conv(s, w)"
    before = np.einsum("oi,nihw->nohw", constants["w"][..., 0, 0], X)
    after = shifted_in_numpy(before, constants["b"], gain=2, step=(-2, 1))
    found = run_model(make_proto(body, {"x": X}, constants), {"x": X}, target)
    assert_same(found, [np.einsum("oi,nihw->nohw", constants["w"][..., 0, 0], after)])


def test_a_kernel_reads_and_writes_tensors_that_are_stored_as_halves(shifted, family):
    body, constants = "c = Conv(x, w); s = com.example.Shifted(c, b); y = Conv(s, w)", {"w": normal(3, 3, 1, 1)}
    proto = make_proto(body, {"x": X}, constants | {"b": normal(3)})
    with Worker(load_model(proto), "gpu", precision="float16", cpu_fallback=False) as worker:
        assert_same([worker.schedule(X).peek_output().numpy()], run_model(proto, {"x": X}, "cpu"), 5e-3)


def test_a_kernel_is_built_saved_loaded_and_called_at_once(shifted, backend, tmp_path):
    graph, bias = FunctionalGraph(), normal(3)
    y = shifted(graph.add_input("x", (1, 3, "height", "width")), bias, gain=0.5)
    assert y.shape == (1, 3, "height", "width")
    save_model(graph.compile(y), tmp_path / "m.onnx")
    want = shifted_in_numpy(X, bias, gain=0.5, step=(0, 1))
    with Worker(load_model(tmp_path / "m.onnx"), backend, cpu_fallback=False) as worker:
        assert_same([worker.schedule(X).peek_output().numpy()], [want])
    assert_same([shifted(Tensor(X, backend), bias, gain=0.5).numpy()], [want])


def test_the_budget_slices_a_kernel(shifted):
    image, bias = normal(1, 3, 128, 128), normal(3)
    with Worker(make_model("y = com.example.Shifted(x, b)", {"x": image}, {"b": bias}), "gpu") as worker:
        run, calls = worker.start_manual_schedule(image), 1
        while not run.advance(ms=1e-9):
            calls += 1
        assert calls > 3
        assert_same([worker.peek_output().numpy()], [shifted_in_numpy(image, bias, gain=1, step=(0, 1))])


def test_a_kernel_has_its_own_shape_and_type_and_reads_only_its_inputs():
    source = "int compute(int i) { return read_x(i * 100000 - 100000) + read_x(1, 1 - i) * read_n() + x_shape[1]; }"
    spread = register_kernel("com.example.Spread", source)(lambda x, n: functional.zeros(3, dtype="uint8"))
    result = spread(Tensor(ints([1, 2], [3, 4]), "gpu"), 100).numpy()
    assert_array_equal(result, np.array([403, 303, 306]).astype("u1"), strict=True)


def test_registering_again_replaces_a_kernel():
    for factor in 2, 3:
        source = f"float compute(int i) {{ return read_x(i) * {factor}.0; }}"
        scale = register_kernel("com.example.Scale", source)(lambda x: x)
        assert_array_equal(scale(Tensor(X, "gpu")).numpy(), X * factor)


def test_a_kernel_with_no_numpy_form_takes_constants_on_the_gpu_and_refuses_the_cpu():
    register_kernel("com.example.Less", "float compute(int i) { return read_x(i) - 1.0; }")(lambda x: x)
    proto = make_proto("h = com.example.Less(w); y = Add(x, h)", {"x": X}, {"w": X})
    assert_same(run_model(proto, {"x": X}, "gpu"), [2 * X - 1])
    with pytest.raises(ModelError, match=r"only a GLSL kernel.* cpu="):
        run_model(proto, {"x": X}, "cpu")


def test_a_numpy_form_of_the_wrong_shape_is_an_error():
    wrong = register_kernel("com.example.Wrong", SHIFTED, cpu=lambda x: x[0])(lambda x: x)
    with pytest.raises(ModelError, match=r"gave the shape \(3, 5, 7\), not \(1, 3, 5, 7\)"):
        wrong(Tensor(X))


def test_a_fault_in_the_glsl_is_reported_at_its_line():
    broken = register_kernel("com.example.Broken", "float compute(int i) {\n  return 1.0;\n  oops;\n}")(lambda x: x)
    with pytest.raises(DeviceError, match=r"(?s)\b3\b.*oops"):
        broken(Tensor(X, "gpu"))


def test_a_kernel_that_does_not_compile_leaks_nothing(gpu):
    load = gpu.context.mglo._context.load_opengl_function
    tests = [ctypes.PYFUNCTYPE(ctypes.c_ubyte, ctypes.c_uint)(load(name)) for name in ("glIsShader", "glIsProgram")]
    broken, counts = register_kernel("com.example.Broken", "float compute(int i) { oops; }")(lambda x: x), []
    for _ in range(3):
        with pytest.raises(DeviceError, match="oops"):
            broken(Tensor(X, "gpu"))
        counts.append([*live_gl_objects(gpu), *(sum(map(test, range(1, 50_000))) for test in tests)])
    assert counts[0] == counts[2]


def test_a_loop_that_the_driver_cuts_short_never_gives_a_wrong_number():
    source = "float compute(int i) { float s = 0.0; for (int n = 0; n < read_x(i); n++) s += 1.0; return s; }"
    count = register_kernel("com.example.Count", source)(lambda x: x.to("float32"))
    assert count(Tensor(ints(60_000), "gpu")).numpy() == 60_000
    found = count(Tensor(ints(70_000), "gpu")).numpy()
    assert found == 70_000 or np.isnan(found)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: register_operator("Relu")(lambda x: x), "standard operator"),
        (lambda: register_operator("a b")(lambda x: x), "com.example.Blur"),
        (lambda: register_operator("a.B")(lambda x, **more: x), "name each of its attributes"),
        (lambda: register_kernel("a.B", "blur.glsl"), "GLSL text"),
        (lambda: register_kernel("a.B", SHIFTED)(lambda x, gain=1.0: x), r"after a \*"),
        (lambda: register_kernel("a.B", SHIFTED)(lambda x, *, gain=1.0: x)(X, gain="1; oops"), "finite number"),
    ],
)
def test_a_bad_registration_is_refused(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_a_models_text_never_becomes_shader_code(shifted):
    with pytest.raises(ModelError, match="'gain' is a finite number"):
        Worker(make_model('y = com.example.Shifted<gain="1.0 + oops">(x, b)', {"x": X}, {"b": normal(3)}), "gpu")
