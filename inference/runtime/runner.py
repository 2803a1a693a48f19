"""One model on one device. Workers, command buffers and ML components all run theirs through this."""

import math
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import moderngl
import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import FramefitWarning, InputError, StateError, checked_flag
from framefit.inference.base.observing import preparing, waiting
from framefit.inference.base.steps import Steps, complete
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.support import checking_supported
from framefit.inference.devices.choosing import choose_device
from framefit.inference.devices.commands import Command, Cost, whole
from framefit.inference.devices.cpu.providers import Providers, checked_providers
from framefit.inference.devices.device import Backend, Device, LayerReport, Memory, Program, Started
from framefit.inference.model.model import Model
from framefit.inference.runtime.job import Blocking, Job, Loading
from framefit.inference.runtime.meters import WORKERS, Meter
from framefit.inference.runtime.programs import Contents, ProgramCache
from framefit.inference.runtime.queue_meter import make_meter
from framefit.inference.runtime.repeating import Repeat
from framefit.inference.runtime.resizable import Resizable
from framefit.inference.tensors.inputs import Inputs, by_index, checked_input, in_model_order, input_memory
from framefit.inference.tensors.tensor import BorrowedTensor, Tensor, copy_of, memory_of


class Runner:
    """It has one run at a time. Starting another cancels that, and ends the loan of its outputs."""

    def __init__(self, model: Model, device: Device, programs: ProgramCache) -> None:
        self.model, self.device = model, device
        self.meter: Meter = device.service(make_meter)
        self.programs = programs
        self.inputs: dict[int, Tensor | Array] = {}  # They hold for later runs too.
        self.program: Program | None = None  # Of the latest run or preparation.
        self.job: Job | None = None
        self._thread = threading.get_ident()
        self._started: list[Started] = []  # It is empty until the inputs are captured.
        self._lent: dict[int, BorrowedTensor] = {}
        self._kept: Sequence[Tensor] = ()
        self._is_flushed = self._is_freed = False
        self._prepared: set[tuple[Shape, ...]] = set()
        self._largest: list[Largest] = []
        self._repeat: Repeat | None = None

    def enter(self) -> None:
        """Every entry point calls this first."""
        if self._is_freed:
            raise StateError("This worker has been disposed.")
        self.device.activate()
        if threading.get_ident() != self._thread:
            raise StateError("A worker is used from one thread: the one that made it.")

    def with_inputs(self, inputs: Inputs | None) -> list[Tensor | Array]:
        """All the model's inputs, checked and in order: those given, and for the rest those that were set."""
        given = self.inputs | ({} if inputs is None else by_index(self.model, inputs))
        return [checked_input(self.model, i, value) for i, value in enumerate(in_model_order(self.model, given))]

    def memories(self, values: Sequence[Tensor | Array]) -> list[Memory]:
        return [input_memory(value, self.device) for value in values]

    def program_for(self, values: Sequence[Tensor | Array]) -> Program:
        return complete(self.programs.loaded([value.shape for value in values], lambda i: np.asarray(values[i])))

    def prepare(self, shapes: Sequence[Shape], contents: Contents, up_to: bool) -> Steps[Program]:
        """Load a program for good. With `up_to` it serves all smaller shapes, and is `Resizable` if there are any."""
        checked_flag("up_to", up_to)
        self._repeat = None
        largest = Largest.of(self.model, shapes) if up_to else None
        program = yield from self.programs.loaded(largest if largest and largest.most else shapes, contents)
        self.programs.pinned.add(program)
        if not isinstance(program, Resizable):
            self._prepared.add(tuple(shapes))
        elif program.largest not in self._largest:
            self._largest.append(program.largest)
            self._largest.sort(key=lambda each: sum(map(math.prod, each.shapes)))
        return program

    @preparing
    def run(self, values: Sequence[Tensor | Array], wait_for_plan: bool = True) -> Job:
        """Start on the inputs as they are now. Without `wait_for_plan`, any loading is the first part of the job."""
        checked_flag("wait_for_plan", wait_for_plan)
        memories, shapes = self.memories(values), [value.shape for value in values]
        wanted = self._serving(shapes)
        if not wait_for_plan and self.programs.ready(wanted, lambda i: np.asarray(values[i])) is None:
            return self._start_unplanned(wanted, values)
        program = complete(self.programs.loaded(wanted, lambda i: np.asarray(values[i])))
        return self.start(program, lambda: _capture(program, shapes, memories))

    def run_whole(self, inputs: Inputs | None) -> None:
        """Submit a run on the inputs that are given and those that were set. They all stay set."""
        if self._repeat is None or not self._repeated(self._repeat, inputs):
            values = self.with_inputs(inputs)
            job, self.inputs = self.run(values), dict(enumerate(values))
            self.flush(wait=False)
            arrays = [each for each in values if isinstance(each, np.ndarray)]
            if self.program is not None and len(arrays) == len(values) and job.progress == 1:
                decides_shapes = any(each.array is not None for each in self.program.inputs)
                if not decides_shapes and (shortcut := self.program.shortcut(arrays)) is not None:
                    self._repeat = Repeat(self.model, arrays, shortcut)

    def start(
        self,
        program: Program,
        capture: Callable[[], Started],
        *,
        capture_cost: Cost | None = None,
        then: Callable[[Started], Iterable[Command]] = lambda started: (),
        outputs: Sequence[Tensor] = (),
    ) -> Job:
        """With a `capture_cost` the inputs are captured by the job's first command, so that a budget pays for it.

        The commands that `then` gives come after the model's. `outputs` are given out in place of borrowed ones.
        """
        started = [] if capture_cost else [capture()]

        def parts() -> Iterator[Iterable[Command]]:
            if capture_cost:
                yield [whole(lambda: started.append(capture()), capture_cost, urgent=True)]
            yield started[0].commands
            yield then(started[0])

        self._let_go("another run started")
        self.job = None  # After an interruption here, the old job must not vouch for the new run's outputs.
        self.program, self._started, self._kept, self._is_flushed = program, started, outputs, False
        self._note_runtime()
        self.job = self._job(chain.from_iterable(parts()), program.layer_count, started)
        self.programs.trim()
        return self.job

    def flush(self, wait: bool) -> None:
        if self.job is not None and self.job.ended_because is None:
            self._is_flushed = True
            self.job.drive(blocking=Blocking.ALWAYS if wait else Blocking.NEVER)
            if wait:
                self._wait()

    def output(self, index: int) -> Tensor:
        if self._kept:
            return self._kept[index]
        if self.job is None:
            raise StateError("There is no output yet. Call schedule first.")
        if self.job.progress < 1:
            if not self._is_flushed and self.job.ended_because is None:
                raise StateError("The run has not been submitted whole. Advance it to its end, or call flush_schedule.")
            self.job.drive(blocking=Blocking.ALWAYS)  # It stopped at a value that had to cross to or from the CPU.
        if index not in self._lent or not self._lent[index].is_on_loan:
            started = self._started[0]
            self._lent[index] = BorrowedTensor(started.outputs[index], started.described[index])
        return self._lent[index]

    def report(self) -> list[LayerReport]:
        self.meter.collect()
        return self.program.report(self.meter.seconds) if self.program else []

    def free(self) -> None:
        self._is_freed = True
        self._let_go("its worker was disposed")
        self.inputs.clear()
        self.program = None
        self.programs.free()

    def _repeated(self, repeat: Repeat, inputs: Inputs | None) -> bool:
        """The last run's job is finished, and stands for this one too."""
        if (arrays := repeat.arrays(inputs, self.inputs)) is None:
            return False
        self._let_go("another run started")
        job, self.job = self.job, None
        if WORKERS.observer is None:
            started = repeat.shortcut(arrays)
        else:
            with self.meter.batch():
                started = repeat.shortcut(arrays)
        if started is not None:
            self.job, self._started, self._repeat, self.inputs = job, [started], repeat, dict(enumerate(arrays))
            self._note_runtime()
        return started is not None

    def _note_runtime(self) -> None:
        if WORKERS.runtimes is not None and self.program is not None and self.program.runtime:
            WORKERS.runtimes.add(self.program.runtime)

    @waiting
    def _wait(self) -> None:
        self.device.finish()
        for memory in self._started[0].outputs:
            memory.settle()

    def _serving(self, shapes: list[Shape]) -> Sequence[Shape] | Largest:
        """The smallest preparation that has room for some shapes. Once there is any, they must fit one."""
        if tuple(shapes) in self._prepared or not self._largest:
            return shapes
        for largest in self._largest[:-1]:
            with suppress(InputError):
                largest.sizes(shapes)
                return largest
        self._largest[-1].sizes(shapes)
        return self._largest[-1]

    def _start_unplanned(self, wanted: Sequence[Shape] | Largest, values: Sequence[Tensor | Array]) -> Job:
        copies = [copy_of(x, memory_of(x).device) if isinstance(x, Tensor) else x.copy() for x in values]
        started: list[Started] = []
        found: list[Program] = []

        def steps() -> Steps[None]:
            found.append((yield from self.programs.loaded(wanted, lambda i: np.asarray(copies[i]))))

        def capture() -> None:
            started.append(_capture(found[0], [each.shape for each in copies], self.memories(copies)))
            self.program, job.layer_count = found[0], found[0].layer_count
            self.programs.trim()

        def commands() -> Iterator[Command | Loading]:
            yield Loading(steps())
            yield whole(capture, Cost(1 + sum(each.size for each in copies)))
            yield from started[0].commands

        self._let_go("another run started")
        self.job, self._started, self._is_flushed = None, started, False
        job = self.job = self._job(commands(), 1, started)
        self.programs.trim()
        return job

    def _job(self, commands: Iterable[Command | Loading], layers: int, started: list[Started]) -> Job:
        def is_computing() -> bool:
            return any(each.arriving is not None and not each.arriving.done() for each in started[0].outputs)

        return Job(commands, layers, self.meter, lambda: [each.cancel() for each in started], is_computing)

    def _let_go(self, because: str) -> None:
        if self.job is not None:
            self.job.cancel(f"This run was cancelled: {because}.")
        for tensor in self._lent.values():
            tensor.expire(f"This output was borrowed, and {because}. Keep one with copy_output or take_ownership.")
        self._lent, self._started, self._kept, self._repeat = {}, [], (), None


def _capture(program: Program, shapes: Sequence[Shape], memories: Sequence[Memory]) -> Started:
    return program.start_at(shapes, memories) if isinstance(program, Resizable) else program.start(memories)


def open_runner(
    model: Model,
    backend: Backend | str,
    context: moderngl.Context | None,
    precision: str,
    cpu_fallback: bool,
    providers: Providers | None = None,
    spares_a_core: bool = False,
) -> Steps[Runner]:
    """With `spares_a_core`, ONNX Runtime leaves one to the game in every run, and not only in those with a budget."""
    if not isinstance(model, Model):
        raise InputError(f"A worker needs a Model from load_model, not a {type(model).__name__}.")
    checked_flag("cpu_fallback", cpu_fallback)
    checked_providers(providers)
    if not isinstance(precision, str) or precision not in ("float32", "float16"):
        raise InputError(f"The precision {precision!r} is not one of float32, float16.")
    yield from checking_supported(model)
    device = yield from choose_device(backend, context, precision == "float16")
    halves = precision == "float16" and device.takes_halves()
    if precision == "float16" and not halves:
        message = f'precision="float16" would be slower on {device.title}, so the model is held in float32.'
        warnings.warn(message, FramefitWarning, stacklevel=2)
    programs = ProgramCache(model, device, halves, cpu_fallback, providers, spares_a_core)
    return Runner(model, device, programs)
