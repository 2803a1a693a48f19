"""Warnings about a file or a camera that can still be shown."""

import logging

from framefit.inference import InputError
from framefit.inference.embedding import printable

_log = logging.getLogger("framefit")


class Warner:
    """Logs each thing about a file or a camera once, however many frames and loops it comes up in."""

    def __init__(self, name: object) -> None:
        self._name = name
        self._said: set[str] = set()

    def __call__(self, trouble: str) -> None:
        if trouble not in self._said:
            self._said.add(trouble)
            _log.warning("%s", printable(f"{self._name} {trouble}"))


class CutShort(InputError):
    """A file has been played to its end, which came too soon."""


def cut_short(path: object) -> CutShort:
    return CutShort(f"{path} is cut short. All that it has was played.")


def raise_or_warn(error: Exception) -> None:
    """This is what becomes of a source's failure that no script has asked to hear of."""
    if not isinstance(error, CutShort):
        raise error
    _log.warning("%s", printable(str(error)))
