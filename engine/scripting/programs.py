"""Scripts that open an app of their own, and so run as `python` would run them."""

import ast
import runpy
import sys
from pathlib import Path

from framefit.engine.app import App
from framefit.engine.scripting.scripts import ModuleFile, blaming, import_from, opens_app, parse, reloader_of
from framefit.engine.scripting.staleness import DEFINITIONS


class _ProgramFile(ModuleFile):
    """It is still running when it reloads, so nothing that could start it again may run."""

    def _runnable(self, tree: ast.Module) -> ast.Module:
        return ast.Module([each for each in tree.body if _only_declares(each)], [])


def is_program(path: Path) -> bool:
    with blaming(path):
        return any(map(opens_app, ast.walk(parse(path))))


def run_program(path: Path) -> None:
    import_from(path.parent)
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with blaming(path):
            runpy.run_path(str(path), run_name="__main__")
    finally:
        sys.argv = arguments


def watch_program(app: App) -> None:
    """From inside `run_program`: reload it when it is saved."""
    reloader_of(app).watch(_ProgramFile(sys.modules["__main__"], has_run=True))


def _only_declares(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, (*DEFINITIONS, ast.Import, ast.ImportFrom))
