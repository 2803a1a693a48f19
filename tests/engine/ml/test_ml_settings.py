"""A setting takes effect or is refused, and a source that has gone is an error."""

import copy

import moderngl
import numpy as np
import pytest

from framefit.engine import (
    Camera,
    InputPlaceholder,
    MLComponent,
    ModelState,
    OutputPlaceholder,
    ScreenImage,
    Transformer,
)
from framefit.inference import InputError, StateError, Tensor, TextureTransform, tensor_to_texture, texture_to_tensor
from support import built, chain, doubler, make_model, picture_of, texture_of

CONVERSION = ["layout", "scale", "bias", "origin", "channel_order", "color_space", "filter"]
SETTINGS = {
    InputPlaceholder: ["shape", "tensor_shape", *CONVERSION, "transformer", "capture"],
    OutputPlaceholder: ["shape", "tensor_shape", *CONVERSION, "transformer", "mode", "texture_dtype"],
    TextureTransform: [*CONVERSION, "broadcast", "batch_index"],
    Transformer: [name for name in Transformer.__dataclass_fields__ if name[0] != "_"],
    MLComponent: ["budget", "priority", "render_order", "cpu_fallback", "auto_build", "auto_run"],
}


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_wrong_value_is_refused_by_name_whenever_it_is_given(kind):
    for name in SETTINGS[kind]:
        for wrong in ("no", object(), ["a", None], np.full((2, 2), np.nan), {"a": 1}):
            with pytest.raises(InputError, match=name):
                kind(**{name: wrong})
            if kind is not TextureTransform:
                with pytest.raises(InputError, match=name):
                    setattr(kind(), name, wrong)


def test_other_mistakes_name_the_thing(app):
    ml = built(app, doubler())
    for name, mistake in {
        "Did you mean 'texture'": lambda: setattr(ml.get_input(), "textrue", None),
        "Did you mean 'flip_x'": lambda: setattr(Transformer(), "flipx", True),
        "tensor can only be read": lambda: setattr(ml.get_output(), "tensor", None),
        "state can only be read": lambda: setattr(ml, "state", None),
        "placeholders": lambda: ml.build(3),
        "sync": lambda: ml.run_immediate("no"),
        "no input": lambda: ml.get_input(np.zeros(2)),
        "model_size": lambda: Transformer().matrix_for((4, 4), (0, 4)),
        "fill_color": lambda: Transformer().inverse(3),
        "count": lambda: app.profiler.recent("all"),
    }.items():
        with pytest.raises(InputError, match=name):
            mistake()


def test_a_placeholder_with_no_name_goes_by_the_models(app):
    ml = MLComponent(doubler((1, 9, 9, 21)), placeholders=[OutputPlaceholder(mode="texture")])
    app.scene.create_object().add_component(ml).wait_on_loading()
    assert "'y' has the shape" in str(ml.error)


@pytest.mark.parametrize(("shape", "early"), [(("n", 6, 5, 3), True), ((None, 3, 6, 5), False), (("n", 6, 5), True)])
def test_an_open_batch_of_pictures_is_one(app, gpu, shape, early):
    source, texture = InputPlaceholder(), texture_of(gpu, np.ones((6, 5, 3)))
    source.texture = texture if early else None
    ml = built(app, doubler(shape), placeholders=[source])
    source.texture = texture
    ml.run_immediate(True)
    np.testing.assert_allclose(ml.get_output().data, np.full((1, *shape[1:]), 2, "f4"), strict=True, rtol=1e-6)


def test_inputs_that_share_a_batch_axis_get_the_same_batch(app):
    model = make_model("y0 = Neg(x); y1 = Neg(z)", {"x": ("n", 6, 5, 3), "z": ("n", 7)})
    for given, batch in ([], 1), ([InputPlaceholder("z", tensor_shape=(4, 7))], 4):
        ml = built(app, model, placeholders=given, backend="cpu")
        assert [len(ml.get_input(name).data) for name in "xz"] == [batch, batch]


def test_auto_build_applies_after_the_start(app):
    ml = app.scene.create_object().add_component(MLComponent(doubler(), auto_build=False))
    app.step()
    ml.auto_build = True
    assert ml.state is ModelState.LOADING


def test_an_outputs_scale_applies_from_the_next_run_or_fails_it(app, backend):
    result = OutputPlaceholder(mode="texture", texture_dtype="f4")
    ml, plain = built(app, chain(1), backend=backend, placeholders=[result]), built(app, chain(1))
    for before, after in (1, 2), (2, 3):
        ml.run_immediate(False)
        result.scale = after
        ml.wait_on_running()
        assert (picture_of(result.texture) == before).all()
    plain.get_output().scale = 2
    plain.run_immediate(True)
    assert "'y' has a transformer, scale or bias" in str(plain.error)


@pytest.mark.parametrize("kind", ["texture", "tensor"])
def test_an_output_of_an_earlier_build_fails_the_run_that_reads_it(app, kind):
    first = built(app, chain(1), placeholders=[OutputPlaceholder(mode=kind)])
    second = built(app, chain(1), placeholders=[InputPlaceholder()])
    setattr(second.get_input(), kind, getattr(first.get_output(), kind))
    for ml in first, second:
        ml.build()
        ml.wait_on_loading()
    second.run_immediate(True)
    assert "'x' has lost its source" in str(second.error) and second.output_frame is None


def test_a_texture_of_a_closed_context_is_refused_everywhere(app, gpu):
    ml, tensor, texture = built(app, chain(1)), Tensor.zeros((1, 4, 8, 8)), texture_of(gpu, np.ones((8, 8, 4)))
    ml.get_input().texture = texture
    texture.ctx = copy.copy(gpu.context)  # Only this stand-in is closed, since the other tests share the real one.
    texture.ctx.mglo = moderngl.InvalidObject()
    ml.run_immediate(True)
    assert "has been closed" in str(ml.error)
    app.scene.create_object().add_component(ScreenImage(texture=texture))
    for use in (
        lambda: setattr(ml.get_input(), "texture", texture),
        lambda: texture_to_tensor(texture, tensor),
        lambda: tensor_to_texture(tensor, texture),
        app.step,
    ):
        with pytest.raises(StateError, match="has been closed"):
            use()


@pytest.mark.parametrize("shown", [lambda ml: ml, lambda ml: ml.get_output(), lambda ml: ml.get_output().texture])
def test_an_output_is_left_out_until_its_first_result(app, shown):
    ml, add = (
        built(app, chain(1), placeholders=[OutputPlaceholder(mode="texture")]),
        app.scene.create_object().add_component,
    )
    add(Camera(background="red"))
    add(ScreenImage(texture=shown(ml)))
    assert app.capture_frame()[24, 32].tolist() == [255, 0, 0]
    ml.run_immediate(True)
    assert app.capture_frame()[24, 32].tolist() == [255, 255, 255]


def test_a_follow_that_is_made_wrong_fails_once_and_can_be_put_right(app, gpu):
    shown, errors = OutputPlaceholder(mode="texture", follow=True), []
    ml = built(app, make_model("y = Abs(x)", {"x": (1, 3, 8, 8)}), placeholders=[shown], auto_run=True)
    ml.get_input().texture, ml.on_running_failed = texture_of(gpu, np.ones((8, 8, 3), "f4")), errors.append
    app.run(2)
    shown.follow, ml.auto_run = "nothing", False
    app.run(3)
    shown.follow, ml.auto_run = True, True
    app.run(2)
    assert "follows 'nothing'" in str(*errors) and ml.output_frame >= app.time.frame - 1
