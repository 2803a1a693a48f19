import pytest

from following_rig import SIZE, view, write
from framefit.engine import (
    Camera,
    Mesh,
    MeshRenderer,
    RenderTarget,
)
from support import texture_of


@pytest.fixture
def video(gpu, app):
    texture = texture_of(gpu, view(), "f1")

    def pan(frames, across=1, down=0):
        for frame in range(1, frames + 1):
            write(texture, view(0, across * frame, down * frame))
            app.step()

    texture.extra = pan
    yield texture
    texture.release()


@pytest.fixture
def stage(app):
    """A red square before a blue wall. A unit is six pixels."""
    camera = app.scene.create_object(position=(0, 0, 9)).add_component(Camera(orthographic_size=5))
    camera.target = RenderTarget(SIZE)
    wall = MeshRenderer(mesh=Mesh.quad().placed((0, 0, -2), 40), color="blue")
    app.scene.create_object("wall").add_component(wall)
    app.scene.create_object("square").add_component(MeshRenderer(mesh=Mesh.quad().placed(scale=4), color="red"))
    return camera
