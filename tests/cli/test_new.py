import runpy

import pytest

from framefit.cli.commands.new import new
from framefit.inference import InputError


def test_a_new_project_runs_its_model_and_can_be_played(app, tmp_path):
    new(folder := tmp_path / "Bob's {spiel} ü")
    game = runpy.run_path(str(folder / "game.py"))
    assert game["TITLE"] == folder.name and game["ASSETS"].is_dir()
    game["setup"](app)
    for key, frames in ("right", 60), ("up", 25):
        app.input.press(key)
        app.scene.find_object("painter").enabled = False
        app.run(frames)
        app.input.release(key)
    assert app.scene.find_component(game["Player"]).score >= 1
    app.scene.find_object("painter").enabled = True
    (ml := app.scene.find_component(game["MLComponent"])).wait_on_loading()
    app.run(3)
    assert ml.output_frame is not None


@pytest.mark.parametrize("name", ["game.py", ".", "game.py/inner"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / "game.py").write_text("mine")
    with pytest.raises(InputError, match=r"already exists|cannot be written"):
        new(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
