"""Making, finding and destroying the objects of an app."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from framefit.engine.core.clock import check_seconds
from framefit.engine.core.component import C, Component
from framefit.engine.core.lifecycle import Lifecycle
from framefit.engine.core.scene_object import SceneObject, check_kind, find_by_path
from framefit.engine.core.transform import Vector
from framefit.inference import InputError

if TYPE_CHECKING:
    from framefit.engine.app import App


class Scene(Lifecycle):
    """Everything in an app."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self._objects: dict[SceneObject, None] = {}
        self._doomed: deque[SceneObject | Component] = deque()
        self._doomed_later: dict[SceneObject | Component, float] = {}  # Each with its time.

    @property
    def errors(self) -> dict[Component, BaseException]:
        """The scripts that an exception has stopped, each with its exception."""
        return {key: each.error for key, each in self.app._errors.problems.items() if isinstance(key, Component)}

    def create_object(
        self,
        name: str = "object",
        *,
        parent: SceneObject | None = None,
        position: Vector = (0, 0, 0),
        tag: str | None = None,
    ) -> SceneObject:
        if not isinstance(name, str):
            raise InputError(f"An object's name is a string, not {name!r}.")
        made = SceneObject(self, name, tag)
        made.transform.position = position
        made.set_parent(parent, keep_world=False)
        self._objects[made] = None
        return made

    def find_object(self, name: str) -> SceneObject | None:
        """The first object with a name, or with a path such as "robot/arm"."""
        return find_by_path(list(self._objects), name)

    def find_objects(self, name: str | None = None, *, tag: str | None = None) -> list[SceneObject]:
        """Those with a name, or a tag, or both. With neither, all of them."""
        return [each for each in self._objects if name in (None, each.name) and tag in (None, each.tag)]

    def find_component(self, kind: type[C]) -> C | None:
        return next(iter(self.find_components(kind)), None)

    def find_components(self, kind: type[C]) -> list[C]:
        """Every component of a class, enabled or not, in the order that they were added."""
        check_kind(kind)
        return list(self._of_kind(kind))  # type: ignore[arg-type]

    def _doom(self, doomed: SceneObject | Component, delay: float) -> None:
        if not check_seconds("A delay", delay):
            self._doomed.append(doomed)
        elif not doomed.is_destroyed:
            moment = self.app.time.elapsed + delay - 1e-9
            self._doomed_later[doomed] = min(moment, self._doomed_later.get(doomed, moment))

    def _destroy_doomed(self) -> None:
        later, now = self._doomed_later, self.app.time.elapsed
        self._doomed += sorted((each for each, moment in later.items() if moment <= now), key=later.__getitem__)
        while self._doomed:
            doomed = self._doomed.popleft()
            later.pop(doomed, None)
            if doomed.is_destroyed:
                continue
            if isinstance(doomed, Component):
                self._remove(doomed)
            else:
                doomed._destroyed = True
                del self._objects[doomed]
                if doomed._parent is not None:
                    del doomed._parent._children[doomed]
                self._doomed += [*doomed._components, *doomed._children]

    def _clear(self) -> None:
        """Everything gets its `on_destroy`, even if another's raises. The first error is raised at the end."""
        errors = []
        while self._objects or self._doomed:
            self._doomed += self._objects
            try:
                self._destroy_doomed()
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
