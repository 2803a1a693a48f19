"""Data, tensors and textures in and out, and every transformer setting against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.engine import (
    Budget,
    FrameTiming,
    InputBuilder,
    InputPlaceholder,
    OutputBuilder,
    OutputMode,
    OutputPlaceholder,
    Transformer,
    TransformerBuilder,
)
from framefit.inference import InputError, StateError, Tensor
from support import (
    bilinear,
    built,
    chain,
    detections,
    detector,
    doubler,
    make_model,
    oracle,
    picture_of,
    resized,
    texture_of,
)

PICTURE = np.random.default_rng(0).random((8, 12, 3), "f4")
FILL = (0.25, 0.5, 0.75)


def identity(shape=(1, "h", "w", 3)):
    return make_model("y = Identity(x)", {"x": shape})


def as_texture(**settings):
    return OutputPlaceholder(mode=OutputMode.TEXTURE, texture_dtype="f4", **settings)


def transformed(app, size, transformer):
    ml = built(app, identity(), placeholders=[InputPlaceholder("x", (*size, 3), transformer=transformer)])
    ml.get_input().texture = texture_of(app._gpu, PICTURE)
    ml.run_immediate(True)
    return ml.get_output().data[0]


def test_data_is_one_array_that_is_written_into(app, backend):
    ml = built(app, doubler(), backend=backend)
    source, result = ml.get_input("x"), ml.get_output("y").data
    for value in (1, 2):
        source.data += 1
        ml.run_immediate(True)
        assert ml.get_output("y").data is result
        assert_array_equal(result, np.full((2, 3), 2 * value, "f4"), strict=True)
    for placeholder in (source, ml.get_output("y")):
        with pytest.raises(InputError, match="cannot be replaced"):
            placeholder.data = np.zeros((2, 3), "f4")
    with pytest.raises(StateError, match=r"OutputMode\.TEXTURE"):
        ml.get_output("y").texture.read()


@pytest.mark.parametrize(
    ("declared", "channels", "shape"),
    [
        ((1, 3, "h", "w"), 3, (1, 3, 8, 12)),
        (("n", "h", "w", 3), 3, (1, 8, 12, 3)),
        (("h", "w", 3), 3, (8, 12, 3)),
        ((1, "h", "w"), 1, (1, 8, 12)),
        (("h", "w"), 1, (8, 12)),
    ],
)
def test_the_layout_is_worked_out_from_the_model(app, gpu, declared, channels, shape):
    ml = built(app, identity(declared), placeholders=[InputPlaceholder("x", (12, 8, channels)), as_texture()])
    ml.get_input().texture = texture_of(gpu, PICTURE)
    ml.run_immediate(True)
    assert ml.get_input().data.shape == shape
    assert_array_equal(picture_of(ml.get_output().texture)[..., :channels], PICTURE[..., :channels])


def test_sources_that_cannot_work_are_refused_when_they_are_assigned(app, gpu):
    source = built(app, doubler((30,))).get_input()
    with pytest.raises(InputError, match=r"built as float32\[30\]"):
        source.tensor = Tensor.zeros((31,))
    with pytest.raises(InputError, match="no picture"):
        source.texture = texture_of(gpu, PICTURE)
    assert (source.tensor, source.texture) == (None, None)


def test_builders_scale_and_bias(app, gpu, backend):
    flip = TransformerBuilder().set_flip_x(True).build()
    source = (
        InputBuilder()
        .set_name("x")
        .set_shape((12, 8, 3))
        .set_scale(255)
        .set_bias((0, 1, 2))
        .set_transformer(flip)
        .build()
    )
    result = OutputBuilder().set_name("y").set_mode(OutputMode.TEXTURE).set_texture_dtype("f4").set_scale(0.5).build()
    source.texture = texture_of(gpu, PICTURE)
    built(app, identity(), backend=backend, placeholders=[source, result]).run_immediate(True)
    assert_allclose(picture_of(result.texture)[..., :3], (PICTURE[:, ::-1] * 255 + (0, 1, 2)) / 2, atol=1e-3)


@pytest.mark.parametrize("kind", ["texture", "tensor"])
@pytest.mark.parametrize("other_backend", ["gpu", "cpu"])
def test_components_chain_within_one_point(app, backend, other_backend, kind):
    first = built(
        app, chain(2), backend=backend, auto_run=True, placeholders=[OutputPlaceholder(mode=kind, texture_dtype="f4")]
    )
    second = built(app, chain(3), backend=other_backend, auto_run=True)
    setattr(second.get_input(), kind, getattr(first.get_output(), kind))
    for level in (1, 2):
        first.get_input().data[...] = level
        app.step()
        assert (second.get_output().data == level + 5).all()


def test_state_feeds_back(app, backend):
    ml = built(app, chain(2), backend=backend, auto_run=True, placeholders=[OutputPlaceholder(mode=OutputMode.TENSOR)])
    state = ml.get_input().tensor = ml.get_output().tensor
    app.run(4)
    assert ml.get_output().tensor is state
    assert (state.numpy() == 8).all()


@pytest.mark.parametrize("mode", OutputMode)
def test_scripts_never_see_half_a_result_or_change_a_run_in_flight(app, gpu, mode, monkeypatch):
    monkeypatch.setattr(
        app._ml.budgets.meter, "_units_that_fit", lambda cost, left: 2 * app._ml.budgets.meter._is_empty
    )
    placeholders = [InputPlaceholder(capture=True), OutputPlaceholder(mode=mode, texture_dtype="f4")]
    ml = built(app, chain(2, (1, 4, 80, 8)), budget=Budget(ms=1), placeholders=placeholders)
    source, result = placeholders
    source.texture = texture = texture_of(gpu, np.zeros((80, 8, 4)))
    ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.NONE)
    seen = set()
    for frame in range(1, 90):
        texture.write(np.full((80, 8, 4), frame, "f4"))
        app.step()
        if ml.output_frame is not None:
            values = picture_of(result.texture) if mode is OutputMode.TEXTURE else np.asarray(getattr(result, mode))
            assert (values == ml.output_frame + 2).all()
            assert (picture_of(source.captured_texture) == ml.output_frame).all()
            seen.add(ml.output_frame)
    assert 2 <= len(seen) < 20


def test_the_captured_texture_is_kept_on_request_and_follows_the_source(app, gpu):
    ml = built(app, identity((1, 8, 12, 3)))
    assert ml.get_input().captured_texture is None
    for picture in (PICTURE, PICTURE[:5, :3, :1]):
        ml.get_input().texture = texture_of(gpu, picture)
        ml.run_immediate(True)
        assert_array_equal(picture_of(ml.get_input().captured_texture), picture)


def test_stretch(app):
    assert_allclose(transformed(app, (7, 9), Transformer()), resized(PICTURE, 7, 9), atol=1e-5)


@pytest.mark.parametrize(
    ("turns", "flip_x", "flip_y"), list(itertools.product([0, 1, 2, 3, -1], [False, True], [False, True]))
)
def test_quarter_turns_then_flips(app, turns, flip_x, flip_y):
    expected = np.rot90(PICTURE, -turns)[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    transformer = Transformer(quarter_turns=turns, flip_x=flip_x, flip_y=flip_y, stretch=False)
    assert_allclose(transformed(app, expected.shape[1::-1], transformer), expected, atol=1e-5)


@pytest.mark.parametrize("place", range(3))
def test_fit_with_alignment_and_fill(app, place):
    alignments = {
        "horizontal_alignment": ("left", "center", "right")[place],
        "vertical_alignment": ("top", "center", "bottom")[place],
    }
    for (width, height), (left, top) in ((16, 8), (2 * place, 0)), ((12, 14), (0, 3 * place)):
        expected = np.full((height, width, 3), FILL)
        expected[top : top + 8, left : left + 12] = PICTURE
        assert_allclose(
            transformed(app, (width, height), Transformer(stretch=False, fill_color=FILL, **alignments)),
            expected,
            atol=1e-5,
        )


def test_a_crop_fitted_and_partly_outside(app):
    expected = np.full((6, 6, 3), FILL)
    expected[1:5, :3] = PICTURE[2:6, 9:]
    assert_allclose(
        transformed(app, (6, 6), Transformer(crop=(0.75, 0.25, 0.5, 0.5), stretch=False, fill_color=FILL)),
        expected,
        atol=1e-5,
    )


def test_a_crop_at_an_angle(app):
    across, down = np.meshgrid(np.arange(6) - 2.5, np.arange(4) - 1.5)
    cosine, sine = np.cos(np.radians(25)), np.sin(np.radians(25))
    expected = bilinear(PICTURE, 6 + across * cosine - down * sine, 4 + across * sine + down * cosine)
    assert_allclose(transformed(app, (6, 4), Transformer(crop=(0.25, 0.25, 0.5, 0.5), angle=25)), expected, atol=1e-5)


def test_the_matrices_map_between_picture_and_model(app):
    transformer = Transformer(stretch=False, quarter_turns=1)
    with pytest.raises(StateError, match="matrix_for"):
        transformer.matrix.any()
    transformed(app, (12, 12), transformer)
    assert_allclose(transformer.matrix @ (0, 0, 1), (10 / 12, 0, 1), atol=1e-12)
    assert_allclose(transformer.inverse_matrix @ (2 / 12, 1, 1), (1, 1, 1), atol=1e-12)


def test_an_output_undoes_the_crop_that_its_run_started_with(app, gpu, backend):
    transformer = Transformer(quarter_turns=1, flip_x=True, stretch=False)
    source = InputPlaceholder("x", (6, 6, 3), transformer=transformer)
    result = as_texture(shape=(12, 8, 3), transformer=transformer.inverse(FILL))
    source.texture = texture_of(gpu, PICTURE)
    ml = built(app, identity(), backend=backend, placeholders=[source, result])
    for left in (0, 3):
        transformer.crop = (left / 12, 0.25, 0.5, 0.5)
        ml.run_immediate(False)
        transformer.crop = (0, 0, 1, 1)
        ml.wait_on_running()
        expected = np.full((8, 12, 3), FILL)
        expected[2:6, left : left + 6] = PICTURE[2:6, left : left + 6]
        assert_allclose(picture_of(result.texture)[..., :3], expected, atol=1e-5)
        assert source.captured_transformer.crop[0] == left / 12


@pytest.mark.parametrize(
    "settings",
    [{"crop": (0, 0, 0, 1)}, {"quarter_turns": 0.5}, {"vertical_alignment": "middle"}, {"fill_color": "nope"}],
)
def test_senseless_transformers_are_refused(settings):
    with pytest.raises(InputError):
        Transformer(**settings)


@pytest.mark.parametrize("mode", [OutputMode.DATA, OutputMode.TENSOR])
def test_an_output_whose_size_depends_on_data(app, backend, mode):
    ml = built(app, detector(), backend=backend, budget=Budget(ms=2), placeholders=[OutputPlaceholder(mode=mode)])
    results = [getattr(ml.get_output(), mode)]
    assert results[0].shape == (0, 5)
    for strong in (3, 200, 0):
        for name, array in detections(strong).items():
            ml.get_input(name).data[...] = array
        ml.run_immediate(False)
        ml.wait_on_running()
        results.append(getattr(ml.get_output(), mode))
        assert_allclose(np.asarray(results[-1]), oracle(detector(), detections(strong))[0])
    assert len({id(each) for each in results}) == (4 if mode is OutputMode.DATA else 1)


def test_a_readback_of_a_recurring_output_completes(app, slow_fences):
    ml = built(app, chain(1), auto_run=True, placeholders=[OutputPlaceholder(mode=OutputMode.TENSOR)])
    state = ml.get_input().tensor = ml.get_output().tensor
    app.step()
    state.readback_request()
    app.run(2)
    slow_fences.open = True
    assert state.is_readback_done()
    assert (state.numpy().max(), state.numpy().max()) == (1, 3)
