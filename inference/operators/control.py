"""If, Loop and Scan. Loops are unrolled."""

import itertools
from collections.abc import Sequence

import numpy as np
import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_TRIPS, check_nodes
from framefit.inference.graph.counts import bare, counted, fixed_shape, real_shape, room, shaped
from framefit.inference.graph.lengths import combine, unknown
from framefit.inference.graph.movement import cast, normalize_axis, pad, part, reshape, stack
from framefit.inference.graph.sequences import TensorSequence, as_tensor, tensors_in
from framefit.inference.graph.value import NeedsValue, Value, call, constant
from framefit.inference.model.onnx_types import NUMPY_TYPES
from framefit.inference.operators.registry import arguments_behind, integers, known, operator
from framefit.inference.operators.scope import Scope

_MOST_UNROLLED_TRIPS = 2048
_MOST_MASKED_TRIPS = 256


@operator("If")
def choose(
    condition: Value, *, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto, scope: Scope
) -> list[Value]:
    if not _is_data(condition, scope):
        return scope.run(then_branch if known(condition).item() else else_branch)
    try:
        pairs = list(zip(scope.run(then_branch), scope.run(else_branch), strict=True))
    except ModelError:  # The branch that fails may be one that is never taken at this shape.
        raise NeedsValue(condition) from None
    condition = reshape(condition, ())
    return [_either(condition, a, b) if _form(a) == _form(b) else _either_length(condition, a, b) for a, b in pairs]


def _either_length(condition: Value, a: Value, b: Value) -> Value:
    """Exporters guard the work on a detector's rows with a branch that gives none."""
    if (a.count is None and b.count is None) or (a.rank, a.dtype) != (b.rank, b.dtype):
        raise NeedsValue(condition, "its condition depends on data, and its branches differ in shape")
    taken = unknown(condition, 0, 1, ("true", id(condition)))
    shape = [combine("where", taken, *pair) for pair in zip(real_shape(a), real_shape(b), strict=True)]
    a, b = (pad(bare(x), {axis: (0, room(n) - x.shape[axis]) for axis, n in enumerate(shape)}) for x in (a, b))
    return shaped(call("where", condition, a, b), shape)


def _form(value: Value) -> object:
    """What must agree for one value to stand in for another."""
    return type(value), [(each.shape, each.dtype, each.count) for each in tensors_in(value)]


def _either(condition: Value, a: Value, b: Value) -> Value:
    if a is b:  # It stays a constant if it is one.
        return a
    if isinstance(a, TensorSequence):
        return TensorSequence(_either(condition, *pair) for pair in zip(a.inputs, b.inputs, strict=True))
    return call("where", condition, a, b)


@operator("Loop")
def loop(
    trips: Value | None = None, condition: Value | None = None, *carried: Value, body: onnx.GraphProto, scope: Scope
) -> list[Value]:
    most = None if trips is None else integers(trips)[0]
    state, going = list(carried), constant(True) if condition is None else condition
    rows: list[list[Value]] = []
    for trip in itertools.count():
        if most is not None and trip >= most:
            break
        if condition is not None and _is_data(going, scope) and most is not None and most <= _MOST_MASKED_TRIPS:
            return _masked(range(trip, most), going, state, rows, body, scope)
        if condition is not None and not known(going).item():
            break
        nodes, was_going = scope.context.nodes, going
        going, *results = scope.run(body, constant(trip, np.int64), going, *state)
        if condition is None or going is was_going:  # Nothing can end it early, so what is to come is known.
            _check_trips((MOST_TRIPS + 1 if most is None else most) - 1, ())
            check_nodes(scope.context.nodes + (scope.context.nodes - nodes) * ((most or 0) - trip - 1))
        state = results[: len(state)]
        rows.append(results[len(state) :])
        _check_trips(trip, [going, *results])
    return state + _stacked(rows, body.output[1 + len(state) :], [0] * len(body.output))


def _is_data(condition: Value, scope: Scope) -> bool:
    """Whether to compute past a condition, rather than learn it."""
    return condition.array is None and not arguments_behind(condition) and scope.context.on_gpu


def _masked(
    trips: range, going: Value, state: list[Value], rows: list[list[Value]], body: onnx.GraphProto, scope: Scope
) -> list[Value]:
    """Go round every time that the loop could, and keep only what comes before its condition fails."""
    going, count = reshape(going, ()), constant(trips.start, np.int64)
    for trip in trips:
        again, *results = scope.run(body, constant(trip, np.int64), constant(True), *state)
        alike = zip(results, [*state, *(rows[0] if rows else ())], strict=False)
        if any(_form(new) != _form(old) for new, old in alike):
            raise NeedsValue(going, "its condition depends on data, and its shapes change")
        state = [_either(going, new, old) for new, old in zip(results, state, strict=False)]
        rows.append(results[len(state) :])
        going, count = going & reshape(again, ()), count + cast(going, np.int64)
    stacks = _stacked(rows, (), [0] * len(body.output))
    for each in (value for row in rows for value in row):
        fixed_shape(each)
    return state + [counted(each, 0, count) for each in stacks]


@operator("Scan")
def scan(
    *inputs: Value,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    opset: int,
    scope: Scope,
) -> list[Value]:
    if opset < 9:  # This has no newer form. Everything had a batch axis, and the first input was each one's length.
        if inputs[0] is not None:
            raise ModelError("sequence_lens is not supported")
        settings = {"body": body, "num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
        each = [
            scan(*(part(x, 0, i) for x in inputs[1:]), **settings, opset=9, scope=scope)
            for i in range(inputs[1].shape[0])
        ]
        return [stack(results, 0) for results in zip(*each, strict=True)]
    state, sequences = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    zeros = [0] * (len(inputs) + len(body.output))
    axes = [normalize_axis(axis, x.rank) for axis, x in zip(scan_input_axes or zeros, sequences, strict=False)]
    (length,) = {fixed_shape(x)[axis] for x, axis in zip(sequences, axes, strict=True)}
    walks, rows = list(zip(sequences, axes, scan_input_directions or zeros, strict=False)), []
    _check_trips(length - 1, ())
    for step in range(length):
        results = scope.run(
            body, *state, *(part(x, axis, length - 1 - step if back else step) for x, axis, back in walks)
        )
        state = results[: len(state)]
        rows.append(results[len(state) :])
        _check_trips(step, results)
    if not rows:  # The body still says what shape its results would have.
        blanks = (constant(np.zeros(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)) for x, axis, _ in walks)
        results = scope.run(body, *state, *blanks)[len(state) :]
        shapes = (
            np.expand_dims(np.empty(x.shape, x.dtype), a).repeat(0, a)
            for x, a in zip(results, scan_output_axes or zeros, strict=False)
        )
        return state + [constant(each) for each in shapes]
    return state + _stacked(rows, body.output[len(state) :], scan_output_axes or zeros, scan_output_directions)


def _check_trips(trip: int, results: Sequence[Value]) -> None:
    if trip >= MOST_TRIPS:
        raise ModelError(f"it loops more than {MOST_TRIPS:,} times")
    tensors = (each for result in results for each in tensors_in(result)[-1:])
    if trip >= _MOST_UNROLLED_TRIPS and (live := next((each for each in tensors if each.array is None), None)):
        raise NeedsValue(live, f"it loops more than {_MOST_UNROLLED_TRIPS:,} times, which is too long to unroll")


def _stacked(
    rows: list[list[Value]], declared: Sequence[onnx.ValueInfoProto], axes: Sequence[int], backwards: Sequence[int] = ()
) -> list[Value]:
    if not rows:
        types = [each.type.tensor_type for each in declared]
        shapes = [[0, *(axis.dim_value for axis in each.shape.dim)] for each in types]
        return [constant(np.empty(s, NUMPY_TYPES.get(t.elem_type, "f4"))) for s, t in zip(shapes, types, strict=True)]
    rows = [[as_tensor(each, "what it gathers from each trip") for each in row] for row in rows]
    columns = zip(zip(*rows, strict=True), axes, backwards or itertools.repeat(0), strict=False)
    return [stack(each[:: -1 if back else 1], normalize_axis(axis, each[0].rank + 1)) for each, axis, back in columns]


@operator("OptionalHasElement")
def has_element(x: Value | None = None) -> Value:
    return constant(x is not None)


@operator("OptionalGetElement")
def get_element(x: Value) -> Value:
    return x
