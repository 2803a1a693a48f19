"""Programs that serve all input shapes up to the largest."""

from abc import abstractmethod
from collections.abc import Sequence

from framefit.inference.base.arrays import Shape
from framefit.inference.compiler.largest import Largest
from framefit.inference.devices.device import Memory, Program, Started


class Resizable(Program):
    """Its `inputs` and `outputs` have their largest shapes. A run's are row-major in their true shapes."""

    largest: Largest

    @abstractmethod
    def start_at(self, shapes: Sequence[Shape], inputs: Sequence[Memory]) -> Started:
        """Like `start`. The inputs may be the last run's outputs, as a cache is."""

    def start(self, inputs: Sequence[Memory]) -> Started:
        return self.start_at([value.shape for value in self.inputs], inputs)
