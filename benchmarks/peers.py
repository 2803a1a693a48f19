"""framefit beside whichever peers are installed, at batch 1 and in float32."""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
import onnx

import contenders
import networks
from contenders import Absent, Case, Runner
from framefit.assets import MODELS
from framefit.inference import Worker, load_model
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.measuring.limits import Limits, measure_limits
from framefit.inference.measuring.timing import alternate, keep_busy
from measuring import on_software

_OURS, _OURS_RESIDENT = "framefit", "framefit, on the device"


def feeds_for(proto: onnx.ModelProto, side: int) -> dict[str, np.ndarray]:
    """A dynamic axis is 1 for the batch, `side` in a picture, and otherwise 128 tokens."""
    rng, feeds = np.random.default_rng(0), {}
    for info in load_model(proto).inputs:
        free = side if len(info.shape) == 4 else 128
        shape = [n if isinstance(n, int) else free if axis else 1 for axis, n in enumerate(info.shape)]
        feeds[info.name] = (rng.random(shape) if info.dtype.kind == "f" else rng.integers(0, 2, shape)).astype(
            info.dtype
        )
    return feeds


def error_of(outputs: list, expected: list[np.ndarray]) -> float:
    """Over all outputs together, relative to ONNX Runtime on the CPU."""
    arrays = [np.asarray(each.cpu() if hasattr(each, "cpu") else each) for each in outputs]
    if [each.size for each in arrays] != [each.size for each in expected]:
        return math.inf
    got, want = (np.concatenate([each.ravel() for each in group], dtype=float) for group in (arrays, expected))
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def race(case: Case, limits: Limits, seconds: float) -> None:
    expected = contenders.onnx_runtime(case)()
    runners: dict[str, Runner] = {
        _OURS: contenders.framefit(case),
        _OURS_RESIDENT: contenders.framefit(case, resident=True),
    }
    errors = {name: error_of(run(), expected) for name, run in runners.items()}
    if not all(error < 1e-3 for error in errors.values()):
        raise SystemExit(f"framefit's output is wrong: {errors}")
    left_out = {}
    for name, (make, _) in contenders.PEERS.items():
        try:
            errors[name] = error_of((run := make(case))(), expected)
        except Exception as error:  # A peer's failure is a result, and must not end the others' race.
            left_out[name] = str(error) if isinstance(error, Absent) else f"it failed: {error!r:.300}"
        else:
            runners[name] = run
    keep_busy(runners[_OURS], min(2, seconds))
    pause = 0.03 if find_gpu().record.is_software else 0  # For the last contender's threads to stop spinning.
    a_round = sum(alternate(runners, 1, pause).values()) + pause * len(runners)
    times = alternate(runners, max(3, int(seconds / a_round)), pause)

    with Worker(load_model(case.proto), "cpu") as worker:
        worker.prepare_for_input({name: array.shape for name, array in case.feeds.items()})
        layers = [each.layer for each in worker._runner.report() if not each.layer.is_view]
    moved = 4 * sum(value.size for layer in layers for value in (*layer.operands, layer.output))
    rate, flow = sum(layer.operations for layer in layers) / times[_OURS], moved / times[_OURS]
    shares = f"{rate / limits.operations:.0%} of the arithmetic, {flow / limits.bytes:.0%} of the bandwidth"
    print(f"  {rate / 1e9:,.1f} GFLOP/s: {shares}")
    for name, taken in times.items():
        ours = _OURS_RESIDENT if contenders.PEERS.get(name, (None, False))[1] else _OURS
        error = f"error {errors[name]:.0e}" + ("" if errors[name] < 1e-2 else ": ITS OUTPUT DIFFERS")
        print(f"  {name:24}{taken * 1e3:10.2f} ms {taken / times[ours]:7.2f}× our time   {error}")
    for name, reason in left_out.items():
        print(f"  {name:24}left out: {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="more ONNX models")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the models with this in their name")
    parser.add_argument("--side", type=int, help="of a picture of dynamic size: 192 on software, 512 on hardware")
    parser.add_argument("--seconds", type=float, default=6, help="to time each model for, in at least three rounds")
    options = parser.parse_args()
    side = options.side or (192 if on_software() else 512)
    limits = measure_limits(find_gpu(), min(2, options.seconds))
    print(f"Measured limits: {limits}. Operations are counted as if there were no Winograd.")
    models = {
        "style": lambda: onnx.load(MODELS / "brushwork.onnx"),
        "johnson": networks.johnson,
        "mobilenet_v2": networks.mobilenet_v2,
        "resnet_18": networks.resnet_18,
        "minilm": networks.minilm,
    } | {path.name: lambda path=path: onnx.load(path) for path in options.files}
    for name in (name for name in models if options.k in name):
        proto = models[name]()
        feeds = feeds_for(proto, side)
        print(f"\n{name}, {', '.join('×'.join(map(str, each.shape)) for each in feeds.values())}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            race(Case(proto, feeds, Path(folder)), limits, options.seconds)


if __name__ == "__main__":
    main()
