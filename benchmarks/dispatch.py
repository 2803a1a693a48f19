"""What Python costs for each dispatch. The driver's calls are swapped for a C function that does nothing."""

import ctypes
import time

from framefit.inference import Tensor, Worker, load_model
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.measuring.timing import alternate
from framefit.inference.runtime.meters import ClockMeter
from framefit.inference.runtime.queue_meter import QueueMeter
from measuring import picture
from networks import mobilenet_v2

_CALLS = (
    "use_program",
    "set_uniform",
    "_set_uniforms",
    "_bind_buffer_ranges",
    "_bind_textures",
    "memory_barrier",
    "dispatch",
)
_RUNS = 101  # In each timing, so that the meter's occasional work is counted.


class IdleTimers:
    """The timers' calls without the driver behind them. On a software renderer each would wake its threads."""

    stamp = fence = staticmethod(time.perf_counter_ns)
    read = fence_passed = drop_fence = staticmethod(lambda given: given)
    flush = pause = staticmethod(int)


def main() -> None:
    gpu, nothing = find_gpu(), ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p).value
    worker = Worker(load_model(mobilenet_v2()), "gpu")  # First, since the self-test needs the real calls.
    for name in _CALLS:
        real = getattr(gpu.gl, name)
        setattr(gpu.gl, name, idle := type(real)(nothing))
        idle.argtypes = real.argtypes
    worker.set_input(Tensor(picture(224, 224), "gpu"))
    count = _RUNS * len(worker._runner.program.plans[0].dispatches)
    ways = {
        "start": lambda: [worker.start_manual_schedule() for _ in range(_RUNS)],
        "whole": lambda: [worker.schedule() for _ in range(_RUNS)],
        "budget": lambda: [worker.start_manual_schedule().advance(ms=1000) for _ in range(_RUNS)],
    }
    meters = {
        "the clock": ClockMeter(gpu, time.perf_counter),
        "timestamps": QueueMeter(gpu, time.perf_counter, IdleTimers()),
        "the driver's real timestamps and fences": QueueMeter(gpu, time.perf_counter, gpu.timers),
    }
    for kind, worker._runner.meter in meters.items():
        times = alternate(ways, 15)
        whole, budget = ((times[way] - times["start"]) / count * 1e6 for way in ("whole", "budget"))
        print(f"Metered by {kind}: {whole:.1f} µs a dispatch, and {budget:.1f} under a budget")


if __name__ == "__main__":
    main()
