"""What the hooks for PyInstaller collect. `.ci/run` builds a real program with them."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

from framefit.cli import freezing
from framefit.inference.devices.opengl import helpers

HOOKS = Path(freezing.hook_folders()[0])


def test_the_library_comes_with_what_it_imports_by_name_and_opens_by_path():
    hook = runpy.run_path(str(HOOKS / "hook-framefit.inference.py"))
    imported = {name for name in sys.modules if name.startswith(("framefit.inference", "framefit.shaders"))}
    assert len(imported) > 100 and imported <= set(hook["hiddenimports"])
    files = {f"{folder}/{Path(file).name}" for file, folder in hook["datas"]}
    assert {"framefit/shaders/include/kernel.glsl", "framefit/inference/devices/opengl/rehearsal.py"} <= files
    assert not any(name.endswith(".pyc") for name in files)
    assert freezing.modules_in("assets") == ["framefit.assets"]


def test_a_folder_of_assets_beside_the_script_is_taken(tmp_path):
    assert freezing.assets_beside([tmp_path / "game.py"]) == []
    (tmp_path / "assets").mkdir()
    assert freezing.assets_beside([tmp_path / "game.py"]) == [(str(tmp_path / "assets"), "assets")]


def test_a_frozen_program_serves_as_a_helper_and_its_script_does_not_run(tmp_path, monkeypatch):
    (tmp_path / "framefit").symlink_to(freezing.PACKAGE)
    hook = (HOOKS / "rthooks/serve_as_helper.py").read_text(encoding="utf-8")
    program = tmp_path / "game"
    program.write_text(
        f"#!{sys.executable}\nimport sys\nsys._MEIPASS = {str(tmp_path)!r}\n{hook}\nprint(sys.framefit_helper_flag)"
    )
    program.chmod(0o755)
    flag = subprocess.run([program], capture_output=True, text=True, check=True, env=os.environ).stdout.strip()
    for name, value in ("frozen", True), ("executable", str(program)), ("framefit_helper_flag", flag):
        monkeypatch.setattr(sys, name, value, raising=False)
    assert helpers.ProcessHelper.can_start()
    helper = helpers.ProcessHelper("", False)
    try:
        assert helper.bytecode_of("include/grid").startswith(b"j2")
    finally:
        helper.close()
