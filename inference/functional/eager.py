"""What makes a function public: it names itself in errors, and runs at once on concrete tensors."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

from framefit.inference.errors import InputError
from framefit.inference.functional.symbols import Symbol, build_model, calls_behind
from framefit.inference.functional.tensors import FUNCTIONS, FunctionalTensor
from framefit.inference.gpu.buffers import DeviceMemory
from framefit.inference.gpu.context import Gpu
from framefit.inference.model import Model
from framefit.inference.tensor import Tensor
from framefit.inference.worker import Worker

P = ParamSpec("P")
R = TypeVar("R")

_KEPT_WORKERS = 32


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
    in_graph = any(isinstance(each, FunctionalTensor) and each._symbol.needs_input for each in given)
    symbols = {
        each: Symbol(each.dtype, each.shape, each.numpy() if in_graph else None, needs_input=not in_graph)
        for each in given
        if isinstance(each, Tensor)
    }
    # New objects, so that assigning into a result never changes an argument.
    arguments, keywords = _mapped((arguments, keywords), lambda x: FunctionalTensor(symbols.get(x) or x._symbol))
    result = body(*arguments, **keywords)
    outputs = {f"result{index}": each._symbol for index, each in enumerate(_tensors_in(result))}
    if in_graph or not symbols or not outputs:
        return result
    model = build_model({each: f"tensor{index}" for index, each in enumerate(symbols.values())}, outputs, "the call")
    made = iter(_run(model, list(symbols), _is_seeded(list(outputs.values()))))
    return _mapped(result, lambda each: next(made))


def _is_seeded(outputs: Sequence[Symbol]) -> bool:
    nodes = (node for call in calls_behind(outputs) for node in call.model._proto.graph.node)
    return any(attribute.name == "seed" for node in nodes for attribute in node.attribute)


def _run(model: Model, tensors: Sequence[Tensor], is_seeded: bool) -> list[Tensor]:
    """On the GPU if any tensor is there. Only a new worker repeats a seed's numbers, so those are never kept."""
    memories = [each._live() for each in tensors]
    gpu = next((each.gpu for each in memories if isinstance(each, DeviceMemory)), None)
    if gpu is not None and not is_seeded:
        return _outputs(gpu.service(_Workers).get(model), tensors)
    with Worker(model, "cpu" if gpu is None else "gpu") as worker:
        return _outputs(worker, tensors)


def _outputs(worker: Worker, tensors: Sequence[Tensor]) -> list[Tensor]:
    worker.schedule({info.name: each for info, each in zip(worker.model.inputs, tensors, strict=True)})
    if worker.backend == "cpu":
        worker.flush_schedule(blocking=True)
    worker._inputs.clear()
    return [worker.copy_output(index) for index in range(len(worker.model.outputs))]


class _Workers:
    """The latest calls on one context, so that a call in every frame plans once."""

    def __init__(self, gpu: Gpu) -> None:
        self._workers: OrderedDict[Hashable, Worker] = OrderedDict()

    def get(self, model: Model) -> Worker:
        # A kept worker keeps its arrays, so their ids are not used again.
        key = (model._proto.SerializeToString(), *map(id, model._weights.values()))
        if key not in self._workers:
            self._workers[key] = Worker(model, "gpu")
            if len(self._workers) > _KEPT_WORKERS:
                self._workers.popitem(last=False)[1].dispose()
        self._workers.move_to_end(key)
        return self._workers[key]
