import numpy as np
import onnx
import pytest

from framefit.inference import InputError, ModelError, Worker, load_model
from framefit.inference.model.loading import loading_steps
from framefit.inference.model.model import contents_of
from support import johnson_like, make_proto, normal


@pytest.fixture
def proto():
    made = make_proto(
        "h = Mul(x, w); y = Relu(h)", {"x": ("batch", None, 3), "w": normal(3)}, {"w": normal(3)}, opset=13
    )
    made.producer_name, made.producer_version = "maker", "2.1"
    onnx.helper.set_model_props(made, {"range": "0..1"})
    return made


def test_a_path_bytes_and_a_proto_load_alike(proto, tmp_path):
    onnx.save(proto, tmp_path / "née 1.onnx")
    for source in (proto, proto.SerializeToString(), tmp_path / "née 1.onnx", str(tmp_path / "née 1.onnx")):
        assert contents_of(load_model(source)).proto == proto


def test_a_model_does_not_follow_its_proto(proto):
    model = load_model(proto)
    proto.graph.node[1].op_type = "Neg"
    assert model.layers[1].type == "Relu"


def test_inputs_outputs_layers_and_metadata(proto):
    model = load_model(proto)
    assert [(each.name, each.dtype, each.shape) for each in model.inputs] == [("x", np.float32, ("batch", None, 3))]
    assert [(each.name, each.shape) for each in model.outputs] == [("y", None)]
    assert [(each.type, each.inputs, each.outputs) for each in model.layers] == [
        ("Mul", ("x", "w"), ("h",)),
        ("Relu", ("h",), ("y",)),
    ]
    metadata = model.metadata
    assert (metadata.producer, metadata.producer_version, metadata.opset, dict(metadata)) == (
        "maker",
        "2.1",
        13,
        {"range": "0..1"},
    )


@pytest.mark.parametrize("axis", [-1, "?"])
def test_exporters_other_marks_for_a_dynamic_axis(axis):
    assert load_model(make_proto("y = Relu(x)", {"x": (axis, 2)})).inputs[0].shape == (None, 2)


def test_external_weights_are_found_beside_the_file(proto, tmp_path):
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    with Worker(load_model(tmp_path / "m.onnx"), "cpu") as worker:
        result = worker.schedule(np.ones((1, 1, 3), "f4")).peek_output().numpy()
    np.testing.assert_array_equal(result[0, 0], np.maximum(normal(3), 0))
    with pytest.raises(ModelError, match="Load the model by its path"):
        load_model((tmp_path / "m.onnx").read_bytes())


def test_a_number_is_refused():
    with pytest.raises(InputError, match="not a int"):
        load_model(3)


def test_parsing_takes_a_step_for_every_node_and_weight():
    proto = johnson_like()
    shares = list(loading_steps(proto.SerializeToString()))
    assert len(shares) >= len(proto.graph.node) + len(proto.graph.initializer)
    assert shares == sorted(shares)
