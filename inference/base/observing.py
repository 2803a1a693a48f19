"""How a profiler learns of the library's calls that take time, so that it does not blame their callers."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

Activity = Literal["model", "readback", "script"]


class _Calls(threading.local):
    observer: Callable[[str, Activity], AbstractContextManager[object]] | None = None


CALLS = _Calls()


def counts_as(name: str, activity: Activity) -> Callable[[Callable[P, T]], Callable[P, T]]:
    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def observed(*arguments: P.args, **keywords: P.kwargs) -> T:
            if (observer := CALLS.observer) is None:
                return function(*arguments, **keywords)
            with observer(name, activity):
                return function(*arguments, **keywords)

        return observed

    return decorate


def name_of(callback: object) -> str:
    return str(getattr(callback, "__qualname__", type(callback).__name__)).replace(".<locals>", "")


# Each of these marks a call that runs nothing of the user's. The running itself is reported by the meters.
preparing = counts_as("Preparing a model", "model")
converting = counts_as("Converting a texture", "model")
waiting = counts_as("Readback", "readback")
