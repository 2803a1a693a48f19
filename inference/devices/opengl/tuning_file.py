"""The recipes that won on a device, kept in the user's cache folder. A damaged file only costs speed."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from framefit.inference.devices.opengl.user_cache import CONTEXT_VERSION, cache_folder, device_key, short_hash

_VERSION = 1
_COMPUTE_VERSIONS = ("4.3", "4.4", "4.5", "4.6")
_log = logging.getLogger("framefit")


def tuning_path(renderer: str, driver: str) -> Path:
    """Where to write. With caching off it is under the null device, where nothing can be read or written."""
    return _path(device_key(renderer, driver))


def read_tuning(renderer: str, driver: str) -> dict[str, str]:
    for path in _places(renderer, driver):
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != _VERSION:
                raise ValueError("it is from another release")
            return {problem: str(recipe) for problem, recipe in stored["recipes"].items()}
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            _log.warning("%s cannot be used (%s). Run `framefit bench --tune` again, or delete it.", path, error)
            break
    return {}


def tuning_text(renderer: str, driver: str, recipes: Mapping[str, str]) -> str:
    return (
        json.dumps({"version": _VERSION, "renderer": renderer, "driver": driver, "recipes": recipes}, indent=1) + "\n"
    )


def _places(renderer: str, driver: str) -> Iterator[Path]:
    """The first that exists counts. Release 0.1.0 named its files by the whole GL_VERSION of the context that tuned."""
    yield tuning_path(renderer, driver)
    for whole in driver, *(CONTEXT_VERSION.sub(version, driver) for version in _COMPUTE_VERSIONS):
        yield _path(short_hash(f"{renderer} {whole}"))


def _path(key: str) -> Path:
    return (cache_folder() or Path(os.devnull)) / f"tuning-{key}.json"
