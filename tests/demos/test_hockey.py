"""The hockey demo, played to its end on the fake clock."""

import runpy
from contextlib import nullcontext

import numpy as np
import onnxruntime

from framefit.assets.training.hockey_opponent import coach, match
from framefit.demos import hockey
from framefit.engine import Camera
from support import ROOT


def tap(app, name):
    app.input.press(name), app.input.release(name)
    app.step()


def towards_an_own_goal(game):
    """It is the quickest way to the end."""
    puck, mallet = game.rink.puck[0], game.rink.mallets[0, 0]
    if puck.real > -0.3 or game.wait > 0:
        return -0.15 - 0.75j
    aim = hockey.limit(1e3 * (-1.7 - puck), 1)
    offset = (mallet - puck) / aim
    if offset.real < 0 and abs(offset.imag) < 0.06:
        return puck + 0.2 * aim
    return puck + aim * (-0.27 + 0.3j * np.sign(offset.imag) * (offset.real > -0.1))


def test_a_game_from_the_menu_to_its_end(app):
    app.size, app.fps = (160, 90), 20
    hockey.setup(app)
    game, keys = app.scene.find_component(hockey.Hockey), app.input
    game.brain.wait_on_loading()
    app.run(2)
    tap(app, "gamepad_a")
    assert not game.menu.enabled
    keys.move_stick("left", 0, 1), app.run(10), keys.disconnect_gamepad(), app.run(2)
    assert game.rink.mallets[0, 0].imag > 0.7
    keys.move_mouse(0, 0), keys.move_mouse(*game.camera.world_to_screen((-0.3, 0.05, -0.7))), app.run(10)
    assert abs(game.rink.mallets[0, 0] - (-0.3 - 0.7j)) < 0.01

    tap(app, "escape")
    before = game.rink.puck.copy()
    app.run(3)
    assert game.menu.title == "Paused" and game.rink.puck == before
    tap(app, "escape")
    game.camera.layers = ()  # To save time.
    while not game.menu.enabled and app.time.frame < 2400:
        place = towards_an_own_goal(game)
        keys.move_mouse(*game.camera.world_to_screen((place.real, 0.05, place.imag)))
        app.run(1)
    assert game.menu.title == "The network wins" and game.score[1] == 5 > game.score[0]
    app.step(), tap(app, "enter")
    assert game.score == [0, 0] and not game.menu.enabled


def test_the_table_and_each_piece_are_drawn_where_the_physics_has_them(app):
    app.size = (320, 180)
    hockey.setup(app)
    app.scene.find_component(hockey.Hockey).menu.enabled = False
    frame, camera = app.capture_frame(), app.scene.find_component(Camera)
    for z in (-0.915, 0.915):  # The rails.
        column, row = camera.world_to_screen((0.7, 0.06, z)).astype(int)
        assert frame[row - 1 : row + 2, column, 0].max() > 150
    for x, order in (-1.3, [0, 1, 2]), (0, [2, 1, 0]), (1.3, [1, 2, 0]):  # Blue, yellow and pink.
        column, row = camera.world_to_screen((x, 0.04, 0.03)).astype(int)
        assert frame[row, column].argsort().tolist() == order and frame[row, column].max() > 120


def test_the_network_is_a_match_for_its_coach_and_the_puck_stays_on_the_table():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hockey.HOCKEY / "opponent.onnx", options)

    def network(view):
        return session.run(None, {"view": view.astype("f4")})[0]

    seen, (scored, conceded) = match(network, coach, 300, 300, np.random.default_rng(5))
    assert scored > 0.6 * conceded > 10
    assert np.abs(seen[:, 1]).max() <= hockey.WIDTH - hockey.PUCK + 1e-6
    assert np.abs(seen[:, 0]).max() < hockey.LENGTH + 0.2


def test_the_file_is_a_program_by_itself(app, monkeypatch):
    monkeypatch.setattr("framefit.engine.App", lambda **settings: nullcontext(app))
    monkeypatch.setattr(app, "run", app.step)
    made = runpy.run_path(str(ROOT / "demos/hockey.py"), run_name="__main__")
    assert app.scene.find_component(made["Hockey"]).menu.rect is not None


def test_it_is_short():
    assert len((ROOT / "demos/hockey.py").read_text().splitlines()) <= 200
