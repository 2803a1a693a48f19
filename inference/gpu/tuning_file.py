"""The recipes that won on a device, kept in the user's cache folder. A damaged file only costs speed."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import platformdirs

_VERSION = 1
_log = logging.getLogger("framefit")


def tuning_path(renderer: str, driver: str) -> Path:
    folder = os.environ.get("FRAMEFIT_CACHE") or platformdirs.user_cache_dir("framefit", appauthor=False)
    return Path(folder) / f"tuning-{hashlib.sha256(f'{renderer} {driver}'.encode()).hexdigest()[:16]}.json"


def read_tuning(renderer: str, driver: str) -> dict[str, str]:
    path = tuning_path(renderer, driver)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != _VERSION:
            raise ValueError("it is from another release")
        return {problem: str(recipe) for problem, recipe in stored["recipes"].items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        _log.warning("%s cannot be used (%s). Run `framefit bench --tune` again, or delete it.", path, error)
        return {}


def tuning_text(renderer: str, driver: str, recipes: Mapping[str, str]) -> str:
    return (
        json.dumps({"version": _VERSION, "renderer": renderer, "driver": driver, "recipes": recipes}, indent=1) + "\n"
    )
