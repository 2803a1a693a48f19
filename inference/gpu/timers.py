"""Marks in the GPU's queue that tell when it got there."""

from framefit.inference.gpu.context import Gpu


class DeviceTimers:
    """Timestamps, and fences for the drivers whose timestamps are all zero. Nothing here waits."""

    def __init__(self, gpu: Gpu) -> None:
        self._gl = gpu.gl
        self._spare_queries: list[int] = []
        self.flush = gpu.gl.flush
        self.fence = gpu.gl.fence
        self.fence_passed = gpu.gl.fence_passed
        self.drop_fence = gpu.gl.delete_fence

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
