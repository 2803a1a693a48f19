"""Scripts that span frames."""

import inspect
from asyncio import CancelledError
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Protocol

from framefit.engine.core.clock import Time
from framefit.inference import InputError, StateError
from framefit.inference.embedding import pause_for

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
        while (pause := pause_for(self)) is not self:
            yield pause
            if self.done():
                return self.result()
        return (yield self)


class Task(Wait):
    """A running coroutine. Another can await or yield it, and gets what it returns.

    It is done once it has returned, failed or been stopped.
    """


class Owner(Protocol):
    """The engine's side of the component that started a coroutine."""

    component: Any

    @property
    def is_active(self) -> bool: ...

    def guard(self, name: str, function: Callable[[], object]) -> bool: ...


class _TaskState:
    def __init__(self, owner: Owner, routine: Routine, if_failed: Callable[[], None] | None) -> None:
        self.owner, self.if_failed = owner, if_failed
        self.name = f"{type(owner.component).__name__}.{getattr(routine, '__name__', 'coroutine')}"
        self.stack = [routine]  # A routine that yields another waits for it.
        self.frame = 0  # This is the last in which it ran.
        self.is_running = self.is_done = False
        self._awaited: Any = None
        self._value: Any = None
        self._error: Exception | None = StateError(f"The coroutine {self.name} has not returned.")

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._value

    def resume(self) -> None:
        """If what it waits for is done, run to its next wait. An error of that thing is raised where it waited."""
        value = None
        error: Exception | None = None
        try:
            if self._awaited is not None:
                if not self._awaited.done():
                    return
                value = self._awaited.result() if hasattr(self._awaited, "result") else None
        except CancelledError:  # It is no Exception, and would end the whole frame.
            error = StateError(f"What {self.name} waited for was cancelled.")
        except Exception as raised:
            error = raised
        while self.stack:
            try:
                yielded = self.stack[-1].send(value) if error is None else self.stack[-1].throw(error)
            except StopIteration as stop:
                self.stack.pop()
                value, error = stop.value, None
            except Exception as raised:
                self.stack.pop()
                value, error = None, raised
            else:
                if yielded is None or hasattr(yielded, "done"):
                    self._awaited = yielded
                    return
                value, error = None, None
                if is_routine(yielded):
                    self.stack.append(yielded)
                else:
                    error = InputError(
                        f"A coroutine cannot yield {yielded!r}. Yield nothing to wait a frame, or wait_seconds(...), "
                        "another coroutine, or anything with a done() method."
                    )
        self._value, self._error, self.is_done = value, error, True
        if error is not None:
            raise error

    def close(self) -> None:
        while self.stack:
            self.stack.pop().close()


class Coroutines:
    """Steps each task once a frame, in the order that they were started."""

    def __init__(self, time: Time) -> None:
        self._time = time
        self._tasks: dict[Task, _TaskState] = {}
        self._by_owner: dict[Owner, dict[Task, None]] = {}  # Destroying one component must not search them all.

    def add(self, owner: Owner, routine: Routine, if_failed: Callable[[], None] | None = None) -> Task:
        if not is_routine(routine):
            raise InputError(f"start_coroutine takes the result of calling a generator or async def, not {routine!r}.")
        state = _TaskState(owner, routine, if_failed)
        task = Task(lambda: state.is_done, state.result)
        self._tasks[task] = state
        self._by_owner.setdefault(owner, {})[task] = None
        self._run(task, state)
        return task

    def step(self) -> None:
        frame = self._time.frame
        for task in list(self._tasks):
            if (state := self._tasks.get(task)) and state.frame < frame and state.owner.is_active and not state.is_done:
                self._run(task, state)

    def stop(self, task: Task) -> None:
        if (state := self._tasks.get(task)) is None:
            return
        state.is_done = True
        if not state.is_running:  # One that stops itself goes on to its next wait.
            del self._tasks[task], self._by_owner[state.owner][task]
            if not self._by_owner[state.owner]:
                del self._by_owner[state.owner]
            if state.stack:
                state.owner.guard(state.name, state.close)

    def stop_all(self, owner: Owner) -> None:
        for task in list(self._by_owner.get(owner, ())):
            self.stop(task)

    def _run(self, task: Task, state: _TaskState) -> None:
        state.frame, state.is_running = self._time.frame, True
        try:
            if not state.owner.guard(state.name, state.resume) and state.if_failed is not None:
                state.if_failed()
        finally:
            state.is_running = False
            if state.is_done:
                self.stop(task)
