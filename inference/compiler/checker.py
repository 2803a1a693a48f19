"""Proving a plan safe. A software renderer runs dispatches one after another, so it shows none of these faults.

The checker replays the plan on its own model of memory, and shares no logic with the code that it checks.
"""

import math
from collections import Counter
from dataclasses import dataclass

from framefit.inference.base.errors import PlanError
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.device_record import ALIGNMENT, MAX_BINDINGS, MAX_THREADS, Barrier
from framefit.inference.compiler.plan import Accessor, Dispatch, Plan
from framefit.inference.compiler.views import Role, Storage


@dataclass
class _Contents:
    """What a storage holds, by the indices of dispatches."""

    written: int
    touched: int
    has_been_read: bool = False


def check_plan(plan: Plan) -> Steps[None]:
    dispatches = plan.dispatches
    replay = _Replay(plan)
    for index, dispatch in enumerate(dispatches):
        try:
            replay.run(index, dispatch)
        except PlanError as error:
            raise PlanError(f"Dispatch {index} ({dispatch.template}) {error}. This is a fault in framefit.") from None
        yield index / len(dispatches)
    if any(replay.elements_written[output] < output.elements for output in plan.outputs):
        raise PlanError("An output is not written whole. This is a fault in framefit.")
    if Barrier.ANY_USE not in plan.final_barrier:
        raise PlanError("The outputs are not made visible to every use. This is a fault in framefit.")


class _Replay:
    def __init__(self, plan: Plan) -> None:
        self._arena_bytes, self._device = plan.arena_bytes, plan.device
        self._contents: dict[Storage, _Contents] = {}
        self._barriers = {Barrier.STORAGE: -1, Barrier.TEXTURE_FETCH: -1}  # The last dispatch that each came before.
        self.elements_written: Counter[Storage] = Counter()

    def run(self, index: int, dispatch: Dispatch) -> None:
        self._barriers.update(dict.fromkeys(dispatch.barrier, index))
        bindings = [(accessor.through_texture, accessor.binding) for accessor in dispatch.accessors]
        _require(len(set(bindings)) == len(bindings) <= MAX_BINDINGS, "has too many bindings, or repeats one")
        _require(dispatch.threads <= MAX_THREADS, "has too many threads in a group")
        for accessor in sorted(dispatch.accessors, key=lambda accessor: accessor.writes):
            self._check_bounds(accessor)
            (self._write if accessor.writes else self._read)(index, accessor)

    def _check_bounds(self, accessor: Accessor) -> None:
        storage = accessor.view.storage
        low, high = accessor.view.reach()
        end = (high // accessor.width + 1) * accessor.width
        _require(low >= 0 and end <= storage.elements, f"reaches outside the storage of its {accessor.name}")
        fits = storage.elements // accessor.width <= self._device.texture_buffer_texels
        fits = fits if accessor.through_texture else storage.bytes <= self._device.storage_block_bytes
        _require(fits, f"binds more than the device can as its {accessor.name}")
        if storage.role is Role.SCRATCH:
            _require(storage.offset % ALIGNMENT == 0, f"binds its {accessor.name} at a misaligned offset")
            _require(storage.offset + storage.bytes <= self._arena_bytes, f"has its {accessor.name} outside the arena")

    def _read(self, index: int, accessor: Accessor) -> None:
        storage = accessor.view.storage
        if storage.role in (Role.INPUT, Role.CONSTANT):
            return
        if storage not in self._contents:
            fate = "after another tensor took its memory" if self.elements_written[storage] else "before it is written"
            raise PlanError(f"reads its {accessor.name} {fate}")
        contents = self._contents[storage]
        bit = Barrier.TEXTURE_FETCH if accessor.through_texture else Barrier.STORAGE
        _require(self._barriers[bit] > contents.written, f"reads its {accessor.name} with no {bit.name} barrier")
        contents.touched, contents.has_been_read = index, True

    def _write(self, index: int, accessor: Accessor) -> None:
        storage = accessor.view.storage
        _require(storage.role in (Role.SCRATCH, Role.OUTPUT), f"writes to {storage.role.value} memory")
        if storage in self._contents:
            _require(not self._contents[storage].has_been_read, f"writes its {accessor.name} after it has been read")
        else:
            _require(not self.elements_written[storage], f"writes its {accessor.name} after another took its memory")
        if storage.role is Role.SCRATCH:
            for other in [other for other in self._contents if other.role is Role.SCRATCH and other is not storage]:
                if max(storage.offset, other.offset) < min(storage.offset + storage.bytes, other.offset + other.bytes):
                    touched = self._contents.pop(other).touched
                    _require(touched < index, "writes over a tensor that it uses")
                    _require(self._barriers[Barrier.STORAGE] > touched, "reuses memory with no STORAGE barrier")
        self._contents[storage] = _Contents(index, index)
        self.elements_written[storage] += math.prod(accessor.view.shape)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise PlanError(otherwise)
