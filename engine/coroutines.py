"""Scripts that span frames."""

from __future__ import annotations

import inspect
from collections.abc import Coroutine, Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framefit.inference.errors import InputError

if TYPE_CHECKING:
    from framefit.engine.component import Component

Routine = Generator[Any, None, Any] | Coroutine[Any, None, Any]


@dataclass(eq=False)
class _Task:
    owner: Component
    routine: Routine
    awaited: Any = None


class Coroutines:
    """Steps each routine once a frame. One that yields something with a `done()` method sleeps until it is done."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []

    def add(self, owner: Component, routine: Routine) -> None:
        if not (inspect.isgenerator(routine) or inspect.iscoroutine(routine)):
            raise InputError(f"start_coroutine takes the result of calling a generator or async def, not {routine!r}.")
        self._tasks.append(_Task(owner, routine))

    def step(self) -> None:
        for task in list(self._tasks):
            if task.owner.enabled and (task.awaited is None or task.awaited.done()):
                self._resume(task)

    def stop(self, owner: Component) -> None:
        for task in [task for task in self._tasks if task.owner is owner]:
            self._tasks.remove(task)
            task.routine.close()

    def _resume(self, task: _Task) -> None:
        try:
            task.awaited = task.routine.send(None)
            if task.awaited is not None and not hasattr(task.awaited, "done"):
                raise InputError(f"A coroutine may yield None or something with a done() method, not {task.awaited!r}.")
        except BaseException as error:
            self._tasks.remove(task)
            if not isinstance(error, StopIteration):
                raise
