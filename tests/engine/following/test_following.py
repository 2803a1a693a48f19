"""A followed texture shows its result where the picture is now."""

import numpy as np
import onnx
import pytest

from following_rig import HEIGHT, SHAPE, WIDTH, Rig, rgb, square, view, write
from framefit.engine import (
    Budget,
    FrameTiming,
    InputPlaceholder,
    InstanceRenderer,
    Mesh,
    MeshRenderer,
    MLComponent,
    ModelState,
    OutputPlaceholder,
    RenderTarget,
    Transformer,
    load_scene,
)
from framefit.engine.following import source as sources
from framefit.inference import FramefitWarning, InputError, Tensor
from support import built, make_model, make_proto, picture_of, texture_of


def test_a_result_moves_with_a_video(app, video, backend):
    rig = Rig(app, video, backend=backend)
    rig.run(view(1))
    video.extra(6, 2, -1)
    assert np.abs(rig.shown - view(1, 12, -6))[10:-4, 4:-16].mean() < 4
    assert np.abs(view(1).astype(int) - view(1, 12, -6)).mean() > 60


def test_the_larger_flow_of_a_gpu_agrees(app, gpu, monkeypatch):
    monkeypatch.setattr(sources, "SMALL_SIDE", dict.fromkeys((True, False), sources.SMALL_SIDE[False]))
    large = [np.kron(view(0, 3 * frame), np.ones((5, 5, 1))) for frame in range(3)]
    rig = Rig(app, texture := texture_of(gpu, large[0], "f1"))
    rig.run(view(1))
    for picture in large[1:]:
        write(texture, picture.astype("u1"))
        app.step()
    assert np.abs(rig.shown - view(1, 6))[4:-4, 4:-10].mean() < 6


@pytest.mark.parametrize("dtype", ["f1", "f4"])
def test_at_rest_a_followed_result_is_the_held_one(app, video, dtype):
    rigs = [Rig(app, video, follow=follow, texture_dtype=dtype) for follow in ("seen", False)]
    for rig in rigs:
        rig.run(view(1))
    app.run(5)
    followed, held = (picture_of(rig.output.texture) for rig in rigs)
    np.testing.assert_allclose(followed, held, rtol=0, atol=2e-5)


def test_what_rests_beside_a_moving_mesh_is_as_it_was_held(app, stage):
    rig = Rig(app, stage.texture)
    rig.run(view(1))
    app.step()
    assert np.array_equal(rig.shown, view(1))
    app.scene.create_object(position=(7, 4, 0)).add_component(MeshRenderer(mesh=Mesh.quad()))
    app.step()
    assert np.array_equal(rig.shown[14:], view(1)[14:])


def test_outlines_at_rest_are_as_they_were_held_in_a_source_that_is_shrunk(app, stage):
    stage.target = RenderTarget((8 * WIDTH + 5, 8 * HEIGHT + 3))
    rig = Rig(app, stage.texture)
    rig.run(view(1))
    app.scene.create_object(position=(7, 4, 0)).add_component(MeshRenderer(mesh=Mesh.quad()))
    app.step()
    assert np.array_equal(rig.shown[14:], view(1)[14:])


def test_a_mesh_takes_its_part_along_and_leaves_no_double(app, stage):
    rig = Rig(app, stage.texture)
    paint = np.zeros((HEIGHT, WIDTH, 3), "u1") + np.uint8((0, 200, 0))
    paint[18:42, 36:60] = view(1)[18:42, 36:60]
    rig.run(paint)
    square(app).transform.position = (3, 1, 0)
    app.step()
    assert np.abs(rig.shown[12:36, 54:78] - paint[18:42, 36:60]).max() <= 1
    assert np.abs(rig.shown[20:40, 38:51] - (0, 200, 0)).mean() < 12


def test_a_camera_is_followed_where_the_picture_is_too_plain_for_flow(app, stage):
    rig = Rig(app, stage.texture)
    square(app).enabled = False
    app.step()
    rig.run(view(1))
    stage.transform.position.x = 2
    app.step()
    assert np.abs(rig.shown - view(1, 12))[:, :-12].max() <= 1


@pytest.mark.parametrize("change", ["follow", "target"])
def test_a_camera_is_followed_exactly_from_the_first_run_after_a_change(app, stage, change):
    square(app).enabled = False
    rig = Rig(app, stage.texture, follow=change == "target" and "seen")
    if change == "target":
        stage.target = RenderTarget((2 * WIDTH, 2 * HEIGHT))
    rig.seen.texture, rig.output.follow = stage.texture, "seen"
    rig.ml.get_input("paint").data[0] = view(1).transpose(2, 0, 1) / 255
    rig.ml.run_scheduled(False, FrameTiming.ON_RENDER, FrameTiming.ON_RENDER)
    app.step()
    stage.transform.position.x = 2
    app.step()
    assert np.abs(rig.shown - view(1, 12))[:, :-12].max() <= 1


def test_fine_grain_that_moves_is_no_cut(app, gpu, stage):
    grain = np.random.default_rng(0).integers(96, 160, (HEIGHT, WIDTH, 1)) + view() // 3
    square(app).texture, square(app).color = texture_of(gpu, grain.astype("u1"), "f1"), "white"
    square(app).transform.scale = (4, 2.5, 1)
    rig = Rig(app, stage.texture)
    rig.run(view(1))
    stage.transform.position.xy = 1 / 12, 1 / 12  # It is half a pixel.
    app.step()
    assert np.corrcoef(rig.shown.ravel(), view(1).ravel())[0, 1] > 0.9


def test_instances_are_followed_one_by_one(app, stage):
    square(app).enabled = False
    rows = Tensor(np.float32([[-4, 0, 0, 1], [4, 0, 0, 1]]), "auto")
    shown = InstanceRenderer(mesh=Mesh.cube().placed(scale=2), tensor=rows, columns="x y _ scale", color="red")
    app.scene.create_object().add_component(shown)
    rig = Rig(app, stage.texture, {"follow": True})
    rig.run(view(1))
    shown.tensor = Tensor(np.float32([[-4, 2, 0, 1], [5, 0, 0, 1], [0, -3, 0, 1]]), "auto")
    app.step()
    assert np.abs(rig.shown[12:24, 18:30] - view(1)[24:36, 18:30]).max() <= 1
    assert np.abs(rig.shown[24:36, 72:84] - view(1)[24:36, 66:78]).max() <= 1
    assert np.abs(rig.shown[42:54, 42:54] - view(1)[42:54, 42:54]).mean() > 30
    np.testing.assert_allclose(rig.seen.follow_points([(0.25, 0.5), (0.75, 0.5)]), [(0.25, 0.3), (0.8125, 0.5)], 1e-4)


@pytest.mark.parametrize("by_camera", [False, True])
def test_after_a_cut_nothing_of_the_old_result_shows(app, video, stage, by_camera):
    square(app).texture, square(app).color, square(app).transform.scale = video, "white", 4
    shown = []
    for paint in view(1), view(1)[::-1, ::-1]:  # They have the same colours, and neither is like the video.
        write(video, view())
        rig = Rig(app, stage.texture if by_camera else video, {"follow": True})
        rig.run(paint)
        write(video, view(2))
        stage.transform.position.x += 0.1
        app.run(3)
        assert abs(np.corrcoef(rig.shown.ravel(), paint.ravel())[0, 1]) < 0.2
        shown.append(rig.shown)
    assert np.abs(shown[0] - shown[1]).mean() < 20
    assert by_camera or np.isnan(rig.seen.follow_boxes([0.2, 0.2, 0.6, 0.6])).all()


def test_what_was_never_painted_shows_the_live_picture_in_the_results_colours(app, video):
    rig = Rig(app, video)
    rig.run(255 - view())
    video.extra(5, 4)
    assert np.abs(255 - rig.shown - view(0, 20))[:, -20:].mean() < 8
    write(video, view(2))
    app.step()
    assert np.abs(255 - rig.shown - view(2)).mean() < 3


def test_a_mask_is_filled_with_its_nearest_value_and_is_empty_after_a_cut(app, video):
    rig = Rig(app, video, channels=1)
    mask = np.zeros((HEIGHT, WIDTH))
    mask[:, 60:] = 255
    rig.run(mask)
    video.extra(4, 3)
    assert rig.shown[:, 52:].mean() > 245
    assert rig.shown[:, :44].mean() < 5
    write(video, view(2))
    app.step()
    assert not rig.shown.any()


def test_values_with_a_nearest_filter_are_never_mixed(app, video):
    rig = Rig(app, video, channels=1, filter="nearest")
    rig.run(view(1)[..., 0] // 64 * 80)
    video.extra(4, 2, 1)
    assert set(np.unique(rig.shown)) == {0, 80, 160, 240}


def test_a_new_result_is_blended_in(app, video, monkeypatch):
    rig = Rig(app, video, budget=Budget(layers=1))
    rig.run(np.full((HEIGHT, WIDTH, 3), 40))
    rig.start(np.full((HEIGHT, WIDTH, 3), 240))
    with monkeypatch.context() as patch:
        patch.setattr("framefit.engine.ml.stages.Running.advance_on_budget", lambda *_: None)
        app.run(8)
    assert rig.ml.state is ModelState.RUNNING
    rig.ml.wait_on_running()
    levels = []
    for _ in range(5):
        levels.append(rig.shown.mean())
        app.step()
    np.testing.assert_allclose(levels, [80, 120, 160, 200, 240], atol=2)


@pytest.mark.parametrize("origin", ["bottom_left", "top_left"])
@pytest.mark.parametrize("is_laid_back", [False, True])
def test_it_is_right_through_a_transformer_and_at_another_size(app, video, origin, is_laid_back):
    transformer = Transformer(crop=(0.1, 0.2, 0.7, 0.6), angle=20, flip_x=True, quarter_turns=1, stretch=False)
    outputs = []
    for follow in True, False:
        image = InputPlaceholder(transformer=transformer, origin=origin)
        image.texture, undoing = video, transformer.inverse() if is_laid_back else None
        output = OutputPlaceholder(shape=(144, 100, 3), mode="texture", transformer=undoing, follow=follow)
        ml = built(app, make_model("y = Relu(x)", {"x": (1, 3, 64, 64)}), placeholders=[image, output])
        ml.run_immediate(True)
        outputs.append(output.texture)
    held = rgb(outputs[1])
    video.extra(4, 1, 1)
    ml.run_immediate(True)
    followed, truth = map(rgb, outputs)
    is_compared = truth.any(axis=2) & followed.any(axis=2) if is_laid_back else np.ones(truth.shape[:2], bool)
    assert is_compared.mean() > 0.25
    assert np.abs(followed - truth)[is_compared].mean() < 0.15 * np.abs(held - truth)[is_compared].mean()


def test_a_program_may_draw_into_two_textures_by_turns(app, gpu, video):
    rig = Rig(app, video)
    rig.run(view(1))
    other = texture_of(gpu, view(), "f1")
    for frame, texture in enumerate([other, video, other], 1):
        write(texture, view(0, frame))
        rig.seen.texture = texture
        app.step()
    assert np.abs(rig.shown - view(1, 3))[4:-4, 4:-8].mean() < 4


def test_a_run_that_ends_in_its_own_frame_is_shown_as_it_is(app, video):
    rig = Rig(app, video)
    rig.ml.get_input("paint").texture = video
    rig.ml.auto_run = True
    video.extra(3)
    assert np.array_equal(rig.shown, view(0, 3))


def test_a_result_that_changes_size_is_followed_by_its_own_fit(app, video):
    image = InputPlaceholder(shape=(96, 60, 3), resizable=True)
    output = OutputPlaceholder(mode="texture", layout="NCHW", transformer=Transformer(stretch=False), follow=True)
    model = make_model("y = Abs(x)", {"x": (1, 3, "H", "W")})
    ml = built(app, model, placeholders=[image, output])
    image.resize((48, 60, 3))
    image.texture = video
    ml.run_immediate(True)
    held = rgb(output.texture)
    video.extra(4, 2)
    assert np.abs(rgb(output.texture)[:, 26:64] - held[:, 30:68]).mean() < 5
    assert not rgb(output.texture)[:, :23].any()


def test_a_scene_file_can_follow(app, tmp_path):
    onnx.save(make_proto("y = Relu(x)", {"x": SHAPE}), tmp_path / "same.onnx")
    (tmp_path / "scene.toml").write_text(
        """version = 1
        [objects.eye]
        Camera = { target = "96x60" }
        [objects.painter.MLComponent]
        model = "same.onnx"
        budget = { is_auto = true, min_ms = 2 }
        inputs.x = { texture = "eye", follow = true }
        outputs.y = { mode = "texture", follow = "x" }"""
    )
    load_scene(app, tmp_path / "scene.toml")
    (ml,) = app.scene.find_components(MLComponent)
    ml.wait_on_loading()
    assert (ml.get_input().follow, ml.get_output().follow, ml.budget) == (True, "x", Budget.auto(min_ms=2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"follow": True}, "only in OutputMode.TEXTURE"),
        ({"follow": "c", "mode": "texture"}, "follows 'c', which is not an input. The model's are 'a', 'b'"),
        ({"follow": True, "mode": "texture"}, "must name the input"),
    ],
)
def test_what_cannot_be_followed_is_refused(app, settings, message):
    ml = MLComponent(
        make_model("y = Add(a, b)", {"a": SHAPE, "b": SHAPE}), placeholders=[OutputPlaceholder(**settings)]
    )
    ml.on_loading_failed = id
    app.scene.create_object().add_component(ml).wait_on_loading()
    assert ml.state is ModelState.LOADING_ERROR
    assert message in str(ml.error)
    with pytest.raises(InputError, match="follow is True, False or the name"):
        OutputPlaceholder(follow=3)


def test_an_input_with_no_texture_is_held_with_a_warning(app):
    rig = Rig(app, None)
    with pytest.warns(FramefitWarning, match="no texture to follow"):
        rig.run(view(1))
    assert np.array_equal(rig.shown, view(1))
