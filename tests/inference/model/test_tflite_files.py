import numpy as np
import pytest
from tflite_files import ACTIVATION, RELU, VALID, Net, Place, litert, schema
from tflite_networks import built, compressed, levels, picture

from framefit.inference import ModelError, Worker, load_model, quantize_weights, save_model
from framefit.inference.base import limits
from framefit.inference.base.steps import complete
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.staging import plan_parts
from framefit.inference.compiler.tracing import trace
from framefit.inference.model.formats.tflite_file import converting, parsing
from framefit.inference.model.loading import loading_steps
from support import assert_same, floats, ints, make_model, normal, run_python


def answers(model, feeds):
    with Worker(model, "cpu") as worker:
        worker.schedule(feeds)
        return [worker.peek_output(each.name).numpy() for each in model.outputs]


def test_names_shapes_and_types_are_the_file_s(tmp_path):
    net = Net()
    x = net.input(levels("u1", 1, 4, 4, 3), (0.5, 128), name="serving_default_image:0")
    net[net.op("DEQUANTIZE", x)].name = "größe"
    net[net.op("ARG_MAX", x, 3, options="ArgMax", outputType=schema.TensorType.INT32, makes=["i4"])].name = ""
    (tmp_path / "net.tflite").write_bytes(data := net.file())
    save_model(load_model(data), tmp_path / "net.onnx")
    for source in data, bytearray(data), tmp_path / "net.tflite", tmp_path / "net.onnx", data + b"PK\x03\x04labels":
        model = load_model(source)
        assert list(map(str, model.inputs + model.outputs)) == [
            "'serving_default_image:0' uint8[1, 4, 4, 3]",
            "'größe' float32[1, 4, 4, 3]",
            "'output_1' int32[1, 4, 4]",
        ]
        assert model.metadata == {"serving_default_image:0.scale": "0.5", "serving_default_image:0.zero_point": "128"}
        assert_same(answers(model, net.feeds), litert(data, net.feeds))


def test_outputs_may_be_inputs_constants_or_named_alike():
    net = Net()
    x = net.input(normal(2), name="x")
    y, fixed = net.op("NEG", x, shape=[2]), net.constant([1.0, 2.0], name="x")
    model = load_model(net.gives(x, y, y, fixed).packed())
    assert [each.name for each in model.outputs] == ["x", "t1", "x_3"]
    assert_same(answers(model, net.feeds), [normal(2), -normal(2), floats(1, 2)])


def test_dynamic_axes_take_any_length():
    net = Net()
    x = net.conv(net.input(normal(1, 8, 8, 3)), normal(4, 3, 3, 3), normal(4), 2)
    x = net.conv(x, normal(4, 3, 3, 4), normal(4), 2, dilationHFactor=2)
    size = net.op("SHAPE", Place(0), options="Shape", outType=schema.TensorType.INT32, makes=["i4"])
    net.pool("AVERAGE_POOL_2D", x, (2, 2), 3)
    net.op("TRANSPOSE_CONV", size, normal(3, 5, 5, 4), x, options="TransposeConv", strideH=4, strideW=4)
    net.file()
    for each in net.graph.tensors:
        each.shapeSignature = [-1, -1, -1, each.shape[3]] if len(each.shape) == 4 and not each.buffer else None
    model = load_model(data := net.packed())
    assert [each.shape for each in model.inputs + model.outputs] == [(None, None, None, n) for n in (3, 4, 3)]
    for shape in (3, 9, 6, 3), (1, 12, 21, 3):
        assert_same(answers(model, {"t0": normal(*shape)}), litert(data, {"t0": normal(*shape)}))


def test_dynamic_range_weights_stay_small_and_activations_are_not_rounded(tmp_path):
    net, weights, scales = Net(), levels("i1", 64, 3, 3, 16), np.linspace(0.001, 0.002, 64, dtype="f4")
    net.conv(net.input(x := normal(1, 3, 3, 16)), net.constant(weights, (scales, 0, 0)), np.zeros(64, "f4"), 1, VALID)
    (found,) = answers(model := load_model(data := net.file()), net.feeds)
    assert_same([found.ravel()], [(weights * x).sum((1, 2, 3)) * scales])
    assert_same([found], litert(data, net.feeds), 0.02)
    save_model(model, tmp_path / "net.onnx")
    assert (tmp_path / "net.onnx").stat().st_size < 1.2 * weights.size


def test_old_dynamic_range_weights_are_signed_though_they_say_otherwise():
    net = Net()
    weights = net.constant(levels("i1", 5, 8).view("u1"), (0.01, 0))
    net.op("FULLY_CONNECTED", net.input(normal(2, 8)), weights, None, options="FullyConnected")
    net.op("EMBEDDING_LOOKUP", net.input(np.int32([3, 0])), weights)
    assert_same(answers(load_model(data := net.file()), net.feeds), litert(data, net.feeds), 0.02)


def test_an_input_whose_size_was_edited_gives_litert_s_answer():
    net = Net()
    net.op(
        "RESIZE_BILINEAR", net.conv(picture(net), normal(2, 3, 3, 4), normal(2), 2), [5, 5], options="ResizeBilinear"
    )
    net.file()
    net[Place(0)].shape, feeds = [2, 8, 11, 3], {"t0": normal(2, 8, 11, 3)}
    assert_same(answers(load_model(net.packed()), feeds), litert(net.packed(), feeds))


def test_its_float_weights_can_be_quantized(tmp_path):
    net = Net()
    x = net.conv(net.input(normal(1, 3, 3, 16)), normal(64, 3, 3, 16), normal(64), 1, VALID)
    net.op("FULLY_CONNECTED", x, normal(128, 64), None, options="FullyConnected")
    save_model(quantize_weights(load_model(data := net.file()), "uint8"), tmp_path / "net.onnx")
    assert (tmp_path / "net.onnx").stat().st_size < 0.35 * len(data)


def test_rare_ways_to_store_weights_and_operator_codes():
    net, exact = Net(), floats(1.5, -256)
    brain = net.constant(exact.view("u2")[1::2], type=schema.TensorType.BFLOAT16)
    outside = net.constant(exact)
    net.gives(net.op("MUL", brain, outside, options="Mul", shape=[2]))
    net.model.buffers[-1] = schema.BufferT(offset=4096, size=8)
    net.model.operatorCodes[0].deprecatedBuiltinCode = 0
    assert_same(answers(load_model(net.packed().ljust(4096, b"\0") + exact.tobytes()), {}), [exact * exact])


def dispatches(model, family):
    traced = complete(trace(model, [model.inputs[0].shape], {}))
    (part,) = complete(plan_parts(traced.layers, traced.outputs, DeviceRecord(KernelFamily(family))))
    return len(part.plan.dispatches)


@pytest.mark.parametrize("family", ["software", "hardware"])
def test_channels_last_costs_no_more_dispatches_than_channels_first(family):
    """A residual, padded channels, a gate from a mean, upsampling and a skip: what lies between convolutions."""
    weights = {"a": normal(8, 3, 3, 3), "b": normal(8, 3, 3, 1), "c": normal(12, 1, 1, 8), "d": normal(2, 1, 1, 20)}
    net, slope = Net(), normal(1, 1, 8)
    first = net.conv(net.input(normal(1, 16, 16, 3)), weights["a"], None, **{ACTIVATION: RELU})
    x = net.conv(first, weights["b"].transpose(3, 1, 2, 0), None, 2, name="DEPTHWISE_CONV_2D", depthMultiplier=1)
    x = net.conv(net.op("PRELU", x, slope), weights["c"], None)
    skip = net.op("PAD", net.pool("MAX_POOL_2D", first, (2, 2), 2), [[0, 0], [0, 0], [0, 0], [0, 4]])
    x = net.op("ADD", x, skip, options="Add")
    x = net.op("MUL", x, net.op("LOGISTIC", net.op("MEAN", x, [1, 2], options="Reducer", keepDims=True)), options="Mul")
    x = net.op("RESIZE_BILINEAR", x, [16, 16], options="ResizeBilinear", halfPixelCenters=True)
    x = net.conv(net.op("CONCATENATION", x, first, options="Concatenation", axis=3), weights["d"], None)
    net.op("SOFTMAX", x, options="Softmax", beta=1.0)
    for operator in net.graph.operators:  # LiteRT needs a bias.
        if operator.inputs[-1] == -1:
            shape = net.graph.tensors[operator.inputs[1]].shape
            operator.inputs[-1] = net.constant(np.ones(shape[0] if shape[0] > 1 else shape[3], "f4")).index
    last = load_model(net.file())

    body = """
        a0 = Conv<pads = [1, 1, 1, 1]>(x, a, a1); first = Relu(a0);
        b0 = Conv<pads = [0, 0, 1, 1], strides = [2, 2], group = 8>(first, b, b1); p = PRelu(b0, slope);
        c0 = Conv(p, c, c1); pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(first); skip = Pad(pool, pads);
        sum = Add(c0, skip); mean = ReduceMean(sum, axes); gate = Sigmoid(mean); gated = Mul(sum, gate);
        large = Resize<mode = "linear">(gated, , , sizes); both = Concat<axis = 1>(large, first);
        d0 = Conv(both, d, d1); y = Softmax<axis = 1>(d0)
    """
    constants = {name: each.transpose(0, 3, 1, 2) for name, each in weights.items()}
    constants |= {f"{name}1": np.ones(len(each), "f4") for name, each in weights.items()}
    constants |= {
        "slope": slope.T,
        "pads": ints(0, 0, 0, 0, 0, 4, 0, 0),
        "axes": ints(2, 3),
        "sizes": ints(1, 12, 16, 16),
    }
    first = make_model(body, {"x": (1, 3, 16, 16)}, constants)
    (expected,) = answers(first, {"x": net.feeds["t0"].transpose(0, 3, 1, 2)})
    assert_same(answers(last, net.feeds), [expected.transpose(0, 2, 3, 1)])
    assert 4 < dispatches(last, family) <= dispatches(first, family)
    assert [i for i, each in enumerate(last.layers) if each.type == "Transpose"] == [0, len(last.layers) - 2]


def test_all_that_is_lacking_is_named_at_once():
    net = Net()
    branch = Net(net)
    branch.gives(branch.op("SVDF", branch.input(normal(2))))
    x = net.op("FlexErf", net.op("MyOwn\x1b", net.op("UNIQUE", net.input(normal(2)))))
    net[x].type = schema.TensorType.STRING
    net.gives(net.op("IF", x, options="If", thenSubgraphIndex=1, elseSubgraphIndex=1), net.op("NEG", x))
    net.model.operatorCodes[-1].builtinCode = 999
    with pytest.raises(ModelError) as caught:
        load_model(net.packed())
    assert "the operators FlexErf, MyOwn\\x1b, SVDF, UNIQUE, number 999; tensors that are STRING" in str(caught.value)
    assert "SELECT_TF_OPS" in str(caught.value)


def negation():
    net = Net()
    return net.gives(net.op("NEG", net.input(normal(2)), shape=[2]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda net: setattr(net.model, "version", 4), "version 4"),
        (lambda net: setattr(net.graph, "outputs", [2]), "cut short or damaged"),
        (lambda net: setattr(net.graph, "outputs", []), "no graph with outputs"),
        (lambda net: setattr(net.graph, "inputs", []), "NEG that makes 't1'.*'t0' has no weights"),
        (lambda net: setattr(net[Place(1)], "type", 2), "'t1' is declared as int32, and gets float32"),
        (lambda net: setattr(net[Place(0)], "shape", [2**20, 2**20]), "over the limit"),
        (lambda net: net.op("IF", Place(0), Place(0), options="If"), "nested more than 24 deep"),
        (lambda net: net.op("ADD_N", Place(0), None), "its input 'rest' is missing"),
        (lambda net: net.op("NEG", net.constant(normal(2), shape=[3])), "cut short or damaged"),
        (lambda net: net.op("TRANSPOSE", Place(0), net.input(np.int32([0]))), "order of axes is computed"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(damage, message):
    damage(net := negation())
    with pytest.raises(ModelError, match=f"^the model: .*{message}"):
        load_model(net.packed())


def test_every_shorter_file_is_refused():
    data = negation().packed()
    for length in range(len(data) - 8):  # The last bytes are padding.
        with pytest.raises(ModelError):
            load_model(data[:length])


def test_a_small_file_cannot_unfold_past_the_limits(monkeypatch):
    net = negation()
    sparse = compressed(net, np.eye(4, dtype="f4"), 1)
    net[sparse].shape = [4, 2**25]
    net.op("DENSIFY", sparse)
    with pytest.raises(ModelError, match=f"limit of {limits.MOST_TABLE_ENTRIES:,}"):
        load_model(net.packed())

    monkeypatch.setattr(parsing, "MOST_FOLDED_BYTES", 1 << 16)
    shared = (net := negation())[net.constant(normal(4096))].buffer
    net.op("ADD_N", *(net.tensor([4096], buffer=shared) for _ in range(8)))
    with pytest.raises(ModelError, match="its weights unfold"):
        load_model(net.packed())


def test_subgraphs_that_double_at_each_depth_are_refused_before_they_are_written_out(monkeypatch):
    graph = net = Net()
    for _ in range(21):
        x, inner = graph.input(np.array([True])), Net(net)
        branches = {"thenSubgraphIndex": inner.index, "elseSubgraphIndex": inner.index}
        graph.gives(graph.op("IF", x, x, options="If", makes="?", **branches))
        graph = inner
    monkeypatch.setattr(converting, "Translator", None)
    with pytest.raises(ModelError, match="over 500,000 nodes"):
        load_model(net.packed())


def test_loading_takes_a_step_for_each_operator_in_each_stage():
    shares = list(loading_steps((net := built("arithmetic")).file()))
    assert len(shares) > 3 * len(net.graph.operators)
    assert shares == sorted(shares) and shares[-1] == 1


def test_the_schema_is_imported_only_when_it_is_needed_and_outside_a_frame(tmp_path):
    picture(net := Net())
    (tmp_path / "net.tflite").write_bytes(net.file())
    script = """if True:
        import sys, threading
        from framefit.inference.base.steps import taking_turn
        from framefit.inference.model.loading import loading_steps
        importers = []
        note = lambda: importers.append(threading.current_thread())
        sys.addaudithook(lambda kind, details: kind == "import" and details[0] == "tflite" and note())
        with taking_turn():
            assert max(loading_steps("net.tflite")) == 1
        print(len(importers), threading.main_thread() in importers)
    """
    assert run_python("-c", script, cwd=tmp_path).stdout.split() == ["1", "False"]
