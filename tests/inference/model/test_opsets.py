import numpy as np
import pytest

from framefit.inference import ModelError, Worker, functional
from framefit.inference.base.steps import complete
from framefit.inference.compiler.tracing import NeedsInputs, trace
from framefit.inference.operators.registry import OPERATORS, operator
from support import check_against_oracle, make_model, make_proto, normal, run_model

X = {"x": normal(2, 4, 5, 6)}


def test_only_what_has_no_newer_form_looks_at_the_opset():
    ours = {name: each for name, each in OPERATORS.items() if each.is_built_in}
    # The second has an attribute of that name.
    assert {name for name in ours if "opset" in ours[name].signature.parameters} == {
        "Scan",
        "com.microsoft.QLinearSoftmax",
    }


def test_an_error_names_the_node_as_it_was_written():
    model = make_model('y = Upsample<mode="area">(x, s)', X, {"s": np.float32([1, 1, 2, 2])}, opset=9)
    with pytest.raises(ModelError, match=r"node 'y' \(Upsample, opset 9\): mode 'area' is not one of"):
        Worker(model, "cpu").schedule(X)
    assert ([each.type for each in model.layers], model.metadata.opset) == (["Upsample"], 9)


def test_a_users_operator_is_given_the_old_node(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Squeeze", OPERATORS["Squeeze"])
    operator("Squeeze")(lambda x, *, axes, opset: x * (opset + axes[0]))
    (found,) = run_model(make_proto("y = Squeeze<axes=[2]>(x)", X, opset=11), X, "cpu")
    np.testing.assert_array_equal(found, X["x"] * 13)


def test_the_scales_of_an_old_resize_are_planned_for():
    model = make_model("y = Resize(x, s)", X | {"s": normal(4)}, opset=10)
    with pytest.raises(NeedsInputs) as need:
        complete(trace(model, [X["x"].shape, (4,)], {}))
    assert need.value.indices == [1]


def test_a_resize_with_no_newer_form_runs_but_cannot_be_wrapped():
    body = 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="ceil">(x, r, s)'
    constants = {"r": np.float32([]), "s": np.float32([1, 1, 2, 2])}
    check_against_oracle("cpu", body, {"x": normal(1, 1, 3, 3)}, constants, opset=11)
    with pytest.raises(ModelError, match="has a newer form only where it rounds down"):
        functional.forward(make_model(body, X, constants, opset=11), X["x"])


@pytest.mark.parametrize(
    ("opset", "old", "new"),
    [
        (10, "y = Resize(x, s)", 'y = Resize(x, "", s)'),
        (11, "c = Conv(x, w); y = Softmax<axis=2>(c)", "c = Conv(x, w); y = Softmax<axis=2>(c)"),
    ],
)
def test_an_old_node_takes_no_more_layers_than_a_new_one(opset, old, new):
    constants = {"s": np.float32([1, 1, 0.6, 1.5]), "w": normal(8, 4, 1, 1)}
    models = make_model(old, X, constants, opset), make_model(new, X, constants)
    before, after = ([each.label for each in complete(trace(m, [X["x"].shape], {})).layers] for m in models)
    assert before == after
