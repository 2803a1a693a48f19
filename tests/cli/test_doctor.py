import os
from pathlib import Path

import pytest

from framefit.cli import diagnosis
from support import no_display, run_python

GOOD = {"renderer": "Card", "kind": "hardware", "version": 460, "has_compute": True, "limits": "some", "error": 0.0}
GOOD |= {"driver": "4.6", "outputs": 1, "microphones": 1}


def doctor(environment, status=0):
    return run_python("-m", "framefit.cli", "doctor", env=environment, status=status).stdout


def test_a_healthy_machine(display):
    text = doctor(display)
    for expected in (
        "pygame opens",
        "glfw opens",
        "headless opens",
        "storage bindings",
        "gpu, which agrees",
        "Sound     dummy, with 1 output and 1 microphone\nSettings",
        "No problems",
    ):
        assert expected in text


def test_the_full_report_has_its_measurements_and_nothing_personal(tmp_path):
    home = tmp_path / "Ada Lovelace"
    environment = no_display() | {"HOME": str(home), "SDL_VIDEODRIVER": f"{home}/drivers/x"}
    environment["MESA_SHADER_CACHE_DIR"] = os.environ.get("MESA_SHADER_CACHE_DIR", str(Path.home() / ".cache"))
    text = run_python("-m", "framefit.cli", "doctor", "--full", env=environment).stdout
    assert text.count("agree with NumPy") == 4
    for expected in "Meter     ", "because", "at p95", "GFLOP/s", "array to array", "SDL_VIDEODRIVER=<path>":
        assert expected in text
    assert "Lovelace" not in text and "drivers/x" not in text


def test_a_machine_with_no_sound_gets_a_note_with_the_cause():
    text = doctor(no_display() | {"SDL_AUDIODRIVER": "absent"})
    for expected in "Sound     does not start", "'absent'", "in silence", "SDL_AUDIODRIVER=absent", "No problems":
        assert expected in text


@pytest.mark.parametrize(("missing", "advice"), [("outputs", "Programs run in"), ("microphones", "A MicrophoneSource")])
def test_a_missing_sound_device_gets_its_own_note(missing, advice, monkeypatch):
    monkeypatch.setattr(diagnosis, "_probe", lambda subject: GOOD | {missing: 0})
    (sound,) = (each for each in diagnosis.examine() if each.subject == "Sound")
    assert f"0 {missing}" in sound.text and sound.advice.startswith(advice) and sound.advice.count(".") == 1


def test_a_device_that_fails_its_self_test_is_a_problem(monkeypatch):
    monkeypatch.setattr(diagnosis, "_probe", lambda window: GOOD | {"refusal": "Card failed its self-test."})
    assert [each.advice for each in diagnosis.examine() if each.is_problem] == ["Card failed its self-test."]


def test_old_gl_means_the_cpu_and_the_override_is_named():
    text = doctor(no_display() | {"MESA_GL_VERSION_OVERRIDE": "4.1", "LIBGL_ALWAYS_SOFTWARE": "1"})
    for expected in "Backend   cpu", "needs OpenGL 4.3", "MESA_GL_VERSION_OVERRIDE=4.1", "Display   none":
        assert expected in text


def test_no_driver_and_two_pygames_are_problems_with_cures(tmp_path):
    for name in "pygame", "pygame_ce":
        (tmp_path / f"{name}-2.6.1.dist-info").mkdir()
        (tmp_path / f"{name}-2.6.1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 2.6.1\n")
    environment = no_display() | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    done = run_python("-m", "framefit.cli", "doctor", env=environment, cwd=tmp_path, status=1)
    for expected in "libgl1-mesa-dri", "pip uninstall pygame pygame-ce", "2 problems":
        assert expected in done.stdout


@pytest.mark.parametrize(("error", "problems"), [(1e-6, 0), (0.3, 1), (float("nan"), 1)])
def test_a_gpu_that_computes_wrongly_is_a_problem(error, problems, monkeypatch):
    monkeypatch.setattr(diagnosis, "_probe", lambda window: GOOD | {"error": error})
    assert sum(each.is_problem for each in diagnosis.examine() if each.subject == "Backend") == problems


def test_a_driver_that_crashes_is_reported(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(139)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    windows = [each for each in diagnosis.examine() if each.subject == "Window"]
    assert windows
    assert all(each.is_problem and "crashed, with status 139" in each.advice for each in windows)
