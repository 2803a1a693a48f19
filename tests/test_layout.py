"""The shape of the project."""

import ast

import pytest

from support import ROOT, run_python

# A folder imports only from those after it. The training scripts draw the demo's scene, so they come first.
ORDER = ["assets/training", "cli", "demos", "engine", "inference", "shaders", "assets"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def rank(path):
    return next(index for index, folder in enumerate(ORDER) if f"{path}/".startswith(f"{folder}/"))


@pytest.mark.parametrize("folder", ORDER[1:])
def test_imports_point_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for name in imports(path):
            assert not name.startswith("onnxruntime") or path == ROOT / "inference/devices/cpu/providers.py"
            if name.startswith("framefit."):
                assert rank(name.removeprefix("framefit.").replace(".", "/")) >= rank(
                    path.relative_to(ROOT).as_posix()
                ), (path, name)


def test_demos_use_only_the_public_api():
    for path in (ROOT / "demos").glob("*.py"):
        assert [
            name
            for name in imports(path)
            if name.startswith(("framefit.engine", "framefit.inference")) and name.count(".") > 2
        ] == []


def test_the_inference_library_stands_alone():
    script = "import sys, framefit.inference; print([*{'pygame', 'glfw', 'framefit.engine'} & set(sys.modules)])"
    assert run_python("-c", script).stdout.strip() == "[]"
