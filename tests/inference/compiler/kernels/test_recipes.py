"""Every way to compute a convolution gives the same answer, and tuning only picks among them."""

from dataclasses import replace

import numpy as np
import pytest

from framefit.inference import Worker
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.tiles import Recipe, RowTile, SharedTile
from framefit.inference.compiler.kernels.winograd import Winograd, transforms
from framefit.inference.devices.opengl import tuning_file
from framefit.inference.measuring import tuner
from support import check_against_oracle, floats, ints, make_model, normal

ROW, SHARED = RowTile(3, 2), SharedTile(32, 8, 4, 1)
UPSAMPLE = 'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
LAYERS = {
    "residual": ("c = Conv<pads=[1,1,1,1]>(x, w, b); s = Add(c, x); y = Relu(s)", (6, 6, 3, 3)),
    "reflected": ('n = InstanceNormalization(x, b, b); p = Pad<mode="reflect">(n, pads); y = Conv(p, w)', (9, 6, 3, 3)),
    "upsampled": (f"u = {UPSAMPLE}(x, , twice); y = Conv<pads=[1,1,1,1]>(u, w)", (3, 6, 3, 3)),
    "transposed": ("y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w, b)", (6, 6, 4, 4)),
    "one row": ("y = Conv(x, w)", (5, 6, 1, 3)),
}


def check_layer(name):
    body, shape = LAYERS[name]
    constants = {"w": normal(*shape), "b": normal(6), "pads": ints(0, 0, 1, 1, 0, 0, 1, 1), "twice": floats(1, 1, 2, 2)}
    check_against_oracle("gpu", body, {"x": normal(2, 6, 7, 10)}, constants)


@pytest.mark.parametrize(("points", "taps"), [(1, 1), (4, 2), (4, 3), (6, 2), (6, 3), (6, 5)])
def test_winograds_matrices_give_a_correlation(points, taps):
    data, weights, matrices = normal(points), normal(taps, seed=1), transforms(points, taps)
    found = matrices.results @ ((matrices.data @ data) * (matrices.weights @ weights))
    np.testing.assert_allclose(found, np.correlate(data.astype(float), weights), atol=1e-12)


@pytest.mark.parametrize(
    ("layer", "points", "bands", "tile"),
    [*((layer, 6, 5, ROW) for layer in LAYERS), ("residual", 4, 1, SHARED), ("upsampled", 4, 2, ROW)],
    ids=str,
)
def test_winograd(layer, points, bands, tile, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda problem, *_: Recipe(tile, 1, Winograd(problem, points, bands)))
    check_layer(layer)


@pytest.mark.parametrize("tile", [ROW, SHARED], ids=str)
@pytest.mark.parametrize("layer", ["residual", "upsampled"])
def test_split_sums(layer, tile, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(tile, 2 if layer == "upsampled" else 3))
    check_layer(layer)


def test_split_sums_in_groups_and_batches(monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(ROW, 2))
    check_against_oracle("gpu", "y = Conv<group=2>(x, w)", {"x": normal(2, 8, 5, 5)}, {"w": normal(24, 4, 3, 3)})
    check_against_oracle("gpu", "y = MatMul(a, b)", {"a": normal(3, 2, 11), "b": normal(3, 11, 5)})


def kernels_for(body, x, w):
    with Worker(make_model(body, {"x": x}, {"w": np.zeros(w, "f4")}), "gpu") as worker:
        return [each.template for each in worker._runner.program.plans[0].dispatches if each.template != "elementwise"]


def test_wide_layers_use_winograd(family):
    assert "winograd_input" in kernels_for("y = Conv(x, w)", (1, 256, 130, 130), (256, 256, 3, 3))
    assert "winograd_input" not in kernels_for("y = Conv(x, w)", (1, 16, 130, 130), (16, 16, 3, 3))


@pytest.mark.parametrize("family", ["hardware"], indirect=True)
def test_hardware_splits_the_sums_of_small_pictures_and_vectors(family):
    assert kernels_for("y = Conv<strides=[2,2]>(x, w)", (1, 512, 15, 15), (512, 512, 3, 3)) == [
        "convolution_shared",
        "convolution_parts",
    ]
    assert set(kernels_for("y = MatMul(x, w)", (1, 4096), (4096, 1000))) == {"vector_product"}
    assert kernels_for("y = Conv(x, w)", (1, 32, 520, 520), (3, 32, 9, 9)) == ["convolution_rows"]


def test_a_driver_that_binds_one_at_a_time(gpu, family, monkeypatch):
    monkeypatch.setattr(gpu.gl, "binds_many", False)
    check_layer("residual")


@pytest.fixture
def small():
    return make_model("y = Conv(x, w)", {"x": (1, 4, 6, 6)}, {"w": normal(8, 4, 1, 1)})


def tile_used(model):
    with Worker(model, "gpu") as worker:
        dispatch = worker._runner.program.plans[0].dispatches[-1]
        return dispatch.problem, RowTile(dispatch.sizes["PIXELS"], dispatch.sizes["QUADS"])


def test_the_tuner_keeps_a_recipe_only_if_it_wins_clearly_and_twice(gpu, small, monkeypatch):
    monkeypatch.setattr(gpu, "record", replace(gpu.record, family=KernelFamily.SOFTWARE, driver=""))  # Row tiles only.
    problem, default = tile_used(small)
    ranked = recipes.ranked_recipes(problem, gpu.record, False)
    shares = iter([0.97, 0.5, 1.1, 0.8, 0.7, 0.9, 0.9, 2.0])  # Too near; once only; the best; a lesser win; a loss.
    monkeypatch.setattr(tuner, "device_seconds", lambda *_: {"default": 1, "challenger": next(shares)})
    outcomes = tuner.tune(gpu, small, normal(1, 4, 6, 6), "float32", lambda *_: None)
    assert outcomes == {problem.name: tuner.Outcome(str(ranked[3]), 0.8)}
    assert tile_used(small)[1] == default

    monkeypatch.setattr(gpu, "record", replace(gpu.record, tuned={problem.name: str(ranked[3])}))
    assert tile_used(small)[1] == ranked[3].tile != default
    monkeypatch.setattr(gpu, "record", replace(gpu.record, tuned={problem.name: "RowTile 999x999"}))
    assert tile_used(small)[1] == default


def test_tuning_is_kept_for_one_device_and_driver(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path))
    tuning_file.tuning_path("card", "1.0").write_text(tuning_file.tuning_text("card", "1.0", {"problem": "recipe"}))
    assert tuning_file.read_tuning("card", "1.0") == {"problem": "recipe"}
    assert tuning_file.read_tuning("card", "1.1") == tuning_file.read_tuning("other", "1.0") == {}


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b'{"version": 1, "rec',
        b"\xff\x00",
        b"[]",
        b'{"version": 1, "recipes": 3}',
        b"[" * 9999,
        b'{"version": 2, "recipes": {}}',
    ],
    ids=lambda contents: repr(contents[:16]),
)
def test_a_damaged_tuning_file_is_named_and_left_out(contents, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path))
    (path := tuning_file.tuning_path("card", "1.0")).write_bytes(contents)
    assert tuning_file.read_tuning("card", "1.0") == {}
    assert str(path) in caplog.text
