"""Taking Google's models out of MediaPipe's own package, which pip fetches from the index that the user has set."""

import atexit
import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from framefit.inference import ModelError
from framefit.inference.embedding import can_start_python

# Later releases have no models in them. The wheel is only unpacked, so any platform's will do.
PACKAGE, PACKAGE_BYTES = "mediapipe==0.10.21", 35_622_638
_WHEEL = ("--python-version=3.11", "--platform=manylinux_2_28_x86_64", "--only-binary=:all:", "--no-deps")

# Each file's SHA-256.
CHECKSUMS = {
    "face_detection_short_range.tflite": "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    "face_detection_full_range_sparse.tflite": "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    "face_landmark.tflite": "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    "selfie_segmentation.tflite": "9ee168ec7c8f2a16c56fe8e1cfbc514974cbbb7e434051b455635f1bd1462f5c",
    "selfie_segmentation_landscape.tflite": "a77d03f4659b9f6b6c1f5106947bf40e99d7655094b6527f214ea7d451106edd",
    "LICENSE": "8707eef0533987efc5b155d64761eeb6e20793f50b9bd1a68dad1cf4719d0ed8",
}
_LARGEST_FILE = 16 << 20
_POLL_SECONDS = 0.1


def is_genuine(name: str, contents: bytes) -> bool:
    return hashlib.sha256(contents).hexdigest() == CHECKSUMS[name]


class Download:
    """`files` comes to the contents of each file, or to a `ModelError`. `keep` is given them first, on the thread."""

    def __init__(self, keep: Callable[[dict[str, bytes]], None]) -> None:
        self._keep = keep
        self.files: Future[dict[str, bytes]] = Future()
        self.progress = 0.0
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run, name="framefit download", daemon=True)
        atexit.register(self._cancel)
        self._thread.start()

    def _cancel(self) -> None:
        """A program that ends first must not leave pip running, or half a package behind."""
        self._is_cancelled = True
        self._thread.join()

    def _run(self) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="framefit-", ignore_cleanup_errors=True) as scratch:
                files = _unpacked(self._fetch_wheel(Path(scratch)))
            self._keep(files)
        except Exception as error:
            self.files.set_exception(error if isinstance(error, ModelError) else ModelError(str(error)))
        else:
            self.progress = 1.0
            self.files.set_result(files)
        atexit.unregister(self._cancel)

    def _fetch_wheel(self, scratch: Path) -> Path:
        if not can_start_python():
            raise ModelError("this program is frozen, or has Python built into it, so it cannot run pip")
        if find_spec("pip") is None:
            raise ModelError("this Python has no pip")
        quietly = ("--quiet", "--no-input", "--disable-pip-version-check")
        command = [sys.executable, "-P", "-m", "pip", "download", *quietly, *_WHEEL, "--dest", str(scratch), PACKAGE]
        log = scratch / "pip.log"
        with log.open("wb") as output:
            pip = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"TMPDIR": str(scratch)},  # Its partial file then shows how far it has come.
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            while pip.poll() is None:
                if self._is_cancelled:
                    pip.kill()
                with suppress(subprocess.TimeoutExpired):
                    pip.wait(_POLL_SECONDS)
                with suppress(OSError):  # pip has just moved or deleted the file.
                    arrived = max((each.stat().st_size for each in scratch.rglob("*.whl")), default=0)
                    self.progress = max(self.progress, min(0.99, arrived / PACKAGE_BYTES))
        if pip.returncode or (wheel := next(scratch.glob("*.whl"), None)) is None:
            raise ModelError(f"pip failed. {_gist(log.read_text(encoding='utf-8', errors='replace'))}")
        return wheel


def _gist(log: str) -> str:
    """With no network, pip's last line says only that it found nothing. The cause is in the retries before it."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    retries = [line for line in lines if "Retrying" in line]
    return " ".join([*retries[-1:], *lines[-1:]]) or "It gave no reason"


def _unpacked(wheel: Path) -> dict[str, bytes]:
    files = {}
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.namelist():
                if (name := member.rpartition("/")[2]) in CHECKSUMS:
                    with archive.open(member) as file:
                        if is_genuine(name, contents := file.read(_LARGEST_FILE)):
                            files[name] = contents
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"the package is damaged: {error}") from None
    if wrong := [name for name in CHECKSUMS if name not in files]:
        raise ModelError(f"in the package that pip found, {wrong[0]} is missing or has the wrong checksum")
    return files
