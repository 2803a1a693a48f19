"""The engine's side of a scene's objects: which are active, and which are to be destroyed."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from framefit.engine.core.clock import check_seconds
from framefit.engine.core.lifecycle import ComponentState, Lifecycle


@dataclass(eq=False, slots=True)
class ObjectState:
    parent: ObjectState | None = None
    children: dict[Any, ObjectState] = field(default_factory=dict)  # Each is under its SceneObject.
    components: list[ComponentState] = field(default_factory=list)
    enabled: bool = True
    is_active: bool = True  # It and all its parents are enabled.
    is_destroyed: bool = False

    def family(self) -> list[ObjectState]:
        """It and everything below it, depth first."""
        found, waiting = [], [self]
        while waiting:
            found.append(waiting.pop())
            waiting += reversed(found[-1].children.values())
        return found

    def sync(self) -> None:
        family = self.family()
        for each in family:
            each.is_active = each.enabled and (each.parent is None or each.parent.is_active)
        for component in [component for each in family for component in each.components]:
            component.sync()


class Hierarchy:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle, self.loop = lifecycle, lifecycle.loop
        self.objects: dict[Any, ObjectState] = {}  # Each is under its SceneObject.
        self._doomed: deque[Any] = deque()
        self._doomed_later: dict[Any, float] = {}  # Each has its time.

    def doom(self, doomed: Any, delay: float) -> None:
        """It takes a SceneObject or a ComponentState."""
        if not check_seconds("A delay", delay):
            self._doomed.append(doomed)
        elif not doomed.is_destroyed:
            moment = self.loop.time.elapsed + delay - 1e-9
            self._doomed_later[doomed] = min(moment, self._doomed_later.get(doomed, moment))

    def destroy_doomed(self) -> None:
        later, now = self._doomed_later, self.loop.time.elapsed
        self._doomed += sorted((each for each, moment in later.items() if moment <= now), key=later.__getitem__)
        while self._doomed:
            doomed = self._doomed.popleft()
            later.pop(doomed, None)
            if doomed.is_destroyed:
                continue
            if isinstance(doomed, ComponentState):
                doomed.destroy()
            else:
                state = self.objects.pop(doomed)
                state.is_destroyed = True
                if state.parent is not None:
                    del state.parent.children[doomed]
                self._doomed += [*state.components, *state.children]

    def clear(self) -> None:
        """Everything gets its `on_destroy`, even if another's raises. The first error is raised at the end."""
        errors = []
        while self.objects or self._doomed:
            self._doomed += self.objects
            try:
                self.destroy_doomed()
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
