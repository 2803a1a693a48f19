"""Models as skl2onnx writes them, and the operators of `ai.onnx.ml`."""

import json
import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import compose, ensemble, impute, linear_model, naive_bayes, neural_network, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from framefit.cli.inspection import describe_model
from framefit.inference import FunctionalGraph, ModelError, Worker, functional, load_model, quantize_weights, save_model
from framefit.inference.base.limits import DEEPEST_TREE
from support import assert_same, floats, ints, make_proto, normal, oracle, run_model

TRAINING, TRIAL = normal(90, 6), normal(11, 6, seed=1)
AMOUNT = TRAINING @ normal(6) + TRAINING[:, 0] * TRAINING[:, 1]


def classes(*labels):
    return np.array(labels)[AMOUNT.argsort().argsort() * len(labels) // len(AMOUNT)]


def with_gaps(x):
    return np.where(normal(*x.shape, seed=2) > 0.8, np.float32("nan"), x)


def whole(x):
    return np.round(x).astype("i8").clip(-1, 1)


TWO, THREE, FIVE, WORDS = classes(7, -2), classes(5, 1, 30), classes(*range(5)), classes("owl", "cat", "élan")
COLUMNS = compose.make_column_transformer((preprocessing.RobustScaler(), [0, 4]), (preprocessing.Binarizer(), [1, 2]))
NETWORK = neural_network.MLPClassifier((48,), max_iter=30)
# Each has an estimator, what it learns, and perhaps a change to its data.
MODELS = {
    "linear regression": (linear_model.LinearRegression(), AMOUNT),
    "ridge with two targets": (linear_model.Ridge(), np.stack([AMOUNT, TRAINING[:, 2]], 1)),
    "logistic, two classes": (linear_model.LogisticRegression(), TWO),
    "logistic, words": (linear_model.LogisticRegression(), WORDS),
    "linear SVM, words": (svm.LinearSVC(), WORDS),
    "SVM, two classes": (svm.SVC(), TWO),
    "SVM, polynomial": (svm.SVC(kernel="poly", coef0=1), THREE),
    "SVM, two probabilities": (svm.SVC(kernel="linear", probability=True), classes("yes", "no")),
    "SVM, five probabilities": (svm.SVC(probability=True), FIVE),
    "SVM regression": (svm.SVR(kernel="sigmoid", gamma=0.05, coef0=0.2), AMOUNT),
    "SVM regression, narrow": (svm.SVR(gamma=1.0), AMOUNT, lambda x: TRAINING[: len(x)] * 100 + x * 0.1),
    "tree": (tree.DecisionTreeClassifier(), WORDS),
    "tree of one leaf": (tree.DecisionTreeRegressor(), np.ones(90)),
    "tree on integers": (tree.DecisionTreeRegressor(), AMOUNT, whole),
    "forest": (ensemble.RandomForestClassifier(9, min_samples_leaf=3), THREE),
    "forest, two classes": (ensemble.ExtraTreesClassifier(9), TWO),
    "forest with two targets": (ensemble.RandomForestRegressor(9), np.stack([AMOUNT, TRAINING[:, 2]], 1)),
    "boosting, two classes": (ensemble.GradientBoostingClassifier(n_estimators=9), TWO),
    "boosting": (ensemble.GradientBoostingClassifier(n_estimators=3), THREE),
    "boosting with gaps": (ensemble.HistGradientBoostingRegressor(max_iter=9, min_samples_leaf=4), AMOUNT, with_gaps),
    "adaptive boosting": (ensemble.AdaBoostClassifier(n_estimators=3), THREE),
    "network": (make_pipeline(preprocessing.StandardScaler(), NETWORK), WORDS),
    "naive Bayes": (naive_bayes.GaussianNB(), THREE),
    "imputer": (
        make_pipeline(impute.SimpleImputer(), preprocessing.Normalizer(), linear_model.Lasso(0.01)),
        AMOUNT,
        with_gaps,
    ),
    "columns": (make_pipeline(COLUMNS, linear_model.LogisticRegression()), THREE),
    "one-hot": (make_pipeline(preprocessing.OneHotEncoder(), linear_model.Ridge()), AMOUNT, whole),
    "ordinal": (preprocessing.OrdinalEncoder(), None, whole),
}


@cache
def converted(name):
    estimator, target, change = (*MODELS[name], np.asarray)[:3]
    estimator.set_params(**{key: 0 for key in estimator.get_params() if key.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return to_onnx(estimator.fit(change(TRAINING), target), change(TRIAL)), {"X": change(TRIAL)}


def expected(proto, feeds):
    """ONNX Runtime's answer, with its dictionaries and strings put as the model's metadata says."""
    model, results = load_model(proto), []
    for info, result in zip(model.outputs, oracle(proto, feeds), strict=True):
        names = json.loads(model.metadata.get(f"{info.name}.classes", "null"))
        if isinstance(result, list):
            result = np.float32([[row[name] for name in names] for row in result])
        results.append(ints(*map(names.index, result)) if result.dtype == object else result)
    return results


@pytest.mark.parametrize("name", MODELS)
def test_against_onnx_runtime(backend, name):
    proto, feeds = converted(name)
    assert_same(run_model(proto, feeds, backend), expected(proto, feeds))


@pytest.mark.parametrize(("name", "kernel"), [("forest", "descend"), ("SVM, five probabilities", "couple")])
def test_the_kernels_on_the_least_device(least_gl, name, kernel):
    proto, feeds = converted(name)
    with Worker(load_model(proto), "gpu") as worker:
        assert kernel in worker.schedule(feeds).summary()
    assert_same(run_model(proto, feeds, "gpu"), expected(proto, feeds))


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("name", ["forest, two classes", "SVM, two probabilities"])
def test_one_sample_or_none(backend, name, rows):
    proto, feeds = converted(name)
    assert_same(run_model(proto, {"X": feeds["X"][:rows]}, backend), [each[:rows] for each in expected(proto, feeds)])


@pytest.mark.parametrize("name", ["logistic, words", "tree", "network"])
def test_words_are_indices_into_the_columns(name):
    proto, feeds = converted(name)
    model, estimator = load_model(proto), MODELS[name][0]
    assert [str(each) for each in model.outputs] == ["'output_label' int64[?]", "'output_probability' float32[?, 3]"]
    assert model.metadata["output_label.classes"] == model.metadata["output_probability.classes"]
    labels, chances = run_model(proto, feeds, "cpu")
    assert (
        np.array(json.loads(model.metadata["output_label.classes"]))[labels].tolist()
        == estimator.predict(TRIAL).tolist()
    )
    np.testing.assert_allclose(chances, estimator.predict_proba(TRIAL), atol=1e-5)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [(tree.DecisionTreeRegressor(random_state=0), AMOUNT), (linear_model.LogisticRegression(), THREE)],
)
def test_a_model_of_doubles_gives_the_types_that_it_declares(backend, estimator, target):
    """ONNX Runtime refuses these files, so the estimator is the judge."""
    x = TRIAL.astype("f8")
    proto = to_onnx(estimator.fit(TRAINING.astype("f8"), target), x)
    found = run_model(proto, {"X": x}, backend)
    assert [each.dtype for each in found] == [info.dtype for info in load_model(proto).outputs]
    np.testing.assert_allclose(found[0].ravel(), estimator.predict(x), rtol=1e-6)


@pytest.mark.parametrize("name", ["network", "forest"])
def test_quantising_saving_wrapping_and_inspecting(name, tmp_path):
    proto, feeds = converted(name)
    model, want = load_model(proto), expected(proto, feeds)
    lines = describe_model(model, ["11x6"], True, False)
    assert "Unsupported  nothing" in lines and not any(line.startswith(("On the CPU", "Cannot")) for line in lines)
    save_model(quantize_weights(model, "float16"), tmp_path / "small.onnx")
    small = onnx.load(tmp_path / "small.onnx")
    onnx.checker.check_model(small, full_check=True)
    assert dict(load_model(small).metadata) == dict(model.metadata)
    assert any(each.data_type == each.FLOAT16 for each in small.graph.initializer) == (name == "network")
    for results in oracle(small, feeds), run_model(small, feeds, "cpu"):
        assert_same(results, want, 1e-3)
    graph = FunctionalGraph()
    _, chances = functional.forward(model, graph.add_input(model.inputs[0]))
    with Worker(graph.compile(-chances), "cpu") as worker:
        assert_same([-worker.schedule(feeds).peek_output().numpy()], want[1:])


def single(kind, x, outputs=("y",), version=3, **attributes):
    proto = make_proto("y = Identity(x)", {"x": x})
    proto.graph.node[0].CopyFrom(onnx.helper.make_node(kind, ["x"], outputs, domain="ai.onnx.ml", **attributes))
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs[1:])
    proto.opset_import.add(domain="ai.onnx.ml", version=version)
    return proto, {"x": x}


def chains(modes, depth=1, **changes):
    """A tree for each mode, whose branches all test the first feature against 0, and lead to a leaf if that fails."""
    size, count = 2 * depth + 1, len(modes)
    ids = np.tile(np.arange(size), count)
    trees, is_branch = np.arange(count).repeat(size), ids < depth
    lists = {"nodes_treeids": trees * 3, "nodes_nodeids": ids, "nodes_featureids": ids * 0, "nodes_values": ids * 0.0}
    lists |= {"nodes_truenodeids": (ids + 1) * is_branch, "nodes_falsenodeids": (ids + depth + 1) * is_branch}
    lists |= {"nodes_modes": np.where(is_branch, np.array(modes)[trees], "LEAF")}
    leaves = {"treeids": trees * 3, "nodeids": ids, "ids": trees, "weights": ids * 1.0}
    lists |= {f"target_{name}": each[~is_branch] for name, each in leaves.items()}
    return {name: each.tolist() for name, each in lists.items()} | {"n_targets": count} | changes


EDGES = floats(-np.inf, -1, -0.0, 0, 1e-30, np.inf, np.nan)[:, None]
MODES = [f"BRANCH_{each}" for each in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
SIGNED = np.float32([[0, 0, 0], [-3, 1, 2], [-4, -2, -1]])
NEAR_A_THIRD = onnx.numpy_helper.from_array(np.full(3, 1 / 3))
CASES = {
    "every test": ("TreeEnsembleRegressor", EDGES, chains(MODES)),
    "missing is true": ("TreeEnsembleRegressor", EDGES, chains(MODES, nodes_missing_value_tracks_true=[1] * 18)),
    "average": ("TreeEnsembleRegressor", EDGES, chains(MODES, aggregate_function="AVERAGE", base_values=[0.5] * 6)),
    "the deepest tree": ("TreeEnsembleRegressor", EDGES, chains(MODES[:1], DEEPEST_TREE)),
    "doubles": (
        "TreeEnsembleRegressor",
        np.array([[0.3], [1 / 3], [0.4]]),
        chains(MODES[:1], nodes_values=None, nodes_values_as_tensor=NEAR_A_THIRD),
    ),
    "one sample": ("LinearRegressor", floats(1, 2), {"coefficients": [3.0, 4.0]}),
    **{norm: ("Normalizer", SIGNED, {"norm": norm}) for norm in ("MAX", "L1", "L2")},
    "scaled integers": ("Scaler", SIGNED.astype("i8"), {"offset": [0.5], "scale": [3.0]}),
    "imputed integers": ("Imputer", SIGNED.astype("i8"), {"imputed_value_int64s": [7, 8, 9]}),
    "padded": ("FeatureVectorizer", SIGNED, {"inputdimensions": [5]}),
    "unknown category": ("OneHotEncoder", SIGNED, {"cats_int64s": [2, 0]}),
    "encoded": ("LabelEncoder", EDGES, {"keys_floats": [np.nan, -1.0], "values_int64s": [4, 5], "default_int64": 9}),
}


@pytest.mark.parametrize("name", CASES)
def test_other_forms_of_the_operators(backend, name):
    kind, x, attributes = CASES[name]
    proto, feeds = single(kind, x, version=4, **attributes)
    assert_same(run_model(proto, feeds, backend), oracle(proto, feeds))


@pytest.mark.parametrize("post_transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("weights", [[0.2, 0.9], [-0.3, 0.4]])
@pytest.mark.parametrize("base", [None, [-0.25]])
def test_two_classes_that_share_a_score(post_transform, weights, base):
    given = chains(MODES[:1], n_targets=None, target_weights=weights, base_values=base, post_transform=post_transform)
    given = {name.replace("target_", "class_"): each for name, each in given.items()}
    proto, feeds = single("TreeEnsembleClassifier", EDGES, ("y", "z"), classlabels_int64s=[4, 8], **given)
    assert_same(run_model(proto, feeds, "cpu"), oracle(proto, feeds))


def test_an_unknown_category_that_is_an_error_gives_nan(backend):
    (found,) = run_model(*single("OneHotEncoder", ints(2, 1), cats_int64s=[0, 2], zeros=0), backend)
    np.testing.assert_array_equal(found, [[0, 1], [np.nan, np.nan]])


def test_a_forest_takes_as_few_dispatches_whatever_its_size(gpu):
    proto, _ = single("TreeEnsembleRegressor", EDGES, **chains(MODES * 5, 40))
    (cost,) = (line for line in describe_model(load_model(proto), [], False, False) if line.startswith("Cost"))
    assert "3 dispatches" in cost


def test_a_file_that_names_no_standard_opset():
    proto, feeds = single("Binarizer", floats(-1, 2))
    del proto.opset_import[0]
    assert run_model(proto, feeds, "cpu")[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "attribute", "change", "cause"),
    [
        ("forest", "nodes_truenodeids", lambda old: [0, *old[1:]], "tree 0 form a cycle"),
        ("forest", "nodes_falsenodeids", lambda old: [999, *old[1:]], "tree 0 has no node 999"),
        ("forest", "nodes_falsenodeids", lambda old: [-1, *old[1:]], "node id -1 is out of range"),
        ("forest", "nodes_treeids", lambda old: [2**62, *old[1:]], "tree id .* is out of range"),
        ("forest", "nodes_nodeids", lambda old: [1, *old[1:]], "two nodes with the id 1"),
        ("forest", "nodes_featureids", lambda old: [6, *old[1:]], "tests feature 6"),
        ("forest", "nodes_featureids", lambda old: [-1, *old[1:]], "tests feature -1"),
        ("forest", "nodes_featureids", lambda old: [each + 0.5 for each in old], "list of integers"),
        ("forest", "nodes_values", lambda old: old[1:], "'nodes_values' has"),
        ("forest", "nodes_modes", lambda old: [b"BRANCH", *old[1:]], "the mode 'BRANCH'"),
        ("forest", "class_ids", lambda old: [3, *old[1:]], "'class_ids' is out of range"),
        ("forest", "class_nodeids", lambda old: [999, *old[1:]], "has no node 999"),
        ("forest", "post_transform", lambda old: "PROBIT", "post_transform 'PROBIT'"),
        ("forest with two targets", "n_targets", lambda old: 2**40, "over the limit"),
        ("linear regression", "coefficients", lambda old: old[1:], "5 coefficients"),
        ("ridge with two targets", "targets", lambda old: -2, "do not make -2 scores"),
        ("logistic, two classes", "intercepts", lambda old: old * 2, "'intercepts' has 4"),
        ("SVM regression", "n_supports", lambda old: 2**40, "support vectors"),
        ("SVM, polynomial", "vectors_per_class", lambda old: [2**62] * 3, "over the limit"),
        ("SVM, polynomial", "vectors_per_class", lambda old: [-1, old[0] + old[1] + 1, old[2]], "negative count"),
        ("SVM, five probabilities", "prob_b", lambda old: old[1:], "'prob_b' has 9"),
        ("network", "scale", lambda old: old[1:], "'scale' has 5"),
        ("network", "classlabels_strings", lambda old: old[1:], "'ZipMap'.* cannot be reshaped"),
    ],
)
def test_damaged_attributes_are_refused(backend, name, attribute, change, cause):
    original, feeds = converted(name)
    proto = onnx.load_from_string(original.SerializeToString())
    found = next(each for node in proto.graph.node for each in node.attribute if each.name == attribute)
    found.CopyFrom(onnx.helper.make_attribute(attribute, change(onnx.helper.get_attribute_value(found))))
    with pytest.raises(ModelError, match=cause):
        run_model(proto, feeds, backend)


def test_a_tree_past_the_limit_is_refused():
    with pytest.raises(ModelError, match="deeper than the limit"):
        run_model(*single("TreeEnsembleRegressor", EDGES, **chains(MODES[:1], DEEPEST_TREE + 1)), "cpu")


def test_strings_that_are_read_as_numbers_are_not_taken_for_indices():
    given = {"coefficients": [1.0, -1.0], "classlabels_strings": ["10", "20"]}
    proto, feeds = single("LinearClassifier", EDGES, ("label", "z"), **given)
    proto.graph.node.append(onnx.helper.make_node("Cast", ["label"], ["y"], to=onnx.TensorProto.INT64))
    with pytest.raises(ModelError, match="classlabels_strings"):
        run_model(proto, feeds, "cpu")
