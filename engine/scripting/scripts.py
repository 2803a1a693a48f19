"""Loading a user's script, and loading it again when it is saved."""

import ast
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from framefit.engine.app import App
from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import state_of
from framefit.engine.core.scene import SceneObject
from framefit.engine.core.script_errors import user_frames
from framefit.engine.core.watching import FileWatch, read_text
from framefit.engine.scripting.rerunning import Rerunner
from framefit.engine.scripting.staleness import IMPORTS, binds, imported
from framefit.inference import FramefitError, InputError


class ModuleFile:
    """A module's file, and which of its statements have run."""

    def __init__(self, module: ModuleType, has_run: bool) -> None:
        self.module, self.path = module, Path(str(module.__file__))
        self.watch = FileWatch(self.path)
        self._tree = parse(self.path) if has_run else ast.Module([], [])
        self._rerunner = Rerunner(module, self._runnable(self._tree))
        self.is_readable = True
        self.has_failed = False
        self.missed: set[str] = set()  # These changed in other modules while it did not compile.

    def read(self) -> None:
        """An empty file counts as one that is being saved, and changes nothing."""
        self.is_readable = False
        with blaming(self.path):
            if (tree := parse(self.path)).body:
                compile(self._runnable(tree), self.path, "exec", dont_inherit=True)
                self._tree = tree
        self.is_readable = True

    def run(self, changed: set[str]) -> None:
        """`changed` is the full names of what has changed in other modules, and gains this one's."""
        self.has_failed = True
        with blaming(self.path):
            bound = {name for statement in self._tree.body for name in binds(statement)}
            own = self._rerunner.run(self._runnable(self._tree), changed | self.missed, bound)
        self.has_failed, self.missed = False, set()
        changed |= {f"{self.module.__name__}.{name}" for name in own}

    def imports(self, other: "ModuleFile") -> bool:
        statements = [each for each in ast.walk(self._tree) if isinstance(each, IMPORTS)]
        sources = [source for each in statements for _, source in imported(each, self.module.__package__ or "")]
        sources += [alias.name for each in statements if isinstance(each, ast.Import) for alias in each.names]
        return any(f"{source}.".startswith(f"{other.module.__name__}.") for source in sources)

    def _runnable(self, tree: ast.Module) -> ast.Module:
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
        self.after_reload: list[Callable[[], None]] = []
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
            script.read()
            script.run(set())
            self._find_imports()
        return self._files[path].module

    def watch(self, script: ModuleFile) -> None:
        self._folders.add(script.path.parent)
        self._files[script.path] = script

    def update(self) -> None:
        if len(sys.modules) != self._modules_seen:
            self._find_imports()
        saved = [script for script in self._files.values() if script.watch.was_saved(self.time.unscaled_delta)]
        if not saved or not any([self._attempt(script, script.read) for script in saved]):  # noqa: C419  Each is tried.
            return
        importlib.invalidate_caches()  # It may import a file that is new.
        changed: set[str] = set()
        for script in self._in_import_order():  # Any of them may have imported a value that has changed.
            if script.is_readable:
                self._attempt(script, script.run, changed)
            else:
                script.missed |= changed
        if not any(script.has_failed for script in saved):
            state_of(self).lifecycle.reloaded()
            for callback in self.after_reload:
                callback()

    def _in_import_order(self) -> list[ModuleFile]:
        ordered: list[ModuleFile] = []
        waiting = list(self._files.values())

        def visit(script: ModuleFile) -> None:
            waiting.remove(script)
            while (needed := next(filter(script.imports, waiting), None)) is not None:
                visit(needed)
            ordered.append(script)

        while waiting:
            visit(waiting[0])
        return ordered

    def _attempt(self, script: ModuleFile, step: Callable[..., None], *arguments: object) -> bool:
        try:
            step(*arguments)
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
    placed: dict[str, SceneObject] = {}
    absent: set[str] = set()

    def place() -> None:
        """An object whose class has gone is only disabled, since the file may be half saved."""
        kinds = [kind for kind in components_in(module).values() if kind.__module__ == module.__name__]
        leaves = {kind.__name__: kind for kind in kinds if not any(kind in other.__mro__[1:] for other in kinds)}
        for name, thing in placed.items():
            if (name in leaves) == (name in absent):
                thing.enabled = name in leaves
                absent.symmetric_difference_update({name})
        for name, kind in leaves.items():
            if name not in placed:
                component = kind()
                placed[name] = app.scene.create_object(name)
                placed[name].add_component(component)

    def place_again() -> None:
        errors = state_of(reloader_of(app)).loop.errors
        try:
            place()
        except Exception as error:
            errors.show(path.absolute(), error, "It did not reload")

    with blaming(path):
        if hasattr(module, "setup"):
            module.setup(app)
            return
        place()
    if not placed:
        raise InputError(f"{path} has nothing to run. Give it a def setup(app), a Component or an App.")
    reloader_of(app).after_reload.append(place_again)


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
