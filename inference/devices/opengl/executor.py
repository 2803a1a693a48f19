"""A plan on the device: its memory, its compiled kernels, and the GL calls of each dispatch."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import Steps, portion
from framefit.inference.compiler.device_record import ALIGNMENT, MAX_GROUPS, Barrier
from framefit.inference.compiler.narrowing import for_device
from framefit.inference.compiler.plan import Dispatch, Plan, PlannedLayer
from framefit.inference.compiler.views import ELEMENT_BYTES, Role, Storage, round_up
from framefit.inference.devices.commands import Command, Cost, LayerStart, Work
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.kernel_cache import KernelCache, KernelProgram
from framefit.inference.devices.opengl.memory import DeviceMemory

_UPLOAD_ELEMENTS = 1 << 16
_NAN = np.full(_UPLOAD_ELEMENTS, np.nan, np.float32)


class LoadedPlan:
    def __init__(self, gpu: Gpu, plan: Plan) -> None:
        self.plan = plan
        self.costs = {dispatch: Cost(dispatch.effort / dispatch.groups) for dispatch in plan.dispatches}
        self._gpu = gpu
        self._programs: dict[Dispatch, KernelProgram] = {}
        self._places: dict[Storage, tuple[DeviceMemory, int]] = {}
        self._memories: list[DeviceMemory] = []

    def load(self, buffers: Mapping[Storage, DeviceMemory]) -> Steps[None]:
        """Allocate, upload, compile and warm up. `buffers` holds the plan's inputs and outputs."""
        yield from portion(self._allocate(), 0, 0.1)
        dispatches = self.plan.dispatches
        for index, dispatch in enumerate(dispatches):
            progress = 0.1 + 0.9 * index / len(dispatches)
            program = self._programs[dispatch] = self._gpu.service(KernelCache).get(dispatch.source)
            submit = self._submitter(dispatch, buffers)
            if not program.has_run:  # Drivers finish compiling at the first dispatch.
                program.has_run = True
                with self._gpu.gl.host_state():
                    submit(0, 1)
                self._gpu.gl.memory_barrier(Barrier.ANY_USE)
                self._gpu.submit_queued()
            yield progress
        if self._gpu.debug:
            for memory in (self._memories[0], *(buffers[output] for output in self.plan.outputs)):
                for first in range(0, memory.capacity, _UPLOAD_ELEMENTS):
                    memory.write(_NAN[: memory.capacity - first], first)
        self._gpu.check("while loading a model")

    def tasks(self, buffers: Mapping[Storage, DeviceMemory]) -> list[Command]:
        # A run that was cancelled half-way left writes behind with no barrier after them.
        barrier = partial(self._gpu.gl.memory_barrier, int(self.plan.final_barrier))
        tasks: list[Command] = [barrier]
        for planned in self.plan.layers:
            tasks.append(LayerStart(planned.layer.label))
            tasks += (
                Work(self._submitter(each, buffers), self.costs[each], each.groups) for each in planned.dispatches
            )
        return [*tasks, barrier]

    def layer_runners(self, buffers: Mapping[Storage, DeviceMemory]) -> dict[PlannedLayer, Callable[[], None]]:
        """For timing: calls that each submit one layer alone, on whatever the memory holds."""

        def run(submitters: list[tuple[Callable[[int, int], None], int]]) -> None:
            self._gpu.gl.memory_barrier(Barrier.STORAGE | Barrier.TEXTURE_FETCH)
            for submit, groups in submitters:
                submit(0, groups)

        return {
            planned: partial(run, [(self._submitter(each, buffers), each.groups) for each in planned.dispatches])
            for planned in self.plan.layers
        }

    def free(self) -> None:
        for memory in self._memories:
            memory.free()
        self._programs.clear()

    def _allocate(self) -> Steps[None]:
        storages = self.plan.storages
        arena = DeviceMemory(self._gpu, self.plan.arena_bytes // ELEMENT_BYTES)
        self._memories.append(arena)
        self._places |= {storage: (arena, storage.offset) for storage in storages if storage.role is Role.SCRATCH}
        yield 0
        constants = [storage for storage in storages if storage.role is Role.CONSTANT]
        starts = np.cumsum([0] + [round_up(storage.bytes, ALIGNMENT) for storage in constants]).tolist()
        weights = DeviceMemory(self._gpu, starts[-1] // ELEMENT_BYTES)
        self._memories.append(weights)
        for storage, start in zip(constants, starts, strict=False):
            assert storage.pieces is not None
            self._places[storage], done = (weights, start), start
            for piece in (piece for array in storage.pieces() for piece in _pieces(array)):
                yield done / starts[-1]
                data = np.ascontiguousarray(piece, np.float16) if storage.halves else for_device(piece)
                weights.buffer.write(data, done)
                done += data.nbytes

    def _submitter(self, dispatch: Dispatch, buffers: Mapping[Storage, DeviceMemory]) -> Callable[[int, int], None]:
        """Everything is looked up here, so that a slice is a short run of C calls."""
        calls, kernel = self._gpu.gl, self._programs[dispatch]
        program = kernel.name
        setup: list[Callable[[], None]] = [partial(calls.use_program, program)]
        for name, size in dispatch.uniforms.items():
            setup.append(partial(calls.set_uniform, calls.uniform_location(program, name), size))
        views, ranges = [], []
        for accessor in dispatch.accessors:
            storage = accessor.view.storage
            memory, offset = self._places.get(storage) or (buffers[storage], 0)
            if accessor.through_texture:
                texel = gl.TEXEL_FORMATS["half" if storage.halves else accessor.scalar, accessor.width]
                views.append(memory.texture_view(texel, offset, storage.bytes))
            else:
                ranges.append((memory.buffer.glo, offset, storage.bytes))
        setup += calls.texture_binders(self.plan.device.first_texture_unit, views)
        setup += calls.storage_binders(self.plan.device.first_storage_binding, ranges)
        barrier, first_group = int(dispatch.barrier), calls.uniform_location(program, "FIRST_GROUP")
        memory_barrier, set_uniform, run = calls.memory_barrier, calls.set_uniform, calls.dispatch

        def submit(first: int, count: int) -> None:
            if barrier and not first:
                memory_barrier(barrier)
            for call in setup:
                call()
            while True:
                if first != kernel.first_group:
                    set_uniform(first_group, first)
                    kernel.first_group = first
                if count <= MAX_GROUPS:
                    return run(count, 1, 1)  # type: ignore[no-any-return]
                run(MAX_GROUPS, 1, 1)
                first, count = first + MAX_GROUPS, count - MAX_GROUPS

        return submit


def _pieces(array: Array) -> Iterator[Array]:
    """An array in row-major order, in pieces small enough to rearrange and upload within a frame."""
    if array.size <= _UPLOAD_ELEMENTS:
        yield array
    elif array[0].size > _UPLOAD_ELEMENTS:
        for row in array:
            yield from _pieces(row)
    else:
        rows = _UPLOAD_ELEMENTS // array[0].size
        yield from (array[first : first + rows] for first in range(0, len(array), rows))
