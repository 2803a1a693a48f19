"""Weights on the GPU, held once however many plans use them."""

import weakref
import zlib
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
        self._held: weakref.WeakValueDictionary[tuple[int, int, int], GpuMemory] = weakref.WeakValueDictionary()

    @property
    def bytes(self) -> int:
        """Of all that are held now."""
        return sum(size for size, _, _ in self._held)

    def upload(self, storage: Storage) -> Steps[GpuMemory]:
        assert storage.pieces is not None
        memory, done = GpuMemory(self._gpu, -(-storage.bytes // ELEMENT_BYTES)), 0
        crc, adler = 0, 1  # Two unrelated checksums. A cryptographic hash would add a quarter to the time of loading.
        for piece in (piece for array in storage.pieces() for piece in _pieces(array)):
            yield done / storage.bytes
            data = np.ascontiguousarray(piece, np.float16) if storage.halves else for_device(piece)
            memory.buffer.write(data, done)
            crc, adler = zlib.crc32(data.data, crc), zlib.adler32(data.data, adler)
            done += data.nbytes
        if (held := self._held.setdefault((storage.bytes, crc, adler), memory)) is not memory:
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
