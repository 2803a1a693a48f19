"""Scripts that load from a file, and reload when they are saved."""

import sys
from textwrap import dedent

import pytest

from framefit.engine import Component
from framefit.engine.scripting.scripts import load_module, load_script
from framefit.inference import InputError

COUNTER = """
from __future__ import annotations
from dataclasses import dataclass
from enum import Enum
from framefit.engine import Component

STEP = 1
DOUBLE = 2 * STEP
log = []

class Mode(Enum):
    SLOW = 1

@dataclass
class Tally:
    total: int = 0

    def add(self):
        self.total += DOUBLE

class Base(Component):
    def update(self):
        self.tally.add()

class Count(Base):
    word: str = "one"
    loud = word.upper()
    everyone = []

    def start(self):
        self.tally, self.mode, self.callback = Tally(), Mode.SLOW, self.describe
        log.append("start"); self.everyone.append(self)

    def update(self):
        super().update()

    def describe(self):
        return f"old {self.word}"
"""


@pytest.fixture
def script(app, tmp_path):
    def write(code, name="game.py"):
        (path := tmp_path / name).write_text(dedent(code))
        return path

    app.on_error = "show"
    return write


def scripts(app):
    return [each for each in app.scene.find_components(Component) if not type(each).__module__.startswith("framefit")]


def test_a_saved_script_takes_the_new_code_and_keeps_its_state(app, script):
    load_script(app, path := script(COUNTER))
    app.run(3)
    (count,) = scripts(app)
    edits = ("STEP = 1", "STEP = 50"), ('"one"', '"two"'), ("old", "new"), ("super().update()", "super().update(); 0")
    code = COUNTER + "    def late_update(self):\n        self.late = True\n"
    for old, new in edits:
        code = code.replace(old, new)
    script(code)
    app.run(30)
    before, module = count.tally.total, load_module(app, path)
    app.step()
    assert count.tally.total - before == 100
    assert before % 100 >= 6
    assert (count.callback(), count.late, module.log) == ("new two", True, ["start"])
    assert (type(count), count.mode, scripts(app)) == (module.Count, module.Mode.SLOW, [count])
    assert (count.loud, count.everyone) == ("TWO", [count])
    assert not app._errors.shown


def test_a_save_that_does_not_compile_changes_nothing_and_is_shown_until_it_is_mended(app, script, caplog):
    load_script(app, script(COUNTER))
    script(COUNTER.replace("STEP = 1", "STEP = 7") + "def (")
    app.run(40)
    assert scripts(app)[0].tally.total == 80
    assert [record.message.count("game.py, line 39") for record in caplog.records] == [1]
    assert app.capture_frame().any()
    script(COUNTER)
    app.run(30)
    assert not app.capture_frame().any()


def test_a_script_that_an_exception_stopped_goes_on_once_it_is_mended(app, script):
    load_script(app, script(COUNTER.replace("+= DOUBLE", "+= 1 // (2 - self.total)  + (self.total < 1)")))
    app.run(5)
    assert [type(error) for error in app.scene.errors.values()] == [ZeroDivisionError]
    script(COUNTER)
    app.run(30)
    assert not app.scene.errors
    assert scripts(app)[0].tally.total > 2


def test_a_module_beside_the_script_reloads_too(app, script):
    script("SPEED = 1\ndef name(): return 'a'", "tuning.py")
    module = load_module(app, script("from tuning import SPEED, name\nFAST = 2 * SPEED\nkept = [name]"))
    script("SPEED = 10\ndef name(): return 'b'", "tuning.py")
    app.run(30)
    assert (module.FAST, module.kept[0]()) == (20, "b")


def test_setup_fills_the_scene_from_a_file_as_windows_saves_it(app, tmp_path):
    path = tmp_path / "Mon jeu é.v2.PY"
    path.write_bytes("\ufeffdef setup(app):\r\n    app.scene.create_object('été')\r\n".encode())
    load_script(app, path)
    assert app.scene.find_object("été")


def test_a_script_with_the_name_of_a_library_does_not_replace_it(app, script):
    library = sys.modules["random"]
    assert load_module(app, script("mine = 1", "random.py")).mine == 1
    assert sys.modules["random"] is library


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "has nothing to run"),
        ("x = 1\nif x", "game.py, line 2: expected ':'"),
        ("\0", "null bytes"),
        ("import nowhere", "game.py, line 1: ModuleNotFoundError"),
        ("def setup(app):\n    app.scene.create_object().add_component(3)", "game.py, line 2: add_component takes"),
        ("def setup(): pass", "game.py: TypeError"),
        ("from framefit import engine\nwith engine.App() as app: pass", "line 2: this opens an App"),
    ],
)
def test_a_mistake_names_its_line(app, script, code, message):
    with pytest.raises(InputError, match=message):
        load_script(app, script(code))
