"""Choosing a file's reader, and telling the user what went wrong or was left out."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from framefit.engine.rendering.mesh_files.contents import MOST_NODES, Contents
from framefit.engine.rendering.mesh_files.gltf import read_gltf
from framefit.engine.rendering.mesh_files.obj import read_obj
from framefit.engine.rendering.mesh_files.references import References
from framefit.inference import FramefitWarning, InputError
from framefit.inference.embedding import printable

READERS = {".gltf": read_gltf, ".glb": read_gltf, ".obj": read_obj}


@contextmanager
def reading(given: str | os.PathLike[str], stacklevel: int = 1) -> Iterator[Contents]:
    """An `InputError` of the block is blamed on the file too. The warning comes after it, so it may add to that."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"A mesh is loaded from the path of a file, not {given!r:.80}.")
    path = Path(given)
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a .gltf, .glb or .obj file. Export it as one of those.")
    references = None
    try:
        references = References(path)
        yield (contents := _read(path, references))
    except InputError as error:
        if references is None and str(path) in str(error):
            raise
        raise InputError(f"{path} cannot be loaded. {error}") from error.__cause__
    if contents.left_out:
        message = f"{path} is loaded without these, which are not supported: {', '.join(sorted(contents.left_out))}."
        warnings.warn(printable(message), FramefitWarning, stacklevel=3 + stacklevel)


def _read(path: Path, references: References) -> Contents:
    try:
        with np.errstate(all="ignore"):  # Numbers that are not finite get their own messages.
            contents = READERS[path.suffix.lower()](references)
            if not all(np.abs(matrix).max() < 1e30 for matrix in contents.world_matrices()):
                raise ValueError("a transform's numbers are too large, or not finite")
    except (InputError, ImportError):
        raise
    except Exception as error:  # trimesh does not check a file, so damage raises any kind.
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"It is damaged or cut short: {cause or 'its parts do not fit together':.200}.") from error
    if sum(max(1, len(node.parts)) for node in contents.nodes) > MOST_NODES:
        raise InputError(f"It has over {MOST_NODES:,} objects and parts, which is the limit.")
    if not any(node.parts for node in contents.nodes):
        raise InputError("It has no triangles.")
    return contents
