"""Running an edited module again, so that it is as a fresh start would make it, but keeps its state."""

import __future__

import ast
from enum import EnumType
from types import FunctionType, ModuleType

from framefit.engine.scripting.patching import renewed
from framefit.engine.scripting.staleness import (
    DEFINITIONS,
    IMPORTS,
    Part,
    Recipes,
    assigns_to,
    binds,
    outdated,
    parts_of,
    recipes_of,
    through_imports,
)


class Rerunner:
    """A name keeps its value until the statements that make it change, or something that they read does."""

    def __init__(self, module: ModuleType, has_run: ast.Module | None) -> None:
        self._names, self._path, self._package = vars(module), str(module.__file__), module.__package__ or ""
        parts = parts_of(has_run or ast.Module([], []), self._package)
        self._recipes: Recipes = recipes_of(parts)
        self._done = {each[0].text for each in parts.values()}
        self._owed: set[str] = set()  # These were outdated in a run that failed.
        # A file may be read when it is half saved. So what it lacks is set aside, in case it comes back unchanged.
        self._set_aside: dict[str, object] = {}

    def run(self, tree: ast.Module, elsewhere: set[str], also_bound: set[str]) -> set[str]:
        """It takes and returns names that have changed. `also_bound` are made by statements left out of `tree`."""
        parts = parts_of(tree, self._package)
        recipes = recipes_of(parts)
        edited = {name for name, recipe in recipes.items() if _texts(recipe) != _texts(self._recipes.get(name, []))}
        removed = self._recipes.keys() - recipes.keys() - also_bound
        just_removed = removed - self._set_aside.keys()
        self._recipes |= recipes
        changed = outdated(self._recipes, edited | self._owed | through_imports(tree, self._package, elsewhere))
        for name in removed:
            self._put_aside(name)
            if name in changed:
                del self._recipes[name]
                self._set_aside.pop(name, None)
        for name in recipes.keys() & self._set_aside.keys():
            if "." not in name:
                self._names[name] = self._set_aside.pop(name)

        self._owed = set(changed)
        flags = compile(tree, self._path, "exec", dont_inherit=True).co_flags & __future__.annotations.compiler_flag
        classes = {each.name for each in tree.body if isinstance(each, ast.ClassDef)}
        for statement, (part, *members) in parts.items():
            is_stale = bool((part.reads | part.writes) & changed) or not (part.writes or part.text in self._done)
            if isinstance(statement, DEFINITIONS):
                is_stale |= any(each.writes & changed for each in members)
                is_stale |= any(name.startswith(f"{statement.name}.") for name in just_removed)
                is_due = is_stale or not part.alters  # Even an unchanged one may have moved to another line.
                is_due &= is_stale or not isinstance(self._names.get(statement.name), EnumType)
            else:
                is_due = is_stale or isinstance(statement, IMPORTS) or assigns_to(statement, classes)
                is_due |= bool(part.reads & removed)  # It fails, as it would in a fresh start.
            if is_due:
                self._run_statement(statement, flags, members, changed, is_stale)
                self._done.add(part.text)
        self._owed, self._done = set(), {each[0].text for each in parts.values()}
        return changed | just_removed

    def _run_statement(
        self, statement: ast.stmt, flags: int, members: list[Part], changed: set[str], is_stale: bool
    ) -> None:
        names = self._names
        before = {name: names[name] for name in binds(statement) if name in names}
        exec(compile(ast.Module([statement], []), self._path, "exec", flags, dont_inherit=True), names)
        for name, old in before.items():
            if isinstance(statement, ast.ClassDef) and isinstance(old, type) and isinstance(names[name], type):
                kept = {each for part in members for each in part.binds} - changed
                values = {f"{name}.{key}": value for key, value in vars(old).items()}
                values |= {each: self._set_aside.pop(each) for each in kept & self._set_aside.keys()}
                state = {each.partition(".")[2]: values[each] for each in kept & values.keys()}
                names[name] = renewed(old, names[name], state)
            elif name in names and not isinstance(statement, IMPORTS) and _defines(statement, name):
                names[name] = renewed(old, names[name])
            if isinstance(statement, DEFINITIONS) and not is_stale and not isinstance(old, FunctionType):
                names[name] = old  # Such as a function with a cache, which cannot be renewed, and need not be.

    def _put_aside(self, name: str) -> None:
        owner, _, member = name.partition(".")
        if not member and name in self._names:
            self._set_aside[name] = self._names.pop(name)
        elif isinstance(kind := self._names.get(owner), type) and member in vars(kind):
            self._set_aside[name] = vars(kind)[member]


def _texts(recipe: list[Part]) -> list[str]:
    return [part.text for part in recipe]


def _defines(statement: ast.stmt, name: str) -> bool:
    """By `def` or `class`, perhaps under an `if`. A name that is only assigned a function must not alter the last."""
    return any(isinstance(node, DEFINITIONS) and node.name == name for node in ast.walk(statement))
