"""Where framefit keeps what it has learnt about a device, and the name that it goes by there."""

import hashlib
import os
import re
from pathlib import Path

import platformdirs

# GL_VERSION starts with the context's version, and may name its profile. Both depend on what the program asked for.
CONTEXT_VERSION = re.compile(r"^\d+\.\d+(?=\S* )")
_PROFILE = re.compile(r" \(?(Core|Compatibility) Profile\)?| Forward-Compatible")


def cache_folder() -> Path | None:
    """The folder, which may not exist yet, or None where FRAMEFIT_CACHE is the null device, which turns caching off."""
    folder = os.environ.get("FRAMEFIT_CACHE") or platformdirs.user_cache_dir("framefit", appauthor=False)
    return None if Path(folder) == Path(os.devnull) else Path(folder)


def device_key(renderer: str, driver: str) -> str:
    """Part of a file name, from GL_RENDERER and GL_VERSION. It is the same in every context of a device and driver."""
    return short_hash(f"{renderer} {_PROFILE.sub('', CONTEXT_VERSION.sub('', driver))}")


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
