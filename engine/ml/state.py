"""State: inputs that read what the last finished run wrote to an output."""

from collections.abc import Iterator, Sequence

import numpy as np

from framefit.engine.ml.constants import SealedPort
from framefit.engine.ml.inputs import Captured
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.outputs import OutputPort
from framefit.engine.ml.placeholders import InputPlaceholder, name_of
from framefit.inference import InputError
from framefit.inference.embedding import Array, Command, Device, Gpu, Launch, Memory, Program, Started, Steps, Value


class States:
    """Each state has two memories. A run reads one and writes the other, and they change places if it finishes."""

    def __init__(self, program: Program, device: Device) -> None:
        self.needs_reset = False
        self._program, self._device = program, device
        self._pairs: dict[int, list[Memory]] = {}  # The key is the index of the input.
        self._sources: dict[int, int] = {}  # This has the index of each input's output.
        self._launches: list[Launch] = [program.start]
        self._turn = self._running_turn = 0
        self._results: Sequence[Memory] = ()

    def add(self, placeholder: InputPlaceholder, index: int, output: int, output_name: str) -> Steps[None]:
        read, written, name = self._program.inputs[index], self._program.outputs[output], name_of(placeholder)
        if placeholder.constant is not None or placeholder.transformer is not None:
            raise InputError(f"The input {name!r} is a state, so it takes no constant or transformer.")
        if output in self._program.open_outputs:
            raise InputError(f"The shape of the output {output_name!r} depends on data, so it cannot be a state.")
        if (read.shape, read.dtype) != (written.shape, written.dtype):
            raise InputError(
                f"The input {name!r} is {read.dtype}{list(read.shape)}, and its state {output_name!r} comes to "
                f"{written.dtype}{list(written.shape)}. They must be the same."
            )
        self._pairs[index], self._sources[index] = [], output
        for _ in range(2):
            self._pairs[index].append(memory := self._device.allocate(read.size, read.dtype))
            memory.write(np.zeros(read.shape, read.dtype))
            yield 0

    def bind(self) -> Steps[None]:
        if not self._pairs:
            return
        program, launches = self._program, []
        for turn in range(2):
            own = {program.outputs[self._sources[index]]: pair[1 - turn] for index, pair in self._pairs.items()}
            own = {
                value: memory for value, memory in own.items() if value not in program.inputs and value.array is None
            }
            own |= {program.inputs[index]: pair[turn] for index, pair in self._pairs.items()}
            launches.append(program.bind(own))
            yield 0
        self._launches = launches

    def reader_of(self, output: int) -> int | None:
        return next((index for index, source in self._sources.items() if source == output), None)

    def reserve_reading(self, index: int) -> None:
        for memory in self._pairs[index]:
            memory.reserve_reading()

    def current(self, index: int) -> Memory:
        return self._pairs[index][self._turn]

    def start(self, inputs: Sequence[Memory]) -> Started:
        if self.needs_reset:
            for index in self._pairs:
                value = self._program.inputs[index]
                self.current(index).write(np.zeros(value.shape, value.dtype))
            self.needs_reset = False
        started = self._launches[self._turn](inputs)
        self._running_turn, self._results = self._turn, started.outputs
        return started

    def publish(self) -> None:
        turn = (self._running_turn + 1) % len(self._launches)
        for index, pair in self._pairs.items():
            # On the CPU this only hands over the thread's array. The GPU copies an output that is also an input.
            if (result := self._results[self._sources[index]]) is not pair[turn]:
                value = self._program.inputs[index]
                pair[turn].copy_from(result, value.shape, value.dtype)
        self._turn = turn

    def free(self) -> None:
        self._launches, self._results = [], ()
        for pair in self._pairs.values():
            for memory in pair:
                memory.free()


class StatePort(SealedPort):
    kind = "a state"
    has_data = False

    def __init__(self, placeholder: InputPlaceholder, value: Value, gpu: Gpu, states: States, index: int) -> None:
        super().__init__(placeholder, value, None, gpu, None)
        self._states, self._index = states, index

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
        return self._states.current(self._index).read(self.value.shape, self.value.dtype).result()

    def commands(self, result: Memory) -> Iterator[Command]:
        self.awaited = result.read(self.value.shape, self.value.dtype) if result.arriving else None
        yield from ()

    def publish(self) -> None:
        pass
