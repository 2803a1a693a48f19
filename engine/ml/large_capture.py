"""Capturing a texture whose conversion may not fit in a frame, by copying it and converting the copy in bands."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future

import moderngl

from framefit.inference import TextureTransform
from framefit.inference.embedding import (
    ROWS_IN_A_BAND,
    Array,
    Command,
    Converter,
    Cost,
    Dependency,
    Gpu,
    GpuMemory,
    Memory,
    Meter,
    Picture,
    Placement,
    Reading,
    Snapshot,
    Value,
    Work,
    arriving_memory,
    whole,
)

FEWEST_PIXELS = 256 * 256  # Of the tensor. A software renderer converts so many in about a millisecond.
_EFFORT_OF_A_PIXEL, _EFFORT_OF_A_COPIED_BYTE = 100, 2
_log = logging.getLogger("framefit")


class LargeCapture:
    def __init__(self, gpu: Gpu, meter: Meter, picture: Picture) -> None:
        self._gpu, self._meter = gpu, meter
        self._bands = -(-picture.height // ROWS_IN_A_BAND)
        self._band_cost = Cost(_EFFORT_OF_A_PIXEL * ROWS_IN_A_BAND * picture.width)
        self._copy_cost = Cost(1)
        elements = picture.width * picture.height * picture.channels
        self._request_cost, self._take_cost = Cost(4 * elements), Cost(4 * elements)
        self._snapshot: Snapshot | None = None

    def snapshot_for(self, source: moderngl.Texture) -> Snapshot | None:
        """None where a copy would take about as long as the conversion, or where the driver cannot make one."""
        if self._snapshot is not None and not self._snapshot.suits(source):
            self.free()
        if self._snapshot is None:
            size = source.width * source.height * source.components * int(source.dtype[-1])
            self._copy_cost = Cost(_EFFORT_OF_A_COPIED_BYTE * size)
            if 2 * self._copy_cost.effort > self._bands * self._band_cost.effort:
                return None
            self._snapshot = Snapshot(self._gpu, source)
            if self._snapshot.fault is not None:
                _log.warning("A texture is captured in one piece, since copying it gave %s.", self._snapshot.fault)
                self._snapshot.free()
        return self._snapshot if self._snapshot.fault is None else None

    def commands(
        self,
        source: moderngl.Texture,
        picture: Picture,
        transform: TextureTransform,
        placement: Placement,
        buffer: GpuMemory,
    ) -> tuple[list[Command], list[Command]]:
        """What must be done now, whatever the budget, and what can follow within it."""
        bands = -(-picture.height // ROWS_IN_A_BAND)  # A resizable input may have fewer than the most.
        snapshot = None if self._meter.fits_in_a_batch(self._band_cost, bands) else self.snapshot_for(source)
        texture = source if snapshot is None else snapshot.texture
        convert = self._gpu.service(Converter).reader(texture, picture, transform, placement)

        def submit(first: int, count: int) -> None:
            convert(buffer, range(first, first + count))

        work = Work(submit, self._band_cost, bands, urgent=snapshot is None)
        if snapshot is None:
            return [work], []
        return [whole(lambda: snapshot.take(source), self._copy_cost, urgent=True)], [work]

    def download(self, buffer: GpuMemory, value: Value) -> tuple[Memory, Iterator[Command]]:
        """For a program elsewhere: memory that it can be started with now, and the commands that fill it."""
        result: Future[Array] = Future()
        readings: list[Reading] = []

        def commands() -> Iterator[Command]:
            yield whole(lambda: readings.append(buffer.read(value.shape, value.dtype)), self._request_cost)
            yield Dependency(readings[0], is_input=True)
            yield whole(lambda: result.set_result(readings[0].result()), self._take_cost)

        return arriving_memory(result, value), commands()

    def free(self) -> None:
        if self._snapshot is not None:
            self._snapshot.free()
            self._snapshot = None
