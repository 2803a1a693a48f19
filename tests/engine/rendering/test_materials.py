"""Transparency, and the backs of triangles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from framefit.engine import Camera, Light, Mesh, MeshRenderer
from framefit.inference import InputError
from support import texture_of


@pytest.fixture(autouse=True)
def eye(app):
    eye = app.scene.create_object(position=(0, 0, 10))
    eye.add_component(Camera(orthographic_size=0.5))
    return eye


def add(app, z=0, **inputs):
    return app.scene.create_object(position=(0, 0, z)).add_component(MeshRenderer(**{"mesh": Mesh.quad()} | inputs))


@pytest.mark.parametrize(
    ("inputs", "level"),
    [({}, 0), ({"alpha_cutoff": 0.3}, 255), ({"alpha_mode": "opaque"}, 255), ({"alpha_mode": "blend"}, 51)],
)
def test_alpha_is_cut_out_ignored_or_blended(app, inputs, level):
    texture = texture_of(app, np.full((2, 2, 4), (255, 255, 255, 102), "u1"), "f1")
    add(app, texture=texture, color=(1, 1, 1, 0.5), **inputs)
    assert_allclose(app.capture_frame()[24, 32], level, atol=1)


def test_blended_meshes_are_drawn_last_and_from_the_farthest(app):
    add(app, 2, color=(1, 0, 0, 0.5), alpha_mode="blend")
    add(app, 5, mesh=Mesh.quad().placed((0, 0, -4)), color=(0, 1, 0, 0.5), alpha_mode="blend")
    add(app, -1, color=(1, 1, 1, 0.5), alpha_mode="blend")
    add(app, 0, color="blue")
    for _ in range(2):
        assert_allclose(app.capture_frame()[24, 32], (128, 64, 64), atol=1.5)


@pytest.mark.parametrize("mode", ["mask", "blend"])
def test_the_back_of_a_double_sided_mesh_is_lit_as_a_front(app, eye, mode):
    eye.add_component(Light(ambient="black"))
    turned = Mesh.quad().placed(rotation=(0, 180, 0))
    add(app, mesh=turned, color="red", double_sided=True, alpha_mode=mode)
    add(app, 1, mesh=turned, color="lime", alpha_mode=mode)
    assert app.capture_frame()[24, 32].tolist() == [255, 0, 0]


def test_a_wrong_alpha_mode_is_named(app):
    add(app, alpha_mode="clip")
    with pytest.raises(InputError, match=r"alpha_mode.*blend"):
        app.step()
