"""`framefit run`, and what it shares with `demo`: flags, files written, and ways of ending."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageSequence

from framefit.cli import main, playing, printing, recording, saving, signals
from framefit.engine import App
from media import numbered, write
from support import ROOT, FakeClock, no_display

SCRIPT = """
from pathlib import Path
import pygame
from framefit.engine import *

class Slide(Component):
    speed: float = 1.0
    color: str | tuple[float, float, float] = "red"
    label: str = ""
    quits: bool = False

    def on_render(self):
        self.app.draw.rect((self.speed * self.time.frame, 0, 8, 16), self.color)
        if self.time.frame == 4:
            print("running", self.scene_object.name, repr(self.label), Path("note.txt").read_text(), flush=True)
            if self.quits:
                pygame.event.post(pygame.event.Event(pygame.QUIT))

class Spawner(Component):
    def start(self):
        self.app.scene.create_object("late").add_component(Slide(color="black"))
        self.app.scene.create_object("front").add_component(Slide())

def setup(app):
    app.scene.create_object().add_component(Spawner())
"""
MODEL_SCENE = """
version = 1
[objects.painter.MLComponent]
model = "framefit:models/brushwork.onnx"
inputs.image = { shape = [16, 16, 3] }
auto_run = true
"""
OUTPUTS = ["--report", "r.json", "--trace", "t.json", "--screenshot", "s.png", "--record", "v.gif"]


@pytest.fixture
def game(tmp_path):
    (tmp_path / "game").mkdir()
    (tmp_path / "game/note.txt").write_text("beside")
    (tmp_path / "game/slide.py").write_text(SCRIPT)
    return "game/slide.py"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, gpu, prompt_fences):
    """In this process, and on a fake clock."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpu, "blocks", True)
    monkeypatch.setattr(playing, "App", lambda *given, **named: App(*given, **named, clock=FakeClock()))
    monkeypatch.setattr(main.warnings, "formatwarning", main.warnings.formatwarning)

    def call(*arguments, status=0):
        flags = ["--window", "headless", "--size", "65X17", "--frames", "12"]
        monkeypatch.setattr(sys, "argv", ["framefit", "run", *flags, *arguments])
        with pytest.raises(SystemExit) as ended:
            main.main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return printed.out + printed.err

    return call


def left_edge(picture):
    return int(np.argmax(np.asarray(picture.convert("RGB"))[8].max(1) > 128))


def test_set_reaches_components_that_come_later_and_paths_are_the_scripts(run, game, tmp_path):
    settings = "Slide.speed=2", "front.Slide.color=0,1,0", "late.Slide.label=007", "front.Slide.label=a, b=c"
    text = run(game, *(f"--set={each}" for each in settings), *OUTPUTS)
    assert "running late '007' beside\nrunning front 'a, b=c' beside" in text
    picture = Image.open(tmp_path / "s.png")
    assert (picture.size, left_edge(picture), picture.getpixel((30, 8))) == ((65, 17), 28, (0, 255, 0))
    assert json.loads((tmp_path / "r.json").read_text())["frames"] == 12
    names = [event["name"] for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]]
    assert [names.count(phase) for phase in ("Update", "LateUpdate")] == [12, 12]


def test_a_gif_has_every_other_frame_and_the_right_length(run, game, tmp_path):
    run(game, "--record", "v.GIF", "--set", "Slide.speed=3")
    with Image.open(tmp_path / "v.GIF") as gif:
        frames = [(left_edge(each), each.info["duration"]) for each in ImageSequence.Iterator(gif)]
    assert [edge for edge, _ in frames] == [6, 12, 18, 24, 30, 36]
    assert sum(duration for _, duration in frames) == 200


def test_an_mp4_has_every_frame_and_shows_a_stutter(run, game, tmp_path):
    hitch = "        self.app._clock.seconds += 1 / 15 * (self.time.frame == 5)\n        self.app.draw"
    (tmp_path / game).write_text(SCRIPT.replace("        self.app.draw", hitch))
    run(game, "--record", "v.mp4", "--fps", "30", "--set", "Slide.speed=2")
    with av.open(tmp_path / "v.mp4") as video:
        frames = list(video.decode(video=0))
    assert [left_edge(each.to_image()) for each in frames] == list(range(4, 28, 2))
    assert sorted(round(30 * step) for step in np.diff([each.time for each in frames])) == [1] * 10 + [4]
    assert_allclose(frames[0].to_image().getpixel((8, 8)), (255, 0, 0), atol=12)


def test_the_flags_reach_a_scene_files_model(run, tmp_path):
    (tmp_path / "scene.TOML").write_text(MODEL_SCENE)
    run("scene.TOML", "--backend", "cpu", "--report", "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["backend"], report["runs_finished"]) == ("cpu", 12)
    run("scene.TOML", "--backend", "cpu", "--layers-per-frame", "1", "--report", "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["runs_finished"] < 2


def test_an_exception_stops_only_its_script(run, game, tmp_path, caplog):
    (tmp_path / game).write_text(SCRIPT.replace("def setup", "    def update(self):\n        1 / 0\ndef setup"))
    assert "running front" in run(game)
    assert [record.message.count("slide.py, line 25") for record in caplog.records] == [1]


SOURCE = "from framefit.engine import *\ndef setup(app): app.scene.create_object().add_component({})"


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        (["gone.py"], {}, "gone.py cannot be read"),
        (["net.onnx"], {}, "neither a script"),
        (["a.py"], {"a.py": "\udcff"}, "not text in UTF-8"),
        (["a.py"], {"a.py": SOURCE.format("VideoSource(path='a.py')")}, "a.py is not a video"),
        (["a.py"], {"a.py": SOURCE.format("MLComponent('gone.onnx')")}, "gone.onnx cannot be read"),
        (["a.py"], {"a.py": SOURCE.format("Camera(near=0)")}, "0 < near"),
        (["a.toml"], {"a.toml": MODEL_SCENE.replace("image", "imag")}, "'image'"),
        (["game/slide.py", "--set", "Slid.speed=1"], {}, "Did you mean 'Slide'"),
        (["game/slide.py", "--set", "Slide.sped=1"], {}, "Did you mean 'speed'"),
        (["game/slide.py", "--set", "Slide.speed=fast"], {}, "takes a number, not 'fast'"),
        (["a.py", "--set", "Slide.speed=1"], {"a.py": SCRIPT.replace("speed: float", "speed")}, "has an annotation"),
        (["game/slide.py", "--set", "speed=1"], {}, "like Spin.speed=90"),
        (["game/slide.py", "--record", "v.avi"], {}, ".gif or .mp4"),
        (["game/slide.py", "--trace", "r.json"], {}, "two flags"),
        (["game/slide.py", "--size", "0x9"], {}, "from 1 to"),
    ],
)
def test_a_mistake_gets_a_short_message_and_writes_nothing(run, game, tmp_path, caplog, arguments, files, message):
    for name, text in (files | {"r.json": "mine"}).items():
        (tmp_path / name).write_text(text, errors="surrogateescape")
    text = run(*arguments, "--report", "r.json", status=2) + caplog.text
    assert text.count(message) == 1
    assert "Traceback" not in text
    assert (tmp_path / "r.json").read_text() == "mine"


@pytest.mark.parametrize(("error", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)])
@pytest.mark.parametrize("flag", range(0, len(OUTPUTS), 2))
def test_a_save_that_is_cut_off_leaves_the_old_file(run, game, tmp_path, monkeypatch, flag, error, status):
    def fail(descriptor):
        raise error

    (path := tmp_path / OUTPUTS[flag + 1]).write_text("mine")
    monkeypatch.setattr(os, "fsync", fail)
    run(game, *OUTPUTS[flag : flag + 2], status=status)
    assert path.read_text() == "mine"
    assert {each.name for each in tmp_path.iterdir()} == {"game", path.name}


def test_a_recording_that_fails_does_not_cost_the_report(run, game, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(recording._Gif, "add", fail)
    assert "v.gif cannot be written: No space" in run(game, *OUTPUTS, status=2)
    assert {each.name for each in tmp_path.iterdir()} == {"game", "r.json", "t.json", "s.png"}


def check_outputs(folder):
    assert json.loads((folder / "r.json").read_text())["frames"] >= 3
    assert json.loads((folder / "t.json").read_text())["traceEvents"]
    for name in ("s.png", "v.gif"):
        with Image.open(folder / name) as picture:
            assert picture.convert("RGB").size == (64, 16)


@contextmanager
def started(game, tmp_path, environment, *flags):
    command = [sys.executable, "-m", "framefit.cli", "run", game, "--size", "64x16", *OUTPUTS, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_still_writes_everything(game, tmp_path, number):
    with started(game, tmp_path, no_display(), "--window", "headless") as process:
        assert process.stdout.readline().startswith("running")
        process.send_signal(number)
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    check_outputs(tmp_path)


def test_a_reader_that_goes_away_costs_no_file(game, tmp_path):
    with started(game, tmp_path, no_display(), "--window", "headless") as process:
        assert process.stdout.readline().startswith("running")
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        process.wait(120)
    check_outputs(tmp_path)


def test_a_second_ctrl_c_breaks_into_a_script_that_hangs(run, game, tmp_path, caplog):
    hang = "    def update(self):\n        while self.time.frame == 6: __import__('signal').raise_signal(2)\n"
    (tmp_path / game).write_text(SCRIPT.replace("def setup", hang + "def setup"))
    run(game, "--size", "64x16", *OUTPUTS)
    assert "slide.py, line 25: StateError: It was interrupted" in caplog.text
    check_outputs(tmp_path)


def test_a_script_that_exits_keeps_its_status_and_the_files(run, game, tmp_path):
    leave = "    def update(self):\n        if self.time.frame == 6: raise SystemExit(7)\n"
    (tmp_path / game).write_text(SCRIPT.replace("def setup", leave + "def setup"))
    run(game, "--size", "64x16", *OUTPUTS, status=7)
    check_outputs(tmp_path)


def in_update(tmp_path, game, line):
    hook = f"    def update(self):\n        import signal, sys, time\n        {line}\n"
    (tmp_path / game).write_text(SCRIPT.replace("def setup", hook + "def setup"))


ENDINGS = ("SIGHUP", "SIGQUIT", "SIGUSR1", "SIGXCPU", "SIGRTMIN", "SIGBREAK")


@pytest.mark.parametrize("number", [int(getattr(signal, name)) for name in ENDINGS if hasattr(signal, name)])
def test_any_signal_that_ends_a_process_keeps_the_files(run, game, tmp_path, number):
    before = signal.signal(number, signal.SIG_DFL)
    in_update(tmp_path, game, f"if self.time.frame == 6: signal.getsignal({number})({number}, None)")
    run(game, "--size", "64x16", *OUTPUTS)
    assert signal.signal(number, before) == signal.SIG_DFL
    check_outputs(tmp_path)
    assert json.loads((tmp_path / "r.json").read_text())["frames"] == 5


def test_an_ignored_signal_stays_ignored(monkeypatch):
    monkeypatch.setattr(signal, "getsignal", lambda number: signal.SIG_IGN)
    assert signals.ending_signals() == [signal.SIGINT, signal.SIGTERM]


def test_one_signal_ends_a_script_that_hangs_when_nobody_is_at_the_keyboard(run, game, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(signals, "_SECONDS_TO_END_A_FRAME", 0)
    in_update(tmp_path, game, "if self.time.frame == 6: signal.raise_signal(15); time.sleep(30)")
    run(game, "--size", "64x16", *OUTPUTS)
    assert "It was interrupted" in caplog.text
    check_outputs(tmp_path)


def test_a_windows_console_that_closes_waits_for_the_files(monkeypatch):
    handlers, order, asked = [], [], threading.Event()
    kernel = SimpleNamespace(SetConsoleCtrlHandler=lambda handler, add: handlers.append(handler))
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    with signals.catching_signals(lambda: None, asked.set):
        assert not handlers[0](0)
        (closing := threading.Thread(target=lambda: order.append(handlers[0](2)))).start()
        assert asked.wait(60)
        order.append("saved")
    closing.join()
    assert order == ["saved", 1]


def test_signals_during_saving_cost_nothing(run, game, tmp_path, monkeypatch, caplog):
    replace = saving.replace_file
    monkeypatch.setattr(saving, "replace_file", lambda *given: (signal.raise_signal(2), replace(*given)))
    in_update(tmp_path, game, "if self.time.frame >= 6: signal.raise_signal(2)")
    run(game, "--size", "64x16", *OUTPUTS)
    assert not caplog.text
    check_outputs(tmp_path)


@pytest.mark.parametrize(
    ("line", "status"),
    [("sys.exit(7)", 7), ("raise KeyboardInterrupt", 130), ("self.app.on_error = 'raise'; self.destroy(-1)", 2)],
)
def test_an_ending_that_comes_again_in_the_screenshots_frame_keeps_it(run, game, tmp_path, line, status):
    in_update(tmp_path, game, f"if self.time.frame >= 6: {line}")
    assert "as it stands" in run(game, "--size", "64x16", *OUTPUTS, status=status)
    check_outputs(tmp_path)
    assert left_edge(Image.open(tmp_path / "s.png")) == 7


@pytest.mark.parametrize("full", [{"r.json"}, {"t.json"}, {"v.gif", "r.json", "t.json"}])
def test_each_failed_save_is_named_and_costs_no_other(run, game, tmp_path, monkeypatch, full):
    def replace_unless_full(path, pieces, replace=saving.replace_file):
        if path.name in full:
            raise OSError(28, "No space left on device")
        replace(path, pieces)

    monkeypatch.setattr(saving, "replace_file", replace_unless_full)
    assert set(re.findall(r"(\w\.\w+) cannot be written", run(game, *OUTPUTS, status=2))) == full
    assert {each.name for each in tmp_path.iterdir()} == {"game", *OUTPUTS[1::2]} - full


def test_a_terminal_that_has_gone_costs_no_file(run, game, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(printing.typer, "echo", fail)
    run(game, "--size", "64x16", *OUTPUTS)
    check_outputs(tmp_path)


PROGRAM = """
import sys
from contextlib import suppress
from pathlib import Path
from framefit.engine import App, Component, MLComponent
from framefit.inference import InputError
from support import FakeClock, doubler

WORD = "old"

class Slide(Component):
    speed: float = 1.0

    def on_render(self):
        self.app.draw.rect((self.speed * self.time.frame, 0, 8, 16), "red")

def main():
    print("opening", __name__, len(sys.argv))
    with suppress(InputError): App(on_error="never")
    app = App("glfw", (640, 360), fps=30, clock=FakeClock())
    app.scene.create_object().add_component(Slide())
    {}

if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize(
    ("loop", "frames"),
    [
        ("app.run()", 12),
        ("while app.is_running: app.run(1)", 12),
        ("while True: app.step()", 12),
        ("while True: app.run(1)", 12),
        ("with app: app.run(5)", 4),
        ("app.run(5); app.quit(); app.step(); print('after', app.fps)", 5),
    ],
)
def test_the_flags_apply_to_an_app_that_the_script_opens(run, tmp_path, loop, frames):
    (tmp_path / "own.py").write_text(PROGRAM.format(loop))
    text = run("own.py", "--size", "64x16", "--set", "Slide.speed=2", *OUTPUTS)
    assert text.count("opening __main__ 1") == 1
    assert ("after 30" in text) == ("after" in loop)
    check_outputs(tmp_path)
    assert json.loads((tmp_path / "r.json").read_text())["frames"] == frames
    assert left_edge(Image.open(tmp_path / "s.png")) == 2 * (frames + 2)


def test_a_programs_model_takes_the_flags_and_its_failure_ends_the_run(run, tmp_path):
    loop = "app.scene.create_object().add_component(MLComponent({}, auto_run=True)); app.run()"
    (tmp_path / "own.py").write_text(PROGRAM.format(loop.format("doubler()")))
    assert "12 results in 12 frames, with the cpu backend" in run("own.py", "--backend", "cpu")
    (tmp_path / "own.py").write_text(PROGRAM.format(loop.format("'gone.onnx'")))
    assert "gone.onnx cannot be read" in run("own.py", "--report", "r.json", status=2)
    (tmp_path / "own.py").write_text(PROGRAM.format("1 / 0"))
    assert "own.py, line 22: ZeroDivisionError" in run("own.py", "--report", "r.json", status=2)
    (tmp_path / "own.py").write_text(PROGRAM.format("pass"))
    assert "own.py ran no frame" in run("own.py", "--report", "r.json")
    assert not (tmp_path / "r.json").exists()


def test_a_program_reloads_its_code_and_constants_but_is_not_started_again(run, tmp_path):
    edits = ".replace('old', 'new').replace('red', 'lime').replace('    main()', '    main(); main()')"
    loop = f"me = Path(__file__); me.write_text(me.read_text(){edits}); app.run(); print(WORD)"
    (tmp_path / "own.py").write_text(PROGRAM.format(loop))
    text = run("own.py", "--screenshot", "s.png")
    assert (text.count("opening"), text.split()[-1]) == (1, "new")
    assert Image.open(tmp_path / "s.png").getpixel((16, 8)) == (0, 255, 0)


def test_the_manuals_script_and_scene_file_run(run, tmp_path):
    page = (ROOT / "docs/scripts.md").read_text(encoding="utf-8")
    for name, language in ("spin.py", "python"), ("scene.toml", "toml"):
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    run("spin.py", "--set", "Spin.speed=90", "--screenshot", "cube.png")
    red, _, blue = Image.open(tmp_path / "cube.png").getpixel((32, 8))
    assert red > 2 * blue > 0
    assert int(run("scene.toml", "--budget-ms", "1000").split()[0]) >= 10


def test_closing_the_window_still_writes_everything(game, tmp_path, display):
    with started(game, tmp_path, display, "--set", "Slide.quits=True") as process:
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    check_outputs(tmp_path)


def test_a_cut_video_does_not_end_the_run(run, tmp_path, caplog):
    path = write(tmp_path / "v.mp4", numbered(2), muxer={"movflags": "faststart"}, max_b_frames=0)
    path.write_bytes(path.read_bytes()[:-9])
    (tmp_path / "cut.toml").write_text('version = 1\n[objects.film.VideoSource]\npath = "v.mp4"\nloop = false')
    assert "12 frames" in run("cut.toml")
    assert caplog.text.count("v.mp4 is cut short") == 1
