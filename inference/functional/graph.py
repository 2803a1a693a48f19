"""Building a model from functions, and calling a loaded model among them."""

import operator
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import DTypeLike

from framefit.inference.base.errors import InputError
from framefit.inference.compiler.shapes import DynamicShape
from framefit.inference.compiler.support import check_supported
from framefit.inference.functional.eager import eager
from framefit.inference.functional.symbols import Symbol, build_model, call_model, calls_behind
from framefit.inference.functional.tensors import FunctionalTensor, Operand, checked_type, lift, may_match, symbol_of
from framefit.inference.model.model import Model, TensorInfo, about
from framefit.inference.model.upgrading import upgraded
from framefit.inference.tensors.tensor import MAX_RANK

DeclaredShape = Sequence[int | str | None] | None


class FunctionalGraph:
    """Builds a model out of the functions in `framefit.inference.functional`.

    Declare inputs with `add_input`, compute with them, and give the results to `compile`.
    """

    def __init__(self) -> None:
        self._inputs: dict[Symbol, str] = {}
        self._outputs: dict[str, Symbol] = {}

    @overload
    def add_input(self, name: str, shape: DeclaredShape, dtype: DTypeLike = ...) -> FunctionalTensor: ...
    @overload
    def add_input(self, name: TensorInfo, shape: DeclaredShape = ...) -> FunctionalTensor: ...
    def add_input(
        self, name: str | TensorInfo, shape: DeclaredShape = None, dtype: DTypeLike | None = None
    ) -> FunctionalTensor:
        """Declare an input, and return the tensor that stands for it.

        It holds float32 unless `dtype` says otherwise. A dynamic axis is a name or None. In place of a name you can
        give one of a model's `inputs`, whose name, shape and type are then copied. `shape` overrides its shape.
        """
        if isinstance(name, TensorInfo):
            return self.add_input(name.name, name.shape if shape is None else shape, dtype or name.dtype or "f4")
        self._check_name(name, self._outputs)
        symbol = Symbol(checked_type(dtype or np.float32), _checked_shape(shape), needs_input=True)
        self._inputs[symbol] = name
        return FunctionalTensor(symbol)

    def add_output(self, tensor: Operand, name: str | None = None) -> None:
        """Make a tensor an output of the model. Outputs with no name are called `output_0`, `output_1` and so on."""
        self._add(self._outputs, tensor, name)

    def compile(self, *outputs: Operand, name: str = "the functional model") -> Model:
        """Make a model whose outputs are those that were added, and then these. The graph can still be used."""
        named = dict(self._outputs)
        for tensor in outputs:
            self._add(named, tensor, None)
        if not named:
            raise InputError("The graph has no outputs. Give them to compile, or to add_output.")
        return build_model(self._inputs, named, name)

    def _add(self, outputs: dict[str, Symbol], tensor: Operand, name: str | None) -> None:
        name, symbol = f"output_{len(outputs)}" if name is None else name, symbol_of(lift(tensor))
        self._check_name(name, outputs)
        for each in (symbol, *(each for call in calls_behind([symbol]) for each in call.inputs)):
            if each.call is None and each.needs_input and each not in self._inputs:
                raise InputError(f"The output {name!r} depends on an input of another graph.")
        outputs[name] = symbol

    def _check_name(self, name: str, outputs: dict[str, Symbol]) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"A name is some text, not {name!r}. An input is add_input(name, shape, dtype).")
        if name in outputs or name in self._inputs.values():
            raise InputError(f"The graph already has an input or an output named {name!r}.")


def _checked_shape(shape: DeclaredShape) -> DynamicShape:
    if shape is None:
        return None
    try:
        found = tuple(each if each is None or isinstance(each, str) else operator.index(each) for each in shape)
        if not isinstance(shape, str) and len(found) <= MAX_RANK:
            return tuple(None if isinstance(each, int) and each < 0 else each for each in found)
    except TypeError:
        pass
    raise InputError(f"A shape has up to {MAX_RANK} axes, each a whole number, a name or None. {shape!r} is not one.")


@eager
def forward(model: Model, *inputs: Operand) -> list[FunctionalTensor]:
    """Call a model inside a graph. Give its inputs in order, and get a list of its outputs."""
    if not isinstance(model, Model):
        raise InputError(f"It needs a Model from load_model, not a {type(model).__name__}.")
    check_supported(model)
    if len(inputs) != len(model.inputs):
        raise InputError(f"{model.name} takes {' and '.join(map(str, model.inputs))}, and was given {len(inputs)}.")
    symbols = [_fitted(model, info, x) for info, x in zip(model.inputs, inputs, strict=True)]
    with about(model.name):
        return [FunctionalTensor(each) for each in call_model(upgraded(model), symbols)]


def _fitted(model: Model, info: TensorInfo, given: Operand) -> Symbol:
    x = lift(given, None if hasattr(given, "dtype") else info.dtype)
    shape = symbol_of(x).shape
    if x.dtype != info.dtype or not (info.shape is None or shape is None or may_match(shape, info.shape)):
        raise InputError(f"{model.name}: the input {info} was given {x}.")
    return symbol_of(x)
