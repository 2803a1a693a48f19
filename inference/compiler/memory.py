"""Giving scratch tensors their places in one arena, and putting barriers between dispatches."""

from collections.abc import Callable
from typing import Any

from framefit.inference.base.steps import Steps, gathered, portion
from framefit.inference.compiler.device_record import ALIGNMENT, Barrier
from framefit.inference.compiler.plan import Plan
from framefit.inference.compiler.views import Role, Storage, round_up

_GOOD_ENOUGH = 1.03  # Times the most that is alive at once.


def lifetimes(plan: Plan) -> dict[Storage, range]:
    """The dispatches from the first that touches each scratch storage to the last."""
    found: dict[Storage, range] = {}
    for index, dispatch in enumerate(plan.dispatches):
        for storage in (accessor.view.storage for accessor in dispatch.accessors):
            if storage.role is Role.SCRATCH:
                found[storage] = range(found[storage].start if storage in found else index, index + 1)
    return found


def narrow_to_halves(plan: Plan, allowed: set[Storage]) -> None:
    """GL 4.3 has no 16-bit store, so only memory that is written in whole quads can hold halves."""
    accessors = (accessor for dispatch in plan.dispatches for accessor in dispatch.accessors)
    for storage in allowed - {each.view.storage for each in accessors if each.writes and each.width != 4}:
        storage.halves = storage.role in (Role.SCRATCH, Role.CONSTANT) and storage.dtype.kind == "f"


def assign_memory(plan: Plan) -> Steps[None]:
    """Each goes in the lowest gap that is free for its whole life. No one order always packs best, so try some."""
    yield 0
    lives = lifetimes(plan)
    alive, largest = [0] * len(plan.dispatches), [0] * len(plan.dispatches)
    for storage, life in lives.items():
        for moment in life:
            alive[moment] += round_up(storage.bytes, ALIGNMENT)
            largest[moment] = max(largest[moment], storage.bytes)
        yield 0

    def tightest_first(storage: Storage) -> tuple[int, int]:
        """Among equals, those beside a larger one have the fewest places to go."""
        return -storage.bytes, -max(largest[moment] for moment in lives[storage])

    orders: list[Callable[[Storage], Any]] = [
        tightest_first,
        lambda storage: (*tightest_first(storage), -lives[storage].stop),
        lambda storage: (*tightest_first(storage), -len(lives[storage]), -lives[storage].stop),
        lambda storage: (-max(alive[moment] for moment in lives[storage]), -storage.bytes),
        lambda storage: -len(lives[storage]) * storage.bytes,
        lambda storage: lives[storage].start,
    ]
    tried: dict[int, dict[Storage, int]] = {}
    for index, order in enumerate(orders):
        ranks = dict(zip(lives, (yield from gathered(map(order, lives), index / len(orders))), strict=True))
        ordered = {storage: lives[storage] for storage in sorted(lives, key=ranks.__getitem__)}
        offsets = yield from portion(_first_fit(ordered, len(alive)), index / len(orders), (index + 1) / len(orders))
        tried[max((offset + storage.bytes for storage, offset in offsets.items()), default=0)] = offsets
        if min(tried) <= _GOOD_ENOUGH * max(alive, default=0):
            break
    plan.arena_bytes = min(tried)
    for storage, offset in tried[plan.arena_bytes].items():
        storage.offset = offset


def _first_fit(lives: dict[Storage, range], moments: int) -> Steps[dict[Storage, int]]:
    taken: list[list[tuple[int, int]]] = [[] for _ in range(moments)]
    offsets = {}
    for index, (storage, life) in enumerate(lives.items()):
        offset, size = 0, round_up(storage.bytes, ALIGNMENT)
        for start, end in sorted({span for moment in life for span in taken[moment]}):
            if offset + size <= start:
                break
            offset = max(offset, end)
        for moment in life:
            taken[moment].append((offset, offset + size))
        offsets[storage] = offset
        yield index / len(lives)
    return offsets


def place_barriers(plan: Plan) -> Steps[None]:
    """Only where needed, so that hardware can overlap the independent branches of a model."""
    unseen: dict[Barrier, set[Storage]] = {Barrier.STORAGE: set(), Barrier.TEXTURE_FETCH: set()}
    in_use: set[Storage] = set()  # Scratch that work since the last storage barrier may still be touching.
    dispatches = plan.dispatches
    for index, dispatch in enumerate(dispatches):
        for accessor in dispatch.accessors:
            storage = accessor.view.storage
            bit = Barrier.TEXTURE_FETCH if accessor.through_texture else Barrier.STORAGE
            if accessor.writes and any(shares_memory(storage, other) for other in in_use):
                dispatch.barrier |= Barrier.STORAGE
            elif not accessor.writes and storage in unseen[bit]:
                dispatch.barrier |= bit
        for bit in dispatch.barrier:
            unseen[bit].clear()
        if Barrier.STORAGE in dispatch.barrier:
            in_use.clear()
        in_use.update(each.view.storage for each in dispatch.accessors if each.view.storage.role is Role.SCRATCH)
        for written in unseen.values():
            written.update(each.view.storage for each in dispatch.accessors if each.writes)
        yield index / len(dispatches)
    plan.final_barrier = Barrier.ANY_USE


def shares_memory(a: Storage, b: Storage) -> bool:
    both_scratch = a is not b and a.role is b.role is Role.SCRATCH
    return both_scratch and a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes
