"""Operators of the user's own: made of functions, or a GLSL kernel."""

import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np
import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.compiler.device_record import MAX_BINDINGS
from framefit.inference.compiler.shapes import Known
from framefit.inference.compiler.support import is_supported
from framefit.inference.functional.eager import eager
from framefit.inference.functional.symbols import Symbol, build_model, call_model, one_node
from framefit.inference.functional.tensors import FunctionalTensor, lift, symbol_of
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.custom import Custom
from framefit.inference.graph.movement import cast
from framefit.inference.graph.value import Value, apply
from framefit.inference.model.model import TensorInfo
from framefit.inference.operators.registry import OPERATORS, Operator
from framefit.inference.operators.scope import SUPPLIED, Scope

P = ParamSpec("P")
R = TypeVar("R")


def register_operator(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a decorator that registers a function of tensors as the operator `name`, such as "com.example.Swish".

    The function then serves for such nodes in any model. Its positional parameters are a node's inputs, and its
    keyword-only parameters are the attributes. It returns one tensor, or several.
    """

    def register(body: Callable[P, R]) -> Callable[P, R]:
        def lower(*inputs: Value | None, scope: Scope, **attributes: Any) -> list[Value]:
            tensors = [_standing_for(each) if isinstance(each, Value) else each for each in inputs]
            given = {
                symbol_of(tensor): value
                for tensor, value in zip(tensors, inputs, strict=True)
                if isinstance(value, Value) and tensor is not None and value.array is None
            }
            result: Any = body(*tensors, **attributes)  # type: ignore[arg-type]
            results = result if isinstance(result, list | tuple) else [result]
            outputs = {f"y{index}": symbol_of(lift(each)) for index, each in enumerate(results)}
            model = build_model({each: f"x{index}" for index, each in enumerate(given)}, outputs, name)
            return scope.inline(model, list(given.values()))

        _register(name, lower, inspect.signature(body))
        return eager(body)

    return register


def register_kernel(
    name: str, source: str, *, cpu: Callable[..., Array] | None = None, operations: int = 16
) -> Callable[[Callable[P, Any]], Callable[P, FunctionalTensor]]:
    """Make a decorator that registers GLSL as the operator `name`, such as "com.example.Edges".

    `source` defines `compute(int index)`, which gives one element of the result. The decorated function takes the
    operator's inputs, and its attributes as keyword-only parameters. It returns any tensor of the result's shape and
    type, which is never computed.

    `cpu` is the same operator on NumPy arrays, and the CPU backend needs it. `operations` is the budget's first guess
    at the cost of one element.
    """
    if not isinstance(source, str) or not re.search(r"\bcompute\s*\(", source):
        raise InputError(f"The source of {name} is GLSL text that defines compute(int index).")

    def register(like: Callable[..., Any]) -> Callable[..., FunctionalTensor]:
        signature = inspect.signature(like)
        inputs = tuple(key for key, each in signature.parameters.items() if each.kind is not each.KEYWORD_ONLY)
        plain = all(
            each.kind <= each.POSITIONAL_OR_KEYWORD and each.default is each.empty
            for each in map(signature.parameters.__getitem__, inputs)
        )
        if not plain or not 0 < len(inputs) < MAX_BINDINGS:
            raise InputError(f"{name} takes from 1 to {MAX_BINDINGS - 1} inputs, and then its attributes after a *.")

        def lower(*values: Value, scope: Scope, **given: Any) -> Value:
            attributes = _attributes(signature, given)
            for value in values:
                if not math.prod(fixed_shape(value)):
                    raise ModelError(f"its input {value} is empty")
            if cpu is None and not scope.context.on_gpu:
                raise ModelError("it has only a GLSL kernel, and would have to run on the CPU. Register it with cpu=")
            result = lift(like(*map(_standing_for, values), **attributes))
            shape = TensorInfo(name, result.dtype, result.shape).fixed_shape
            if shape is None:
                raise ModelError(f"the shape of its result {result} depends on data")
            # A kernel stores 32 bits, so a narrower integer is cut afterwards.
            dtype = result.dtype if result.dtype.kind == "f" or result.dtype.itemsize >= 4 else np.dtype(np.int32)
            primitive = Custom(name, source, inputs, attributes, shape, operations, cpu)
            folds = cpu is not None or not math.prod(shape)
            made = apply(primitive, values, shape, dtype) if folds else Value(shape, dtype, primitive, values)
            return cast(made, result.dtype)

        @functools.wraps(like)
        def call(*arguments: Any, **keywords: Any) -> FunctionalTensor:
            bound = signature.bind(*arguments, **keywords)
            tensors, attributes = [lift(each) for each in bound.args], _attributes(signature, bound.kwargs)
            result = symbol_of(lift(like(*tensors, **attributes)))
            node = one_node(name, [True] * len(tensors), 1, attributes)
            symbols = [symbol_of(each) for each in tensors]
            return FunctionalTensor(call_model(node, symbols, [Known(result.dtype, result.shape)])[0])

        _register(name, lower, signature)
        return eager(call)

    return register


def _register(name: str, lower: Callable[..., Any], signature: inspect.Signature) -> None:
    """A second registration of a name replaces the first, as when a script is loaded again."""
    if not isinstance(name, str) or not re.fullmatch(r"([\w:-]+\.)*\w+", name):
        raise InputError(f"An operator's name is like 'com.example.Blur', with its domain first, not {name!r}.")
    if name.startswith("ai.onnx.") and name.count(".") == 2:
        raise InputError(f"An operator of the standard domain is named without it, not {name!r}.")
    if onnx.defs.has(name) and is_supported(name) and not (name in OPERATORS and OPERATORS[name].is_custom):
        example = f"com.example.{name.rpartition('.')[2]}"
        raise InputError(f"{name} is a standard operator. Give yours a domain, as in {example!r}.")
    parameters = list(signature.parameters.values())
    if any(each.name in SUPPLIED or each.kind is each.VAR_KEYWORD for each in parameters):
        raise InputError(f"{name} must name each of its attributes, and none may be {' or '.join(SUPPLIED)}.")
    parameters.append(inspect.Parameter("scope", inspect.Parameter.KEYWORD_ONLY))
    OPERATORS[name] = Operator(lower, signature.replace(parameters=parameters), is_custom=True)


def _standing_for(value: Value) -> FunctionalTensor:
    return FunctionalTensor(Symbol(value.dtype, Known.of(value).shape, value.array, needs_input=value.array is None))


def _attributes(signature: inspect.Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """Numbers, or tuples of them. Where a default holds floats, so does the attribute."""
    found = {}
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            value = given.get(key, parameter.default)
            numbers = list(value) if (several := isinstance(value, Sequence)) else [value]
            if not numbers or not all(isinstance(each, Real) and math.isfinite(each) for each in numbers):
                raise InputError(f"The attribute {key!r} is a finite number or a list of them, not {value!r}.")
            whole = (
                all(isinstance(each, Integral) for each in numbers) and np.array(parameter.default).dtype.kind != "f"
            )
            if whole and max(map(abs, numbers)) >= 2**31:
                raise InputError(f"The attribute {key!r} does not fit in 32 bits: {value!r}.")
            typed = tuple(map(int if whole else float, numbers))
            found[key] = typed if several else typed[0]
    return found
