import numpy as np
import pytest

from framefit.demos import swarm
from support import record_device_work


@pytest.fixture
def open_tank(app):
    def open_it(backend="gpu"):
        app.size = 320, 180
        app.step()
        swarm.setup(app, backend)
        app.overlay.visible, app.fps = False, 20
        return app.scene.find_components(swarm.Swarm)[0]

    return open_it


def agreement(fish):
    """The mean cosine between each fish's heading and its nearest neighbour's."""
    fish = fish[:1000]
    apart = np.linalg.norm(fish[:, None, :2] - fish[:, :2], axis=2) + 9 * np.eye(1000)
    headings = fish[:, 2:4] / np.linalg.norm(fish[:, 2:4], axis=1, keepdims=True)
    return (headings * headings[apart.argmin(axis=1)]).sum(axis=1).mean()


def test_fish_form_schools_stay_in_the_tank_and_are_drawn_where_they_are(open_tank, app, backend):
    tank = open_tank(backend)
    assert agreement(tank.fish.numpy()) < 0.15
    app.run(80)
    app.size = 1280, 720
    frame, fish = app.capture_frame(), tank.fish.numpy()
    assert agreement(fish) > 0.6
    assert (np.abs(fish[:, :2]) < (1.8, 1.02)).all()
    x, y = (fish[:, :2] * (360, -360) + (640, 360)).astype(int).T
    assert (frame[y.clip(0, 719), x].max(axis=1) > 100).mean() > 0.9


def test_the_keys_and_the_mouse_steer_them(open_tank, app):
    tank = open_tank()

    def distances():
        return np.linalg.norm(tank.fish.numpy()[:, :2] - (0.5, 0.2), axis=1)

    app.input.press("a")
    app.run(60)
    assert agreement(tank.fish.numpy()) < 0.35
    app.input.move_mouse(160 + 45, 90 - 18)
    app.input.press("mouse_left")
    app.run(80)
    assert np.median(distances()) < 0.45
    app.input.release("mouse_left")
    app.input.press("mouse_right")
    app.run(20)
    assert np.percentile(distances(), 3) > 0.35


def test_a_frame_moves_no_fish_between_the_gpu_and_the_cpu(open_tank, app, gpu, monkeypatch):
    tank = open_tank()
    app.run(3)
    before, made, written = tank.fish.numpy(), record_device_work(gpu, monkeypatch), []
    buffer = type(tank.fish.buffer)
    with monkeypatch.context() as spies:
        for name in "read", "read_into":
            spies.setattr(buffer, name, lambda *_, **__: pytest.fail("A buffer was read."))
        write = buffer.write
        spies.setattr(buffer, "write", lambda self, data, *a, **k: (written.append(data), write(self, data, *a, **k)))
        app.run(5)
    assert made == []
    assert 0 < max(memoryview(data).nbytes for data in written) < before.nbytes / 2
    assert np.abs(tank.fish.numpy() - before)[:, :2].mean() > 0.02


def test_clicks_grow_and_shrink_the_crowd_with_no_compile_or_allocation(open_tank, app, backend, gpu, monkeypatch):
    tank = open_tank(backend)
    app.run(2)
    old = tank.fish.numpy()
    made = record_device_work(gpu, monkeypatch)
    app.input.move_mouse(160 + 45, 90 - 18)

    def click(button):
        app.input.press(button)
        app.input.release(button)
        app.run(1)
        return tank.fish.numpy()

    fish = click("mouse_left")
    assert len(fish) == 3500 and np.abs(fish[:3000, :2] - old[:, :2]).max() < 0.1
    assert np.abs(fish[3000:, :2] - (0.5, 0.2)).max() < 0.4
    assert [len(click("mouse_right")) for _ in range(7)] == [3000, 2500, 2000, 1500, 1000, 500, 500]
    assert made == [] and np.isfinite(tank.fish.numpy()).all()
