"""Scripts that span frames."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any

from framefit.inference import InputError, StateError

if TYPE_CHECKING:
    from framefit.engine.core.component import Component
    from framefit.engine.core.lifecycle import Lifecycle

Routine = Generator[Any, Any, Any] | Coroutine[Any, Any, Any]


def is_routine(thing: object) -> bool:
    return inspect.isgenerator(thing) or inspect.iscoroutine(thing)


class Wait:
    """Something to await or yield. That takes until the next frame at least, so a loop over it cannot hang."""

    def __init__(self, condition: Callable[[], object], result: Callable[[], Any] = lambda: None) -> None:
        self._condition, self._result = condition, result

    def done(self) -> bool:
        return bool(self._condition())

    def result(self) -> Any:
        return self._result()

    def __await__(self) -> Generator[Any, Any, Any]:
        return (yield self)


class Task:
    """A running coroutine. Another can await or yield it, and gets what it returns."""

    def __init__(self, owner: Component, routine: Routine, is_start: bool) -> None:
        self._owner, self._is_start = owner, is_start
        self._name = f"{type(owner).__name__}.{getattr(routine, '__name__', 'coroutine')}"
        self._stack = [routine]  # A routine that yields another waits for it.
        self._awaited: Any = None
        self._frame = 0  # The last in which it ran.
        self._is_running = self._is_done = False
        self._value: Any = None
        self._error: Exception | None = StateError(f"The coroutine {self._name} has not returned.")

    def done(self) -> bool:
        """Whether it has returned, failed or been stopped."""
        return self._is_done

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._value

    def __await__(self) -> Generator[Any, Any, Any]:
        return (yield self)

    def _resume(self) -> None:
        """If what it waits for is done, run to its next wait. An error of that thing is raised where it waited."""
        value, error = None, None
        try:
            if self._awaited is not None:
                if not self._awaited.done():
                    return
                value = self._awaited.result() if hasattr(self._awaited, "result") else None
        except Exception as raised:
            error = raised
        while self._stack:
            try:
                yielded = self._stack[-1].send(value) if error is None else self._stack[-1].throw(error)
            except StopIteration as stop:
                self._stack.pop()
                value, error = stop.value, None
            except Exception as raised:
                self._stack.pop()
                value, error = None, raised
            else:
                if yielded is None or hasattr(yielded, "done"):
                    self._awaited = yielded
                    return
                value, error = None, None
                if is_routine(yielded):
                    self._stack.append(yielded)
                else:
                    error = InputError(
                        f"A coroutine cannot yield {yielded!r}. Yield nothing to wait a frame, or wait_seconds(...), "
                        "another coroutine, or anything with a done() method."
                    )
        self._value, self._error, self._is_done = value, error, True
        if error is not None:
            raise error

    def _close(self) -> None:
        while self._stack:
            self._stack.pop().close()


class Coroutines:
    """Steps each task once a frame, in the order that they were started."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        self._tasks: dict[Task, None] = {}

    def add(self, owner: Component, routine: Routine, is_start: bool = False) -> Task:
        if not is_routine(routine):
            raise InputError(f"start_coroutine takes the result of calling a generator or async def, not {routine!r}.")
        task = Task(owner, routine, is_start)
        self._tasks[task] = None
        self._run(task)
        return task

    def step(self) -> None:
        frame = self._lifecycle.app.time.frame
        for task in list(self._tasks):
            if task._frame < frame and task._owner.is_active and not task._is_done:
                self._run(task)

    def stop(self, task: Task) -> None:
        task._is_done = True
        if not task._is_running:  # One that stops itself goes on to its next wait.
            self._tasks.pop(task, None)
            if task._stack:
                self._lifecycle._guard(task._owner, task._name, task._close)

    def stop_all(self, owner: Component) -> None:
        for task in [task for task in self._tasks if task._owner is owner]:
            self.stop(task)

    def _run(self, task: Task) -> None:
        task._frame, task._is_running = self._lifecycle.app.time.frame, True
        try:
            if not self._lifecycle._guard(task._owner, task._name, task._resume) and task._is_start:
                self._lifecycle._start_again(task._owner)
        finally:
            task._is_running = False
            if task._is_done:
                self.stop(task)
