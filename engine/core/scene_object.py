"""The things in a scene, and their hierarchy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from framefit.engine.core.component import C, Component
from framefit.engine.core.transform import Transform
from framefit.inference import InputError, StateError

if TYPE_CHECKING:
    from framefit.engine.core.scene import Scene


class SceneObject:
    """A named transform that carries components. Make one with `scene.create_object`."""

    # So that assigning a wrong name, such as `position`, is an error.
    __slots__ = (
        "__weakref__", "_active", "_children", "_components", "_destroyed", "_enabled", "_parent",
        "name", "scene", "tag", "transform",
    )  # fmt: skip

    def __init__(self, scene: Scene, name: str, tag: str | None) -> None:
        self.scene = scene
        self.name = name
        self.tag = tag
        self.transform: Transform = Transform()
        self._parent: SceneObject | None = None
        self._children: dict[SceneObject, None] = {}
        self._components: list[Component] = []
        self._enabled = self._active = True
        self._destroyed = False

    def __repr__(self) -> str:
        return f"<SceneObject {self.name!r}>"

    @property
    def parent(self) -> SceneObject | None:
        """Assigning keeps the object where it is in the world."""
        return self._parent

    @parent.setter
    def parent(self, parent: SceneObject | None) -> None:
        self.set_parent(parent)

    @property
    def children(self) -> list[SceneObject]:
        return list(self._children)

    @property
    def enabled(self) -> bool:
        """Disabling an object stops its components and its children's. Their own `enabled` stays as it is."""
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self.scene.app._check_thread()
        self._enabled = bool(value)
        self._sync()

    @property
    def is_active(self) -> bool:
        """Whether it and all its parents are enabled."""
        return self._active and not self._destroyed

    @property
    def is_destroyed(self) -> bool:
        return self._destroyed

    def set_parent(self, parent: SceneObject | None, *, keep_world: bool = True) -> None:
        """Without `keep_world` it keeps its local position, rotation and scale, and so moves."""
        self._check_alive()
        if parent is not None:
            if not isinstance(parent, SceneObject) or parent.scene is not self.scene:
                raise InputError(f"A parent is an object of the same scene, or None, not {parent!r}.")
            parent._check_alive()
            if self in parent._lineage():
                raise InputError(f"{parent.name!r} is {self.name!r} or lies inside it, so it cannot be its parent.")
        self.transform._set_parent(parent.transform if parent else None, keep_world)
        if self._parent is not None:
            del self._parent._children[self]
        self._parent = parent
        if parent is not None:
            parent._children[self] = None
        self._sync()

    def find_child(self, path: str) -> SceneObject | None:
        """A child by its name, or a deeper object by a path such as "arm/hand"."""
        return find_by_path(self.children, path)

    def add_component(self, component: C) -> C:
        if not isinstance(component, Component):
            raise InputError(f"add_component takes an instance of a Component, not {component!r}.")
        if component._engine_object is not None:
            raise StateError(f"This {type(component).__name__} is already on {component._engine_object.name!r}.")
        self._check_alive()
        component._engine_object = self
        self._components.append(component)
        self.scene._add(component)
        return component

    def get_component(self, kind: type[C]) -> C | None:
        return next(iter(self.get_components(kind)), None)

    def get_components(self, kind: type[C]) -> list[C]:
        """Those of a class on this object, enabled or not."""
        check_kind(kind)
        return [component for component in self._components if isinstance(component, kind)]

    def get_component_in_children(self, kind: type[C]) -> C | None:
        return next(iter(self.get_components_in_children(kind)), None)

    def get_components_in_children(self, kind: type[C]) -> list[C]:
        """On this object and on everything below it, depth first."""
        return [component for each in self._family() for component in each.get_components(kind)]

    def get_component_in_parent(self, kind: type[C]) -> C | None:
        """On this object, or on the nearest one above it."""
        return next((component for each in self._lineage() for component in each.get_components(kind)), None)

    def destroy(self, delay: float = 0) -> None:
        """Remove it and its children after the next `late_update`, or the first that is `delay` seconds from now."""
        self.scene._doom(self, delay)

    def _check_alive(self) -> None:
        self.scene.app._check_open()
        if self._destroyed:
            raise StateError(f"{self.name!r} has been destroyed.")

    def _lineage(self) -> Iterator[SceneObject]:
        current: SceneObject | None = self
        while current is not None:
            yield current
            current = current._parent

    def _family(self) -> list[SceneObject]:
        found, waiting = [], [self]
        while waiting:
            found.append(waiting.pop())
            waiting += reversed(found[-1]._children)
        return found

    def _sync(self) -> None:
        family = self._family()
        for each in family:
            each._active = each._enabled and (each._parent is None or each._parent._active)
        for component in [component for each in family for component in each._components]:
            self.scene._sync(component)


def check_kind(kind: object) -> None:
    if not isinstance(kind, type):
        raise InputError(f"Components are found by their class, such as Camera, not by {kind!r}.")


def find_by_path(candidates: list[SceneObject], path: str) -> SceneObject | None:
    for candidate in candidates:
        if candidate.name == path:
            return candidate
        prefix = f"{candidate.name}/"
        if path.startswith(prefix) and (found := candidate.find_child(path.removeprefix(prefix))):
            return found
    return None
