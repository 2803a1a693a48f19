"""Running a brief model again on arrays like its last. Looking up its plan and metering it would take longer."""

from collections.abc import Mapping, Sequence

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.devices.device import Shortcut
from framefit.inference.model.model import Model


class Repeat:
    def __init__(self, model: Model, arrays: Sequence[Array], shortcut: Shortcut) -> None:
        self.shortcut = shortcut
        self._kinds = [(each.shape, each.dtype) for each in arrays]
        self._indices = {info.name: index for index, info in enumerate(model.inputs)}

    def arrays(self, inputs: object, earlier: Mapping[int, object]) -> list[Array] | None:
        """All the inputs in order, or None unless each is a plain array of the same shape and type as before."""
        given = dict(earlier)
        if type(inputs) is dict and inputs.keys() <= self._indices.keys():
            for name, value in inputs.items():
                given[self._indices[name]] = value
        elif type(inputs) is np.ndarray and self._kinds:
            given[0] = inputs
        elif inputs is not None:
            return None
        arrays = []
        for index, kind in enumerate(self._kinds):
            if type(array := given[index]) is not np.ndarray or (array.shape, array.dtype) != kind:
                return None
            arrays.append(array)
        return arrays
