"""What sources of pictures and of sound have in common."""

from collections.abc import Callable
from typing import Any

from framefit.engine.core.component import Component
from framefit.engine.core.coroutines import is_routine
from framefit.engine.sources.feed import Feed, wait_for_closed_feeds
from framefit.engine.sources.files import raise_or_warn
from framefit.engine.sources.settings import check_setting, is_same
from framefit.inference import StateError


class ThreadedSource(Component):
    """A thread fills its feed, so the inputs that the thread has taken cannot change."""

    on_failed: Callable[[Exception], object] | None = None
    """A function that is called with the error if it fails.

    Without one, the error is raised as a script's is, and a file that is only cut short gives a warning.
    """

    _LIVE: tuple[str, ...] = ("on_failed",)  # The inputs that can change at any time.
    _FIXED: tuple[str, ...] = ()
    _feed: Feed | None = None
    _has_started = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._LIVE or name in self._FIXED:
            self._check(name, value)
            if self._has_started and self._is_fixed(name) and not is_same(name, value, getattr(self, name)):
                raise StateError(
                    f"{type(self).__name__}.{name} cannot change once the source has been added. "
                    "Destroy it, and add another."
                )
        super().__setattr__(name, value)

    def awake(self) -> None:
        for name in *self._LIVE, *self._FIXED:  # A subclass can give them as class attributes.
            self._check(name, getattr(self, name))

    def on_destroy(self) -> None:
        if self._feed is not None:
            self._feed.close()
        if not self.app.is_running:  # No frame is left to stall, and the program may go on to delete the file.
            wait_for_closed_feeds()

    def _check(self, name: str, value: object) -> None:
        check_setting(type(self).__name__, name, value)

    def _is_fixed(self, name: str) -> bool:
        return name in self._FIXED

    def _report(self, error: Exception) -> None:
        result: Any = (self.on_failed or raise_or_warn)(error)
        if is_routine(result):
            self.start_coroutine(result)
