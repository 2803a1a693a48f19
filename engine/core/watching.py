"""Noticing that a file has been saved, and reading text as editors save it."""

from pathlib import Path

from framefit.inference import InputError

_SECONDS_BETWEEN_LOOKS = 0.1


class FileWatch:
    """It goes by the path, so it follows editors that save by replacing the file."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._reported = self._seen = self._stamp()
        self._waited = 0.0

    def was_saved(self, seconds: float) -> bool:
        """Call it each frame with the time that has passed. True once a change has stood still for a moment."""
        self._waited += seconds
        if self._waited < _SECONDS_BETWEEN_LOOKS:
            return False
        before, self._seen, self._waited = self._seen, self._stamp(), 0.0
        if self._seen is None or self._seen != before or self._seen == self._reported:
            return False
        self._reported = self._seen
        return True

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except (OSError, ValueError):
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark, and with any line ending."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8. Save it with that encoding.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
