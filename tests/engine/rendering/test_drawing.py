"""Cameras, instances, canvases, screen images, post effects and captures."""

import logging

import numpy as np
import pygame
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.engine import (
    ArraySource,
    Camera,
    Canvas,
    Component,
    InputPlaceholder,
    InstanceRenderer,
    Light,
    Mesh,
    MeshRenderer,
    MLComponent,
    OutputPlaceholder,
    PostEffect,
    RenderTarget,
    ScreenImage,
    ScreenText,
)
from framefit.inference import InputError, StateError, Tensor
from support import doubler, live_gl_objects, no_display, run_python, texture_of

RED, GREEN, BLUE, WHITE, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255] * 3, [0] * 3
CORNERS = np.array([[RED, GREEN], [BLUE, WHITE]], "u1").repeat(8, 0).repeat(8, 1)


def add(app, component, position=(0, 0, 0)):
    return app.scene.create_object(position=position).add_component(component)


class Drawing(Component):
    call: object

    def on_render(self):
        self.call(self.app.draw)


def flat_camera(app, **inputs):
    """A unit is a pixel, and the origin is at (32, 24)."""
    return add(app, Camera(orthographic_size=24, **inputs), (0, 0, 50))


def box_of(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_a_surface_with_no_normal_gets_the_ambient_light(app):
    flat_camera(app)
    add(app, Light(color="black"))
    add(app, MeshRenderer(mesh=Mesh.quad().placed(scale=8), color="white"), (-16, 0, 0))
    flattened = add(app, MeshRenderer(mesh=Mesh.quad(), color="white"), (16, 0, 0))
    flattened.transform.scale = (8, 8, 0)
    picture = app.capture_frame()
    assert picture[24, 16, 0] > 50
    assert_array_equal(picture[24, 48], picture[24, 16])


@pytest.mark.parametrize("lights", [1, 2, 3, 4])
@pytest.mark.parametrize("depth", [0, 1e-3, 1])
def test_each_light_adds_its_share_even_to_a_flattened_object(app, lights, depth):
    flat_camera(app)
    for _ in range(lights):
        add(app, Light(color=(0.2, 0.1, 0), ambient="black"))
    add(app, MeshRenderer(mesh=Mesh.quad())).transform.scale = (8, 8, depth)
    assert_allclose(app.capture_frame()[24, 32], np.multiply((51, 25.5, 0), lights), atol=1)


def test_the_screen_is_cleared_unless_a_running_script_covers_it(app):
    painter = add(app, Drawing(call=lambda draw: draw.rect((0, 0, 64, 48), "red")))
    app.step()
    painter.call, painter.covers_screen = lambda draw: None, True
    assert (app.capture_frame() == RED).all()
    painter.enabled = False
    assert not app.capture_frame().any()


def test_cameras_draw_in_order_into_their_viewports_and_see_only_their_layers(app):
    add(app, Camera(background="blue", viewport=(0.5, 0, 0.5, 0.25), layers=[], render_order=2))
    flat_camera(app, background=None, layers=["hud"], render_order=1)
    flat_camera(app, background="red", layers=["default"])
    add(app, MeshRenderer(mesh=Mesh.quad().placed(scale=20), color="lime"), (0, 0, 5))
    add(app, MeshRenderer(mesh=Mesh.quad().placed(scale=4), layer="hud"))
    frame = app.capture_frame()
    boxes = [box_of((frame == color).all(2)) for color in (RED, BLUE, GREEN, WHITE)]
    assert boxes == [[0, 0, 64, 48], [32, 0, 64, 12], [22, 14, 42, 34], [30, 22, 34, 26]]


def test_world_to_screen_finds_what_was_drawn(app):
    camera = add(app, Camera(viewport=(0.25, 0.25, 0.75, 0.75)), (1, 0, 6))
    add(app, MeshRenderer(mesh=Mesh.quad()), (2, 1, 0))
    corners = camera.world_to_screen([(1.5, 1.5, 0), (2.5, 0.5, 0)])
    assert_allclose(corners.ravel(), box_of(app.capture_frame().any(2)), atol=0.51)
    assert np.isnan(camera.world_to_screen((0, 0, 9))).all()


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_texture_is_upright_on_each_side_of_a_cube(app, gpu, turn):
    flat_camera(app)
    cube = Mesh.cube().placed(scale=32, rotation=(0, turn, 0))
    add(app, MeshRenderer(mesh=cube, texture=texture_of(gpu, CORNERS, "f1")))
    assert app.capture_frame()[16:33:16, 24:41:16].tolist() == [[RED, GREEN], [BLUE, WHITE]]


def test_a_camera_leaves_out_the_screen_that_shows_its_own_picture(app):
    camera = flat_camera(app, target=RenderTarget((64, 48)), background="lime")
    flat_camera(app, render_order=1)
    add(app, MeshRenderer(mesh=Mesh.quad().placed(scale=8), texture=camera))
    assert box_of((app.capture_frame() == GREEN).all(2)) == [28, 20, 36, 28]


def test_a_smoothed_sphere_has_the_normals_of_a_sphere_however_it_is_stretched():
    ball = Mesh.sphere(32).smoothed().placed(scale=(1, 2, 1))
    exact = ball.triangles / (1, 4, 1)
    assert_allclose(ball.normals, exact / np.linalg.norm(exact, axis=2, keepdims=True), atol=0.04)


def test_instances_come_from_the_rows_of_a_tensor(app, backend):
    flat_camera(app)
    tensor = Tensor(np.array([[[-20, 9, 10, 2, 1, 0, 0], [10, 9, -10, 6, 0, 0, 1]]], "f4"), backend)
    add(app, InstanceRenderer(mesh=Mesh.quad(), tensor=tensor, columns="x _ y scale r g b"), (2, 0, 0))
    frame = app.capture_frame()
    assert [box_of((frame == color).all(2)) for color in (RED, BLUE)] == [[13, 13, 15, 15], [41, 31, 47, 37]]
    tensor.upload(np.array([[0, 0, 0, 4, 0, 1, 0]], "f4"))
    assert box_of(app.capture_frame().any(2)) == [32, 22, 36, 26]


def test_an_instance_turns_to_its_heading_and_is_lit(app):
    flat_camera(app)
    add(app, Light(color=(0.4, 0.4, 0.4), ambient="black"))
    rod = Mesh.cube().placed((0, 0, -5), (2, 2, 10))
    shown = add(app, InstanceRenderer(mesh=rod, tensor=Tensor.zeros((1, 4), backend="gpu"), columns="x y dx dy"))
    for heading, box in ((3, 0), [32, 23, 42, 25]), ((0, 0.1), [31, 14, 33, 24]), ((0, 0), [31, 23, 33, 25]):
        shown.tensor.upload(np.array([[0, 0, *heading]], "f4"))
        assert box_of((app.capture_frame() == 102).all(2)) == box


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: InstanceRenderer(mesh=Mesh.quad(), tensor=Tensor.zeros((5, 4))), "last axis is 3"),
        (lambda: InstanceRenderer(mesh=Mesh.quad(), tensor=Tensor.zeros((5, 3), "i4")), "float32"),
        (lambda: InstanceRenderer(mesh=Mesh.quad(), tensor=Tensor.zeros((5, 2)), columns="x w"), "'x w' is not"),
        (lambda: MeshRenderer(mesh=Mesh.quad(), texture="cat.png"), "not a str"),
        (lambda: MeshRenderer(mesh="cube"), r"Mesh.cube\(\)"),
        (lambda: Camera(near=0), "0 < near < far"),
        (lambda: Camera(viewport=(0, 0, 64, 48)), "from 0 to 1"),
        (lambda: Camera(target=(32, 32)), "is a RenderTarget"),
        (lambda: Light(color=(255, 128, 0)), "not to 255"),
        (lambda: Canvas(size=(0, 4)), "from 1 to"),
        (lambda: Canvas(size=32), "from 1 to"),
        (lambda: Canvas((8, 8)), "by keyword. It has: size"),
        (lambda: ScreenText(position=(100, 20)), "not in pixels"),
        (lambda: ScreenImage(rect=(0, 0, 320, 180)), "not in pixels"),
        (lambda: ScreenImage(texture=pygame.Surface((1, 1))), "A Canvas shows"),
        (lambda: Drawing(call=lambda draw: draw.rect("red", (0, 0, 1, 1))), r"\(left, top, width, height\), not 'red'"),
        (lambda: Drawing(call=lambda draw: draw.outline((0, 0, 1), "red")), "A rectangle is"),
        (lambda: Drawing(call=lambda draw: draw.rects(np.ones((4, 2)), "red")), r"\(count, 4\)"),
        (lambda: Drawing(call=lambda draw: draw.image(None, (10, 10))), "A rectangle is"),
        (lambda: Drawing(call=lambda draw: draw.text((0, 0), "hi")), r"\(x, y\), not 'hi'"),
        (lambda: PostEffect(), "either shader"),
        (lambda: PostEffect(shader="gone.glsl"), "gone.glsl cannot be read"),
        (lambda: PostEffect(code="void main() {\n\n  color = nope;\n}"), "line 3: .*nope"),
        (lambda: PostEffect(code=TINT, uniforms={"tnit": 1}), "Did you mean 'tint'"),
        (lambda: PostEffect(code=TINT, uniforms={"tint": 1}), "takes 3 numbers"),
        (lambda: PostEffect(code="uniform sampler2D m; void main() { color = texture(m, uv); }"), "texture 'm'"),
    ],
)
def test_a_mistake_is_named(app, make, message):
    flat_camera(app)
    with pytest.raises(InputError, match=message):
        add(app, make())
        app.step()


def test_pygames_rectangles_colours_and_fonts_work(app):
    pygame.font.quit()
    add(app, Canvas())
    assert pygame.font.Font(None, 20).size("a")[0]
    add(app, Drawing(call=lambda draw: draw.rect(pygame.Rect(2, 3, 4, 5), pygame.Color(255, 128, 1))))
    assert box_of((app.capture_frame() == (255, 128, 1)).all(2)) == [2, 3, 6, 8]


def test_meshes_with_no_camera_are_pointed_out_once(app, caplog):
    app.run(2)
    assert not caplog.text
    add(app, MeshRenderer(mesh=Mesh.cube()))
    app.run(2)
    assert caplog.text.count("no Camera") == 1


def test_a_wrong_mesh_stops_alone(app):
    app.on_error = "show"
    flat_camera(app)
    wrong = add(app, MeshRenderer(mesh=Mesh.quad(), color="rde"))
    add(app, MeshRenderer(mesh=Mesh.quad()))
    app.step()
    assert list(app.scene.errors) == [wrong]


def test_what_pygame_draws_reaches_the_screen_and_a_model_in_the_same_frame(app):
    add(app, Camera(background="blue"))
    canvas = add(app, Canvas())
    shown, image = add(app, ScreenImage(texture=canvas)), InputPlaceholder()
    image.texture = canvas.texture
    placeholders = [image, OutputPlaceholder(mode="texture")]
    ml = add(app, MLComponent(doubler((1, 3, 48, 64)), placeholders=placeholders, auto_run=True))
    ml.wait_on_loading()
    pygame.draw.rect(canvas.surface, (100, 0, 0), (2, 4, 10, 6))
    frame = app.capture_frame()
    assert (box_of((frame == (100, 0, 0)).all(2)), frame[40, 40].tolist()) == ([2, 4, 12, 10], BLUE)
    shown.texture = ml
    canvas.surface.fill((0, 50, 0), (30, 30, 2, 2))
    assert box_of((app.capture_frame() == (0, 100, 0)).all(2)) == [30, 30, 32, 32]


@pytest.mark.parametrize(
    ("fit", "red"), [("stretch", [0, 0, 32, 16]), ("contain", [16, 0, 32, 16]), ("cover", [0, 0, 32, 16])]
)
def test_a_screen_image_fits_its_rectangle(app, gpu, fit, red):
    picture = CORNERS.copy()
    picture[:3] = BLACK if fit == "cover" else picture[:3]  # Covering cuts these rows off.
    texture = texture_of(gpu, picture, "f1")
    texture.filter = (9728, 9728)
    add(app, ScreenImage(texture=texture, rect=(0, 0, 1, 2 / 3), fit=fit))
    frame = app.capture_frame()
    assert box_of((frame == RED).all(2)) == red
    assert not frame[32:].any()


@pytest.mark.parametrize("fit", ["stretch", "contain", "cover"])
def test_the_pixel_under_the_mouse_is_found_in_a_canvas_of_another_size(app, fit):
    canvas = add(app, Canvas(size=(8, 8)))
    image = add(app, ScreenImage(texture=canvas, rect=(0.25, 0, 0.75, 0.5), fit=fit))
    canvas.surface.set_at((5, 3), "red")
    red = app.capture_frame()[..., 0]
    left, top, right, bottom = box_of(red > red.max() // 2)
    assert image.screen_to_texture(((left + right) / 2, (top + bottom) / 2)) == pytest.approx((5.5, 3.5), abs=0.2)


def test_text_has_lines_and_lies_over_the_effects(app):
    add(app, ScreenText(text="L\nL", position=(0.5, 0), size=16))
    add(app, PostEffect(code="void main() { color = vec4(0, 0, 1, 1); }"))
    ink = app.capture_frame()[..., 0] > 128
    assert box_of(ink[:20]) == box_of(ink[20:])
    assert 32 <= box_of(ink)[0] < 36


def test_screen_text_keeps_its_size_on_a_dense_screen(app):
    text = add(app, ScreenText(text="L", size=32))
    plain = app.capture_frame()
    text.size, app._window.density = 16, 2
    assert_array_equal(app.capture_frame(), plain)
    text.size = 100
    assert not np.array_equal(app.capture_frame(), plain)


TINT = "uniform vec3 tint; uniform float unused; void main() { color = texture(source, uv) * vec4(tint, 1); }"


def test_effects_chain_over_screen_images_with_their_uniforms(app, gpu):
    add(app, ScreenImage(texture=texture_of(gpu, CORNERS, "f1"), fit="stretch"))
    add(app, PostEffect(code=TINT, uniforms={"tint": "yellow", "unused": 1}))
    mask = add(app, ArraySource())
    code = """#version 330
        uniform sampler2D source, mask; uniform int steps[2]; uniform mat2 turn; uniform vec2 resolution;
        in vec2 uv; out vec4 pixel;
        void main() {
            pixel = texture(source, turn * (uv - 0.5) + 0.5);
            pixel.b = texture(mask, uv).r + (steps[1] + resolution.x) / 255;
        }"""
    add(app, PostEffect(code=code, uniforms={"mask": mask, "steps": [1, 2], "turn": np.array([[0, -1], [1, 0]])}))
    assert app.capture_frame()[12::24, 16::32].tolist() == [[RED, GREEN], [BLACK, [255, 255, 0]]]
    mask.push(np.full((2, 2), 10, "u1"))
    assert app.capture_frame()[12::24, 16::32].tolist() == [[[0, 0, 76], [255, 0, 76]], [[255, 255, 76], [0, 255, 76]]]


def test_a_saved_shader_reloads_and_a_broken_one_leaves_the_last(app, gpu, tmp_path, caplog):
    path = tmp_path / "my tint.glsl"
    path.write_bytes(
        b"\xef\xbb\xbf// d\xc3\xa9j\xc3\xa0\r\nuniform float level;\r\nvoid main() { color = vec4(level, 0, 0, 1); }"
    )
    effect = add(app, PostEffect(shader=path))
    effect.uniforms["level"] = 0.2
    assert app.capture_frame()[0, 0].tolist() == [51, 0, 0]
    objects = live_gl_objects(gpu)

    def saved(code):
        path.write_text(code)
        app.run(30)
        return app.capture_frame()[24, 0].tolist()

    with caplog.at_level(logging.ERROR):
        assert saved("\nvoid main() { oops }") == [51, 0, 0]
    assert caplog.text.count("my tint.glsl, line 2") == 1
    assert saved("uniform vec2 level; void main() { color = level.xyxy; }") == [51, 0, 0]
    assert saved("void main() { color = vec4(1); }") == WHITE
    assert saved("uniform float level; void main() { color = vec4(0, level, 0, 1); }") == [0, 51, 0]
    assert not app._errors.shown
    assert live_gl_objects(gpu) == objects


def test_a_captured_frame_arrives_later_and_nothing_waits(app, slow_fences):
    camera = add(app, Camera(background="red"))
    arrived, first = [], app.capture_frame_async()
    first.add_done_callback(arrived.append)
    with pytest.raises(StateError, match="not been drawn"):
        app.capture_frame_async().result()
    app.step()
    camera.background = "blue"
    app.step()
    assert not arrived
    slow_fences.open = True
    app.step()
    assert_array_equal(arrived[0].result(), np.broadcast_to(RED, (48, 64, 3)))
    never = app.capture_frame_async()
    app.close()
    with pytest.raises(StateError, match="closed"):
        never.result()


def test_all_of_it_works_on_gl_3_3():
    environment = no_display() | {"MESA_GL_VERSION_OVERRIDE": "3.3", "MESA_GLSL_VERSION_OVERRIDE": "330"}
    script = """
import numpy as np
from framefit.engine import *
from framefit.inference import Tensor
with App("headless", (64, 48)) as app:
    assert app.context.version_code == 330
    add = app.scene.create_object(position=(0, 0, 5)).add_component
    canvas = add(Canvas())
    canvas.surface.fill("white")
    camera = add(Camera(orthographic_size=24, target=RenderTarget((64, 48))))
    add(Light(color=(0.4, 0.4, 0.4), ambient="black"))
    add(InstanceRenderer(mesh=Mesh.quad(), texture=canvas, tensor=Tensor(np.float32([[-1, 4]])), columns="z scale"))
    add(ScreenImage(texture=camera))
    add(PostEffect(code="void main() { color = texture(source, uv) * 2.0; }"))
    frame = app.capture_frame_async()
    app.step()
    print((frame.result() == 204).all(2).sum(), app.context.error)
"""
    assert run_python("-c", script, env=environment | {"LIBGL_ALWAYS_SOFTWARE": "1"}).stdout == "16 GL_NO_ERROR\n"


@pytest.mark.parametrize("window", ["pygame", "glfw"])
def test_a_window_is_drawn_to_and_captured_as_a_target_is(window, display):
    script = f"""
from framefit.engine import *
with App("{window}", (64, 48)) as app:
    add = app.scene.create_object(position=(0, 0, 5)).add_component
    add(Camera(background="red", layers=[]))
    add(Camera(background=None, orthographic_size=24, viewport=(0.5, 0, 0.5, 1), render_order=1))
    canvas = add(Canvas())
    canvas.surface.fill("lime")
    add(MeshRenderer(mesh=Mesh.quad().placed((0, 10, -1), 4), texture=canvas))
    frame = app.capture_frame_async()
    app.step()
    rows, columns = (frame.result() == (0, 255, 0)).all(2).nonzero()
    print(rows.min(), columns.min(), len(rows), (frame.result()[..., 0] == 255).sum(), app.context.error)
"""
    assert run_python("-c", script, env=display).stdout == f"12 46 16 {64 * 48 - 16} GL_NO_ERROR\n"
