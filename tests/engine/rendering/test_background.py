"""Meshes over a picture, and going from the picture to the screen and the world."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from framefit.engine import ArraySource, Camera, Mesh, MeshRenderer, RenderTarget, load_scene
from framefit.inference import InputError, StateError

RED, GREEN, BLUE, WHITE, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255] * 3, [0] * 3


def add(app, component, position=(0, 0, 0)):
    return app.scene.create_object(position=position).add_component(component)


def source_of(app, pixels):
    source = add(app, ArraySource())
    source.push(pixels)
    return source


def corners(width, height):
    return np.array([[RED, GREEN], [BLUE, WHITE]], "u1").repeat(height // 2, 0).repeat(width // 2, 1)


@pytest.mark.parametrize("target", [False, True])
def test_a_picture_of_the_views_size_is_shown_exactly_behind_meshes(app, target):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), "u1")
    camera = add(app, Camera(background=source_of(app, noise), orthographic_size=24), (0, 0, 400))
    if target:
        camera.target = RenderTarget((64, 48))
        add(app, Camera(background=camera, layers=[], render_order=1))
    add(app, MeshRenderer(mesh=Mesh.quad().placed(scale=8), color="red"))
    expected = noise.copy()
    expected[20:28, 28:36] = RED
    for _ in range(2):
        assert_array_equal(app.capture_frame(), expected)


@pytest.mark.parametrize("size", [(16, 16), (48, 48), (32, 32)])
@pytest.mark.parametrize(
    ("fit", "rect"), [("cover", (24, 0, 48, 48)), ("contain", (32, 8, 32, 32)), ("stretch", (32, 0, 32, 48))]
)
def test_a_picture_is_fitted_to_the_viewport_and_stays_inside_it(app, size, fit, rect):
    add(app, Camera(background="gray"))
    camera = add(app, Camera(background=source_of(app, corners(*size)), background_fit=fit, viewport=(0.5, 0, 0.5, 1)))
    frame = app.capture_frame()
    assert camera.background_rect == rect
    x, y = camera.background_to_screen([(0.4, 0.4), (0.6, 0.4), (0.4, 0.6), (0.6, 0.6)]).astype(int).T
    assert frame[y, x].tolist() == [RED, GREEN, BLUE, WHITE]
    assert (frame[:, :32] == 128).all()
    assert frame[0, 32].tolist() == (BLACK if fit == "contain" else RED)


def test_the_view_is_black_until_there_is_a_picture(app):
    camera = add(app, Camera(background="red"))
    app.step()
    camera.background = add(app, ArraySource())
    assert not app.capture_frame().any()
    assert camera.background_rect is None
    with pytest.raises(StateError, match="no background picture"):
        camera.background_to_screen((0, 0))


def test_a_wrong_background_is_named(app):
    target = RenderTarget((8, 8))
    for inputs, message in (
        ({"background": target, "target": target}, "its own target"),
        ({"background": target, "background_fit": "fill"}, "cover"),
        ({"background": 3}, "A colour is"),
    ):
        camera = add(app, Camera(**inputs))
        with pytest.raises(InputError, match=message):
            app.step()
        camera.enabled = False


@pytest.mark.parametrize("lens", [{"field_of_view": 70}, {"orthographic_size": 3}])
def test_screen_to_world_undoes_world_to_screen(app, lens):
    camera = add(app, Camera(viewport=(0.25, 0.5, 0.5, 0.25), **lens), (1, 2, 3))
    camera.transform.look_at((4, -1, 0))
    pixels, depths = [(0, 0), (20, 30), (50.5, 7)], [1, 2, 30]
    places = camera.screen_to_world(pixels, depths)
    assert_allclose(camera.world_to_screen(places), pixels, atol=1e-3)
    assert_allclose((places - (1, 2, 3)) @ tuple(camera.transform.forward), depths, rtol=1e-5)


@pytest.mark.parametrize(("name", "color"), [("photo", GREEN), ("red", RED), ("foto", None)])
def test_a_scene_file_names_a_picture_or_a_colour(app, tmp_path, name, color):
    Image.new("RGB", (4, 4), "lime").save(tmp_path / "a.png")
    (path := tmp_path / "scene.toml").write_text(f"""version = 1
        objects.photo.PictureSource.path = "a.png"
        objects.red.PictureSource.path = "a.png"
        objects.eye.Camera.background = "{name}" """)
    if color is None:
        with pytest.raises(InputError, match=r"'foto' is not a colour, and there is no object .* 'photo'"):
            load_scene(app, path)
    else:
        load_scene(app, path)
        assert (app.capture_frame() == color).all()
