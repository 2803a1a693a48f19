"""How the command line takes part in an app, even one that a script opens and drives itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from framefit.engine.app import App

Settings = tuple[str, tuple[int, int], float]  # The kind of window, its size, and the frame rate.


class Host:
    """This one changes nothing."""

    def settings(self, asked: Settings) -> Settings:
        return asked

    def opened(self, app: App) -> None:
        pass

    def before_frames(self) -> None:
        """At each call of `step` and `run`."""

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


def join(host: Host, app: App) -> None:
    """Only once the app has opened, since a script may go on to try another kind of window."""
    _waiting.set(None)
    host.opened(app)
