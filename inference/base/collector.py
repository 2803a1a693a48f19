"""Keeping what loading allocates from setting off a full garbage collection, which stops a frame for tens of ms."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Cycles among uncounted objects wait for the next full collection, so after this many the collector counts again.
_MOST_UNCOUNTED = 1_000_000
# Python 3.12 freezes a few hundred objects by itself. More than this many were frozen by the program.
_FROZEN_BY_PYTHON = 2_000


class Uncounted:
    """Python starts a full collection once enough objects have grown old, and a loaded model is many such objects."""

    def __init__(self) -> None:
        self._objects = self._full_collections = 0
        self._program_freezes = False

    @contextmanager
    def allocating(self) -> Iterator[None]:
        """What outlives this block joins the oldest generation uncounted, and is collected with it as usual."""
        if not self._is_allowed():
            yield
            return
        gc.collect(1)  # The program's own young objects are collected and counted first.
        gc.disable()
        try:
            yield
        finally:
            self._objects += gc.get_count()[0]
            gc.collect(0)
            gc.freeze()
            gc.unfreeze()
            gc.enable()

    def _is_allowed(self) -> bool:
        """A program that has turned the collector off, or has frozen its objects, manages it by itself."""
        if (full_collections := gc.get_stats()[-1]["collections"]) != self._full_collections:
            self._objects, self._full_collections = 0, full_collections
        # Counting frozen objects walks through them all, so the answer is kept.
        self._program_freezes = self._program_freezes or gc.get_freeze_count() > _FROZEN_BY_PYTHON
        return gc.isenabled() and not self._program_freezes and self._objects < _MOST_UNCOUNTED
