"""Weights that are in files beside a model's."""

import math
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.steps import Steps
from framefit.inference.model.file_faults import HEAD_BYTES, download_fault
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.model.saving import SIDE_FILE

READ_BYTES = 1 << 20
_LONGEST_CHAIN = 8


class ExternalWeights:
    """Our own side files are mapped. Others are read, since an exporter may overwrite one while a game runs."""

    def __init__(self, model_path: Path) -> None:
        self._model_path = model_path
        self._files: dict[str, Path] = {}
        self._maps: dict[Path, mmap.mmap] = {}

    def read(self, tensor: onnx.TensorProto) -> Steps[Array]:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, dtype = entries.get("location", ""), numpy_type(tensor.data_type).newbyteorder("<")
        size = math.prod(tensor.dims) * dtype.itemsize
        offset, length = entries.get("offset", "0"), entries.get("length", str(size))
        if min(tensor.dims, default=0) < 0 or not re.fullmatch(r"[0-9]{1,30}", offset) or length != str(size):
            raise ModelError(f"the weights {tensor.name!r} do not match their shape {list(tensor.dims)}")
        try:
            if location not in self._files:
                self._files[location] = self._find(location)
            data = yield from self._bytes(location, int(offset), size)
        except OSError as error:
            raise ModelError(f"its external weights {location!r} cannot be read: {error.strerror}") from error
        return data.view(dtype).reshape(tensor.dims)

    def _bytes(self, location: str, offset: int, size: int) -> Steps[Array]:
        path = self._files[location]
        cut_short = ModelError(f"its file of external weights {location!r} is cut short. Download or export it again")
        if offset + size > path.stat().st_size:
            raise cut_short
        with path.open("rb") as file:
            if size and SIDE_FILE.fullmatch(location):
                if path not in self._maps:
                    self._maps[path] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                return np.frombuffer(self._maps[path], np.uint8, size, offset)
            data = np.empty(size, np.uint8)
            file.seek(offset)
            for start in range(0, size, READ_BYTES):
                part = data[start : start + READ_BYTES]
                if file.readinto(part.data) < len(part):
                    raise cut_short
                yield start / size
            return data

    def _find(self, location: str) -> Path:
        """Beside the model's path, or where that is a link, beside what it leads to."""
        outside = ModelError(f"its external weights {location!r} are outside its folder, which is not allowed")
        written = PureWindowsPath(location)  # Which knows both kinds of separator, and drives.
        if written.anchor or ".." in written.parts or not written.parts or "\0" in location:
            raise outside
        folders = list(_folders_of(self._model_path))
        path = next((found for each in folders if (found := each.joinpath(*written.parts)).exists()), None)
        if path is None:
            raise ModelError(f"its external weights {location!r} are missing. Put that file beside it")
        path = path.resolve()
        if not any(path.is_relative_to(each) for each in (*folders, *_shared_stores(folders))):
            raise outside
        if not path.is_file():
            raise ModelError(f"its external weights {location!r} are not a plain file")
        with path.open("rb") as file:
            if fault := download_fault(file.read(HEAD_BYTES)):
                raise ModelError(f"its file of external weights {location!r} {fault}")
        return path


def _folders_of(path: Path) -> Iterator[Path]:
    """The folder of the model, and of each link on the way to its real file."""
    for _ in range(_LONGEST_CHAIN):
        yield (folder := Path(os.path.realpath(path.parent)))
        if not path.is_symlink():
            return
        path = folder / path.readlink()


def _shared_stores(folders: list[Path]) -> Iterator[Path]:
    """Hugging Face links a repository's store on to one that its whole cache shares, and marks that one."""
    for folder in folders[1:]:
        store = folder.parent.parent / "blobs"
        if folder.name == "blobs" and (store / ".huggingface-shared-blobs").is_file():
            yield store
