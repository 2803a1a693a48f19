"""A model's graph as one HTML file, with a row for each layer and a lane for each tensor that is still needed."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from framefit.cli.benching import layer_seconds, random_inputs, run_once
from framefit.cli.printing import one_line
from framefit.inference import Model, Worker
from framefit.inference.base.text import describe_operations
from framefit.inference.graph.value import Value
from framefit.inference.worker import runner_of

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: one_line(value) if isinstance(value, str) else value,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(eq=False)
class Row:
    kind: str  # "input", "layer" or "output".
    name: str
    work: str
    shape: str
    sources: list[int] = field(default_factory=list)  # The rows whose results it reads.
    seconds: float | None = None
    operations: int = 0
    lane: int = 0


def graph_page(model: Model, flags: Sequence[str]) -> str:
    """It runs the model on random inputs, to measure it."""
    inputs = random_inputs(model, flags)
    with Worker(model, providers=()) as worker:  # ONNX Runtime would not time each layer.
        run_once(worker, inputs)
        runner, seconds = runner_of(worker), layer_seconds(worker)
        program = runner.program
        assert program is not None
        rows = [Row("input", value.origin, "", repr(value)) for value in program.inputs]
        made = {value: index for index, value in enumerate(program.inputs)}
        for layer in (each.layer for each in runner.report()):
            sources, cost = _makers(layer.operands, made), seconds.get(layer)
            rows.append(Row("layer", layer.origin, layer.label, repr(layer.output), sources, cost, layer.operations))
            made |= dict.fromkeys(layer.values, len(rows) - 1)
        for index, info in enumerate(model.outputs):
            shape = f"{(tensor := worker.peek_output(index)).dtype}{list(tensor.shape)}"
            sources = [] if program.tail_reasons else _makers(program.outputs[index : index + 1], made)
            rows.append(Row("output", f"the output {info.name!r}", "", shape, sources))
        device, unmeasured = runner.device.title, program.tail_reasons
    return _PAGES.get_template("graph.html").render(
        name=model.name,
        device=device,
        rows=rows,
        lanes=assign_lanes(rows),
        total=sum(row.seconds or 0 for row in rows),
        longest=max(row.seconds or 0 for row in rows),
        operations=describe_operations(sum(row.operations for row in rows)),
        unmeasured=unmeasured,
    )


def assign_lanes(rows: Sequence[Row]) -> int:
    """Put each row in the leftmost lane that no earlier result still runs down, and count the lanes."""
    last_reader = {source: index for index, row in enumerate(rows) for source in row.sources}
    free: list[int] = []
    count = 0
    for index, row in enumerate(rows):
        for source in row.sources:
            if last_reader[source] == index:
                heapq.heappush(free, rows[source].lane)
        row.lane = heapq.heappop(free) if free else count
        count = max(count, row.lane + 1)
        if index not in last_reader:
            heapq.heappush(free, row.lane)
    return count


def _makers(values: Sequence[Value], made: Mapping[Value, int]) -> list[int]:
    """A view, such as a reshape, may have no layer of its own, so the search goes through it."""

    def behind(value: Value) -> Iterator[int]:
        if value in made:
            yield made[value]
        else:
            yield from (index for each in value.inputs for index in behind(each))

    return list(dict.fromkeys(index for value in values for index in behind(value)))
