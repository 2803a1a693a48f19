"""Scene objects, their components, and the calling of hooks."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from framefit.engine.component import Component
from framefit.engine.coroutines import Coroutines
from framefit.engine.transform import Transform, Vector
from framefit.inference.errors import InputError, StateError

if TYPE_CHECKING:
    from framefit.engine.app import App

C = TypeVar("C", bound=Component)


class SceneObject:
    """A named transform that carries components. Make one with `scene.create_object`."""

    def __init__(self, scene: Scene, name: str, parent: SceneObject | None) -> None:
        self.scene = scene
        self.name = name
        self.transform: Transform = Transform(parent.transform if parent else None)
        self._parent = parent
        self._components: list[Component] = []
        self._destroyed = False

    @property
    def parent(self) -> SceneObject | None:
        return self._parent

    def add_component(self, component: C) -> C:
        if not isinstance(component, Component):
            raise InputError(f"add_component takes an instance of a Component, not {component!r}.")
        if component._object is not None:
            raise StateError(f"This {type(component).__name__} is already on {component._object.name!r}.")
        if self._destroyed:
            raise StateError(f"{self.name!r} has been destroyed.")
        component._object = self
        self._components.append(component)
        self.scene._add(component)
        return component

    def get_component(self, kind: type[C]) -> C | None:
        return next((component for component in self._components if isinstance(component, kind)), None)

    def destroy(self) -> None:
        """Remove this object, its children and their components after the next `late_update`."""
        self.scene._doomed.append(self)


class Scene:
    """Everything in an app. Hooks run in the order that their components were added."""

    def __init__(self, app: App) -> None:
        self.app = app
        self._objects: list[SceneObject] = []
        self._components: list[Component] = []
        self._unstarted: deque[Component] = deque()
        self._doomed: deque[SceneObject | Component] = deque()
        self._coroutines = Coroutines()
        self._selections: dict[type | str, list[Component]] = {}

    def create_object(
        self, name: str = "object", *, parent: SceneObject | None = None, position: Vector = (0, 0, 0)
    ) -> SceneObject:
        if parent is not None and parent._destroyed:
            raise StateError(f"The parent {parent.name!r} has been destroyed.")
        made = SceneObject(self, name, parent)
        made.transform.position = position
        self._objects.append(made)
        return made

    def find_object(self, name: str) -> SceneObject | None:
        return next((candidate for candidate in self._objects if candidate.name == name), None)

    def find_components(self, kind: type[C]) -> list[C]:
        """Every component of a class, enabled or not."""
        if kind not in self._selections:
            self._selections[kind] = [component for component in self._components if isinstance(component, kind)]
        return list(self._selections[kind])  # type: ignore[arg-type]

    def _add(self, component: Component) -> None:
        self._components.append(component)
        self._unstarted.append(component)
        self._selections.clear()
        enabled = component.enabled
        component.awake()
        if enabled and component.enabled:
            component.on_enable()

    def _start_new(self) -> None:
        """Start what is new, and what those starts add. A disabled component waits until it is enabled."""
        while ready := [component for component in self._unstarted if component.enabled]:
            for component in ready:
                if component.enabled:
                    self._unstarted.remove(component)
                    component._started = True
                    component.start()

    def _with_hook(self, hook: str) -> Iterator[Component]:
        """The components that override a hook and are running, judged as each one's turn comes."""
        if hook not in self._selections:
            inherited = getattr(Component, hook)
            self._selections[hook] = [each for each in self._components if getattr(type(each), hook) is not inherited]
        return (component for component in self._selections[hook] if component._enabled and component._started)

    def _invoke(self, component: Component, hook: str, *arguments: object) -> bool:
        """Call one hook of one component, and say whether it got through."""
        getattr(component, hook)(*arguments)
        return True

    def _call(self, hook: str) -> None:
        for component in self._with_hook(hook):
            getattr(component, hook)()

    def _destroy_doomed(self) -> None:
        while self._doomed:
            doomed = self._doomed.popleft()
            if doomed._destroyed:
                continue
            if isinstance(doomed, Component):
                self._remove(doomed)
            else:
                doomed._destroyed = True
                self._objects.remove(doomed)
                self._doomed.extend(doomed._components)
                self._doomed.extend(child for child in self._objects if child.parent is doomed)

    def _remove(self, component: Component) -> None:
        self._components.remove(component)
        component.scene_object._components.remove(component)
        if not component._started:
            self._unstarted.remove(component)
        self._selections.clear()
        self._coroutines.stop(component)
        try:
            component.enabled = False
        finally:
            component._destroyed = True
            component.on_destroy()

    def _clear(self) -> None:
        self._doomed.extend(self._objects)
        self._destroy_doomed()
