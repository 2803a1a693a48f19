"""Marks in the GPU's queue that tell when it got there."""

import time

from framefit.inference.devices.opengl.gl import GL


class DeviceTimers:
    def __init__(self, gl: GL) -> None:
        self._gl = gl
        self._spare_queries: list[int] = []
        self._trailer = gl.generate("Queries")
        self.fence = gl.fence
        self.fence_passed = gl.fence_passed
        self.drop_fence = gl.delete_fence

    def flush(self) -> None:
        """Start the work so far. A timestamp follows: with nothing to flush, Zink's glFinish may not wait for it."""
        self._gl.flush()
        self._gl.write_timestamp(self._trailer)

    def pause(self) -> None:
        """Between polls, give up the core. The driver's own threads may be waiting for it."""
        time.sleep(0)

    def stamp(self) -> int:
        query = self._spare_queries.pop() if self._spare_queries else self._gl.generate("Queries")
        self._gl.write_timestamp(query)
        return query

    def read(self, stamps: list[int]) -> list[int] | None:
        """Nanoseconds, or None until the device has passed the last of them. Reading uses them up."""
        if self._gl.read_timestamp(stamps[-1]) is None:
            return None
        times = [self._gl.read_timestamp(stamp) or 0 for stamp in stamps]
        self._spare_queries += stamps
        return times
