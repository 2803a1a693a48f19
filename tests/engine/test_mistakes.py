"""Wrong values for everything public: each works or raises a FramefitError, and no setting is ignored."""

import warnings

import moderngl
import numpy as np
import pytest
from numpy.testing import assert_allclose

from framefit.engine import (
    App,
    Camera,
    Canvas,
    Component,
    InstanceRenderer,
    Light,
    Mesh,
    MeshRenderer,
    PostEffect,
    RenderTarget,
    ScreenImage,
    ScreenText,
    load_scene,
)
from framefit.inference import FramefitError, InputError, StateError, Tensor

WRONG = [None, "x", b"x", -1, 0, 2.5, 10**12, float("nan"), float("inf"), object(), Camera, [], {}, {1: 2}, (1, 2)]
WRONG += [("a", "b", "c"), (1, 2, 3, 4, 5), [[1], [2, 3]], (None,) * 4, (float("nan"),) * 2, (10**9, 10**9), np.ones(4)]
TINT = "uniform vec3 tint = vec3(0, 1, 0); void main() { color = vec4(tint, 1); }"
BOX, TRIANGLE = (0, 0, 4, 4), np.eye(3)[None]


class Drawing(Component):
    call: object = None

    def on_render(self):
        self.call(self.app.draw)


def add(app, component):
    return app.scene.create_object().add_component(component)


def raw_errors(attempt):
    found = []
    for value in WRONG:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                attempt(value)
        except FramefitError:
            pass
        except Exception as error:
            found.append(f"{value!r}: {error!r}")
    return found


CALLS = """
App(v); App("headless", v).close(); App("headless", (4, 4), title=v).close(); App("headless", (4, 4), clock=v).close()
App("headless", (4, 4), on_error=v).close(); App("headless", (4, 4), fps=v).close()
load_scene(app, v); load_scene(v, "a")
app.scene.create_object(v); app.scene.create_object(parent=v); app.scene.create_object(position=v)
app.scene.find_object(v); app.scene.find_objects(v); app.scene.find_components(v); thing.find_child(v)
thing.add_component(v); thing.get_component_in_parent(v); thing.set_parent(v); app.scene.create_object().destroy(v)
app.input.press(v); app.input.move_mouse(v, 0); app.input.scroll(0, v); app.input.drop_file(v)
place.translate(v); place.translate(0, v); place.translate(1, space=str(v)); place.set_rotation(v); place.look_at(v)
place.rotate(v); place.rotate(0, v); place.rotate(0, v, space="world"); place.transform_point(v)
place.rotate_around(v, (0, 1, 0), 1); place.rotate_around((0, 0, 0), v, 1); place.rotate_around((0, 0, 0), (0, 1, 0), v)
camera.world_to_screen(v); camera.wait_frames(v); camera.wait_seconds(v); camera.start_coroutine(v); RenderTarget(v)
app.capture_frame_async().add_done_callback(v)
Mesh(v); Mesh(TRIANGLE, v); Mesh(TRIANGLE, normals=v); Mesh(TRIANGLE, uvs=v); Mesh.lathe(v); Mesh.combine(v)
Mesh.sphere(v); Mesh.cone(v); Mesh.quad().painted(v); Mesh.quad().placed(v); Mesh.quad().placed(scale=v)
Mesh.quad().placed(rotation=v)
draw.rect(v, "red"); draw.rect(BOX, v); draw.rects(v, "red"); draw.outline(BOX, "red", v); draw.text(v, (0, 0))
draw.text("a", v); draw.text("a", (0, 0), size=v); draw.text("a", (0, 0), align=v); draw.text_width("a", v)
draw.image(v); draw.image(target, v); draw.image(target, region=v); draw.image(target, fit=v)
"""


@pytest.mark.parametrize("call", [each for line in CALLS.strip().splitlines() for each in line.split("; ")])
def test_a_wrong_argument_raises_no_error_of_pythons_own(app, call):
    thing = app.scene.create_object()
    names = {"app": app, "thing": thing, "place": thing.transform, "camera": add(app, Camera())}
    names |= globals() | {"target": RenderTarget((4, 4)), "App": App, "load_scene": load_scene}
    drawing = add(app, Drawing())

    def attempt(value):
        drawing.call = lambda draw: eval(call, names | {"v": value, "draw": draw})
        app.step() if call.startswith("draw") else drawing.call(None)

    assert raw_errors(attempt) == []


MAKERS = {
    Camera: {},
    Light: {},
    InstanceRenderer: {"mesh": Mesh.quad(), "tensor": Tensor(np.zeros((1, 3), "f4"), "cpu")},
    ScreenImage: {},
    ScreenText: {"text": "a"},
    Canvas: {},
    PostEffect: {"code": TINT},
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_wrong_input_of_a_component_raises_no_error_of_pythons_own(app, kind):
    add(app, Camera())
    add(app, ScreenImage())
    add(app, MeshRenderer(mesh=Mesh.quad()))
    made = add(app, kind(**MAKERS[kind]))
    if kind is ScreenImage:
        made.texture = RenderTarget((4, 4))
    for name in [name for base in kind.__mro__ for name in vars(base).get("__annotations__", ()) if name[0] != "_"]:
        before = getattr(made, name)
        assert raw_errors(lambda value, name=name: (setattr(made, name, value), app.step())) == [], name
        setattr(made, name, before)
    app.step()


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        ("app", "size title vsync on_error ml_budget"),
        ("app.time", "scale fixed_delta max_delta"),
        ("thing", "name parent transform position"),
        ("thing.transform", "position rotation scale world_position world_rotation"),
    ],
)
def test_a_wrong_setting_raises_no_error_of_pythons_own(app, owner, names):
    owner = eval(owner, {"app": app, "thing": app.scene.create_object()})
    for name in names.split():
        before = getattr(owner, name, None)
        assert raw_errors(lambda value, name=name: (setattr(owner, name, value), app.step())) == [], name
        if owner is app.time:
            setattr(owner, name, before)


def test_a_hierarchy_may_be_deeper_than_pythons_stack(app):
    last = None
    for _ in range(3000):
        last = app.scene.create_object("a", parent=last, position=(1, 0, 0))
    app.scene.find_object("a").transform.rotate(z=90)
    assert_allclose(last.transform.world_position, (1, 2999, 0), atol=0.1)
    assert_allclose(last.transform.right, (0, 1, 0), atol=1e-4)
    assert app.scene.find_object("/".join("a" * 3000)) is last


def test_what_is_too_large_is_refused_before_it_is_made():
    huge = np.broadcast_to(TRIANGLE, (10**9, 3, 3))
    for make in (lambda: Mesh.sphere(100_000), lambda: Mesh.cylinder(10**9), lambda: Mesh(huge)):
        with pytest.raises(InputError, match="at most 16,000,000 triangles"):
            make()


def test_a_disposed_target_is_named(app):
    add(app, Camera(target=RenderTarget((8, 8)))).target.dispose()
    with pytest.raises(StateError, match="target has been disposed"):
        app.step()


def test_what_cannot_change_is_refused(app):
    add(app, Camera())
    canvas, shown = add(app, Canvas(size=(8, 8))), add(app, MeshRenderer(mesh=Mesh.quad()))
    app.step()
    for owner, name in (canvas, "size"), (shown.mesh, "colors"), (app, "vsync"), (shown.scene_object, "transform"):
        with pytest.raises(FramefitError, match=name):
            setattr(owner, name, (4, 4))


def test_a_new_title_reaches_the_window(app, monkeypatch):
    titles = []
    monkeypatch.setattr(app._window, "set_title", titles.append)
    app.title = "Level 2"
    app.run(2)
    assert titles == ["Level 2"]


def test_a_uniform_that_is_taken_out_has_the_shaders_own_value(app):
    effect = add(app, PostEffect(code=TINT, uniforms={"tint": "red"}))
    assert tuple(app.capture_frame()[0, 0]) == (255, 0, 0)
    effect.uniforms.clear()
    assert tuple(app.capture_frame()[0, 0]) == (0, 255, 0)


def test_an_effect_that_fails_leaves_no_program(app, tmp_path, monkeypatch):
    (path := tmp_path / "effect.glsl").write_text(TINT)
    add(app, PostEffect(shader=path, uniforms={"tint": "red"}))
    made, make = [], moderngl.Context.program
    monkeypatch.setattr(moderngl.Context, "program", lambda *given: made.append(make(*given)) or made[-1])
    for code in ("void main() { nope; }", TINT + "\0 nope", TINT + '// #include "gone"'):
        with pytest.raises(InputError, match="PostEffect's code"):
            add(app, PostEffect(code=code))
    path.write_text("uniform sampler2D other; void main() { color = texture(other, uv); }")
    app.run(20)
    assert [isinstance(program.mglo, moderngl.InvalidObject) for program in made] == [True]
