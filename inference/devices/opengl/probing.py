"""Finding out how a device treats work, by giving it some. Names mislead: Zink on llvmpipe has a real queue."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import moderngl
import numpy as np

from framefit import shaders
from framefit.inference.compiler.device_record import MAX_GROUPS, Barrier, DeviceRecord
from framefit.inference.devices.opengl.gl import GL
from framefit.inference.devices.opengl.timers import DeviceTimers
from framefit.inference.devices.timing import QueueTraits, intervals

_TRIALS = 5
_LONG_ENOUGH = 0.003  # Seconds of work, beside which the cost of a flush or a fence is small.
_MOST_WORK = 0.04  # Seconds in one trial, however busy the machine is.
_LATEST_TIMESTAMP = 0.05  # Seconds after its fence.
_LONGEST_TRIAL = 5.0
_BLOCKING_SHARE = 0.3  # On an idle machine a queue gives a few hundredths, and a device that blocks nearly 1.
_POLL = 0.0001
_TURNS, _MOST_TURNS, _TURNS_PAST_A_LIMIT = 1024, 32_768, 70_000
_OPERATIONS_A_TURN = 2 * 64  # A multiply and an add, in each thread of a group.


@dataclass(frozen=True)
class _Trial:
    submitting: float
    whole: float
    stamped: float | None
    lateness: float


def probe(
    context: moderngl.Context, gl: GL, timers: DeviceTimers, device: DeviceRecord
) -> tuple[QueueTraits, int | None]:
    """The traits of the queue, and the number of turns after which loops end early, if they do."""
    if not device.has_compute:
        evidence = "there are no compute shaders to measure with, so the renderer's name decides"
        return QueueTraits(device.is_software, evidence, counter_bits=gl.timestamp_bits()), None
    shader = context.compute_shader(shaders.render("compute/busy", binding=device.first_storage_binding))
    result = context.buffer(reserve=16)

    def dispatch(groups: int, turns: int) -> None:
        shader["TURNS"] = turns
        shader.run(groups)

    try:
        with gl.host_state():
            result.bind_to_storage_buffer(device.first_storage_binding)
            shader["ONE"] = 1.0
            dispatch(1, _TURNS_PAST_A_LIMIT)
            gl.memory_barrier(Barrier.BUFFER_UPDATE)
            turns = np.frombuffer(result.read(4), np.float32)[0]  # This also waits out the compile and the host's work.
            traits = measure_queue(dispatch, timers, gl.timestamp_bits())
    finally:
        shader.release()
        result.release()
    return traits, int(turns) if 0 < turns < _TURNS_PAST_A_LIMIT else None


def measure_queue(
    dispatch: Callable[[int, int], None],
    timers: DeviceTimers,
    counter_bits: int,
    now: Callable[[], float] = time.perf_counter,
    sleep: Callable[[float], None] = time.sleep,
) -> QueueTraits:
    """`dispatch` gives an idle device groups that each loop for some turns. A fence and the clock tell the truth."""

    def trial(turns: int, is_stamped: bool, groups: int | None = None) -> _Trial:
        groups = groups or min(turns // _TURNS, MAX_GROUPS)
        start = now()
        stamps = [timers.stamp()] if is_stamped else []
        dispatch(groups, turns // groups)
        stamps += [timers.stamp()] if is_stamped else []
        fence = timers.fence()
        timers.flush()
        submitted = now()
        while not timers.fence_passed(fence) and now() < start + _LONGEST_TRIAL:
            sleep(_POLL)
        passed, times = now(), None
        timers.drop_fence(fence)
        while stamps and (times := timers.read(stamps)) is None and now() < passed + _LATEST_TIMESTAMP:
            sleep(_POLL)
        return _Trial(submitted - start, passed - start, intervals(times)[0] if times else None, now() - passed)

    # A busy machine is slow to wake up, and may stall. Trials of no work show by how much, and the work must be longer.
    enough, turns, most = _LONG_ENOUGH, _TURNS, MAX_GROUPS * _MOST_TURNS
    while True:
        if (seconds := trial(turns, False).whole) >= enough or turns == most:
            pairs = [(trial(turns, counter_bits > 0), trial(0, counter_bits > 0, 1)) for _ in range(_TRIALS)]
            trials, delay = [each for each, _ in pairs], sorted(idle.whole for _, idle in pairs)[-2]
            enough = max(enough, min(3 * delay, _MOST_WORK))
            if (seconds := min(seconds, *(each.whole for each in trials))) >= 0.7 * enough or turns == most:
                break
        turns = min(most, int(turns * min(16, 1.5 * enough / max(seconds, 1e-6))) + _TURNS)
    # A busy machine holds up a queue's calls, and a blocking device's fences. It only adds, so the least times count.
    share = min(each.submitting for each in trials) / min(each.whole for each in trials)
    whole = statistics.median(each.whole for each in trials)
    evidence = f"submitting {1000 * whole:.1f} ms of work took {share:.0%} of that time"
    lateness, fault = statistics.median(each.lateness for each in trials), _timestamp_fault(trials, counter_bits)
    traits = QueueTraits(
        share > _BLOCKING_SHARE, evidence, fault, lateness, counter_bits, _OPERATIONS_A_TURN * turns / whole
    )
    if traits.blocks or fault is not None:
        return traits
    empty, alone = (min(trial(each, True, 1).stamped or 0 for _ in range(3)) for each in (0, _MOST_TURNS))
    together = min(each.stamped or whole for each in trials)
    width = max(1, alone / _MOST_TURNS * turns / together)
    round_trip = min(each.whole - (each.stamped or 0) for each in trials)
    return replace(traits, parallel_groups=width, empty_dispatch=empty, round_trip=max(0.0, round_trip))


def _timestamp_fault(trials: list[_Trial], counter_bits: int) -> str | None:
    if not counter_bits:
        return "the driver has no timestamp counter"
    shares = sorted(each.stamped / each.whole for each in trials if each.stamped is not None)
    if len(shares) < len(trials) / 2:
        return f"timestamps had not come {1000 * _LATEST_TIMESTAMP:.0f} ms after their work was done"
    # The fence's time includes waking up, so it is the longer. One trial that agrees shows that the stamps can.
    if shares[-1] < 0.4 or shares[0] > 1.3:
        return f"timestamps gave {statistics.median(shares):.0%} of the time that fences did"
    return None
