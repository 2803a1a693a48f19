"""A scene and its objects, as scripts see them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from framefit.engine.core.hierarchy import Hierarchy, ObjectState
from framefit.engine.core.lifecycle import C, Hooks, find_state
from framefit.engine.core.transform import Transform, Vector, set_parent
from framefit.inference import InputError, StateError

_assign = object.__setattr__  # It skips the checks of an object's own, since a frame may make thousands.


class _NotSettable(InputError, AttributeError):
    """It is also what Python itself raises."""


class Scene:
    """Holds all the objects of an app. You get it as `app.scene`."""

    def __init__(
        self, app: Any, hierarchy: Hierarchy, read_object: Callable[[Any], Callable[[SceneObject], None]]
    ) -> None:
        self.app, self._hierarchy, self._read_object = app, hierarchy, read_object

    @property
    def errors(self) -> dict[Any, BaseException]:
        """A dictionary from each script that an exception has stopped to that exception."""
        return {key: each.error for key, each in self._hierarchy.loop.errors.shown.items() if isinstance(key, Hooks)}

    def create_object(
        self,
        name: str = "object",
        *,
        parent: SceneObject | None = None,
        position: Vector = (0, 0, 0),
        scale: Vector | float = 1,
        tag: str | None = None,
    ) -> SceneObject:
        """Add an empty object to the scene, and return it. `position` and `scale` are relative to `parent`."""
        made = SceneObject(self, name, tag, self._hierarchy, state := ObjectState())
        made.transform.position, made.transform.scale = position, scale
        made.set_parent(parent, keep_world=False)
        self._hierarchy.objects[made] = state
        return made

    def load_object(
        self,
        path: str | os.PathLike[str],
        *,
        parent: SceneObject | None = None,
        position: Vector = (0, 0, 0),
        tag: str | None = None,
    ) -> SceneObject:
        """Read a glTF, GLB or OBJ file, and return a new object that is named after it.

        The file's own objects are its children, with their materials.
        """
        self._hierarchy.loop.check_open()
        add_children = self._read_object(path)
        made = self.create_object(Path(path).stem, parent=parent, position=position, tag=tag)
        add_children(made)
        return made

    def find_object(self, name: str) -> SceneObject | None:
        """Give the first object with a name, or with a path such as "robot/arm". It is None if there is none."""
        return _find_by_path(list(self._hierarchy.objects), name)

    def find_objects(self, name: str | None = None, *, tag: str | None = None) -> list[SceneObject]:
        """List the objects that have a name, a tag, or both. With neither, it lists them all."""
        if not isinstance(name, str | None):
            raise InputError(f"An object is found by its name, which is a string, not {name!r}.")
        return [each for each in self._hierarchy.objects if name in (None, each.name) and tag in (None, each.tag)]

    def find_component(self, kind: type[C]) -> C | None:
        """Give the first component of a class in the whole scene, or None if there is none."""
        return next(iter(self.find_components(kind)), None)

    def find_components(self, kind: type[C]) -> list[C]:
        """List every component of a class, enabled or not, in the order that they were added."""
        _check_kind(kind)
        return list(self._hierarchy.lifecycle.of_kind(kind))


class SceneObject:
    """A thing in the scene, which has a transform and carries components. Make one with `Scene.create_object`."""

    # So that assigning a wrong name, such as `position`, is an error.
    __slots__ = ("__weakref__", "_hierarchy", "_parent", "_state", "name", "scene", "tag", "transform")
    name: str
    """The name by which it is found. Several objects can have the same one."""
    scene: Scene
    """The scene that it is in."""
    tag: str | None
    """A label of your own, by which `Scene.find_objects` can find it."""
    transform: Transform
    """Its position, rotation and scale."""
    _hierarchy: Hierarchy
    _parent: SceneObject | None
    _state: ObjectState

    def __init__(self, scene: Scene, name: str, tag: str | None, hierarchy: Hierarchy, state: ObjectState) -> None:
        self.name = name
        _assign(self, "scene", scene)
        _assign(self, "tag", tag)
        _assign(self, "transform", Transform())
        _assign(self, "_hierarchy", hierarchy)
        _assign(self, "_state", state)
        _assign(self, "_parent", None)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "name" and not isinstance(value, str):
            raise InputError(f"An object's name is a string, not {value!r}.")
        if name in ("scene", "transform") and hasattr(self, name):
            raise _NotSettable(f"The {name} of {self.name!r} cannot be replaced.")
        try:
            _assign(self, name, value)
        except AttributeError:
            hint = " Set it on its transform." if hasattr(Transform, name) else " Keep your own on a component."
            raise _NotSettable(f"An object has no {name!r} that can be set.{hint}") from None

    def __repr__(self) -> str:
        return f"<SceneObject {self.name!r}>"

    @property
    def parent(self) -> SceneObject | None:
        """The object that it moves with, or None. Assigning a parent keeps the object where it is in the world."""
        return self._parent

    @parent.setter
    def parent(self, parent: SceneObject | None) -> None:
        self.set_parent(parent)

    @property
    def children(self) -> list[SceneObject]:
        """A new list of the objects whose parent it is."""
        return list(self._state.children)

    @property
    def enabled(self) -> bool:
        """Whether it is switched on.

        Disabling an object stops its components and those of its children. Their own `enabled` stays as it is.
        """
        return self._state.enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._hierarchy.loop.check_thread()
        self._state.enabled = bool(value)
        self._state.sync()

    @property
    def is_active(self) -> bool:
        """Whether it and all its parents are enabled."""
        return self._state.is_active and not self._state.is_destroyed

    @property
    def is_destroyed(self) -> bool:
        """Whether it has been removed from the scene."""
        return self._state.is_destroyed

    def set_parent(self, parent: SceneObject | None, *, keep_world: bool = True) -> None:
        """Put it under another object, or under none.

        By default it stays where it is in the world. With `keep_world=False` it keeps its local position, rotation and
        scale, and so it moves.
        """
        self._check_alive(self)
        if parent is not None:
            if not isinstance(parent, SceneObject) or parent.scene is not self.scene:
                raise InputError(f"A parent is an object of the same scene, or None, not {parent!r}.")
            self._check_alive(parent)
            if parent is self or (self._state.children and self in _lineage(parent)):
                raise InputError(f"{parent.name!r} is {self.name!r} or lies inside it, so it cannot be its parent.")
        set_parent(self.transform, parent.transform if parent else None, keep_world)
        state = self._state
        if state.parent is not None:
            del state.parent.children[self]
        _assign(self, "_parent", parent)
        state.parent = self._hierarchy.objects.get(parent)
        if state.parent is not None:
            state.parent.children[self] = state
        state.sync()

    def find_child(self, path: str) -> SceneObject | None:
        """Give a child by its name, or a deeper object by a path such as "arm/hand". It is None if there is none."""
        return _find_by_path(self.children, path)

    def add_component(self, component: C) -> C:
        """Add a component and return it. Its `awake` is called now."""
        if not isinstance(component, Hooks):
            raise InputError(f"add_component takes an instance of a Component, not {component!r}.")
        if (added := find_state(component)) is not None:
            raise StateError(f"This {type(component).__name__} is already on {added.scene_object.name!r}.")
        self._check_alive(self)
        self._hierarchy.lifecycle.add(component, self, self._state.components)
        return component

    def get_component(self, kind: type[C]) -> C | None:
        """Give the first component of a class on this object, or None if there is none."""
        return next(iter(self.get_components(kind)), None)

    def get_components(self, kind: type[C]) -> list[C]:
        """List the components of a class on this object, enabled or not."""
        return _components(kind, self._state)

    def get_component_in_children(self, kind: type[C]) -> C | None:
        """Give the first component of a class on this object or below it, or None if there is none."""
        return next(iter(self.get_components_in_children(kind)), None)

    def get_components_in_children(self, kind: type[C]) -> list[C]:
        """List the components of a class on this object and on everything below it, depth first."""
        return _components(kind, *self._state.family())

    def get_component_in_parent(self, kind: type[C]) -> C | None:
        """Give the nearest component of a class on this object or above it, or None if there is none."""
        return next((component for each in _lineage(self) for component in each.get_components(kind)), None)

    def destroy(self, delay: float = 0) -> None:
        """Remove it and its children after the next `late_update`, or the first that is `delay` seconds from now."""
        self._hierarchy.doom(self, delay)

    def _check_alive(self, thing: SceneObject) -> None:
        self._hierarchy.loop.check_open()
        if thing.is_destroyed:
            raise StateError(f"{thing.name!r} has been destroyed.")


def _lineage(thing: SceneObject | None) -> Iterator[SceneObject]:
    while thing is not None:
        yield thing
        thing = thing.parent


def _components(kind: type[C], *objects: ObjectState) -> list[C]:
    _check_kind(kind)
    return [state.component for each in objects for state in each.components if isinstance(state.component, kind)]


def _check_kind(kind: object) -> None:
    if not isinstance(kind, type):
        raise InputError(f"Components are found by their class, such as Camera, not by {kind!r}.")


def _find_by_path(candidates: list[SceneObject], path: str) -> SceneObject | None:
    if not isinstance(path, str):
        raise InputError(f"An object is found by its name or path, which is a string, not {path!r}.")
    waiting = [(iter(candidates), path)]
    while waiting:
        siblings, rest = waiting.pop()
        for candidate in siblings:
            if candidate.name == rest:
                return candidate
            if rest.startswith(prefix := f"{candidate.name}/"):
                waiting += (siblings, rest), (iter(candidate.children), rest.removeprefix(prefix))
                break
    return None
