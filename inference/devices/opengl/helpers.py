"""Who compiles for a frame loop: processes where there is a Python to start, and otherwise a thread."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from framefit import shaders
from framefit.inference.devices.opengl.rehearsal import Binary, Rehearsal, Stage

T = TypeVar("T")

_PROGRAM = Path(__file__).with_name("helper_main.py")
_IDLE_SECONDS = 10.0


class Helper(ABC):
    """Each is made, used and closed by one thread. Only `interrupt` is for another."""

    has_opened = False

    @abstractmethod
    def rehearse(self, rehearsal: Rehearsal) -> Binary | None: ...

    @abstractmethod
    def bytecode_of(self, template: str) -> bytes: ...

    @abstractmethod
    def close(self) -> None: ...

    def interrupt(self) -> None:  # noqa: B027
        """End the call in progress, if that can be done."""


class ThreadHelper(Helper):
    def __init__(self, renderer: str, runs: bool) -> None:
        self._settings = renderer, runs
        self._stage: Stage | None = None

    def rehearse(self, rehearsal: Rehearsal) -> Binary | None:
        self._stage = self._stage or Stage(*self._settings)
        return self._stage.rehearse(rehearsal)

    def bytecode_of(self, template: str) -> bytes:
        return shaders.bytecode_of(template)

    def close(self) -> None:
        if self._stage is not None:
            self._stage.close()


def can_start_python() -> bool:
    """In a frozen or an embedding program, sys.executable is that program, which must not be started again."""
    return Path(sys.executable or "").name.lower().startswith("python") and not getattr(sys, "frozen", False)


def _frozen_flag() -> list[str]:
    """The argument on which a frozen program serves as a helper. Our hook for PyInstaller gives it one."""
    return [flag] if (flag := getattr(sys, "framefit_helper_flag", None)) else []


class ProcessHelper(Helper):
    def __init__(self, renderer: str, runs: bool) -> None:
        self._process = subprocess.Popen(
            [sys.executable, *(_frozen_flag() or ["-P", str(_PROGRAM)]), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=sum(getattr(subprocess, n, 0) for n in ("CREATE_NO_WINDOW", "BELOW_NORMAL_PRIORITY_CLASS")),
        )
        self._unsent: list[object] = [([str(each) for each in sys.path], (renderer, runs))]

    @staticmethod
    def can_start() -> bool:
        return (can_start_python() or bool(_frozen_flag())) and _PROGRAM.is_file()

    def rehearse(self, rehearsal: Rehearsal) -> Binary | None:
        binary: Binary | None = self._call("rehearse", tuple(rehearsal))
        return binary

    def bytecode_of(self, template: str) -> bytes:
        return bytes(self._call("bytecode_of", template))

    def interrupt(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._process:  # Closing its input can fail, with a call that was left half sent.
            self._process.kill()

    def _call(self, name: str, argument: object) -> Any:
        assert self._process.stdin is not None and self._process.stdout is not None
        messages, self._unsent = [*self._unsent, (name, argument)], []
        try:
            self._process.stdin.write(b"".join(map(pickle.dumps, messages)))
            self._process.stdin.flush()
            answer, fault = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._process.kill()
            raise RuntimeError(f"the helper process ended with status {self._process.wait()}") from error
        if fault is not None:
            raise RuntimeError(fault)
        return answer


class HelperPool:
    """Helpers start as tasks queue up, and end when idle. Unlike an executor's queue, this does not delay exit."""

    def __init__(self, make: Callable[[], Helper], most: int) -> None:
        self._make, self._most = make, most
        self._changed = threading.Condition()
        self._tasks: deque[tuple[weakref.ref[Future[Any]], Callable[[Helper], Any]]] = deque()
        self._threads: dict[threading.Thread, Helper | None] = {}
        self._idle = 0
        self._is_closed = False
        self.fault: str | None = None  # After the first, every task comes to None.
        _POOLS.add(self)

    def submit(self, task: Callable[[Helper], T]) -> Future[T | None]:
        """A task is dropped if nobody holds its future when its turn comes."""
        future: Future[T | None] = Future()
        with self._changed:
            self._tasks.append((weakref.ref(future), task))
            if self._is_closed:
                self._give_up()
            elif len(self._tasks) > self._idle and len(self._threads) < self._most:
                self._start_helper()
            self._changed.notify()
        return future

    def close(self) -> None:
        """A thread that is still inside the driver when the process unloads it would crash, so this waits."""
        with self._changed:
            self._give_up()
            threads = dict(self._threads)
        for thread, helper in threads.items():
            if helper is not None:
                helper.interrupt()
            thread.join()

    def _start_helper(self) -> None:
        thread = threading.Thread(target=self._serve, name="framefit compiler", daemon=True)
        self._threads[thread] = None
        thread.start()

    def _give_up(self) -> None:
        self._is_closed = True
        while self._tasks:
            if (future := self._tasks.popleft()[0]()) is not None:
                future.set_result(None)
        self._changed.notify_all()

    def _serve(self) -> None:
        thread, helper, future = threading.current_thread(), None, None
        try:
            helper = self._threads[thread] = self._make()
            while (entry := self._next_task()) is not None:
                if (future := entry[0]()) is not None:
                    future.set_result(entry[1](helper))
                    future = None
        except Exception as error:
            with self._changed:
                if not self._is_closed:
                    self.fault = str(error) or repr(error)
                self._give_up()
            if future is not None:
                future.set_result(None)
        finally:
            if helper is not None:
                helper.close()
            with self._changed:
                del self._threads[thread]
                if self._tasks:  # They came while this helper was closing.
                    self._start_helper()

    def _next_task(self) -> tuple[weakref.ref[Future[Any]], Callable[[Helper], Any]] | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._tasks or self._is_closed, _IDLE_SECONDS)
            self._idle -= 1
            return self._tasks.popleft() if self._tasks else None


_POOLS: weakref.WeakSet[HelperPool] = weakref.WeakSet()


@atexit.register
def _close_pools() -> None:
    for pool in list(_POOLS):
        pool.close()


if hasattr(os, "register_at_fork"):  # A fork has none of the threads, and the helpers are not its own to end.
    os.register_at_fork(after_in_child=_POOLS.clear)
