"""The person mask and its effects. A stand-in model, for which a person is whatever is red, has known answers."""

import numpy as np
import onnx
import pytest

from framefit.engine import BackgroundBlur, BackgroundReplace, Budget, Camera, MLComponent, PersonMask
from framefit.inference import InputError
from support import ints, make_proto, picture_of

SIZE = (192, 108)
NOISE = np.random.default_rng(0).integers(0, 256, (27, 60), np.uint8).repeat(4, 0).repeat(4, 1)


@pytest.fixture
def stand_in(tmp_path):
    red = make_proto("y = Slice(x, a, b, c)", {"x": (1, 27, 48, 3)}, {"a": ints(0), "b": ints(1), "c": ints(3)})
    onnx.save(red, tmp_path / "selfie_segmentation_landscape.tflite", "protobuf")
    return tmp_path


def scene(shift=0):
    """A red disc on a wall, which has a pattern for the flow to hold on to. The second array is the disc."""
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    disc, pattern = np.hypot(x - 70 - shift, y - 50) < 35, NOISE[:, 48 - shift : 240 - shift]
    return np.stack([disc * 255, pattern // 4, pattern // 8], 2).astype(np.uint8), disc


def wrong_share(mask, disc):
    return np.abs(picture_of(mask.texture)[..., 0] / 255 - disc).sum() / disc.sum()


def test_a_mask_is_fitted_to_the_picture_and_follows_it_between_results(app, add, show, stand_in, backend):
    picture, disc = scene()
    source = show(picture)
    mask = add(PersonMask(models=stand_in, backend=backend, budget=None, refine=False))
    texture = mask.texture
    assert not mask.is_ready and not picture_of(texture)[..., :3].any()
    mask.wait_on_loading()
    app.step()
    coarse, mask.refine = wrong_share(mask, disc), True
    app.step()
    assert mask.is_ready and mask.texture is texture and wrong_share(mask, disc) < coarse / 3 < 0.04
    app.scene.find_component(MLComponent).stop()
    for shift in range(3, 25, 3):
        source.push(scene(shift)[0])
        app.step()
    assert wrong_share(mask, scene(24)[1]) < 0.05 and wrong_share(mask, disc) > 0.5


def test_max_rate_spaces_the_results(app, add, show, stand_in):
    show(scene()[0])
    add(PersonMask(models=stand_in, budget=None, max_rate=12)).wait_on_loading()
    app.profiler.reset()
    app.run(30)
    assert np.nonzero([frame.runs_finished for frame in app.profiler.recent(30)])[0].tolist() == list(range(0, 30, 5))


def test_a_blur_leaves_the_subject_sharp_and_spreads_none_of_it(app, add, show):
    picture, disc = scene()
    blur = add(BackgroundBlur(source=show(picture), mask=show(np.uint8(disc) * 255), radius=0.05))
    app.size = SIZE
    add(Camera(background=blur))
    frame = app.capture_frame()
    assert (frame[disc] == picture[disc]).all()
    assert frame[~disc, 1].std() < picture[~disc, 1].std() / 3
    assert frame[~disc, 1].mean() == pytest.approx(picture[~disc, 1].mean(), abs=2) and frame[~disc, 0].mean() < 3


@pytest.mark.parametrize("radius", [0.02, 0.08])
def test_a_blurs_radius_is_its_standard_deviation(app, add, show, radius):
    step = np.repeat([[0] * 120 + [255] * 120], 200, 0).astype(np.uint8)
    blur = add(BackgroundBlur(source=show(step), mask=show(step * 0), radius=radius))
    app.step()
    slope = np.diff(picture_of(blur.texture)[100, :, 0] / 255)
    assert np.sqrt(slope @ (np.arange(239) - 119) ** 2) == pytest.approx(200 * radius, rel=0.1)


def test_a_background_is_replaced_by_a_colour_a_picture_or_nothing(app, add, show):
    picture, disc = scene()
    effect = add(BackgroundReplace(source=show(picture), mask=show(np.uint8(disc) * 255)))
    tall = np.zeros((400, 100, 3), np.uint8)
    tall[150:200], tall[200:250] = (0, 0, 255), (255, 255, 0)  # Only its middle fits a wide frame.
    for effect.background, top, bottom in (
        ("lime", (0, 255, 0, 255), (0, 255, 0, 255)),
        (show(tall), (0, 0, 255, 255), (255, 255, 0, 255)),
    ):
        app.step()
        result = picture_of(effect.texture)
        assert (result[disc, :3] == picture[disc]).all() and (tuple(result[0, 0]), tuple(result[-1, -1])) == (
            top,
            bottom,
        )
    effect.background = "#0000"
    app.step()
    assert (picture_of(effect.texture)[..., 3] == disc * 255).all()


def test_until_there_is_a_mask_nothing_of_the_room_shows(app, add, show, stand_in):
    show(scene()[0])
    mask, effect = add(PersonMask(models=stand_in)), add(BackgroundReplace(background="blue"))
    app.step()
    assert not mask.is_ready and (picture_of(effect.texture) == (0, 0, 255, 255)).all()
    ml = app.scene.find_component(MLComponent)
    assert ml.budget.min_ms > mask.budget.min_ms
    mask.wait_on_loading()
    app.step()
    assert ml.budget is mask.budget


@pytest.mark.parametrize("budget", [None, Budget(layers=1)], ids=["whole", "sliced"])
def test_a_disabled_mask_finds_nobody_and_its_old_result_never_comes_back(app, add, show, stand_in, budget):
    source = show(scene()[0])
    mask, effect = add(PersonMask(models=stand_in, budget=budget)), add(BackgroundReplace(background="blue"))
    mask.wait_on_loading()
    app.run(30)
    texture, mask.enabled = mask.texture, False
    assert not mask.is_ready and not picture_of(texture)[..., :3].any()
    picture, disc = scene()
    picture[..., 0] = (disc := np.roll(disc, 70, 1)) * 255
    source.push(picture)
    app.run(2)
    assert (picture_of(effect.texture) == (0, 0, 255, 255)).all()
    mask.enabled = True
    for _ in range(12):
        app.step()
        assert not picture_of(texture)[:, :90, 0].any()
    assert mask.is_ready and wrong_share(mask, disc) < 0.04


def test_a_mask_whose_run_fails_finds_nobody(app, add, show, stand_in):
    show(scene()[0])
    (mask := add(PersonMask(models=stand_in, budget=None))).wait_on_loading()
    app.step()
    assert mask.is_ready
    app.on_error = "show"
    app.scene.find_component(MLComponent).on_running_failed(InputError("It has failed."))
    app.step()
    assert mask in app.scene.errors and not mask.is_ready and not picture_of(mask.texture)[..., :3].any()


@pytest.mark.parametrize("kind", [BackgroundBlur, BackgroundReplace])
def test_a_disabled_effect_shows_its_source_as_it_moves(app, add, show, kind):
    app.size, source = SIZE, show(scene()[0])
    effect = add(kind(source=source, mask=show(NOISE * 0)))
    add(Camera(background=effect))
    for shift, effect.enabled in enumerate([False, True, False, False, True]):
        source.push(picture := scene(shift)[0])
        assert (app.capture_frame() == picture).all() != effect.enabled


def test_mistakes_are_named(app, add, show):
    with pytest.raises(InputError, match="radius is a number from 0 to 1"):
        BackgroundBlur(radius=12)
    with pytest.raises(InputError, match=r"not a colour.*source_for"):
        BackgroundReplace(background="beach.jpg")
    effect = add(BackgroundBlur())
    with pytest.raises(InputError, match="needs a mask"):
        app.step()
    effect.mask = show(NOISE)
    with pytest.raises(InputError, match="needs a source"):
        app.step()
    effect.source = effect
    with pytest.raises(InputError, match="its own texture"):
        app.step()
