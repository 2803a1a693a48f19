"""Compiled programs, kept in the user's cache folder. A file that is missing or damaged only costs a compile."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

from framefit.inference.base.files import replace_file
from framefit.inference.devices.opengl.rehearsal import Binary, Rehearsal

_MOST_BYTES = 128 << 20
_DIGEST_BYTES, _FORMAT_BYTES = 32, 4
_log = logging.getLogger("framefit")


class ProgramFiles:
    """A file is a digest, the binary's format and the binary. Drivers do not all check what they are given."""

    def __init__(self, folder: Path, device: str) -> None:
        self._folder, self._device = folder, device
        self._has_trimmed = False
        self._given: list[Path] = []

    def read(self, rehearsal: Rehearsal) -> Binary | None:
        path = self._path(rehearsal)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        digest, body = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
        if digest != hashlib.sha256(body).digest():
            return None
        self._given.append(path)
        with suppress(OSError):
            os.utime(path)  # Those that were used longest ago go first.
        return int.from_bytes(body[:_FORMAT_BYTES]), body[_FORMAT_BYTES:]

    def write(self, rehearsal: Rehearsal, binary: Binary) -> None:
        body = binary[0].to_bytes(_FORMAT_BYTES) + binary[1]
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if not self._has_trimmed:
                self._has_trimmed = True
                self._trim()
            replace_file(self._path(rehearsal), [hashlib.sha256(body).digest(), body])
        except OSError as error:
            _log.info("A shader will be compiled again next time, since it cannot be kept: %s", error)

    def distrust(self) -> None:
        """Delete the files that have been read, after the driver has refused one. It would refuse it every time."""
        while self._given:
            with suppress(OSError):
                self._given.pop().unlink()

    def _path(self, rehearsal: Rehearsal) -> Path:
        text = "\0".join((self._device, rehearsal.vertex, rehearsal.source))
        return self._folder / f"{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:32]}.bin"

    def _trim(self) -> None:
        files = []
        for path in self._folder.glob("*.bin"):
            with suppress(FileNotFoundError):  # Another program is trimming too.
                files.append((path.stat(), path))
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += status.st_size
            if total > _MOST_BYTES:
                path.unlink(missing_ok=True)
