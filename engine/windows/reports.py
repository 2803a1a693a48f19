"""A window's events, on their way from its toolkit to a frame."""

from collections import deque
from collections.abc import Callable

from framefit.engine.core.input import MOUSE_BUTTONS, Input


class Reports:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()

    def add(self, method: Callable[..., None], *arguments: object) -> None:
        """`method` is one of `Input`'s."""
        self._waiting.append((method, arguments))

    def add_button(self, name: str | None, is_down: bool) -> None:
        """For keys too. One that we have no name for is left out."""
        if name is not None:
            self.add(Input.press if is_down else Input.release, name)

    def deliver(self, events: Input) -> None:
        """Movement after a click waits for the next frame, so that even a long frame sees where the click was."""
        has_clicked = False
        while self._waiting and not (has_clicked and self._waiting[0][0] is Input.move_mouse):
            method, arguments = self._waiting.popleft()
            method(events, *arguments)
            has_clicked |= method in (Input.press, Input.release) and arguments[0] in MOUSE_BUTTONS
