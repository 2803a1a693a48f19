"""Where the trackers' models come from: the user's folder, then the cache, then a download."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path

from framefit.engine.vision.download import CHECKSUMS, PACKAGE, PACKAGE_BYTES, Download, is_genuine
from framefit.inference import InputError, Model, ModelError
from framefit.inference.embedding import (
    Steps,
    cache_folder,
    complete,
    describe_bytes,
    idle_until,
    loading_steps,
    portion,
    replace_file,
)

Folder = str | os.PathLike[str]

_log = logging.getLogger("framefit")
_NAMES = [name.removesuffix(".tflite") for name in CHECKSUMS if name.endswith(".tflite")]
_SHARE_OF_A_DOWNLOAD = 0.9
_latest: list[Download] = []  # All who need models share one. It also stands in for a cache that cannot be written.


def fetch_model(name: str, folder: Folder | None = None) -> Model:
    """Load one of MediaPipe's models, such as "face_landmark". It waits for a download if one is needed.

    It looks in `folder` first, and then in your cache.
    """
    if name not in _NAMES:
        raise InputError(f"There is no model {name!r} to fetch. There are only {', '.join(_NAMES)}.")
    return complete(fetching_steps(name, folder))


def fetching_steps(name: str, folder: Folder | None) -> Steps[Model]:
    """The user's own file is taken as it is. Any other has had its checksum checked."""
    file, named, cache, start = f"{name}.tflite", _named(folder), _cache(), 0.0
    source: Path | bytes | None = named / file if named and (named / file).exists() else _kept(cache, file)
    if source is None:
        download, start = _shared_download(), _SHARE_OF_A_DOWNLOAD
        for _ in idle_until(download.files.done):
            yield download.progress * start
        source = _files_of(download, [file], named or cache)[file]
    model = yield from portion(loading_steps(source), start, 1)
    model.name = file
    return model


def fetch_all(folder: Path | None, show_progress: Callable[[float], object]) -> Path:
    """Put every model, and their licence, in a folder or with none in the cache. It returns where they are."""
    if (folder := folder or _cache()) is None:
        raise InputError("FRAMEFIT_CACHE has turned the cache off. Name a folder to fetch the models into.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        files = {name: _kept(_cache(), name) for name in CHECKSUMS if _kept(folder, name) is None}
        if folder != _cache() and (others := [name for name in files if (folder / name).exists()]):
            raise InputError(f"{folder / others[0]} is not MediaPipe's file, and would be lost. Move it first.")
        if None in files.values():
            download = _shared_download()
            while wait([download.files], 0.1).not_done:
                show_progress(download.progress)
            files |= _files_of(download, list(files), folder)
        for name, contents in files.items():
            replace_file(folder / name, [contents or b""])
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
    return folder


def _named(folder: Folder | None) -> Path | None:
    if not isinstance(folder, str | os.PathLike | None):
        raise InputError(f"The models' folder is a path, not {folder!r}.")
    if not (folder := folder or os.environ.get("FRAMEFIT_MODELS")):
        return None
    if not (path := Path(folder).expanduser()).is_dir():
        raise InputError(f"{path} is named as the folder of the models, and is no folder. `framefit fetch` makes one.")
    return path


def _cache() -> Path | None:
    return None if (folder := cache_folder()) is None else folder / PACKAGE.replace("==", "-")


def _kept(folder: Path | None, name: str) -> bytes | None:
    """A damaged file counts as missing, and so is fetched again."""
    with suppress(OSError):
        if folder is not None and is_genuine(name, contents := (folder / name).read_bytes()):
            return contents
    return None


def _shared_download() -> Download:
    """One that has failed is tried again."""
    if not _latest or (_latest[0].files.done() and _latest[0].files.exception()):
        _log.warning("Fetching Google's models from the package %s, of %s.", PACKAGE, describe_bytes(PACKAGE_BYTES))
        _latest[:] = [Download(_keep)]
    return _latest[0]


def _keep(files: dict[str, bytes]) -> None:
    """Each file appears whole, so two programs may do this at once."""
    if (cache := _cache()) is not None:
        try:
            cache.mkdir(parents=True, exist_ok=True)
            for name, contents in files.items():
                replace_file(cache / name, [contents])
        except OSError as error:
            _log.warning("The next program will fetch the models again: %s cannot be written: %s.", cache, error)


def _files_of(download: Download, names: list[str], folder: Path | None) -> dict[str, bytes]:
    try:
        return {name: download.files.result()[name] for name in names}
    except ModelError as error:
        place = folder or "a folder, and set FRAMEFIT_MODELS to its path"
        raise ModelError(
            f"MediaPipe's models could not be fetched: {str(error).rstrip('.')}.\n"
            f"Put {', '.join(names)} in {place}. On a machine with pip and a network, `framefit fetch FOLDER` "
            f"gets every model. They are also in the wheel of {PACKAGE}, which is a zip file."
        ) from None
