"""Giving a class or a function new contents, so that its instances, and callbacks to it, follow an edit."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum, EnumType
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__doc__")


def renewed(old: Any, new: Any, state: Mapping[str, object] = {}) -> Any:
    """The old one with the new one's contents, where Python allows that, and else the new one.

    `state` is the attributes of a class that keep their values.
    """
    if old is new or type(old) is not type(new) or _origin(old) != _origin(new):
        return new
    if isinstance(old, FunctionType):
        return _renewed_function(old, new)
    if isinstance(old, classmethod | staticmethod):
        return old if renewed(old.__func__, new.__func__) is old.__func__ else new
    if isinstance(old, EnumType):
        _adopt_members(old, new)
    elif isinstance(old, type) and all(vars(old).get(key) == vars(new).get(key) for key in ("__slots__", "_fields")):
        return _renewed_class(old, new, state)
    return new


def _renewed_function(old: FunctionType, new: FunctionType) -> FunctionType:
    if old.__code__.co_freevars != new.__code__.co_freevars:
        # A method gains or loses a cell with its first or last `super()`. The old one can only pass its calls on.
        cells = ", ".join(old.__code__.co_freevars)
        inner = f" def forward(*a, _target, **k):\n  ({cells})\n  return _target(*a, **k)"
        source = f"def outer({cells}):\n{inner}\n return forward"
        scope: dict[str, Any] = {}
        exec(compile(source, "<frozen reloaded>", "exec"), scope)
        old.__code__ = scope["outer"](*old.__code__.co_freevars).__code__
        old.__kwdefaults__ = {"_target": new}
        return new
    for part in _FUNCTION_PARTS:
        setattr(old, part, getattr(new, part))
    vars(old).update(vars(new))
    for ours, theirs in zip(old.__closure__ or (), new.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            ours.cell_contents = old if theirs.cell_contents is new else theirs.cell_contents
    return old


def _renewed_class(old: type, new: type, state: Mapping[str, object]) -> type:
    if old.__bases__ != new.__bases__:
        try:
            old.__bases__ = new.__bases__
        except TypeError:
            return new
    for name in vars(old).keys() - vars(new).keys() - {"__dict__", "__weakref__"}:
        delattr(old, name)
    for name, member in vars(new).items():
        if isinstance(member, GetSetDescriptorType | MemberDescriptorType):
            continue
        for cell in _cells(member, set()):  # A method finds its class, as for `super()`, in a cell.
            with suppress(ValueError):
                if cell.cell_contents is new:
                    cell.cell_contents = old
        before = vars(old).get(name)
        if str(getattr(member, "__qualname__", "")).startswith(f"{new.__qualname__}."):
            setattr(old, name, renewed(before, member))
        else:
            setattr(old, name, state[name] if name in state and not hasattr(type(member), "__get__") else member)
    return old


def _adopt_members(old: Any, new: Any) -> None:
    """An enum cannot be changed, so the members that scripts hold move to the new one."""
    for name, fresh in list(new.__members__.items()):
        held: Enum | None = old.__members__.get(name)
        if held is None or held.name != name or fresh.name != name or old.__bases__ != new.__bases__:
            continue
        if new._member_type_ is not object and held != fresh:  # A number or a string cannot take another value.
            continue
        held.__class__ = new
        vars(held).update(vars(fresh))
        for table in (new._member_map_, new._value2member_map_):
            table.update({key: held for key, member in table.items() if member is fresh})
        for key in [key for key, member in vars(new).items() if member is fresh]:
            type.__setattr__(new, key, held)


def _origin(thing: object) -> tuple[object, object]:
    return getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)


def _cells(member: object, seen: set[int]) -> Iterator[CellType]:
    """Those of a method, and of whatever it wraps."""
    if id(member) in seen or not (callable(member) or hasattr(type(member), "__get__")) or isinstance(member, type):
        return
    seen.add(id(member))
    for name in ("fget", "fset", "fdel", "func", "__wrapped__"):
        yield from _cells(getattr(member, name, None), seen)
    for cell in member.__closure__ or () if isinstance(member, FunctionType) else ():
        yield cell
        with suppress(ValueError):
            yield from _cells(cell.cell_contents, seen)
