"""A plan on the device: its memory, its compiled kernels, and the GL calls of each dispatch."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import takewhile
from typing import cast

import numpy as np

from framefit.inference.base.steps import Steps, end_turn, idle_until, is_paced, portion
from framefit.inference.compiler.device_record import MAX_GROUPS, Barrier
from framefit.inference.compiler.plan import Accessor, Dispatch, PlannedLayer
from framefit.inference.compiler.staging import GpuPart
from framefit.inference.compiler.views import ELEMENT_BYTES, Role, Storage
from framefit.inference.devices.commands import Command, Cost, LayerStart, Work
from framefit.inference.devices.device import LayerReport, Memory
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.compile_ahead import Asked, CompileAhead, finishes_at_first_use
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.custom_kernels import CustomKernels
from framefit.inference.devices.opengl.kernel_cache import KernelCache, KernelProgram
from framefit.inference.devices.opengl.memory import GpuMemory
from framefit.inference.devices.opengl.rehearsal import BufferView, Rehearsal
from framefit.inference.devices.opengl.warming import settle, settle_helpers
from framefit.inference.devices.opengl.weights import Weights
from framefit.inference.graph.value import Value


class LoadedPlan:
    def __init__(self, gpu: Gpu, part: GpuPart) -> None:
        self.plan = plan = part.plan
        self._costs = {dispatch: Cost(dispatch.effort / dispatch.groups) for dispatch in plan.dispatches}
        self._gpu = gpu
        self._values = dict(zip((*plan.inputs, *plan.outputs), (*part.inputs, *part.outputs), strict=True))
        self._programs: dict[Dispatch, KernelProgram] = {}
        self._places: dict[Storage, tuple[GpuMemory, int]] = {}
        self._arena: GpuMemory | None = None

    def load(self, buffers: Mapping[Value, Memory]) -> Steps[None]:
        """Allocate, upload, compile and warm up. `buffers` holds the plan's inputs and outputs."""
        ahead, dispatches = self._gpu.service(CompileAhead), self.plan.dispatches
        templates = ahead.ask_for_templates(dict.fromkeys(f"compute/{each.template}" for each in dispatches))
        # Helpers compile while the weights are uploaded, and they can start as soon as the sources can be written.
        yield 0
        allocating = portion(self._allocate(), 0, 0.1)
        while not all(each.done() for each in templates) and (share := next(allocating, None)) is not None:
            yield share
        yield from idle_until(lambda: all(each.done() for each in templates))
        yield from settle_helpers(self._gpu)
        asked = yield from self._ask_helpers(buffers)
        yield from allocating
        yield from portion(settle(self._gpu), 0.1, 0.1)
        yield from portion(self._load_kernels(asked, buffers), 0.1, 1)
        if self._gpu.debug:
            for memory in (self._arena, *(buffers[self._values[output]] for output in self.plan.outputs)):
                assert memory is not None
                memory.write(np.full(memory.capacity, np.nan, np.float32))
        self._gpu.check("while loading a model")

    def bind(self, buffers: Mapping[Value, Memory]) -> Steps[Callable[[], list[Command]]]:
        # A run that was cancelled half-way left writes behind with no barrier after them.
        barrier = partial(self._gpu.gl.memory_barrier, int(self.plan.final_barrier))
        commands: list[Command] = [barrier]
        for planned in self.plan.layers:
            commands.append(LayerStart(planned.layer.label))
            commands += (
                Work(self._submitter(each, buffers), self._costs[each], each.groups, dispatch=each)
                for each in planned.dispatches
            )
            yield 1
        return partial(list, [*commands, barrier])

    def layer_runners(self, buffers: Mapping[Value, Memory]) -> dict[PlannedLayer, Callable[[], None]]:
        """For timing: calls that each submit one layer alone, on whatever the memory holds."""

        def run(submitters: list[tuple[Callable[[int, int], None], int]]) -> None:
            self._gpu.gl.memory_barrier(Barrier.STORAGE | Barrier.TEXTURE_FETCH)
            for submit, groups in submitters:
                submit(0, groups)

        return {
            planned: partial(run, [(self._submitter(each, buffers), each.groups) for each in planned.dispatches])
            for planned in self.plan.layers
        }

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        rows = []
        for planned in self.plan.layers:
            costs = [(self._costs[each], each.groups) for each in planned.dispatches]
            measured = all(cost.seconds is not None for cost, _ in costs)
            total = sum(seconds(cost) * groups for cost, groups in costs) if measured else None
            rows.append(LayerReport(planned.layer, ", ".join(each.template for each in planned.dispatches), total))
        return rows

    def free(self) -> None:
        self._places.clear()
        self._programs.clear()
        if self._arena is not None:
            self._arena.free()

    def _ask_helpers(self, buffers: Mapping[Value, Memory]) -> Steps[dict[Dispatch, Asked]]:
        ahead, kernels = self._gpu.service(CompileAhead), self._gpu.service(KernelCache)
        asked = {}
        for dispatch in takewhile(lambda _: ahead.is_on, self.plan.dispatches):
            asked[dispatch] = ahead.ask(partial(_rehearsal, kernels, dispatch, self._views(dispatch, buffers)))
            yield 0
        return asked

    def _views(self, dispatch: Dispatch, buffers: Mapping[Value, Memory]) -> tuple[BufferView, ...]:
        """They are known before any memory is allocated."""
        views = []
        for accessor in (each for each in dispatch.accessors if each.through_texture):
            storage = accessor.view.storage
            if storage in self._values:
                whole = buffers[self._values[storage]].capacity * ELEMENT_BYTES
            else:
                whole = self.plan.arena_bytes if storage.role is Role.SCRATCH else storage.bytes
            views.append((accessor.binding, _texel_format(accessor), whole + -whole % ELEMENT_BYTES, storage.bytes))
        return tuple(views)

    def _load_kernels(self, asked: dict[Dispatch, Asked], buffers: Mapping[Value, Memory]) -> Steps[None]:
        """A driver may go on compiling on threads of its own, so kernels are loaded ahead of their first use."""
        ahead, kernels = self._gpu.service(CompileAhead), self._gpu.service(KernelCache)
        dispatches = self.plan.dispatches
        loaded: deque[tuple[Dispatch, bool]] = deque()  # With whether a helper compiled it.
        # There a first use returns at once, and the frame pays for it when it is presented.
        finishes_in_its_queue = finishes_at_first_use(self.plan.device.driver) and not self._gpu.blocks

        def can_use_one() -> bool:
            return bool(loaded) and (not is_paced() or self._gpu.gl.has_compiled(self._programs[loaded[0][0]].name))

        def can_load_one() -> bool:
            return bool(unloaded) and (unloaded[0] not in asked or asked[unloaded[0]].done())

        unloaded = deque(dispatches)
        while unloaded or loaded:
            progress = 1 - (len(unloaded) + len(loaded) / 2) / len(dispatches)
            yield from idle_until(lambda: can_use_one() or can_load_one(), progress)
            if can_use_one():
                dispatch, was_helped = loaded.popleft()
                with ahead.first_use() if was_helped else nullcontext():
                    is_new = self._warm_up(dispatch, buffers)
                if is_new and was_helped and finishes_in_its_queue:
                    yield from end_turn(progress)
            else:
                dispatch = unloaded.popleft()
                binary = (yield from ahead.outcome(asked[dispatch])) if dispatch in asked else None
                if not is_paced():
                    asked.clear()  # Helpers drop what nobody waits for.
                if binary is None:
                    self._gpu.service(CustomKernels).vet(dispatch)
                self._programs[dispatch] = kernels.get(dispatch.source, binary)
                loaded.append((dispatch, binary is not None))
            yield progress

    def _warm_up(self, dispatch: Dispatch, buffers: Mapping[Value, Memory]) -> bool:
        """It says whether that was the kernel's first use."""
        program, views = self._programs[dispatch], self._views(dispatch, buffers)
        submit = self._submitter(dispatch, buffers)
        if is_new := views not in program.has_run_with:
            program.has_run_with.add(views)
            with self._gpu.gl.host_state():
                submit(0, 1)
            self._gpu.gl.memory_barrier(Barrier.ANY_USE)
            self._gpu.submit_queued()
        return is_new

    def _allocate(self) -> Steps[None]:
        storages = self.plan.storages
        yield 0
        self._arena = arena = GpuMemory(self._gpu, self.plan.arena_bytes // ELEMENT_BYTES)
        self._places |= {storage: (arena, storage.offset) for storage in storages if storage.role is Role.SCRATCH}
        yield 0
        constants = [storage for storage in storages if storage.role is Role.CONSTANT]
        for index, storage in enumerate(constants):
            upload = self._gpu.service(Weights).upload(storage)
            self._places[storage] = (
                (yield from portion(upload, index / len(constants), (index + 1) / len(constants))),
                0,
            )

    def _submitter(self, dispatch: Dispatch, buffers: Mapping[Value, Memory]) -> Callable[[int, int], None]:
        """Everything is looked up here, so that a slice is a short run of C calls."""
        calls, kernel = self._gpu.gl, self._programs[dispatch]
        program = kernel.name
        setup: list[Callable[[], None]] = [partial(calls.use_program, program)]
        for name, size in dispatch.uniforms.items():
            setup.append(partial(calls.set_uniform, calls.uniform_location(program, name), size))
        if dispatch.table:
            setup.append(calls.array_setter(program, "SIZES", list(dispatch.table.values())))
        views, ranges = [], []
        for accessor in dispatch.accessors:
            storage = accessor.view.storage
            memory, offset = self._places.get(storage) or (cast(GpuMemory, buffers[self._values[storage]]), 0)
            if accessor.through_texture:
                views.append(memory.texture_view(_texel_format(accessor), offset, storage.bytes))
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
                    kernel.first_group = -1  # It is unknown if an interruption comes between the next two lines.
                    set_uniform(first_group, first)
                    kernel.first_group = first
                if count <= MAX_GROUPS:
                    return run(count, 1, 1)  # type: ignore[no-any-return]
                run(MAX_GROUPS, 1, 1)
                first, count = first + MAX_GROUPS, count - MAX_GROUPS

        return submit


def _rehearsal(kernels: KernelCache, dispatch: Dispatch, views: tuple[BufferView, ...]) -> Rehearsal | None:
    """Writing a kernel's source takes as long as loading it, so this is left to a helper's thread."""
    if kernels.has_run(dispatch.source, views):
        return None
    blocks = [(each.binding, each.view.storage.bytes) for each in dispatch.accessors if not each.through_texture]
    return Rehearsal(dispatch.source, "", tuple(dispatch.every_uniform.items()), views, tuple(blocks))


def _texel_format(accessor: Accessor) -> int:
    return gl.TEXEL_FORMATS["half" if accessor.view.storage.halves else accessor.scalar, accessor.width]
