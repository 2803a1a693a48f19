import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.engine import App, Camera, Component, Light, Mesh, MeshRenderer, RenderTarget
from framefit.engine.rendering.mesh import vertices_of
from framefit.inference import StateError
from support import picture_of, texture_of


def drawn(app, paint):
    script = app.scene.create_object().add_component(
        type("Paint", (Component,), {"on_render": lambda self: paint(app.draw)})()
    )
    frame = app.capture_frame()
    script.destroy()
    return frame


@pytest.mark.parametrize("shape", [Mesh.cube(), Mesh.sphere(), Mesh.cone(), Mesh.cylinder()])
def test_shapes_are_a_unit_across_and_face_outwards(shape):
    vertices = vertices_of(shape)
    assert np.ptp(shape.triangles, axis=(0, 1)) == pytest.approx([1, 1, 1], abs=0.03)
    assert ((vertices[..., :3] * vertices[..., 3:6]).sum(-1) > 0).all()


def test_a_placed_mesh_turns_as_a_transform_does():
    assert_allclose(Mesh([[(1, 0, 0)] * 3]).placed((0, 5, 0), 2, (0, 90, 0)).triangles[0, 0], (0, 5, -2), atol=1e-6)


def test_a_camera_draws_upright_with_depth_and_light(app):
    camera = app.scene.create_object(position=(0, 0, 5)).add_component(Camera(background="blue"))
    for position, color in ((0, 1, 1), "red"), ((0, 1, 0), "lime"):
        app.scene.create_object(position=position).add_component(MeshRenderer(mesh=Mesh.cube(), color=color))
    frame = app.capture_frame()
    assert (frame[12, 32].tolist(), frame[36, 32].tolist()) == ([255, 0, 0], [0, 0, 255])

    app.scene.create_object().add_component(Light(color=(0.4, 0.4, 0.4), ambient="black"))
    camera.target = RenderTarget((64, 48))
    assert not app.capture_frame().any()
    assert picture_of(camera.target.texture)[12, 32].tolist() == [102, 0, 0, 255]


def test_post_effects_chain(app):
    class Shift(Component):
        def on_render_image(self, source, destination):
            destination.clear()
            self.app.draw.image(source, (10, 0, 64, 48))

    app.scene.create_object().add_component(Camera(background="white"))
    for _ in range(3):
        app.scene.create_object().add_component(Shift())
    assert app.capture_frame()[0, :, 0].tolist() == [0] * 30 + [255] * 34


@pytest.mark.parametrize("channels", [3, 4], ids=["drawn", "copied"])
def test_part_of_an_image(app, gpu, channels):
    picture = np.random.default_rng(0).integers(0, 256, (8, 8, channels), "u1")
    texture = texture_of(gpu, picture, "f1")
    frame = drawn(app, lambda draw: draw.image(texture, (5, 3, 4, 2), region=(0.25, 0.125, 0.5, 0.25)))
    assert_array_equal(frame[3:5, 5:9], picture[1:3, 2:6, :3])
    assert frame.any(axis=2).sum() == 8


def test_rectangles_blend_and_text_is_where_it_is_put(app):
    def paint(draw):
        draw.rect((0, 0, 8, 4), (1, 0, 0, 0.5))
        draw.text("LL", (60, 20), size=20, align="right")

    frame = drawn(app, paint)
    assert_allclose(frame[:4, :8], np.broadcast_to((128, 0, 0), (4, 8, 3)), atol=1)
    rows, columns = np.nonzero(frame[..., 2] > 128)
    assert 20 < rows.min() < rows.max() < 44
    assert 36 < columns.min() < columns.max() <= 60
    assert (rows == rows.max()).sum() > (rows == rows.min()).sum()  # An L has its foot at the bottom.
    with pytest.raises(StateError, match="on_render"):
        app.draw.rect((0, 0, 1, 1), "red")


def test_text_is_right_after_the_atlas_has_filled(app):
    def paint(draw, sizes):
        draw.text("Ag", (2, 2), size=24)
        for size in sizes:
            draw.text("ABCDEFGHIJKLMNOPQRSTUVWXYZ", (0, 100), size=size)
        draw.text("Ag", (32, 2), size=24)

    assert_array_equal(drawn(app, lambda draw: paint(draw, range(110, 128))), drawn(app, lambda draw: paint(draw, [])))


def test_the_overlay_keeps_its_text_after_a_script_has_drawn_some(gpu, clock):
    with App("headless", (400, 130), clock=clock) as app:
        app.overlay.visible = True
        greet = {"on_render": lambda self: app.draw.text("hello", (300, 50))}
        app.scene.create_object().add_component(type("Greeting", (Component,), greet)())
        for _ in range(8):
            app.run(17)
            assert (app.capture_frame()[12:35, 15:70] > 200).sum() > 150


def test_f3_shows_the_overlay(app):
    assert not app.capture_frame().any()
    app.input.press("f3")
    assert app.capture_frame().any()
