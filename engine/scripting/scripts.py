"""Loading a user's script, and loading it again when it is saved."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from framefit.engine.app import App
from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import state_of
from framefit.engine.core.script_errors import user_frames
from framefit.engine.core.watching import FileWatch, read_text
from framefit.engine.scripting.patching import run_changes, statements_in
from framefit.inference import FramefitError, InputError


class ModuleFile:
    """A module's file, and which of its statements have run."""

    def __init__(self, module: ModuleType, has_run: bool) -> None:
        self.module, self.path = module, Path(str(module.__file__))
        self.watch = FileWatch(self.path)
        self._done = statements_in(self._runnable()) if has_run else set()

    def run(self) -> None:
        with blaming(self.path):
            run_changes(self.module, self._runnable(), self._done)

    def _runnable(self) -> ast.Module:
        tree = parse(self.path)
        for statement in tree.body:
            calls = [each.context_expr for each in statement.items] if isinstance(statement, ast.With) else []
            if any(map(opens_app, [*calls, getattr(statement, "value", None)])):
                raise InputError(
                    f"{self.path}, line {statement.lineno}: this opens an App, and there is one already. "
                    "Put that under: if __name__ == '__main__'"
                )
        return tree


class Reloader(Component):
    """Watches scripts, and the modules beside them that they import."""

    def awake(self) -> None:
        self._files: dict[Path, ModuleFile] = {}
        self._folders: set[Path] = set()
        self._modules_seen = 0
        self._imported_before = set(sys.modules)

    def on_destroy(self) -> None:
        """The next app reads the files afresh."""
        for script in self._files.values():
            if script.module.__name__ not in self._imported_before:
                sys.modules.pop(script.module.__name__, None)

    def load(self, path: Path) -> ModuleType:
        path = path.absolute()
        self._folders.add(path.parent)
        import_from(path.parent)
        self._find_imports()
        if path not in self._files:
            module = ModuleType(_free_name(path))
            module.__file__, sys.modules[module.__name__] = str(path), module
            self.watch(script := ModuleFile(module, has_run=False))
            script.run()
            self._find_imports()
        return self._files[path].module

    def watch(self, script: ModuleFile) -> None:
        self._folders.add(script.path.parent)
        self._files[script.path] = script

    def update(self) -> None:
        if len(sys.modules) != self._modules_seen:
            self._find_imports()
        saved = [script for script in self._files.values() if script.watch.was_saved(self.time.unscaled_delta)]
        if saved and all([self._reload(script) for script in saved]):  # noqa: C419  Each must be tried.
            for other in reversed(list(self._files.values())):  # It may have imported a value that has changed.
                if other not in saved:
                    self._reload(other)
            state_of(self).lifecycle.reloaded()

    def _reload(self, script: ModuleFile) -> bool:
        try:
            script.run()
        except FramefitError as error:
            cause = error.__cause__ or error
            if isinstance(cause, SyntaxError):
                cause.__traceback__ = None  # It is all our own calls.
            state_of(self).loop.errors.show(script.path, cause, "It did not reload")
            return False
        state_of(self).loop.errors.clear(script.path)
        return True

    def _find_imports(self) -> None:
        """A module counts if its name leads to it from a script's folder, which leaves out a .venv there."""
        self._modules_seen = len(sys.modules)
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            for folder in self._folders:
                if isinstance(file, str) and file.startswith(str(folder)) and Path(file) not in self._files:
                    place = folder.joinpath(*name.split("."))
                    if file in (f"{place}.py", str(place / "__init__.py")):
                        self._files[Path(file)] = ModuleFile(module, has_run=True)


def load_module(app: App, path: Path) -> ModuleType:
    """Run a script's top level, and from then on reload it when it is saved."""
    return reloader_of(app).load(path)


def reloader_of(app: App) -> Reloader:
    return app.scene.find_component(Reloader) or app.scene.create_object("scripts").add_component(Reloader())


def load_script(app: App, path: Path) -> None:
    """Call a script's `setup(app)`. With none, put each component that it defines on an object of its own."""
    module = load_module(app, path)
    kinds = [kind for kind in components_in(module).values() if kind.__module__ == module.__name__]
    with blaming(path):
        if hasattr(module, "setup"):
            module.setup(app)
        elif not kinds:
            raise InputError(f"{path} has nothing to run. Give it a def setup(app), a Component or an App.")
        else:
            for kind in kinds:
                if not any(kind in other.__mro__[1:] for other in kinds):
                    app.scene.create_object(kind.__name__).add_component(kind())


def components_in(module: ModuleType) -> dict[str, type[Component]]:
    kinds = {name: each for name, each in vars(module).items() if isinstance(each, type) and name[0] != "_"}
    return {name: kind for name, kind in kinds.items() if issubclass(kind, Component) and kind is not Component}


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Turn an exception into a short message, with the last line of the user's own code that it passed through."""
    try:
        yield
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise InputError(f"{error.filename or subject}{line}: {error.msg}") from error
    except Exception as error:
        frames = list(user_frames(error))
        if isinstance(error, FramefitError) and not frames:
            raise
        place = f"{frames[-1][0].f_code.co_filename}, line {frames[-1][1]}" if frames else subject
        kind = "" if isinstance(error, FramefitError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error


def parse(path: Path) -> ast.Module:
    return ast.parse(read_text(path), str(path))


def opens_app(node: ast.AST | None) -> bool:
    """Whether it calls `App`, or derives a class from it."""
    named = [node.func] if isinstance(node, ast.Call) else node.bases if isinstance(node, ast.ClassDef) else []
    return any(ast.unparse(each).rpartition(".")[2] == "App" for each in named)


def import_from(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _free_name(path: Path) -> str:
    """The file's own, by which its neighbours would import it, unless that is another module's."""
    name = path.stem
    if name.isidentifier() and name not in sys.modules:
        importlib.invalidate_caches()
        if (found := importlib.util.find_spec(name)) and found.origin == str(path):
            return name
    return f"{name.replace('.', '_')} at {len(sys.modules)}"
