"""How a device with kernels serves all input shapes up to the largest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import InputError
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.narrowing import for_device
from framefit.inference.compiler.plan import PlannedLayer
from framefit.inference.compiler.sized_tracing import SizedTrace
from framefit.inference.compiler.trimming import Spans, Trim, trims
from framefit.inference.devices.commands import Command, Cost, Work, transfer_cost
from framefit.inference.devices.cpu.device import as_memory
from framefit.inference.devices.device import Edit, Launch, LayerReport, Memory, Program, Shortcut, Started
from framefit.inference.graph.padded import rooms
from framefit.inference.graph.sizes import at
from framefit.inference.graph.value import Value
from framefit.inference.runtime.resizable import Resizable, SizedLaunch


class PaddedProgram(Resizable):
    """One plan with room for the largest. A run sends its sizes, and skips the work groups in the spare room."""

    def __init__(self, head: Program, traced: SizedTrace, largest: Largest) -> None:
        shapes = zip(traced.output_shapes, head.outputs, strict=True)
        outputs = [
            value if rooms(shape) == value.shape else Value(rooms(shape), value.dtype) for shape, value in shapes
        ]
        super().__init__(head.inputs[: len(largest.shapes)], outputs, head.layer_count)
        self.largest, self.plans, self._head, self._traced = largest, head.plans, head, traced
        self.open_outputs = {i for i, shape in enumerate(traced.output_shapes) if any(not n.is_fixed for n in shape)}
        self._trims, self._upload_cost, self._runs = trims(head.plans), transfer_cost(), 0
        self._last_spans: tuple[Shape, dict[Trim, Spans]] = (), {}  # Sizes often stay the same for many runs.
        self._latest: tuple[Shape, list[Value]] = (), []  # A run's sizes and outputs.
        self._in_head = dict(zip((*outputs, *self.inputs), (*head.outputs, *head.inputs), strict=False))

    def make_room(self, values: Sequence[Value], capacity: int) -> None:
        self._head.make_room([self._in_head[value] for value in values], capacity)

    def load(self) -> Steps[None]:
        yield from self._head.load()
        kept = self._head.memories
        self.memories |= {value: kept[inner] for value, inner in self._in_head.items() if inner in kept}
        for value in self._head.outputs:
            if value in self._head.memories:
                self._head.memories[value].reserve_reading()
                yield 1

    def start_at(self, shapes: Sequence[Shape], inputs: Sequence[Memory]) -> Started:
        return self._start(self._head.start, self._head.memories, shapes, inputs)

    def bind_sized(self, own: Mapping[Value, Memory]) -> SizedLaunch:
        inner = {self._in_head[value]: memory for value, memory in own.items()}
        return partial(self._start, self._head.bind(inner), self._head.memories | inner)

    def shortcut(self, arrays: Sequence[Array], edit: Edit = iter) -> Shortcut | None:
        """The sizes that the latest run sent are still on the device. The number of a run would not be right."""
        sizes, described = self._latest
        is_random = len(self._head.inputs) > len(arrays) + 1
        if is_random or (inner := self._head.shortcut(arrays, partial(self._trimmed, sizes=sizes))) is None:
            return None
        return lambda given: (head := inner(given)) and Started((), head.outputs, described)

    def _start(
        self, launch: Launch, memories: Mapping[Value, Memory], shapes: Sequence[Shape], inputs: Sequence[Memory]
    ) -> Started:
        sizes = self._checked(shapes)
        given = [
            self._acceptable(value, shape, source, memories.get(value))
            for value, shape, source in zip(self.inputs, shapes, inputs, strict=True)
        ]
        sent = np.array([at(each, sizes) for each in self._traced.sizes.sent], np.int64)
        extra = [as_memory(sent), as_memory(np.array(self._runs % 2**32, np.uint32))]
        head = launch([*(memory for memory, _ in given), *extra][: len(self._head.inputs)])
        uploads = []  # Nothing is written until nothing can be refused, since the last run may still be going on.
        for value, shape, (own, source) in zip(self.inputs, shapes, given, strict=True):
            if source is not None and source.arriving is not None:
                uploads.append(own.receive(source.arriving, self._upload_cost))
            elif source is not None:
                own.copy_from(source, shape, value.dtype)
        self._runs += 1
        described = [
            Value(tuple(at(each, sizes) for each in shape), value.dtype)
            for shape, value in zip(self._traced.output_shapes, self.outputs, strict=True)
        ]
        self._latest = sizes, described
        commands = chain(*uploads, self._trimmed(head.commands, sizes))
        return Started(commands, head.outputs, described, head.cancel)

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        return self._head.report(seconds)

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        return self._head.layer_runners()

    def free(self) -> None:
        self._head.free()

    def _checked(self, shapes: Sequence[Shape]) -> Shape:
        sizes = self.largest.sizes(shapes)
        for each in self._traced.sizes.requirements.values():
            if not each.condition(*(lengths := [at(length, sizes) for length in each.lengths])):
                names = self._traced.sizes.names_behind(each.lengths)
                given = " and ".join(f"{name} is {sizes[self.largest.names.index(name)]}" for name in names)
                complaint = each.complaint.format(*lengths)
                raise InputError(f"{self.largest.model.name}: {each.origin} cannot run when {given}: {complaint}.")
        return sizes

    def _acceptable(
        self, value: Value, shape: Shape, source: Memory, own: Memory | None
    ) -> tuple[Memory, Memory | None]:
        """What the plan is given, which has all its elements, and what is then to be copied to the start of that."""
        if shape == value.shape:
            return source, None
        if own is not None and (source.arriving is not None or source.device is own.device):
            return own, source
        flat = source.peek(shape, value.dtype).reshape(-1)
        if own is not None and value.dtype != np.float64:  # Only the plan knows which doubles it must refuse.
            return own, as_memory(for_device(flat, value.origin[:1].upper() + value.origin[1:]))
        spare = np.full(value.size - flat.size, np.nan if value.dtype.kind == "f" else 0, value.dtype)
        return as_memory(np.concatenate([flat, spare])), None

    def _trimmed(self, commands: Iterable[Command], sizes: Shape) -> Iterator[Command]:
        if self._last_spans[0] != sizes:
            self._last_spans = sizes, {}
        known = self._last_spans[1]
        for command in commands:
            if not isinstance(command, Work) or command.dispatch not in self._trims:
                yield command
                continue
            if (trim := self._trims[command.dispatch]) not in known:
                known[trim] = trim.groups(sizes)
            if spans := known[trim]:
                submit = command.submit if len(spans) == 1 else partial(_submit, command, spans)
                yield Work(submit, command.cost, sum(b - a for a, b in spans), command.urgent, command.dispatch)


def _submit(work: Work, spans: Spans, first: int, count: int) -> None:
    """Units are counted through the spans, one after another."""
    for start, stop in spans:
        if (taken := min(count, stop - start - first)) > 0:
            work.submit(start + first, taken)
            count -= taken
        first = max(0, first - (stop - start))
