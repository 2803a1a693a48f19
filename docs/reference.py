"""Build the API reference from the docstrings, with pdoc. `python3 run.py reference [FOLDER]` runs this."""

import ast
import inspect
import re
import sys
import textwrap
import warnings
from pathlib import Path

from pdoc import doc, doc_ast, render

from framefit.engine import App, Component
from framefit.engine.core.clock import Time
from framefit.engine.core.input import Input
from framefit.engine.core.lifecycle import Hooks
from framefit.engine.overlay.overlay import Overlay
from framefit.engine.profiling.profiler import FrameRecord, Profiler
from framefit.engine.rendering.draw import Draw

MODULES = ("framefit.engine", "framefit.inference", "framefit.inference.functional")
# These are not exported, but scripts reach them through the app.
PARTS_OF_THE_APP = (Draw, FrameRecord, Input, Overlay, Profiler, Time)
# Only framefit makes these, so their constructors are left out.
MADE_FOR_THE_USER = {"FunctionalTensor", "Metadata", "Model", "Readback", "Run", "Scene", "SceneObject", "Transform"}
MADE_FOR_THE_USER |= {"Face", "HeadPose", "Hit", *(part.__name__ for part in PARTS_OF_THE_APP)}


def public_api() -> dict[str, doc.Module]:
    """Give pdoc's view of each module, cut down to what a user can rely on."""
    modules = {name: doc.Module.from_name(name) for name in MODULES}
    engine = modules["framefit.engine"]
    for part in PARTS_OF_THE_APP:
        engine.members[part.__name__] = doc.Class(engine.modulename, part.__name__, part, _origin(part))
    engine.members = dict(sorted(engine.members.items()))

    entries = [each for module in modules.values() for each in module.members.values()]
    classes = {each.obj: each for each in entries if isinstance(each, doc.Class)}
    for each in classes.values():
        _hide_inner_bases(each, classes)
        entries += each.own_members
        for field in (member for member in each.own_members if isinstance(member, doc.Variable)):
            _tidy_field(field, each.obj)
    engine.get("Component.app").annotation = App
    engine.get("Clock.now").signature = inspect.Signature(return_annotation=float)  # A built-in has none to read.
    with warnings.catch_warnings():
        # A dataclass's constructor has the annotations of its bases, whose names its own module need not import.
        warnings.filterwarnings("ignore", "Error parsing type annotation .*__init__")
        for each in entries:
            if isinstance(each, doc.Function):
                _tidy_function(each)
    return modules


def _origin(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _hide_inner_bases(entry: doc.Class, classes: dict[type, doc.Class]) -> None:
    """pdoc leaves out what a class inherits from one that has no page, so those members are shown as its own."""
    ancestors = entry.obj.__mro__[1:]
    public = next((each for each in ancestors if each in classes), object)
    own = {_origin(each) for each in entry.obj.__mro__ if each.__module__.startswith("framefit")}
    own -= {_origin(each) for each in public.__mro__}
    # `Component` describes these once for all its subclasses.
    repeated = {*vars(Hooks), "execution_order"} if issubclass(public, Component) else ()
    special = () if entry.name in MADE_FOR_THE_USER else ("__init__", "__call__")
    entry.own_members = [
        each
        for each in entry.members.values()
        if (each.taken_from[0], each.taken_from[1].rpartition(".")[0]) in own
        and (not each.name.startswith("_") or each.name in special)
        and each.name not in repeated
    ]
    entry.members, entry.inherited_members = {each.name: each for each in entry.own_members}, {}
    foreign = [base for base in entry.bases if not base[0].startswith(("framefit", "typing"))]
    entry.bases = [(classes[public].modulename, public.__name__, public.__name__)] if public in classes else []
    entry.bases += foreign


class _AsWritten(str):
    __repr__ = str.__str__


def _shorter(resolved: object, written: str | None) -> object:
    """An alias such as `ArrayLike` or `TextureLike` takes lines when it is spelt out, so it keeps its name."""
    text = inspect.formatannotation(resolved)
    if isinstance(resolved, str) or re.search(r"numpy|HasTexture", text):
        return _AsWritten(written or text.strip("'"))
    return resolved


def _tidy_function(entry: doc.Function) -> None:
    entry.decorators = [each for each in entry.decorators if each in ("@classmethod", "@staticmethod")]
    written = {}
    if entry.source:
        source = ast.parse(textwrap.dedent(entry.source)).body[0]
        nodes = {each.arg: each.annotation for each in ast.walk(source.args) if isinstance(each, ast.arg)}
        written = {name: ast.unparse(node) for name, node in (nodes | {"return": source.returns}).items() if node}
    signature = entry.signature
    entry.signature = signature.replace(
        parameters=[
            each.replace(annotation=_shorter(each.annotation, written.get(name)))
            for name, each in signature.parameters.items()
        ],
        return_annotation=_shorter(signature.return_annotation, written.get("return")),
    )


def _tidy_field(entry: doc.Variable, owner: type) -> None:
    written = (doc_ast.walk_tree(cls).annotations.get(entry.name) for cls in owner.__mro__)
    entry.annotation = _shorter(entry.annotation, next((each for each in written if isinstance(each, str)), None))


def build(modules: dict[str, doc.Module], folder: Path) -> Path:
    """Write the pages, and return the first."""
    render.configure(docformat="markdown", show_source=False)
    pages = {f"{name.replace('.', '/')}.html": render.html_module(each, modules) for name, each in modules.items()}
    pages |= {"index.html": render.html_index(modules), "search.js": render.search_index(modules)}
    for name, text in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "index.html"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "build/reference"
    print("Open", build(public_api(), folder))
