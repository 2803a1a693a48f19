"""Picking is compared with what is drawn: each mesh and instance has a colour of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from framefit.engine import Camera, InstanceRenderer, Mesh, MeshRenderer
from framefit.inference import InputError, Readback, Tensor
from support import live_gl_objects


def add(app, component, position=(0, 0, 0), parent=None):
    return app.scene.create_object(position=position, parent=parent).add_component(component)


@pytest.mark.parametrize(
    ("lens", "columns", "backend"),
    [
        ({"field_of_view": 60, "near": 6, "far": 11}, "x y z dx dy dz scale r", "auto"),
        ({"orthographic_size": 4, "viewport": (0.25, 0.125, 0.75, 0.75)}, "x y _ dx dy _ scale r", "cpu"),
    ],
)
def test_what_is_picked_is_what_is_drawn(app, lens, columns, backend):
    rng = np.random.default_rng(1)
    camera = add(app, Camera(layers=["default"], **lens), (1, 2, 8))
    camera.transform.look_at((0, 0, 0))
    group = app.scene.create_object()
    group.transform.rotate(10, 20, 30)
    group.transform.scale = (1.2, 0.8, 1)
    numbers = {}
    for number, scale in enumerate([2, 2, (-2, 2, 2), (3, 3, 0), 3, 3], start=1):
        shown = MeshRenderer(mesh=Mesh.cube() if number < 5 else Mesh.quad(), color=(number / 255, 0, 0))
        add(app, shown, rng.uniform(-3, 3, 3), group).transform.rotate(*rng.uniform(0, 360, 3))
        shown.transform.scale, shown.double_sided, numbers[shown] = scale, number == 6, number
    add(app, MeshRenderer(mesh=Mesh.cube().placed(scale=5), layer="hidden"))
    add(app, MeshRenderer(mesh=Mesh.cube().placed(scale=5), enabled=False))
    rows = np.c_[rng.uniform(-3, 3, (12, 6)), rng.uniform(0.5, 1.5, 12), np.arange(10, 22) / 255].astype("f4")
    rows[0, 0] = np.nan
    dart = Mesh.cone(3).placed((0.3, 0, -0.5), (1, 2, 1), (-90, 0, 0))
    add(app, InstanceRenderer(mesh=dart, tensor=Tensor(rows, backend), columns=columns, pickable=True), parent=group)

    drawn = app.capture_frame()[::2, ::2, 0]
    picked = np.zeros_like(drawn)
    for y, x in np.ndindex(drawn.shape):
        if hit := camera.pick(pixel := (2 * x + 0.5, 2 * y + 0.5)):
            picked[y, x] = numbers[hit.renderer] if hit.instance is None else 10 + hit.instance
            assert_allclose(camera.screen_to_world(pixel, hit.depth), tuple(hit.point), atol=1e-3)
            assert np.dot(tuple(hit.normal), camera.screen_to_world(pixel, 1) - tuple(hit.point)) > 0
    assert len(np.unique(drawn)) > 10
    assert (picked != drawn).sum() <= 1  # A rasteriser rounds corners to a fraction of a pixel.


def test_the_mouse_picks_the_nearest_mesh_that_is_pickable(app):
    camera = add(app, Camera(), (0, 0, 10))
    far, near = (add(app, MeshRenderer(mesh=Mesh.cube()), (0, 0, z)) for z in (0, 4))
    app.input.move_mouse(32, 24)
    app.step()
    hit = camera.pick()
    assert (hit.scene_object, hit.instance) == (near.scene_object, None)
    assert_allclose([*hit.point, *hit.normal, hit.depth], [0, 0, 4.5, 0, 0, 1, 5.5], atol=1e-5)
    near.pickable = False
    assert camera.pick().renderer is far
    assert camera.pick((1, 1)) is None
    with pytest.raises(InputError, match="A point is"):
        camera.pick((1, 2, 3))


def test_instances_are_picked_by_the_newest_rows_that_have_arrived(app, monkeypatch):
    camera = add(app, Camera(orthographic_size=24), (0, 0, 10))
    rows = Tensor(np.zeros((1, 3), "f4"), "auto")
    shown = add(app, InstanceRenderer(mesh=Mesh.cube(), tensor=rows))
    app.step()
    assert camera.pick((32, 24)) is None
    shown.pickable = True
    app.step()
    assert camera.pick((32, 24)).instance == 0
    rows.upload([[10, 0, 0]])
    with monkeypatch.context() as late:
        late.setattr(Readback, "done", lambda self: self._array is not None)
        for _ in range(8):
            app.step()
        assert camera.pick((32, 24)) and not camera.pick((42, 24))
    assert camera.pick((42, 24)) and not camera.pick((32, 24))
    shown.tensor = None
    app.step()
    assert camera.pick((42, 24)) is None


def test_copies_of_rows_do_not_pile_up(app, gpu):
    add(app, Camera())
    add(app, InstanceRenderer(mesh=Mesh.cube(), tensor=Tensor.zeros((5, 3), backend="auto"), pickable=True))
    app.run(10)
    before = live_gl_objects(gpu)
    app.run(30)
    assert live_gl_objects(gpu) == before
