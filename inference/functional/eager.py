"""What makes a function public: it names itself in errors, and runs at once on concrete tensors."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ParamSpec, TypeVar

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError
from framefit.inference.devices.cpu.device import CPU
from framefit.inference.devices.device import Device
from framefit.inference.functional.symbols import Call, Symbol, build_model, calls_behind
from framefit.inference.functional.tensors import FunctionalTensor, symbol_of
from framefit.inference.model.model import Model, contents_of
from framefit.inference.operators.registry import OPERATORS
from framefit.inference.tensors.tensor import FUNCTIONS, Tensor, memory_of
from framefit.inference.worker import Worker, runner_of

P = ParamSpec("P")
R = TypeVar("R")

_KEPT_WORKERS = 32
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Where")


def function(body: Callable[P, R]) -> Callable[P, R]:
    FUNCTIONS[body.__name__] = made = eager(body)
    return made


def eager(body: Callable[P, R], name: str | None = None) -> Callable[P, R]:
    """`body` sees no `Tensor`. Beside a graph's tensors one is a constant, and otherwise it is an input to run on."""

    @functools.wraps(body)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return _call(body, arguments, keywords)
        except InputError as error:
            # The outermost function is the one that the caller wrote.
            cause = getattr(error, "cause", str(error))
            named = InputError(f"{name or body.__name__}: {cause}")
            vars(named)["cause"] = cause
            raise named from None

    return call


def _mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """The same nest of lists, tuples and dicts, with its tensors changed."""
    if isinstance(item, Tensor | FunctionalTensor):
        return change(item)
    if isinstance(item, dict):
        return {key: _mapped(each, change) for key, each in item.items()}
    if isinstance(item, list | tuple):
        items = [_mapped(each, change) for each in item]
        return getattr(item, "_make", list if isinstance(item, list) else tuple)(items)
    return item


def _tensors_in(item: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(item, found.append)
    return found


def _call(body: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    given = _tensors_in((arguments, keywords))
    in_graph = any(isinstance(each, FunctionalTensor) and symbol_of(each).needs_input for each in given)
    symbols = {
        each: Symbol(each.dtype, each.shape, each.numpy() if in_graph else None, needs_input=not in_graph)
        for each in given
        if isinstance(each, Tensor)
    }
    # New objects, so that assigning into a result never changes an argument.
    arguments, keywords = _mapped((arguments, keywords), lambda x: FunctionalTensor(symbols.get(x) or symbol_of(x)))
    result = body(*arguments, **keywords)
    outputs = [symbol_of(each) for each in _tensors_in(result)]
    if in_graph or not symbols or not outputs:
        return result
    made = iter(_run({symbol: tensor for tensor, symbol in symbols.items()}, outputs))
    return _mapped(result, lambda each: next(made))


def _run(tensors: Mapping[Symbol, Tensor], outputs: Sequence[Symbol]) -> list[Tensor]:
    """On the GPU if any tensor is there."""
    memories, calls = [memory_of(each) for each in tensors.values()], calls_behind(outputs)
    device = next((each.device for each in memories if each.device is not CPU), CPU)
    given: dict[Symbol, Tensor | Array] = {**tensors, **_plain_numbers(calls)}
    names = {each: f"input{index}" for index, each in enumerate(given)}
    model = build_model(names, {f"result{index}": each for index, each in enumerate(outputs)}, "the call")
    # Only a new worker repeats a seed's numbers.
    is_seeded = any(each.name == "seed" for node in contents_of(model).proto.graph.node for each in node.attribute)
    with ExitStack() as stack:
        if device is CPU or is_seeded:
            worker = stack.enter_context(Worker(model, device.backend, providers=()))
        else:
            worker = device.service(_Workers).get(model)
        worker.schedule({names[each]: value for each, value in given.items()})
        worker.flush_schedule(blocking=device is CPU)
        runner_of(worker).inputs.clear()  # A kept worker must not keep the caller's tensors.
        return [worker.copy_output(index) for index in range(len(outputs))]


def _plain_numbers(calls: Sequence[Call]) -> dict[Symbol, Array]:
    """The floats in arithmetic on a tensor. As inputs, they can change in every frame with no new kernel."""
    found: dict[Symbol, Array] = {}
    needed: set[Symbol] = set()
    for call in calls:
        if call.model.name not in _ARITHMETIC or not any(each.needs_input for each in call.inputs):
            needed.update(call.inputs)
        for each in call.inputs:
            if each.call is None and each.array is not None and each.shape == () and each.dtype == np.float32:
                found[each] = each.array
    return {each: number for each, number in found.items() if each not in needed}


class _Workers:
    """The latest calls on one context, so that a call in every frame plans once."""

    def __init__(self, device: Device) -> None:
        self._backend = device.backend
        self._workers: OrderedDict[Hashable, Worker] = OrderedDict()

    def get(self, model: Model) -> Worker:
        # A kept worker keeps its arrays, so their ids are not used again.
        key: Hashable = (contents_of(model).proto.SerializeToString(), *map(id, contents_of(model).weights.values()))
        # A custom operator may have been registered anew.
        key = (key, *(each.function for each in OPERATORS.values() if each.is_custom))
        if key not in self._workers:
            self._workers[key] = Worker(model, self._backend)
            if len(self._workers) > _KEPT_WORKERS:
                self._workers.popitem(last=False)[1].dispose()
        self._workers.move_to_end(key)
        return self._workers[key]
