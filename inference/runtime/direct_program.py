"""How NumPy serves all input shapes up to the largest."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.tracing import Tail
from framefit.inference.devices.commands import Command, Cost, Dependency, LayerStart
from framefit.inference.devices.cpu.device import arriving_memory, as_memory
from framefit.inference.devices.cpu.memory import finished
from framefit.inference.devices.device import LayerReport, Memory, Started
from framefit.inference.graph.value import Value
from framefit.inference.runtime.resizable import Resizable


class DirectProgram(Resizable):
    """NumPy needs no plan, so its thread computes each node at its true shape as it comes."""

    def __init__(self, tail: Tail, largest: Largest, thread: Executor) -> None:
        model = largest.model
        inputs = [
            Value(shape, np.dtype(info.dtype), origin=f"the input {info.name!r}")
            for info, shape in zip(model.inputs, largest.shapes, strict=True)
        ]
        super().__init__(inputs, [Value((0,), info.dtype or np.dtype("f4")) for info in model.outputs], 1)
        self.largest, self.open_outputs = largest, set(range(len(model.outputs)))
        self._tail, self._thread, self._runs = tail, thread, 0

    def start_at(self, shapes: Sequence[Shape], inputs: Sequence[Memory]) -> Started:
        self.largest.sizes(shapes)
        readings = [memory.read(shape, x.dtype) for memory, shape, x in zip(inputs, shapes, self.inputs, strict=True)]
        number, model = np.array(self._runs % 2**32, np.uint32), self.largest.model
        self._runs += 1
        jobs: list[Future[dict[str, Array]]] = []
        outputs, described = [as_memory(number)] * len(self.outputs), list(self.outputs)

        def commands() -> Iterator[Command]:
            yield from (Dependency(reading, is_input=True) for reading in readings)
            arrays = {
                info.name: (reading.future or reading).result()  # The future's array is no copy.
                for info, reading in zip(model.inputs, readings, strict=True)
            }
            yield LayerStart("every node")
            jobs.append(self._thread.submit(self._compute, arrays, number))
            yield Dependency(jobs[0])
            for index, info in enumerate(model.outputs):
                array = jobs[0].result()[info.name]
                described[index] = Value(array.shape, array.dtype)
                outputs[index] = arriving_memory(finished(array), described[index])  # So it can be handed on whole.

        return Started(commands(), outputs, described, lambda: [job.cancel() for job in jobs])

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        return []

    def _compute(self, arrays: dict[str, Array], number: Array) -> dict[str, Array]:
        constants = {name: np.asarray(value.array) for name, value in self._tail.constants.items()}
        try:
            found = constants | arrays | self._tail.compute(arrays, number)
        except ModelError as error:
            raise InputError(str(error)) from error
        # A result may be a view of a weight, and the caller may write to it.
        return {info.name: np.array(found[info.name], order="C") for info in self.largest.model.outputs}
