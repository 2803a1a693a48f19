"""Scripts that load from a file, and reload when they are saved."""

import re
import sys
from textwrap import dedent

import pytest

from framefit.engine import Component, load_scene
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


HEAD = "import functools, enum, dataclasses\nstate = []\n"
WRAP = "def twice(f):\n @functools.wraps(f)\n def wrapper(*a): return 2 * f(*a)\n return wrapper\n"
# In each, <old|new> is the edit. What `probe` gives must then be what a fresh start gives.
EDITS = {
    "removed name": "<GONE = 1|>\ndef probe(): return 'GONE' in globals()",
    "removed import": "<import os|>\ndef probe(): return 'os' in globals()",
    "removed member": "class A:\n <x = 1|pass>\ndef probe(): return hasattr(A, 'x')",
    "assigned twice": "A = <1|2>\nA = A * 10\nB = <1|2>\nB = 5\ndef probe(): return A, B",
    "removed step": "A = 1\n<A += 1|>\ndef probe(): return A",
    "filled table": "N = <1|2>\nT = []\nT.append(N)\nD = {}\n<D[1] = 1|>\ndef probe(): return T, D",
    "computed": "def f(): return g()\ndef g(): return <1|2>\nX = f()\ndef probe(): return X",
    "static method": "class A:\n @staticmethod\n def f(): return <1|2>\nX = A.f()\ndef probe(): return X",
    "class attribute": "class A:\n x = <1|2>\nclass B(A):\n y = A.x\nX = B.y\ndef probe(): return X",
    "set from outside": "class A: pass\nA.x = 3\ndef probe(): return A.x, <1|2>",
    "default": "N = <1|2>\ndef probe(n=N): return n",
    "closure": "def make(n): return lambda: n\nf = make(<1|2>)\ndef probe(): return f()",
    "decorated": WRAP + "@twice\ndef probe(): return <1|2>",
    "decorator added": WRAP + "<|@twice>\ndef probe(): return 1",
    "cached": "N = <1|2>\n@functools.cache\ndef f(): return N\ndef probe(): return f()",
    "registered": "T = []\ndef note(f): T.append(f); return f\n@note\ndef a(): return <1|2>\n@note\ndef b(): return 5\n"
    "def probe(): return [f() for f in T]",
    "dataclass": "@dataclasses.dataclass(frozen=True)\nclass A:\n x: int = <1|2>\nX = A()\ndef probe(): return X.x",
    "slots": "class A:\n __slots__ = ('x',)\n def f(self): return <1|2>\nprobe = A().f",
    "base": "class A: x = 1\nclass B: x = 2\nclass C(<A|B>):\n def f(self): return self.x\nprobe = C().f",
    "first super": "class A:\n def f(self): return 2\nclass B(A):\n def f(self): return <1|super().f()>\nprobe = B().f",
    "enum": "class E(enum.Enum):\n A = <1|2>\n <|B = 3>\n"
    "def probe(held=[]):\n state.append(E.A)\n return state[0] is E.A is E(E.A.value), state[0].value, len(E)",
    "under an if": "if True:\n def probe(): return <1|2>",
}


@pytest.mark.parametrize("code", EDITS.values(), ids=EDITS)
def test_a_reload_gives_what_a_fresh_start_would_and_keeps_other_state(app, script, code):
    old, new = (HEAD + re.sub(r"<(.*?)\|(.*?)>", side, code) for side in (r"\1", r"\2"))
    module = load_module(app, script(old))
    callback, state = module.probe, module.state
    before = repr(callback())
    script(new + "\n")
    app.run(20)
    exec(new, fresh := {"__name__": __name__})
    assert not app._errors.shown
    assert repr(callback()) == repr(module.probe()) == repr(fresh["probe"]()) != before
    assert module.state is state


@pytest.mark.parametrize("until", ["\nfrom __future__", "log = []", "class Count", "    everyone"])
def test_a_file_that_is_read_when_half_saved_loses_nothing(app, script, until):
    load_script(app, path := script(COUNTER))
    app.run(3)
    (count,), module = scripts(app), load_module(app, path)
    for code in (COUNTER[: COUNTER.index(until)], COUNTER):
        path.unlink()
        app.run(15)
        script(code)
        app.run(20)
    assert (module.log, count.everyone, type(count), count.mode) == (["start"], [count], module.Count, module.Mode.SLOW)
    assert [each for each in scripts(app) if each.is_active] == [count]


def test_an_edit_after_a_statement_that_failed_still_applies(app, script):
    module = load_module(app, script("A = 1\nB = 2 * A"))
    for code in ("A = 5\n1 / 0\nB = 2 * A", "A = 5\nB = 2 * A"):
        script(code)
        app.run(20)
    assert module.B == 10


def test_a_value_follows_through_a_chain_of_modules(app, script):
    script("N = 1", "low.py")
    script("import low as base\nM = 2 * base.N", "middle.py")
    module = load_module(app, script("from middle import *\nX = M + 1\nstate = []"))
    module.state.append(1)
    script("N = 10", "low.py")
    app.run(20)
    assert (module.X, module.state) == (21, [1])


def test_with_no_setup_components_come_and_go_with_their_classes(app, script):
    load_script(app, script("from framefit.engine import Component\nclass First(Component): pass"))
    script("from framefit.engine import Component\nclass Second(Component): pass")
    app.run(20)
    assert [type(each).__name__ for each in scripts(app) if each.is_active] == ["Second"]


def test_a_saved_scene_file_makes_anew_only_what_it_changes(app, script):
    text = """
    version = 1
    objects.eye.Camera = { target = "8x8", background = "red" }
    objects.show.ScreenImage = { texture = "eye" }
    objects.child.parent = "show"
    objects.other.tag = "same"
    objects.extra = {}
    """
    first = dict(made := load_scene(app, script(text, "scene.toml")))
    for broken in ("", text.replace("red", "no colour"), text + "["):
        script(broken, "scene.toml")
        app.run(20)
        assert (app.scene.find_objects(), bool(app._errors.shown)) == (list(first.values()), bool(broken))
    script(text.replace("red", "blue").replace("extra", "added"), "scene.toml")
    app.run(20)
    assert tuple(app.capture_frame()[24, 32]) == (0, 0, 255)
    assert [name for name, thing in first.items() if not thing.is_destroyed] == ["other"]
    assert app.scene.find_objects() == list(made.values())
    assert (sorted(made), made["child"].parent) == (["added", "child", "eye", "other", "show"], made["show"])
    for thing in made.values():
        thing.destroy()
    script(text, "scene.toml")
    app.run(20)
    assert not app.scene.find_objects()
