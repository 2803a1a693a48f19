"""Weights on the GPU, held once however many plans use them."""

import hashlib
import weakref
from collections.abc import Iterator

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.narrowing import for_device
from framefit.inference.compiler.views import ELEMENT_BYTES, Storage
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.memory import GpuMemory

_PIECE_ELEMENTS = 1 << 16


class Weights:
    """They are known by their contents, since each plan folds and packs its own. Each goes with its last user."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._held: weakref.WeakValueDictionary[tuple[int, bytes], GpuMemory] = weakref.WeakValueDictionary()

    def upload(self, storage: Storage) -> Steps[GpuMemory]:
        assert storage.pieces is not None
        memory, digest, done = GpuMemory(self._gpu, -(-storage.bytes // ELEMENT_BYTES)), hashlib.sha256(), 0
        for piece in (piece for array in storage.pieces() for piece in _pieces(array)):
            yield done / storage.bytes
            data = np.ascontiguousarray(piece, np.float16) if storage.halves else for_device(piece)
            memory.buffer.write(data, done)
            digest.update(data.data)
            done += data.nbytes
        if (held := self._held.setdefault((storage.bytes, digest.digest()), memory)) is not memory:
            memory.free()
        return held


def _pieces(array: Array) -> Iterator[Array]:
    """An array in row-major order, in pieces small enough to rearrange and upload within a frame."""
    if array.size <= _PIECE_ELEMENTS:
        yield array
    elif array[0].size > _PIECE_ELEMENTS:
        for row in array:
            yield from _pieces(row)
    else:
        rows = _PIECE_ELEMENTS // array[0].size
        yield from (array[first : first + rows] for first in range(0, len(array), rows))
