"""Recurrent layers over whole sequences. They become Scan, since ONNX's LSTM cannot clip its cell or project it."""

from collections.abc import Callable, Sequence

from framefit.inference.base.errors import ModelError
from framefit.inference.model.formats.tflite_file.expressions import (
    Body,
    Value,
    call,
    calls,
    clip,
    elementwise,
    extent,
    placeholder,
    transpose,
    vector,
)
from framefit.inference.model.formats.tflite_file.operators.layers import linear
from framefit.inference.model.formats.tflite_file.registry import activated, translates

_LSTM_WEIGHTS = 17  # Four for the input, four for the state, three peepholes, four biases, and the projection's two.


def _scan(
    cell: Callable[..., list[Value]], rows: Value, state: Sequence[Value], outer: list[Value], axis: int, back: bool
) -> Value:
    """`cell` takes a row and the state, and gives the next state, of which the first is gathered."""
    row, before = placeholder(rows.dtype), [placeholder(each.dtype) for each in state]
    after = cell(row, *before)
    walk = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    walk |= {"scan_input_directions": [int(back)], "scan_output_directions": [int(back)]}
    body = Body([*before, row], [*after, after[0]], outer)
    return calls("Scan", *state, rows, dtypes=[None] * (len(state) + 1), body=body, num_scan_inputs=1, **walk)[-1]


def _for_batch(state: Value, x: Value, axis: int) -> Value:
    """A file sizes the state for one batch, even where its input takes any."""
    return call("Expand", state, vector([extent(x, 1 - axis), 1]))


def _lstm(
    x: Value, given: Sequence[Value | None], activation: int, clips: Sequence[float], axis: int, back: bool = False
) -> Value:
    """The gates are input, forget, cell and output. With no weights for the first, it is one minus the second."""
    *weights, hidden, memory = given[: _LSTM_WEIGHTS + 2]
    norms = given[_LSTM_WEIGHTS + 2 :] or [None] * 4
    peepholes, biases, (projection, shift) = [*weights[8:10], None, weights[10]], weights[11:15], weights[15:]
    gates = range(weights[0] is None, 4)
    if hidden is None or memory is None or any(weights[first + gate] is None for gate in gates for first in (0, 4, 11)):
        raise ModelError("some of its weights or its state are missing")
    forward, recurrent, bias = (call("Concat", *(weights[at + gate] for gate in gates), axis=0) for at in (0, 4, 11))
    recurrent = transpose(recurrent, (1, 0))
    is_normalized = norms[1] is not None

    def cell(row: Value, hidden: Value, memory: Value) -> list[Value]:
        total = row + call("MatMul", hidden, recurrent)
        sums = calls("Split", total, dtypes=[None] * len(gates), axis=1, num_outputs=len(gates))

        def gate(index: int, memory: Value) -> Value:
            y = sums[index - gates.start]
            y = y if (peephole := peepholes[index]) is None else y + memory * peephole
            y = call("LayerNormalization", y, norms[index], biases[index], epsilon=1e-8) if is_normalized else y
            return activated(y, activation) if index == 2 else elementwise("Sigmoid", y)

        forget = gate(1, memory)
        memory = forget * memory + (1 - forget if gates.start else gate(0, memory)) * gate(2, memory)
        memory = clip(memory, -clips[0], clips[0]) if clips[0] > 0 else memory
        hidden = gate(3, memory) * activated(memory, activation)
        if projection is not None:
            hidden = linear(hidden, projection, shift)
            hidden = clip(hidden, -clips[1], clips[1]) if clips[1] > 0 else hidden
        return [hidden, memory]

    rows = linear(x, forward, None if is_normalized else bias)
    return _scan(cell, rows, [_for_batch(each, x, axis) for each in (hidden, memory)], [recurrent], axis, back)


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM", is_hybrid=True)
def lstm(
    x: Value,
    *given: Value | None,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    diagonal_recurrent_tensors: bool,
) -> Value:
    if diagonal_recurrent_tensors:
        raise ModelError("diagonal recurrent weights are not supported")
    return _lstm(x, given, fused_activation_function, (cell_clip, proj_clip), int(not time_major))


@translates("BIDIRECTIONAL_SEQUENCE_LSTM", is_hybrid=True)
def two_way_lstm(
    x: Value,
    *given: Value | None,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    merge_outputs: bool,
    time_major: bool,
) -> list[Value]:
    states = given[2 * _LSTM_WEIGHTS :]
    if any(each is not None and 0 not in each.shape for each in states[4:]):
        raise ModelError("an auxiliary input is not supported")
    settings = fused_activation_function, (cell_clip, proj_clip), int(not time_major)
    ahead = _lstm(x, [*given[:_LSTM_WEIGHTS], *states[:2]], *settings)
    back = _lstm(x, [*given[_LSTM_WEIGHTS : 2 * _LSTM_WEIGHTS], *states[2:4]], *settings, back=True)
    return [call("Concat", ahead, back, axis=2)] if merge_outputs else [ahead, back]


@translates("UNIDIRECTIONAL_SEQUENCE_RNN", is_hybrid=True)
def rnn(
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    state: Value,
    *,
    fused_activation_function: int,
    time_major: bool,
) -> Value:
    def cell(row: Value, hidden: Value) -> list[Value]:
        return [activated(row + linear(hidden, recurrent), fused_activation_function)]

    axis = int(not time_major)
    return _scan(cell, linear(x, weights, bias), [_for_batch(state, x, axis)], [], axis, False)
