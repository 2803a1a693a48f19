"""Turning what a scene file or `--set` gives into the value that an input's annotation asks for."""

import dataclasses
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from importlib.resources import files
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import moderngl
from pyglm import glm

from framefit.engine.core.annotations import annotations_of, evaluated
from framefit.engine.core.component import Component
from framefit.engine.core.scene import SceneObject
from framefit.engine.core.spelling import suggestion
from framefit.engine.ml.budget import Budget
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.rendering.textures import TextureLike
from framefit.inference import FramefitError, InputError

SIZE = re.compile(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*")
COMMON_INPUTS = {"enabled": bool, "execution_order": float}

_SHIPPED = "framefit:"
_LARGEST_NUMBER = 2**31 - 1
_MOST_SIDES = 256
_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_COLOR, _BACKGROUND = set(get_args(Color)), set(get_args(Color | TextureLike))
_Shape = Literal["quad", "cube", "sphere", "cone", "cylinder"]


class Located(InputError):
    """Its message starts with where the value was."""

    def __init__(self, where: str, problem: object) -> None:
        super().__init__(f"{where}: {problem}")


class _Mismatch(Exception):
    """The value is of another kind. The arguments are the kind that was wanted, then any names that it allows."""


def inputs_of(kind: type) -> dict[str, Any]:
    """The annotation of each thing that a class takes by keyword."""
    found: dict[str, Any] = {}
    if dataclasses.is_dataclass(kind):
        fields = {field.name for field in dataclasses.fields(kind) if field.init}
        return {name: hint for name, hint in annotations_of(kind).items() if name in fields}
    for parameter in list(inspect.signature(kind.__init__).parameters.values())[1:]:  # type: ignore[misc]
        if parameter.kind is parameter.VAR_KEYWORD:
            found = annotations_of(kind) | found
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            found[parameter.name] = evaluated(parameter.annotation, kind.__init__.__module__)  # type: ignore[misc]
    return found


class Reader:
    """`find(name, kinds)` gives the object, component or texture that a name stands for."""

    def __init__(self, folder: Path, find: Callable[[str, tuple[type, ...]], object]) -> None:
        self._folder, self._find = folder, find

    def table(self, values: object, hints: Mapping[str, Any], where: str) -> dict[str, Any]:
        if not isinstance(values, dict):
            raise Located(where, f"this takes a table of keys and values, not {values!r}.")
        for key in values:
            if key not in hints:
                raise Located(where or "at the top", f"there is no key {key!r}.{suggestion(key, hints)}")
        return {key: self.read(value, hints[key], f"{where}.{key}".lstrip(".")) for key, value in values.items()}

    def read(self, value: object, hint: Any, where: str) -> Any:
        choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        wanted: list[str] = []
        names: list[str] = []
        try:
            if isinstance(value, str) and (meant := self._meaning(value, choices)) is not None:
                return meant
            for choice in choices:
                try:
                    result = self._read_as(value, choice, where)
                except _Mismatch as mismatch:
                    wanted += filter(None, mismatch.args[:1])
                    names += mismatch.args[1:]
                    continue
                if set(choices) - {NoneType} in (_COLOR, _BACKGROUND):
                    rgba(result)
                return result
        except Located:
            raise
        except FramefitError as error:
            raise Located(where, error) from None
        if names and isinstance(value, str):
            raise Located(where, f"this cannot be {value!r}.{suggestion(value, names)}")
        if not wanted:
            raise Located(where, "this can be set only from Python.")
        raise Located(where, f"this takes {' or '.join(dict.fromkeys(wanted))}, not {value!r}.")

    def _meaning(self, text: str, choices: tuple[Any, ...]) -> object:
        """What the text names, where the input takes a file or a part of the scene."""
        if any((get_origin(choice) or choice) in (Path, os.PathLike) for choice in choices):
            if "\0" in text:
                raise InputError(f"{text!r} cannot be a path.")
            if text.startswith(_SHIPPED):
                return Path(str(files("framefit.assets")), text.removeprefix(_SHIPPED))
            return self._folder / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111  Path's can raise.
        kinds = tuple(filter(_is_in_scene, choices))
        if not kinds:
            return None
        if set(choices) - {NoneType} == _BACKGROUND:
            return self._background(text, kinds)
        try:
            return self._find(text, kinds)
        except InputError:
            if str in choices:
                with suppress(InputError):
                    return rgba(text) and text
            raise

    def _background(self, text: str, kinds: tuple[type, ...]) -> object:
        """A colour's name stays a colour, even where an object has the same name."""
        with suppress(InputError):
            return rgba(text) and text
        try:
            return self._find(text, kinds)
        except InputError as error:
            raise InputError(f"{text!r} is not a colour, and {error}") from None

    def _read_as(self, value: Any, hint: Any, where: str) -> Any:
        origin, parts = get_origin(hint) or hint, get_args(hint)
        if hint in (Any, object):
            return value
        if hint in _PLAIN:
            return _plain(value, hint)
        if origin is Literal:
            return _chosen(value, {str(part): part for part in parts})
        if isinstance(hint, type) and issubclass(hint, Enum):
            return _chosen(value, {member.name.lower(): member for member in hint})
        if hint is glm.vec3:
            return glm.vec3(*self._read_as(value, tuple[float, float, float], where))
        if origin in (tuple, list, Sequence):
            return self._sequence(value, origin, parts, where)
        if origin in (dict, Mapping):
            if not isinstance(value, dict):
                raise _Mismatch("a table")
            return self.table(value, dict.fromkeys(value, parts[1] if parts else Any), where)
        if hint is RenderTarget:
            return RenderTarget(self._read_as(value, tuple[int, int], where))
        if hint is Mesh:
            key = "path" if isinstance(value, str) and "." in value else "shape"
            return self._mesh(value if isinstance(value, dict) else {key: value}, where)
        if hint is Budget and value == "auto":
            return Budget.auto()
        if _is_in_scene(hint) or origin in (Path, os.PathLike):
            raise _Mismatch("the name of an object" if _is_in_scene(hint) else "a path")
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            if not isinstance(value, dict):
                raise _Mismatch(f"a table with any of {', '.join(inputs_of(hint))}")
            return self.construct(hint, self.table(value, inputs_of(hint), where), where)
        raise _Mismatch("")

    def construct(self, make: Callable[..., Any], settings: dict[str, Any], where: str) -> Any:
        try:
            inspect.signature(make).bind(**settings)
        except TypeError as error:
            raise Located(where, f"{error}.") from None
        try:
            return make(**settings)
        except FramefitError as error:
            raise Located(where, error) from None

    def _sequence(self, value: object, origin: type, parts: tuple[Any, ...], where: str) -> Any:
        if parts == (int, int) and isinstance(value, str) and (size := SIZE.fullmatch(value)):
            value = [int(side) for side in size.groups()]
        is_fixed = origin is tuple and bool(parts) and ... not in parts
        if not isinstance(value, list) or (is_fixed and len(value) != len(parts)):
            raise _Mismatch(f"a list of {len(parts)}" if is_fixed else "a list")
        hints = parts if is_fixed else (parts[:1] or (Any,)) * len(value)
        items = [self.read(each, hint, where) for each, hint in zip(value, hints, strict=True)]
        return items if origin is list else tuple(items)

    def _mesh(self, value: dict[str, Any], where: str) -> Mesh:
        settings = self.table(value, {"shape": _Shape, "path": Path, "sides": int, "smooth": bool}, where)
        shape, path, sides = settings.get("shape"), settings.get("path"), settings.get("sides", 16)
        if (shape is None) == (path is None) or not 3 <= sides <= _MOST_SIDES:
            raise InputError(f"a mesh needs a shape or else a path, and has from 3 to {_MOST_SIDES} sides.")
        if shape is None:
            mesh = Mesh.load(settings["path"])
        else:
            mesh = getattr(Mesh, shape)(*([] if shape in ("quad", "cube") else [sides]))
        return mesh.smoothed() if settings.get("smooth") else mesh


def _is_in_scene(hint: object) -> bool:
    is_class = isinstance(hint, type) and get_origin(hint) is None
    return is_class and issubclass(hint, Component | SceneObject | moderngl.Texture)  # type: ignore[arg-type]


def _plain(value: Any, kind: type) -> object:
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise _Mismatch(_PLAIN[kind])
    if kind in (int, float) and not abs(value) <= _LARGEST_NUMBER:
        raise InputError(f"{value} is not a number within {_LARGEST_NUMBER:,} of zero.")
    return kind(value)


def _chosen(value: object, choices: dict[str, Any]) -> Any:
    for name, choice in choices.items():
        if name.lower() == str(value).lower():
            return choice
    raise _Mismatch(f"one of {', '.join(choices)}", *choices)
