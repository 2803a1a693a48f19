"""The rate of each convolution in a whole network, with the work that is fused into it."""

import re
import statistics
import subprocess
import sys
from pathlib import Path

from framefit.inference import Tensor, Worker, load_model
from framefit.inference.measuring.timing import keep_busy
from measuring import chosen_model, on_software, parser_with_model, picture


def best_rate(script: Path) -> float:
    printed = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True).stdout
    return max(float(rate.replace(",", "")) for rate in re.findall(r"([\d,.]+) GFLOP/s", printed))


def main() -> None:
    parser = parser_with_model(__doc__)
    parser.add_argument("--yardstick", type=Path, help="a script that prints rates as 'N GFLOP/s', to compare with")
    options = parser.parse_args()
    side = 192 if on_software() else 512
    yardsticks = [best_rate(options.yardstick)] if options.yardstick else []

    with Worker(load_model(chosen_model(options)), "gpu", cpu_fallback=False) as worker:
        worker.set_input(Tensor(picture(side, side), "gpu"))

        def run() -> None:
            worker.schedule().flush_schedule(blocking=True)

        run()
        keep_busy(run, 2)
        samples = []
        for _ in range(20):
            run()
            samples.append(worker._runner.report())
    rows = [
        (reports[0].layer, statistics.median(each.seconds for each in reports))
        for reports in zip(*samples, strict=True)
    ]

    def rate(chosen: list) -> float:
        operations = sum(
            layer.core.primitive.operations(layer.core) for layer, _ in chosen if "convolution" in layer.label
        )
        return operations / sum(seconds for _, seconds in chosen) / 1e9

    for layer, seconds in rows:
        if "convolution" in layer.label:
            print(f"{seconds * 1e3:8.3f} ms {rate([(layer, seconds)]):9,.1f} GFLOP/s  {layer.output}  {layer.label}")
    totals = {"3×3 convolutions": rate([row for row in rows if "3x3" in row[0].label]), "Whole network": rate(rows)}
    yardsticks += [best_rate(options.yardstick)] if options.yardstick else []
    for name, total in totals.items():
        against = (
            f", {total / max(yardsticks):.0%} of the yardstick's best {max(yardsticks):,.1f}" if yardsticks else ""
        )
        print(f"{name} at {side}×{side}: {total:,.1f} GFLOP/s{against}")


if __name__ == "__main__":
    main()
