"""Programs that serve all input shapes up to the largest."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

from framefit.inference.base.arrays import Shape
from framefit.inference.compiler.largest import Largest
from framefit.inference.devices.device import Memory, Program, Started
from framefit.inference.graph.value import Value

SizedLaunch = Callable[[Sequence[Shape], Sequence[Memory]], Started]


class Resizable(Program):
    """Its `inputs` and `outputs` have their largest shapes. A run's are row-major in their true shapes."""

    largest: Largest

    @abstractmethod
    def start_at(self, shapes: Sequence[Shape], inputs: Sequence[Memory]) -> Started:
        """Like `start`. The inputs may be the last run's outputs, as a cache is."""

    def bind_sized(self, own: Mapping[Value, Memory]) -> SizedLaunch:
        """It is to `start_at` what `bind` is to `start`."""
        return self.start_at

    def start(self, inputs: Sequence[Memory]) -> Started:
        return self.start_at([value.shape for value in self.inputs], inputs)
