"""Building a graph, its errors, and the functions on concrete tensors."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.inference import FunctionalGraph, InputError, Tensor, Worker, functional
from framefit.inference.model.saving import whole_proto
from support import assert_same, doubler, floats, ints, normal, oracle, record_device_work

X = normal(2, 3)


def outputs_of(model, feeds, backend="cpu"):
    with Worker(model, backend, cpu_fallback=False) as worker:
        worker.schedule(feeds)
        return [worker.peek_output(info.name).numpy() for info in model.outputs]


def test_inputs_and_outputs_keep_their_names_order_and_shapes():
    graph = FunctionalGraph()
    x, count = graph.add_input("x", ("batch", 3)), graph.add_input("count", (), "int32")
    graph.add_input("unused", [None, -1])
    graph.add_output((x * count).sum(1, keepdim=True), "total")
    model = graph.compile(x.argmax(1), name="mine")
    assert repr(model) == (
        "<Model mine: 'x' float32['batch', 3], 'count' int32[], 'unused' float32[?, ?] -> "
        "'total' float32['batch', 1], 'output_1' int64['batch']>"
    )
    assert [info.name for info in graph.compile().outputs] == ["total"]


def test_an_output_may_be_an_input_a_constant_or_another_output(backend):
    graph = FunctionalGraph()
    x = graph.add_input("constant_0", (2, 3))
    y = x + 1
    model, feeds = graph.compile(x, functional.tensor([1, 2]), y, y, *x.split(2, 1)[::-1]), {"constant_0": X}
    onnx.checker.check_model(whole_proto(model), full_check=True)
    for found in outputs_of(model, feeds, backend), oracle(whole_proto(model), feeds):
        assert_same(found, [X, ints(1, 2), X + 1, X + 1, X[:, 2:], X[:, :2]])


def test_a_dynamic_model_runs_at_any_size(backend):
    graph = FunctionalGraph()
    image = graph.add_input("image", (1, 2, "height", "width"))
    small = functional.avg_pool2d(image, 2)
    detail = image - functional.interpolate(small, image.size()[2:])
    model = graph.compile(detail.flatten(2).abs().mean(2), functional.linspace(0, 1, image.size(3)))
    assert [info.shape for info in model.outputs] == [(1, 2), (None,)]
    for height, width in (2, 4), (6, 2):
        x = normal(1, 2, height, width)
        blocks = x.reshape(2, height // 2, 2, width // 2, 2)
        want = np.abs(blocks - blocks.mean((2, 4), keepdims=True)).mean((1, 2, 3, 4))[None]
        assert_same(outputs_of(model, x, backend), [want, np.linspace(0, 1, width, dtype="f4")])


def test_an_input_may_have_a_dynamic_rank():
    graph = FunctionalGraph()
    x = graph.add_input("x", None)
    assert_same(outputs_of(graph.compile(abs(x) * 2), X), [abs(X) * 2])
    with pytest.raises(InputError, match=r"flatten: The rank .* is not known"):
        x.flatten()


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("int32", 2, "int32"),
        ("uint8", 0.5, "float32"),
        ("bool", 2, "int64"),
        ("float16", 0.5, "float16"),
        ("float16", "int64", "float16"),
        ("float16", "float32", "float32"),
        ("uint8", "int8", "int16"),
        ("float32", np.ones(3), "float32"),
        ("int32", np.ones(3), "float32"),
        ("float16", functional.tensor(2.0), "float16"),
    ],
)
def test_types_are_promoted_as_in_pytorch_and_an_array_follows_the_tensor(first, second, result):
    graph = FunctionalGraph()
    x, other = graph.add_input("x", (3,), first), graph.add_input("y", (3,), second) if type(second) is str else second
    assert (x * other).dtype == (other * x).dtype == result


def test_a_constant_is_copied_and_assignment_changes_nothing_made_before():
    graph, weights = FunctionalGraph(), np.ones(3, "f4")
    x = graph.add_input("x", (2, 3))
    before, same = x * weights, x.to("float32")
    weights[:] = 7
    x[x < 0] = 0
    x[:, 0] += 1
    assert_same(outputs_of(graph.compile(before, same, x), X), [X, X, X.clip(0) + floats(1, 0, 0)])


def test_pytorchs_second_name_for_a_function_leads_to_the_first():
    with pytest.raises(AttributeError, match=r"'concat'\. Use cat"):
        functional.concat  # noqa: B018
    with pytest.raises(AttributeError, match=r"'view'\. Use reshape"):
        functional.zeros(2).view  # noqa: B018


def test_a_long_chain_compiles():
    graph = FunctionalGraph()
    x = graph.add_input("x", (1,))
    for _ in range(1100):
        x = functional.neg(x)
    assert len(graph.compile(x).layers) == 1100


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("x + np.ones(5)", r"^add: .*\[5\]"),
        ("x @ np.ones((5, 2))", r"^matmul: .*\[5, 2\]"),
        ("F.conv2d(x, np.ones((4, 2, 3, 3)))", "^conv2d: The weight .* does not fit the channels"),
        ("F.conv2d(x, np.ones((4, 3, 3, 3)), np.ones(5))", r"^conv2d: .*\[5\]"),
        ("F.conv2d(x, np.ones((4, 3, 3, 3)), stride=(1, 2, 3))", "stride needs one value or 2"),
        ("F.conv1d(x, np.ones((4, 3, 3)))", "rank of 2 or 3"),
        ("x.sum(4)", "^sum: The dim 4 is outside a rank of 4"),
        ("x.softmax(7)", "^softmax: "),
        ("x.permute(0, 1, 1, 2)", "repeat an axis"),
        ("x[0].reshape(5, -1)", r"^reshape: .*\[3, 8, 8\]"),
        ("x.reshape(None, 4)", r"x.size\(dim\)"),
        ("x.reshape(2.0, -1)", "integers"),
        ("x[:, 3]", "^indexing: .* outside axis 1"),
        ("x[:, [0, 3]]", "The index 3 is outside"),
        ("x[0, 0, 0, 0, 0]", "too many indices"),
        ("x[:, np.ones(4, bool)]", "The mask .* does not fit"),
        ("x[:, 0.5]", "integers"),
        ("x.topk(9)", "^topk: "),
        ("F.cat([x, x[:, :, 1:]], 1)", "^cat: "),
        ("x.broadcast_to(2, 1, 8, 8)", "does not broadcast"),
        ("F.interpolate(x, 4, mode='cubic')", "'bicubic'"),
        ("F.layer_norm(x, [4])", "normalized_shape"),
        ("x & x", "booleans and integers"),
        ("x.to('complex64')", "not a type"),
        ("x.to('uint8') + 300", "300 does not fit in uint8"),
        ("x + 'one'", "^add: "),
        ("F.where(x, 1, 2)", "not booleans"),
        ("1 if x > 0 else 2", "functional.where"),
        ("x.numpy()", "no contents"),
    ],
)
def test_a_mistake_raises_at_its_line(mistake, message, batch):
    x = FunctionalGraph().add_input("x", (batch, 3, 8, 8))
    with pytest.raises(InputError, match=message):
        eval(mistake, {"x": x, "F": functional, "np": np})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph, x: graph.compile(), "no outputs"),
        (lambda graph, x: graph.add_input("x", (1,)), "already has"),
        (lambda graph, x: graph.add_output(x, "x"), "already has"),
        (lambda graph, x: graph.add_input((1, 2), "float32"), r"add_input\(name, shape, dtype\)"),
        (lambda graph, x: graph.add_input("y", "float32"), "A shape has"),
        (lambda graph, x: graph.add_input("y", np.float32), "A shape has"),
        (lambda graph, x: graph.compile([x, x]), r"unpack them with \*"),
        (lambda graph, x: FunctionalGraph().compile(x + 1), "another graph"),
    ],
)
def test_a_graph_refuses_misuse(mistake, message):
    graph = FunctionalGraph()
    with pytest.raises(InputError, match=message):
        mistake(graph, graph.add_input("x", (2,)))


def test_a_call_on_tensors_runs_on_their_backend(backend):
    x = Tensor(X, backend)
    values, places = functional.topk(functional.add(x, functional.arange(3)), 2)
    (doubled,) = functional.forward(doubler(), x)
    assert values.backend == places.backend == doubled.backend == backend
    assert_array_equal(places.numpy(), (-X - np.arange(3)).argsort()[:, :2])
    assert_array_equal(doubled.numpy(), 2 * X)
    assert_array_equal(functional.masked_select(x, functional.gt(x, 0)).numpy(), X[X > 0])
    assert_array_equal(functional.cat([x, x]).numpy(), np.vstack([X, X]))


def test_a_call_is_on_the_gpu_if_any_tensor_is():
    assert functional.mul(Tensor(X), Tensor(X, "gpu")).backend == "gpu"


def test_a_repeated_call_compiles_nothing_and_keeps_earlier_results(gpu, monkeypatch):
    first, other = functional.softmax(Tensor(X, "gpu"), 1), Tensor(X * 0, "gpu")
    made = record_device_work(gpu, monkeypatch)
    second = functional.softmax(other, 1)
    assert made == ["buffer"]
    assert_allclose(second.numpy(), 1 / 3, rtol=1e-6)
    assert_allclose(first.numpy(), np.exp(X) / np.exp(X).sum(1, keepdims=True), rtol=1e-5)


def test_a_factor_that_changes_in_every_frame_compiles_nothing(gpu, monkeypatch):
    x = Tensor(X, "gpu")
    functional.lerp(x, 1.5, 0.1)
    made = record_device_work(gpu, monkeypatch)
    assert_allclose(functional.lerp(x, 2.5, 0.75).numpy(), X * 0.25 + 1.875, rtol=1e-6)
    assert set(made) == {"buffer"}


def test_a_seed_repeats_a_call_and_no_seed_does_not(backend):
    x = Tensor(X, backend)
    assert_array_equal(*(functional.rand_like(x, seed=3).numpy() for _ in range(2)))
    assert (functional.rand_like(x).numpy() != functional.rand_like(x).numpy()).all()


def test_an_index_out_of_range_raises_at_the_call_on_the_cpu():
    with pytest.raises(InputError, match=r"^index_select: .* out of"):
        functional.index_select(Tensor(X), 0, Tensor(ints(5)))


def test_a_tensor_in_a_graph_is_a_constant_and_a_constant_becomes_a_tensor(backend):
    graph = FunctionalGraph()
    model = graph.compile(graph.add_input("x", (3,)) + Tensor(X, backend))
    assert_same(outputs_of(model, floats(1, 2, 3)), [X + floats(1, 2, 3)])
    assert_array_equal(Tensor(functional.eye(2) * 3, backend).numpy(), np.eye(2) * 3)
    assert Tensor(functional.rand(2, 5), backend).shape == (2, 5)
