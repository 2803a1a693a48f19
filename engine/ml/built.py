"""A model built with its placeholders: loading it, and the tasks of one run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

from framefit.engine.core.clock import Time
from framefit.engine.core.samples import Listener
from framefit.engine.ml.constants import ConstantPort, constant_of
from framefit.engine.ml.followed_input import Timing
from framefit.engine.ml.following import Following
from framefit.engine.ml.inputs import InputPort
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.outputs import DataPort, OutputPort, TensorPort, TexturePort, open_port
from framefit.engine.ml.placeholders import InputPlaceholder, Placeholder, link_of, name_of
from framefit.engine.ml.resizing import Growth, Room, largest_of
from framefit.engine.ml.shapes import input_shapes
from framefit.engine.ml.state import StateOutputPort, StatePort, States
from framefit.engine.ml.streams import StreamPort, check_in_step, check_stream
from framefit.inference import Backend, InputError, Model
from framefit.inference.embedding import (
    Array,
    Command,
    Cost,
    Gpu,
    Job,
    Meter,
    ModelSource,
    Providers,
    Report,
    Reservation,
    Runner,
    Started,
    Steps,
    index_of,
    loading_steps,
    open_runner,
    portion,
    whole,
)

P = TypeVar("P", InputPlaceholder, OutputPlaceholder)


@dataclass(frozen=True)
class LateModel:
    """A model that has yet to be fetched or put together, which then counts as part of loading it."""

    steps: Callable[[], Steps[Model]]


@dataclass(frozen=True)
class BuildSettings:
    """A component's settings at the moment of `build`."""

    model: Model | ModelSource | LateModel
    placeholders: Sequence[Placeholder]
    backend: Backend | str
    precision: str
    cpu_fallback: bool
    providers: Providers | None = None


class BuiltModel:
    def __init__(self, gpu: Gpu, meter: Meter, time: Time, following: Timing = nullcontext) -> None:
        self.inputs: list[InputPort] = []
        self.outputs: list[OutputPort] = []
        self.streams: list[StreamPort] = []
        self._listeners: dict[InputPlaceholder, Listener] = {}
        self._gpu = gpu
        self._meter, self._time, self._timing = meter, time, following
        self.following = Following(gpu, time, (), (), following)
        self._runner: Runner | None = None
        self.states: States | None = None

    @property
    def backlog(self) -> int:
        """So many runs have a window in every stream."""
        return min((port.listener.backlog for port in self.streams), default=0)

    def load(self, settings: BuildSettings) -> Steps[None]:
        """Whether this ends, fails or is dropped half-way, `free` cleans up. Streams are heard from this call on."""
        for each in settings.placeholders:
            if isinstance(each, InputPlaceholder) and each.stream is not None and each not in self._listeners:
                self._listeners[each] = Listener(each.stream)
        return self._load(settings)

    def _load(self, settings: BuildSettings) -> Steps[None]:
        model = settings.model
        if not isinstance(model, Model):
            model = yield from portion(model.steps() if isinstance(model, LateModel) else loading_steps(model), 0, 0.1)
        inputs = _completed(model, "input", InputPlaceholder, settings.placeholders)
        outputs = _completed(model, "output", OutputPlaceholder, settings.placeholders)
        for each in inputs:
            check_stream(each)
        opening = open_runner(
            model,
            settings.backend,
            self._gpu.context,
            settings.precision,
            settings.cpu_fallback,
            settings.providers,
            spares_a_core=True,
        )
        self._runner = runner = yield from portion(opening, 0.1, 0.1)
        self.model, self.backend, runner.meter = model, runner.device.backend, self._meter
        constants = {
            i: constant_of(model.inputs[i], each) for i, each in enumerate(inputs) if each.constant is not None
        }
        infos = [
            replace(info, shape=constants[i].shape) if i in constants else info for i, info in enumerate(model.inputs)
        ]
        shapes = input_shapes(infos, inputs)
        fed = {i: index_of(model, "output", each.state) for i, each in enumerate(inputs) if each.state is not None}
        yield 0.1

        def contents(index: int) -> Array:
            if index in constants:
                return constants[index]
            name = model.inputs[index].name
            raise InputError(
                f"{model.name}: the contents of the input {name!r} decide a shape. "
                "Give its InputPlaceholder a constant, or run it with a Worker."
            )

        most = [shape for shape, _ in shapes]
        largest = largest_of(model, most, inputs)
        planned = 0.9 if runner.device.computes_with_numpy else 0.2  # On the CPU, planning is nearly all of the work.
        self.program = program = yield from portion(runner.programs.planned(largest or most, contents), 0.1, planned)
        self.states = states = States(program, runner.device, lambda index: self.inputs[index].shape)
        for index, output in fed.items():
            growth = Growth(largest, index, fed) if largest and inputs[index].resizable else None
            states.add(inputs[index], index, output, model.outputs[output].name, growth)
        yield from portion(runner.programs.loaded(largest or most, contents), 0.1, 0.9)
        yield from portion(states.bind(), 0.9, 0.9)
        for index, (given, value, (_, layout)) in enumerate(zip(inputs, program.inputs, shapes, strict=True)):
            if index in constants:
                self.inputs.append(ConstantPort(given, value, self._gpu, constants[index]))
            elif index in fed:
                self.inputs.append(StatePort(given, value, self._gpu, states, index))
            elif given in self._listeners:
                self.streams.append(StreamPort(given, value, self._gpu, self._listeners[given]))
                self.inputs.append(self.streams[-1])
            else:
                room = Room(largest, index, given.shape and layout) if largest and given.resizable else None
                memory = program.memories.get(value)
                self.inputs.append(InputPort(given, value, layout, self._gpu, memory, self._meter, room))
            yield from portion(self.inputs[-1].warm_up(), 0.9, 0.95)
        check_in_step(self.streams)
        values, by_data = program.outputs, program.open_outputs
        if largest is not None and not runner.device.computes_with_numpy:
            by_data = set()
        elif largest is not None and any(_needs_shape(each) for each in outputs):
            # NumPy plans nothing for sizes that change, so a plan for the largest tells what they come to.
            exact = yield from portion(runner.programs.planned(most, contents), 0.95, 0.95)
            values, by_data = exact.outputs, exact.open_outputs
        for index, (wanted, value) in enumerate(zip(outputs, values, strict=True)):
            reader = states.reader_of(index)
            if reader is not None and wanted not in settings.placeholders:
                port: OutputPort = StateOutputPort(wanted, value, states, reader)
            elif index in by_data or (largest is not None and wanted.mode != OutputMode.TEXTURE):
                port = open_port(wanted, value, runner.device, index in by_data)
            elif wanted.mode == OutputMode.TEXTURE:
                port = TexturePort(wanted, value, self._gpu, self.inputs)
            elif wanted.mode == OutputMode.DATA:
                port = DataPort(wanted, value)
            else:
                port = TensorPort(wanted, value, runner.device)
            self.outputs.append(port)
            if reader is not None and isinstance(port, DataPort):
                states.reserve_reading(reader)
            yield from portion(port.warm_up(program.memories.get(value)), 0.95, 0.99)
        self.following = Following(self._gpu, self._time, self.inputs, self.outputs, self._timing)
        yield from portion(self.following.warm_up(), 0.99, 0.99)
        self._capture_cost = Cost(100 * sum(v.size for i, v in enumerate(program.inputs) if i not in fed) + 1)
        self._publish_cost = Cost(4 * sum(value.size for value in program.outputs) + 1)

    def attach(self) -> None:
        """Let the placeholders show this build's contents."""
        ports: list[InputPort | OutputPort] = [*self.inputs, *self.outputs]
        for port in ports:
            if link_of(port.placeholder).port is not None:
                raise InputError(f"The placeholder {name_of(port.placeholder)!r} is in use by another component.")
            link_of(port.placeholder).port = port
        self.following.attach()
        for stream in self.streams:
            stream.open()

    def start(self) -> Job:
        """The inputs are captured by the run's first advance, which the caller makes at once."""
        assert self._runner is not None

        def capture() -> Started:
            assert self.states is not None
            captured = [port.capture() for port in self.inputs]
            started = self.states.start([each.memory for each in captured])
            started.commands = chain(
                self.following.begin(),
                *(each.now for each in captured),
                *(each.later for each in captured),
                self.following.survey(),
                started.commands,
            )
            for port in self.outputs:
                port.begin()
            return started

        def deliver(started: Started) -> Iterator[Command]:
            assert self.states is not None
            self.states.check_results()
            for port, result, value in zip(self.outputs, started.outputs, started.described, strict=True):
                port.value = value
                yield from port.commands(result)
            yield from self.following.receive()
            yield Reservation(self._publish_cost)

        return self._runner.start(self.program, capture, capture_cost=self._capture_cost, then=deliver)

    def have_results_come(self) -> bool:
        return all(port.awaited.done() for port in self.outputs if port.awaited is not None)

    def has_results(self, wait: bool) -> bool:
        """Raises the error of a run that failed on the thread, before anything is published."""
        awaited = [port.awaited for port in self.outputs if port.awaited is not None]
        if not (wait or self.have_results_come()):
            return False
        for each in awaited:
            if each.future is not None:
                each.future.result()
        return True

    def publish(self, report: Report) -> None:
        """It waits for the results if it must. Doing it twice is the same as once."""

        def publish() -> None:
            for port in self.outputs:
                port.publish()
            for source in self.inputs:
                source.publish()
            self.following.publish()
            assert self.states is not None
            self.states.publish()

        Job([whole(publish, self._publish_cost, urgent=True)], 0, self._meter).drive(report=report)

    def drop_results(self) -> None:
        self.following.drop_run()
        for port in self.outputs:
            port.awaited = None

    def free(self) -> None:
        self.following.free()
        ports: list[InputPort | OutputPort] = [*self.inputs, *self.outputs]
        for port in ports:
            port.free()
            if link_of(port.placeholder).port is port:
                link_of(port.placeholder).port = None
        for listener in self._listeners.values():
            listener.close()
        if self.states is not None:
            self.states.free()
        if self._runner is not None:
            self._runner.free()


def _needs_shape(output: OutputPlaceholder) -> bool:
    return output.mode == OutputMode.TEXTURE or output.shape is not None or output.tensor_shape is not None


def _completed(model: Model, side: str, kind: type[P], given: Sequence[Placeholder]) -> list[P]:
    """A placeholder for each of the model's inputs or outputs, in its order."""
    infos = model.inputs if side == "input" else model.outputs
    found: dict[int, P] = {}
    for placeholder in given:
        if isinstance(placeholder, kind):
            index = index_of(model, side, 0 if placeholder.name is None else placeholder.name)
            if index in found:
                raise InputError(f"The {side} {infos[index].name!r} has two placeholders.")
            found[index], link_of(placeholder).name = placeholder, infos[index].name
    return [found.get(index) or kind(info.name) for index, info in enumerate(infos)]
