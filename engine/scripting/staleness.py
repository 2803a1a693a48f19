"""Working out, from a module's text alone, which of its statements an edit has outdated.

A name may have dots in it: `Spin.speed` is a class's member, and `tuning.SPEED` is another module's.
"""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (ast.ClassDef, *FUNCTIONS)
IMPORTS = (ast.Import, ast.ImportFrom)

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_TABLES = ("Enum", "Flag", "NamedTuple")  # The assignments in these classes are not plain attributes.


@dataclass(eq=False)
class Part:
    """A top-level statement, a member of a class, or one name of an import."""

    text: str
    reads: set[str]
    binds: set[str]
    alters: set[str] = field(default_factory=set)  # It changes these in place, as `table[key] = value` does.

    @property
    def writes(self) -> set[str]:
        return self.binds | self.alters


Parts = dict[ast.stmt, list[Part]]  # A statement's own part comes first.
Recipes = dict[str, list[Part]]  # For each name, the parts that make its value, in order.


def parts_of(tree: ast.Module, package: str) -> Parts:
    functions = {each.name: each for each in tree.body if isinstance(each, FUNCTIONS)}
    parts: Parts = {}
    for statement in tree.body:
        if isinstance(statement, IMPORTS):
            parts[statement] = [Part(source, {source}, {name}) for name, source in imported(statement, package)]
        elif isinstance(statement, ast.ClassDef):
            parts[statement] = list(_class_parts(statement))
        else:
            parts[statement] = [Part(ast.dump(statement), _reads(statement), binds(statement), _alters(statement))]
        for decorator in getattr(statement, "decorator_list", ()):  # It may enter what it is given in a table.
            root = _dotted(decorator).partition(".")[0]
            parts[statement][0].alters |= _alters(functions[root], deep=True) if root in functions else {root}
    variables = {name for each in tree.body if not isinstance(each, DEFINITIONS + IMPORTS) for name in binds(each)}
    for each in parts.values():
        each[0].alters &= variables
    return parts


def recipes_of(parts: Parts) -> Recipes:
    recipes: Recipes = {}
    for part in (part for each in parts.values() for part in each):
        for name in part.writes:
            recipes.setdefault(name, []).append(part)
    return recipes


def outdated(recipes: Recipes, changed: set[str]) -> set[str]:
    """The names that have changed, and all that are made from them or together with them."""
    changed, count = set(changed), -1
    parts = {part for recipe in recipes.values() for part in recipe}
    while count != len(changed):
        count = len(changed)
        for part in parts:
            if part.reads & changed or part.writes & changed:
                changed |= part.writes
    return changed


def through_imports(tree: ast.Module, package: str, changed: set[str]) -> set[str]:
    """What has changed in other modules, under the names that this one has for it."""
    found = set()
    for statement in (each for each in ast.walk(tree) if isinstance(each, IMPORTS)):
        for name, source in imported(statement, package):
            here, there = ("", source[:-1]) if name == "*" else (f"{name}.", f"{source}.")
            found |= {(here + f"{each}.".removeprefix(there))[:-1] for each in changed if f"{each}.".startswith(there)}
    return found


def imported(statement: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, str]]:
    """Each name that it binds, with the full name of what that is."""
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            root = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (root, root)
        else:
            above = package.rsplit(".", statement.level - 1)[0] if statement.level else ""
            yield alias.asname or alias.name, ".".join(filter(None, (above, statement.module, alias.name)))


def binds(statement: ast.stmt) -> set[str]:
    names = set()
    for node in _in_scope(statement):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, IMPORTS):
            names |= {name for name, _ in imported(node, "")}
    return set() if isinstance(statement, ast.AnnAssign) and statement.value is None else names


def _class_parts(definition: ast.ClassDef) -> Iterator[Part]:
    """The class itself counts as changed only if making an instance has, so editing a method resets none."""
    owner = definition.name
    head: list[ast.AST] = [*definition.decorator_list, *definition.bases, *definition.keywords]
    is_table = any(_dotted(base).endswith(_TABLES) for base in definition.bases)
    for each in definition.body:
        if is_table or (each.name in _CONSTRUCTORS if isinstance(each, FUNCTIONS) else definition.decorator_list):
            head.append(each)
    reads = {name for each in head for name in _reads(each, owner)}
    yield Part(f"class {owner} {[ast.dump(each) for each in head]}", reads, {owner})
    for each in definition.body:
        reads = _reads(each, owner)
        if not isinstance(each, FUNCTIONS):  # A class's assignments may read each other.
            reads |= {f"{owner}.{name}" for name in reads}
        yield Part(owner + ast.dump(each), reads, {f"{owner}.{name}" for name in binds(each)})


def _reads(tree: ast.AST, owner: str = "") -> set[str]:
    nodes = list(ast.walk(tree))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    if isinstance(tree, FUNCTIONS):
        own |= {name for each in tree.body for name in binds(each)}
        own -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        own -= {name for each in (*tree.args.defaults, *tree.args.kw_defaults) if each for name in _reads(each)}
        own -= {name for node in nodes if isinstance(node, IMPORTS) for name, _ in imported(node, "")}
    found = set()
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            root, dot, rest = _dotted(node).partition(".")
            if owner and dot and root in ("self", "cls"):
                found.add(f"{owner}.{rest}")
            elif root not in own:
                found.add(root + dot + rest)
    return found


def _alters(statement: ast.stmt, deep: bool = False) -> set[str]:
    altered: list[ast.expr] = []
    for node in ast.walk(statement) if deep else _in_scope(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            altered.append(node)
        elif isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Attribute):
            altered.append(node.value)
    return {_dotted(node).partition(".")[0] for node in altered}


def assigns_to(statement: ast.stmt, owners: Iterable[str]) -> bool:
    """Whether it is like `Spin.speed = 2`, for one of these names."""
    targets = statement.targets if isinstance(statement, ast.Assign) else ()
    return any(isinstance(each, ast.Attribute) and _dotted(each.value) in owners for each in targets)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def _dotted(node: ast.AST) -> str:
    """`a.b` for `a().b` or `a[0].b`."""
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call | ast.Subscript):
        return _dotted(node.func if isinstance(node, ast.Call) else node.value)
    return node.id if isinstance(node, ast.Name) else ""
