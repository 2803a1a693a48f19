"""Running an edited module again, so that its objects keep their state and take the new code."""

import __future__

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from types import FunctionType, GetSetDescriptorType, ModuleType

DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def run_changes(module: ModuleType, tree: ast.Module, done: set[str]) -> None:
    """Run every import and definition, and any other statement that is new or reads a name that has changed.

    `done` is the statements that have run, and is kept up to date. So `score = 0` does not reset the score.
    """
    names, path = vars(module), str(module.__file__)
    flags = compile(tree, path, "exec", dont_inherit=True).co_flags & __future__.annotations.compiler_flag
    changed: set[str] = set()
    done &= statements_in(tree)
    earlier = set(done)
    for statement in tree.body:
        text, before = ast.dump(statement), dict(names)
        is_same = _is_same(statement, earlier, changed)
        if is_same and not isinstance(statement, (*DEFINITIONS, ast.Import, ast.ImportFrom)):
            continue
        done.discard(text)
        exec(compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True), names)
        done |= statements_in(ast.Module([statement], []))
        if isinstance(statement, DEFINITIONS) and statement.name in before:
            old, new = before[statement.name], names[statement.name]
            if isinstance(old, type) and isinstance(new, type) and _can_change(old) and _can_change(new):
                renewed = set(changed)  # A class's assignments may read each other.
                for name, assignment in _assignments(statement):
                    if name in vars(old) and _is_same(assignment, earlier, renewed, statement.name):
                        setattr(new, name, vars(old)[name])
                    else:
                        renewed.add(name)
            is_kept = is_same and isinstance(old, type) and not _can_change(old)
            names[statement.name] = old if is_kept else _renewed(old, new)
        changed |= {name for name, value in names.items() if name not in before or before[name] is not value}


def statements_in(tree: ast.Module) -> set[str]:
    """Those at the top level, and the assignments in its classes."""
    classes = [each for each in tree.body if isinstance(each, ast.ClassDef)]
    inner = {each.name + ast.dump(assignment) for each in classes for _, assignment in _assignments(each)}
    return inner | set(map(ast.dump, tree.body))


def _is_same(statement: ast.stmt, earlier: set[str], changed: set[str], owner: str = "") -> bool:
    reads = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    return owner + ast.dump(statement) in earlier and not reads & changed


def _assignments(definition: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    for each in definition.body if isinstance(definition, ast.ClassDef) else ():
        if isinstance(each, ast.Assign | ast.AnnAssign) and each.value is not None:
            targets = each.targets if isinstance(each, ast.Assign) else [each.target]
            yield from ((target.id, each) for target in targets if isinstance(target, ast.Name))


def _renewed(old: object, new: object) -> object:
    """The old class or function with the new one's contents, so that instances and callbacks follow. Else the new."""
    if type(old) is not type(new) or _origin(old) != _origin(new):
        return new
    if isinstance(old, FunctionType) and isinstance(new, FunctionType):
        # Anything else that a function has closed over, such as the one that it decorates, would stay old.
        if old.__code__.co_freevars == new.__code__.co_freevars in ((), ("__class__",)):
            for part in ("__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__doc__"):
                setattr(old, part, getattr(new, part))
            return old
    elif isinstance(old, type) and isinstance(new, type) and _can_change(old) and _can_change(new):
        if old.__bases__ != new.__bases__:
            try:
                old.__bases__ = new.__bases__
            except TypeError:
                return new
        for name in vars(old).keys() - vars(new).keys() - {"__dict__", "__weakref__"}:
            delattr(old, name)
        for name, member in vars(new).items():
            if not isinstance(member, GetSetDescriptorType):
                _aim_super(member, old)
                setattr(old, name, _renewed(vars(old).get(name), member))
        return old
    return new


def _origin(thing: object) -> tuple[object, object]:
    return getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)


def _can_change(kind: type) -> bool:
    return not issubclass(kind, Enum) and "__slots__" not in vars(kind)


def _aim_super(member: object, owner: type) -> None:
    """A method finds its class, for `super()`, in a cell."""
    for part in (member.fget, member.fset) if isinstance(member, property) else (member,):
        function = inspect.unwrap(part) if isinstance(part, FunctionType | classmethod | staticmethod) else None  # type: ignore[arg-type]
        if isinstance(function, FunctionType) and function.__qualname__.startswith(f"{owner.__qualname__}."):
            with suppress(ValueError):
                index = function.__code__.co_freevars.index("__class__")
                (function.__closure__ or ())[index].cell_contents = owner
