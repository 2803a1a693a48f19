"""How the command line takes part in an app, even one that a script opens and drives itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from framefit.engine.core.loop import Loop


class Host:
    """The default host leaves the app's settings as the script gave them.

    `framefit run` replaces it, to apply its flags and to save what they ask for.
    """

    def settings(self, window: str, size: tuple[int, int], fps: float) -> tuple[str, tuple[int, int], float]:
        return window, size, fps

    def opened(self, app: Any, loop: Loop) -> None:
        """The `App` has been made, and its scene is still empty."""

    def before_frames(self) -> None:
        """The script has called `step` or `run`."""

    def after_frame(self) -> None:
        pass

    def closing(self) -> None:
        """The scene is still whole, and frames can still run."""


_waiting: ContextVar[Host | None] = ContextVar("host", default=None)


@contextmanager
def hosting(host: Host) -> Iterator[None]:
    """The first app that opens in this block gets the host."""
    token = _waiting.set(host)
    try:
        yield
    finally:
        _waiting.reset(token)


def waiting_host() -> Host:
    return _waiting.get() or Host()


def join(host: Host, app: object, loop: Loop) -> None:
    """Only once the app has opened, since a script may go on to try another kind of window."""
    _waiting.set(None)
    host.opened(app, loop)
