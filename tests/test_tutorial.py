"""The tutorial's files are written and run as its reader would, and its game is played to the end."""

import re
import runpy
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import framefit.engine
from framefit.engine import Button
from support import ROOT

BLOCKS = re.findall(r"```py\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def game(app, tmp_path, monkeypatch):
    """The names in game.py. It draws a frame after each step, as the reader would see it do."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(framefit.engine, "App", lambda title: app)
    monkeypatch.setattr(np.random, "uniform", np.random.default_rng(0).uniform)
    (tmp_path / "assets").mkdir()
    app.size, names = (480, 270), {"__file__": str(tmp_path / "game.py"), "__name__": __name__}
    for code in BLOCKS:
        if (file := re.match(r"# (\w+\.py)", code)[1]) == "game.py":
            exec(code.removesuffix("app.run()\n"), names)
            app.run(1)
        else:
            (tmp_path / file).write_text(code, encoding="utf-8")
            runpy.run_path(file)
    yield names
    del sys.modules["ice"]


def click_play(app):
    left, top, width, height = app.scene.find_component(Button).rect
    app.input.move_mouse(left + width / 2, top + height / 2)
    for event in app.input.press, app.input.release:
        event("mouse_left")
        app.run(1)


def play_out(app, game, steer):
    click_play(app)
    assert not game["panel"].enabled and game["player"].score == game["rival"].score == 0
    end, game["chime"].play = app.time.elapsed + 40, Mock(wraps=game["chime"].play)
    while not game["panel"].enabled and app.time.elapsed < end:
        steer()
        app.run(1)
    assert game["chime"].play.call_count >= 10
    app.run(1)
    return game["menu"].title


def test_the_network_beats_an_idle_player_and_loses_to_a_good_one(app, game):
    def chase():
        way = game["prize"].place - game["player"].place - 0.3 * game["player"].velocity
        for keys, ahead in zip((("left", "right"), ("up", "down")), way > 0, strict=True):
            app.input.press(keys[int(ahead)])
            app.input.release(keys[1 - ahead])

    app.fps = 20
    game["brain"].wait_on_loading()
    assert play_out(app, game, lambda: None) == "The network wins"
    game["set_strength"](0.1)
    assert play_out(app, game, chase) == "You win!"

    click_play(app)
    x, y = game["eye"].get_component(game["Camera"]).world_to_screen(game["gem"].transform.position).astype(int)
    red, green, blue = app.capture_frame()[y, x].astype(int)
    assert red > blue > 1.5 * green  # The loaded gem is pink, and the cube was gold.
