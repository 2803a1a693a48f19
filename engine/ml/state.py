"""State: inputs that read what the last finished run wrote to an output."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from framefit.engine.ml.constants import SealedPort
from framefit.engine.ml.inputs import Captured
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.outputs import OutputPort
from framefit.engine.ml.placeholders import InputPlaceholder, name_of
from framefit.engine.ml.resizing import Growth
from framefit.inference import InputError, StateError
from framefit.inference.embedding import (
    Array,
    Command,
    Device,
    Gpu,
    Memory,
    Program,
    Resizable,
    Shape,
    SizedLaunch,
    Started,
    Steps,
    Value,
)


@dataclass(eq=False)
class _State:
    name: str
    value: Value  # This is the input, at its largest.
    output: int
    output_name: str
    growth: Growth | None
    shape: Shape = ()  # Of what it holds now.
    pair: list[Memory] = field(default_factory=list)

    def check(self, written: Value) -> None:
        read = self.value
        if self.growth is None or written.dtype != read.dtype or len(written.shape) != len(read.shape):
            if (read.shape, read.dtype) != (written.shape, written.dtype):
                advice = " If it grows, as a cache does, make it resizable." * (self.growth is None)
                raise InputError(
                    f"The input {self.name!r} is {read.dtype}{list(read.shape)}, and its state {self.output_name!r} "
                    f"comes to {written.dtype}{list(written.shape)}. They must be the same.{advice}"
                )
        elif any(length > most for length, most in zip(written.shape, read.shape, strict=True)):
            raise InputError(
                f"The state {self.name!r} is full: this run would make it {list(written.shape)}, and its largest "
                f"shape is {list(read.shape)}. Call reset_state, or build it with a larger tensor_shape."
            )


class States:
    """Each state has two memories. A run reads one and writes the other, and they change places if it finishes."""

    def __init__(self, program: Program, device: Device, shape_of: Callable[[int], Shape]) -> None:
        """`shape_of` gives the shape that an input will have in the next run."""
        self.needs_reset = False
        self._is_fresh = True  # No run has finished since the last reset.
        self._program, self._device, self._shape_of = program, device, shape_of
        self._states: dict[int, _State] = {}  # The key is the index of the input.
        self._launches = [self._launch(None)]
        self._turn = self._running_turn = 0
        self._started: Started | None = None

    def add(
        self, placeholder: InputPlaceholder, index: int, output: int, output_name: str, growth: Growth | None
    ) -> None:
        """This comes before the program is loaded."""
        program, name = self._program, name_of(placeholder)
        read, written = program.inputs[index], program.outputs[output]
        if placeholder.constant is not None or placeholder.transformer is not None:
            raise InputError(f"The input {name!r} is a state, so it takes no constant or transformer.")
        self._states[index] = state = _State(name, read, output, output_name, growth)
        state.shape = read.shape if growth is None else growth.first_shape(lambda i: program.inputs[i].shape)
        if output not in program.open_outputs:
            state.check(written)
        elif not isinstance(program, Resizable):
            raise InputError(f"The shape of the output {output_name!r} depends on data, so it cannot be a state.")
        program.make_room([read, written], max(read.size, written.size))

    def bind(self) -> Steps[None]:
        if not self._states:
            return
        program, taken = self._program, set()
        for state in self._states.values():
            read, written = state.value, program.outputs[state.output]
            for own in program.memories.get(read), program.memories.get(written):
                # The program's own memory serves, unless another of its inputs or outputs is kept there too.
                is_alone = sum(program.memories.get(each) is own for each in (*program.inputs, *program.outputs)) == 1
                if own is None or not is_alone or written.array is not None or own in taken:
                    own = self._device.allocate(max(read.size, written.size), read.dtype)
                taken.add(own)
                state.pair.append(own)
                own.write(np.zeros(state.shape, read.dtype))
                yield 0
        self._launches = []
        for turn in range(2):
            given = {program.outputs[state.output]: state.pair[1 - turn] for state in self._states.values()}
            given = {
                value: each for value, each in given.items() if value not in program.inputs and value.array is None
            }
            given |= {state.value: state.pair[turn] for state in self._states.values()}
            self._launches.append(self._launch(given))
            yield 0

    def reader_of(self, output: int) -> int | None:
        return next((index for index, state in self._states.items() if state.output == output), None)

    def reserve_reading(self, index: int) -> None:
        for memory in self._states[index].pair:
            memory.reserve_reading()

    def current(self, index: int) -> Memory:
        return self._states[index].pair[self._turn]

    def read(self, index: int) -> Array:
        state = self._states[index]
        return self.current(index).read(state.shape, state.value.dtype).result()

    def next_shape(self, index: int) -> Shape:
        state = self._states[index]
        is_fresh = self.needs_reset or self._is_fresh
        return state.growth.first_shape(self._shape_of) if is_fresh and state.growth else state.shape

    def start(self, inputs: Sequence[Memory]) -> Started:
        for index, state in self._states.items():
            state.shape = self.next_shape(index)
            if self.needs_reset or (self._is_fresh and state.growth is not None):
                self.current(index).write(np.zeros(state.shape, state.value.dtype))
            elif state.growth is not None:
                state.growth.check_followed(state.shape, self._shape_of)
        self.needs_reset, self._is_fresh = False, self._is_fresh or self.needs_reset
        started = self._launches[self._turn]([self._shape_of(index) for index in range(len(inputs))], inputs)
        self._running_turn, self._started = self._turn, started
        if not self._device.computes_with_numpy:  # There, shapes are known only once they have been computed.
            self.check_results()
        return started

    def check_results(self) -> None:
        assert self._started is not None
        for state in self._states.values():
            state.check(self._started.described[state.output])

    def publish(self) -> None:
        assert self._started is not None
        turn = (self._running_turn + 1) % len(self._launches)
        for state in self._states.values():
            result, written = self._started.outputs[state.output], self._started.described[state.output]
            # On the CPU this only hands over the thread's array. The GPU copies an output that is also an input.
            if result is not state.pair[turn]:
                state.pair[turn].copy_from(result, written.shape, written.dtype)
            state.shape = written.shape
        self._turn, self._is_fresh = turn, False

    def free(self) -> None:
        self._launches, self._started = [], None
        for state in self._states.values():
            for memory in state.pair:
                memory.free()

    def _launch(self, own: Mapping[Value, Memory] | None) -> SizedLaunch:
        if isinstance(program := self._program, Resizable):
            return program.start_at if own is None else program.bind_sized(own)
        launch = program.start if own is None else program.bind(own)
        return lambda shapes, inputs: launch(inputs)


class StatePort(SealedPort):
    kind = "a state"
    has_data = False

    def __init__(self, placeholder: InputPlaceholder, value: Value, gpu: Gpu, states: States, index: int) -> None:
        super().__init__(placeholder, value, None, gpu, None)
        self._states, self._index = states, index

    @property
    def shape(self) -> Shape:
        return self._states.next_shape(self._index)

    def resize(self, shape: Shape) -> None:
        raise StateError(f"The input {name_of(self.placeholder)!r} is a state, so each run sets its next shape.")

    def capture(self) -> Captured:
        return Captured(self._states.current(self._index))


class StateOutputPort(OutputPort):
    """A state's output that was given no placeholder. It is read back only when a script asks."""

    mode = OutputMode.DATA

    def __init__(self, placeholder: OutputPlaceholder, value: Value, states: States, index: int) -> None:
        super().__init__(placeholder, value)
        self._states, self._index = states, index

    @property
    def contents(self) -> Array:  # type: ignore[override]
        return self._states.read(self._index)

    def commands(self, result: Memory) -> Iterator[Command]:
        self.awaited = result.read(self.value.shape, self.value.dtype) if result.arriving else None
        yield from ()

    def publish(self) -> None:
        pass
