"""A tensor in a graph that is being built, and what every function needs to make one."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.compiler.shapes import DynamicShape
from framefit.inference.functional.symbols import Symbol, build_model, call_model, one_node
from framefit.inference.model.model import TensorInfo
from framefit.inference.model.onnx_types import NUMPY_TYPES, type_code
from framefit.inference.tensors.tensor import FUNCTIONS, Tensor, as_array
from framefit.inference.worker import Worker

Dims = int | Sequence[int]

# The public functions, which are also every tensor's methods.

_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2}
_DEFAULT_TYPES = (np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32))


# PyTorch has several names for some functions, and we have one.
_OTHER_NAMES = {
    other: ours
    for ours, others in {
        "broadcast_to": "expand",
        "cat": "concat concatenate",
        "clamp": "clip",
        "div": "divide true_divide",
        "flatten": "ravel",
        "ge": "greater_equal",
        "gt": "greater",
        "le": "less_equal",
        "lt": "less",
        "movedim": "moveaxis",
        "mul": "multiply",
        "ne": "not_equal",
        "reshape": "view",
        "sub": "subtract",
        "tile": "repeat",
        "to": "bool double float half int long type",
    }.items()
    for other in others.split()
}


def no_such_function(name: str) -> AttributeError:
    advice = f" Use {_OTHER_NAMES[name]}." if name in _OTHER_NAMES else ""
    return AttributeError(f"There is no function {name!r}.{advice}")


def _operator(name: str, reflected: bool = False) -> Callable[[FunctionalTensor, Any], FunctionalTensor]:
    return lambda x, other: FUNCTIONS[name](other, x) if reflected else FUNCTIONS[name](x, other)


def _unary_operator(name: str) -> Callable[[FunctionalTensor], FunctionalTensor]:
    return lambda x: FUNCTIONS[name](x)


class FunctionalTensor:
    """Stands for a value in a `FunctionalGraph`. It has a type and a shape, but no contents yet.

    It takes Python's operators and indexing. Every function of `framefit.inference.functional` is also a method of it,
    so `x.relu()` is `functional.relu(x)`.
    """

    __array_ufunc__ = None  # So that an array on the left of an operator defers to it.

    def __init__(self, symbol: Symbol) -> None:
        self._symbol = symbol

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of its elements."""
        return self._symbol.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """The length of each axis. A dynamic axis is given as its name, or as None."""
        if self._symbol.shape is None:
            raise InputError(f"The rank of {self} is not known. Declare the input's shape, or reshape it.")
        return self._symbol.shape

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.shape)

    @property
    def T(self) -> FunctionalTensor:
        """The tensor with its axes in reverse order."""
        return emit("Transpose", self)

    def numpy(self) -> Array:
        """Compute the contents of a tensor that depends on no input, and return them as an array."""
        if self._symbol.needs_input:
            raise InputError(f"{self} has no contents until its graph is compiled and run.")
        if self._symbol.array is not None:
            return self._symbol.array.copy()
        with Worker(build_model({}, {"result": self._symbol}, "the tensor"), "cpu", providers=()) as worker:
            return worker.schedule().peek_output().numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<FunctionalTensor {_described(self)}>"

    def __bool__(self) -> bool:
        raise InputError(f"{self} has no contents to branch on. Use functional.where.")

    def __len__(self) -> int:
        return extent(self, 0)

    def __iter__(self) -> Iterator[FunctionalTensor]:
        yield from self.unbind()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in FUNCTIONS:
            raise no_such_function(name)
        return functools.partial(FUNCTIONS[name], self)

    def __setitem__(self, index: Any, value: Operand) -> None:
        """Tensors that were made from this one before are not changed."""
        self._symbol = symbol_of(FUNCTIONS["index_put"](self, index if isinstance(index, tuple) else (index,), value))

    __hash__ = object.__hash__
    __getitem__ = _operator("__getitem__")
    __neg__, __abs__ = _unary_operator("neg"), _unary_operator("abs")
    __pos__, __invert__ = _unary_operator("clone"), _unary_operator("bitwise_not")
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rshift__ = _operator("bitwise_left_shift"), _operator("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]


Operand: TypeAlias = FunctionalTensor | Tensor | ArrayLike


def symbol_of(x: FunctionalTensor) -> Symbol:
    """The library's own view of a functional tensor, which is no part of the public API."""
    return x._symbol  # noqa: SLF001


def _described(x: FunctionalTensor) -> str:
    return str(TensorInfo("", x.dtype, symbol_of(x).shape)).removeprefix("'' ")


def checked_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if (found := np.dtype(dtype)) in NUMPY_TYPES.values():
            return found
    except TypeError:
        pass
    raise InputError(f"{dtype!r} is not a type of booleans, integers or floats.")


def lift(x: Operand, dtype: DTypeLike | None = None) -> FunctionalTensor:
    """Any operand as a functional tensor, of a type if one is given. Python's floats are 32-bit, as in PyTorch."""
    wanted = None if dtype is None else checked_type(dtype)
    if isinstance(x, FunctionalTensor):
        return x if wanted is None or wanted == x.dtype else emit("Cast", x, to=type_code(wanted))
    if isinstance(x, list | tuple) and any(isinstance(each, FunctionalTensor) for each in x):
        raise InputError(f"It needs one tensor, and has a sequence of {len(x)}. Take one out, or unpack them with *.")
    array, is_plain = as_array(x), not hasattr(x, "dtype")
    if wanted is None:
        wanted = _DEFAULT_TYPES[_CATEGORIES[array.dtype.kind]] if is_plain else array.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        copy = array.astype(wanted, order="C")
    if array.dtype.kind in "iu" and wanted.kind in "iu" and (copy != array).any():
        raise InputError(f"{x} does not fit in {wanted}.")
    return FunctionalTensor(Symbol(copy.dtype, copy.shape, copy))


def common_type(operands: Iterable[Operand | None]) -> np.dtype[Any]:
    """By PyTorch's rules. Tensors outrank those of rank 0, and these outrank numbers and arrays, within a category."""
    ranked = []
    for x in (each for each in operands if each is not None):
        if isinstance(x, FunctionalTensor):
            dtype, standing = x.dtype, 2 if symbol_of(x).shape == () else 3
        else:
            dtype, standing = as_array(x).dtype, int(hasattr(x, "dtype"))
        ranked.append((_CATEGORIES[dtype.kind], standing, dtype))
    category, standing = max(each[:2] for each in ranked)
    if standing == 0 or (standing == 1 and max(each[1] for each in ranked) > 1):
        return _DEFAULT_TYPES[category]
    return np.result_type(*(each[2] for each in ranked if each[:2] == (category, standing)))


def promote(*operands: Operand | None, at_least: DTypeLike = bool) -> list[Any]:
    """In their common type, or `at_least` if that is of a higher category. One that is left out stays None."""
    dtype = max(common_type(operands), np.dtype(at_least), key=lambda each: _CATEGORIES[each.kind])
    return [None if x is None else lift(x, dtype) for x in operands]


def floats(*operands: Operand | None) -> list[Any]:
    return promote(*operands, at_least=np.float32)


def floating(x: Operand) -> FunctionalTensor:
    x = lift(x)
    return x if x.dtype.kind == "f" else lift(x, np.float32)


def indices(x: Operand) -> FunctionalTensor:
    if lift(x).dtype.kind not in "iu" and lift(x).shape != (0,):
        raise InputError(f"Indices are integers, not {lift(x).dtype}.")
    return lift(x, np.int64)


def emit_several(op: str, outputs: int, *inputs: Operand | None, **attributes: Any) -> list[FunctionalTensor]:
    """One ONNX node. An input or an attribute that is None is left out."""
    symbols = [symbol_of(lift(x)) for x in inputs if x is not None]
    try:
        made = call_model(one_node(op, [x is not None for x in inputs], outputs, attributes), symbols)
    except ModelError as error:  # Without the name of a node that the caller has never seen.
        cause = str(error.__cause__ if str(error).startswith("node ") else error).rstrip(".")
        raise InputError(f"{cause}.") from None
    return [FunctionalTensor(each) for each in made]


def emit(op: str, *inputs: Operand | None, **attributes: Any) -> FunctionalTensor:
    return emit_several(op, 1, *inputs, **attributes)[0]


def with_shape(x: FunctionalTensor, shape: DynamicShape) -> FunctionalTensor:
    """Add what the caller knows of a dynamic shape, where ONNX's inference does not follow."""
    found = symbol_of(x).shape
    if shape is not None and found is not None:
        shape = tuple(ours if ours is not None else theirs for ours, theirs in zip(found, shape, strict=True))
    return x if shape is None else FunctionalTensor(replace(symbol_of(x), shape=shape))


def may_match(shape: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether two shapes agree in rank, and wherever both are fixed."""
    pairs = zip(shape, other, strict=False)
    return len(shape) == len(other) and all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def axis(dim: int, rank: int) -> int:
    if not -max(rank, 1) <= operator.index(dim) < max(rank, 1):
        raise InputError(f"The dim {dim} is outside a rank of {rank}.")
    return operator.index(dim) % max(rank, 1)


def axes(dims: Dims, rank: int) -> list[int]:
    found = [axis(dim, rank) for dim in (dims if isinstance(dims, Iterable) else [dims])]
    if len(set(found)) < len(found):
        raise InputError(f"The dims {dims} repeat an axis.")
    return found


def extent(x: FunctionalTensor, dim: int) -> int:
    found = x.shape[axis(dim, x.ndim)] if x.ndim else None
    if not isinstance(found, int):
        raise InputError(f"Axis {dim} of {_described(x)} must have a fixed extent.")
    return found


def each_of(value: Any, count: int, name: str) -> list[Any]:
    """One value for all, or one for each."""
    values = list(value) if isinstance(value, Iterable) else [value]
    if len(values) not in (1, count):
        raise InputError(f"{name} needs one value or {count}, and has {len(values)}.")
    return values * (count // len(values))


def choice(name: str, found: Any, *allowed: Any) -> None:
    if found not in allowed:
        raise InputError(f"The {name} {found!r} is not one of {', '.join(map(repr, allowed))}.")
