"""RNN, GRU and LSTM, unrolled over time. The inputs' share of every step is one matrix product beforehand."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_nodes
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import expand, part, reshape, stack, take_ranges, transpose
from framefit.inference.graph.reductions import matmul
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators import elementwise
from framefit.inference.operators.elementwise import where
from framefit.inference.operators.registry import one_of, operator

Activation = Callable[[Value], Value]

ACTIVATIONS: dict[str, Any] = {
    "relu": elementwise.relu,
    "tanh": lambda x: call("tanh", x),
    "sigmoid": lambda x: call("sigmoid", x),
    "affine": lambda x, alpha=1.0, beta=0.0: x * alpha + beta,
    "leakyrelu": elementwise.leaky_relu,
    "thresholdedrelu": lambda x, alpha=1.0: where(x > alpha, x, 0),
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: call("tanh", x * beta) * alpha,
    "hardsigmoid": elementwise.hard_sigmoid,
    "elu": elementwise.elu,
    "softsign": lambda x: x / (elementwise.absolute(x) + 1),
    "softplus": elementwise.softplus,
}
_NODES_IN_A_STEP = 20  # As each counts against the limit on nodes.


@dataclass(frozen=True)
class _Direction:
    """What a cell needs, for one direction. `weights` is (hidden, gates × hidden)."""

    index: int
    weights: Value
    bias: Value
    activations: Sequence[Activation]

    def gates(self, x: Value) -> list[Value]:
        size = self.weights.shape[0]
        return [take_ranges(x, {x.rank - 1: range(start, start + size)}) for start in range(0, x.shape[-1], size)]


# From the inputs' share of the gates and the state, to the next state.
Step = Callable[[Value, list[Value]], list[Value]]


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float], clip: float | None
) -> list[Activation]:
    """Each takes the next alpha and beta, if it has a use for them."""
    made: list[Activation] = []
    left = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        one_of("activation", name.lower(), *ACTIVATIONS)
        function = ACTIVATIONS[name.lower()]
        numbers = {
            key: rest.pop(0) for key, rest in left.items() if rest and key in inspect.signature(function).parameters
        }
        made.append(partial(_clipped, partial(function, **numbers), clip))
    return made


def _clipped(function: Activation, clip: float | None, x: Value) -> Value:
    return function(x if clip is None else elementwise.clip(x, -clip, clip))


def _unroll(
    cell: Callable[[_Direction], Step],
    inputs: tuple[Value, Value, Value, Value | None, Value | None],
    initial: Sequence[Value | None],
    usual_activations: Sequence[str],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Value]:
    functions = _activations(activations or usual_activations, activation_alpha, activation_beta, clip)
    one_of("direction", direction, "forward", "reverse", "bidirectional")
    x, input_weights, weights, biases, lengths = inputs
    swap = (1, 0, 2) if layout else (0, 1, 2)
    x = transpose(x, swap)
    (steps, batch, _), (directions, width, hidden) = fixed_shape(x), weights.shape
    if hidden_size not in (0, hidden) or directions != 1 + (direction == "bidirectional"):
        raise ModelError(f"the weights {weights} do not fit hidden_size {hidden_size} and direction {direction!r}")
    check_nodes(directions * steps * _NODES_IN_A_STEP)
    zeros = expand(constant(0, x.dtype), (directions, batch, hidden))
    biases = reshape(biases or expand(constant(0, x.dtype), (directions, 2 * width)), (directions, 2, width))
    outputs, finals, count = [], [], len(functions) // directions
    for index in range(directions):
        bias = part(biases, 0, index)
        shares = matmul(x, transpose(part(input_weights, 0, index), (1, 0))) + part(bias, 0, 0)
        own = functions[index * count : (index + 1) * count]
        step = cell(_Direction(index, transpose(part(weights, 0, index), (1, 0)), part(bias, 0, 1), own))
        state = [part(zeros if each is None else transpose(each, swap), 0, index) for each in initial]
        rows = {}
        for time in range(steps)[:: -1 if index or direction == "reverse" else 1]:
            new = step(part(shares, 0, time), state)
            rows[time] = new[0]
            if lengths is not None:  # A sequence that has ended keeps its state, and gives zeros.
                going = reshape(lengths, (batch, 1)) > time
                rows[time], new = where(going, new[0], 0), [where(going, a, b) for a, b in zip(new, state, strict=True)]
            state = new
        outputs.append(stack([rows[time] for time in range(steps)], 0))
        finals.append(state)
    every = transpose(stack(outputs, 1), (2, 0, 1, 3) if layout else (0, 1, 2, 3))
    return [every, *(transpose(stack(each, 0), swap) for each in zip(*finals, strict=True))]


@operator("RNN", passes_to=_unroll)
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    activations: Sequence[str] = (),
    **attributes: Any,
) -> list[Value]:
    def cell(d: _Direction) -> Step:
        return lambda share, state: [d.activations[0](matmul(state[0], d.weights) + d.bias + share)]

    names = activations[: w.shape[0]]
    return _unroll(cell, (x, w, r, bias, lengths), [initial_h], ["Tanh"] * w.shape[0], activations=names, **attributes)


@operator("GRU", passes_to=_unroll)
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(d: _Direction) -> Step:
        (gate, squash), last_weights, last_bias = d.activations, d.gates(d.weights)[2], d.gates(d.bias)[2]

        def step(share: Value, state: list[Value]) -> list[Value]:
            given, own = d.gates(share), d.gates(matmul(state[0], d.weights) + d.bias)
            keep, reset = gate(given[0] + own[0]), gate(given[1] + own[1])
            recalled = reset * own[2] if linear_before_reset else matmul(reset * state[0], last_weights) + last_bias
            return [(1 - keep) * squash(given[2] + recalled) + keep * state[0]]

        return step

    return _unroll(cell, (x, w, r, bias, lengths), [initial_h], ["Sigmoid", "Tanh"] * w.shape[0], **attributes)


@operator("LSTM", passes_to=_unroll)
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(d: _Direction) -> Step:
        gate, squash, release = d.activations
        release = release.args[0] if isinstance(release, partial) else release  # The cell's state is not clipped.

        def peeping(value: Value, index: int, memory: Value) -> Value:
            return gate(value if peepholes is None else value + d.gates(part(peepholes, 0, d.index))[index] * memory)

        def step(share: Value, state: list[Value]) -> list[Value]:
            admit, show, forget, candidate = d.gates(matmul(state[0], d.weights) + d.bias + share)
            admit = peeping(admit, 0, state[1])
            forget = 1 - admit if input_forget else peeping(forget, 2, state[1])
            memory = forget * state[1] + admit * squash(candidate)
            return [peeping(show, 1, memory) * release(memory), memory]

        return step

    usual = ["Sigmoid", "Tanh", "Tanh"] * w.shape[0]
    return _unroll(cell, (x, w, r, bias, lengths), [initial_h, initial_c], usual, **attributes)
