"""Storing a model's weights in fewer bits.

Plain casts and arithmetic restore them, which every opset has and every runtime folds as it loads. With
DequantizeLinear, ONNX Runtime would round the activations of a matrix product as well.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError
from framefit.inference.model.model import Model, about, contents_of, full_name
from framefit.inference.model.onnx_types import (
    SMALLEST_APART,
    add_weight,
    attribute_value,
    copied,
    graphs_in,
    refill,
    tensor_array,
    type_code,
)
from framefit.inference.model.upgrading import without_functions

# For the inputs that are weights, the axis of their output channels.
_CHANNEL_AXES = {
    ("Conv", 1): 0,
    ("ConvTranspose", 1): 1,
    ("DeformConv", 1): 0,
    **{(product, place): place - 2 for product in ("MatMul", "Gemm") for place in (0, 1)},
    **{(recurrent, place): -2 for recurrent in ("LSTM", "GRU", "RNN") for place in (1, 2)},
    **{("Einsum", place): 0 for place in (0, 1)},
    ("Gather", 0): 0,
    ("com.microsoft.Attention", 1): -1,
    **{("com.microsoft.EmbedLayerNormalization", place): 0 for place in (2, 3, 4)},
}
_FUSED = {"com.microsoft.FusedConv": "Conv", "com.microsoft.FusedGemm": "Gemm", "com.microsoft.FusedMatMul": "Gemm"}
_REARRANGE = ("Concat", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_SHORTEST_EMBEDDING = 16  # A table of shorter rows holds coordinates, such as a detector's anchors.

Users = Mapping[str, list[tuple[onnx.NodeProto, int]]]


def quantize_weights(model: Model, dtype: str) -> Model:
    """Give a smaller copy of a model, whose weights are stored as "float16" or as "uint8".

    "uint8" has a scale and a zero for each output channel. Only the large weights of convolutions, products, recurrent
    layers and embeddings are changed. The model still computes in the types that it did before.
    """
    if not isinstance(model, Model):
        raise InputError(f"quantize_weights needs a Model from load_model, not a {type(model).__name__}.")
    if dtype not in ("float16", "uint8"):
        raise InputError(f"Weights are quantised to 'float16' or 'uint8', not {dtype!r}.")
    with about(model.name):
        proto = without_functions(model)
    main, weights = proto.graph, dict(contents_of(model).weights)
    graphs = [main, *graphs_in(main.node)]
    users: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
    for node in (node for graph in graphs for node in graph.node):
        for place, name in enumerate(node.input):
            users[name].append((node, place))
    results = {value.name for graph in graphs for value in graph.output}

    changes = []
    for graph in reversed(graphs):  # A graph's nodes are copied when it is changed, so the inner ones go first.
        found = {}
        for name, array in _constants(graph, weights if graph is main else {}):
            axes = set(_channel_axes(name, array, users, results))
            if axes and None not in axes:
                axis = min(each % array.ndim for each in axes if each is not None)
                found[name] = array, _halved(array) if dtype == "float16" else _in_bytes(array, axis)
        changes.append((graph, {name: each for name, each in found.items() if each[1]}))
    # Before version 4 of the format, every weight was an input too.
    proto.ir_version = max(4, proto.ir_version)
    refill(main.input, [each for each in main.input if each.name not in contents_of(model).initializers])
    for graph, changed in changes:
        _rewrite(graph, changed, weights if graph is main else None)
    return Model(copied(proto), model.name, weights)


def _constants(graph: onnx.GraphProto, weights: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    stored = [(each.name, each) for each in graph.initializer]
    stored += ((node.output[0], each.t) for node in graph.node if node.op_type == "Constant" for each in node.attribute)
    for name, tensor in stored:
        if tensor.data_type in _FLOATS and len(tensor.dims) > 1:
            array = weights[name] if name in weights else tensor_array(tensor)
            if array.nbytes >= SMALLEST_APART:
                yield name, array


def _channel_axes(name: str, array: Array, users: Users, results: set[str]) -> Iterator[int | None]:
    """One for each use of a constant, with None for a use as something other than a weight."""
    if name in results:
        yield None
    for node, place in users[name]:
        kind = _FUSED.get(full_name(node), full_name(node))
        settings = {each.name: attribute_value(each) for each in node.attribute if not each.HasField("g")}
        if kind in _REARRANGE:
            for axis in (each for output in node.output for each in _channel_axes(output, array, users, results)):
                order = settings.get("perm", range(array.ndim)[:: -1 if kind == "Transpose" else 1])
                followed = kind in ("Identity", "Transpose") and len(order) == array.ndim
                yield None if axis is None else order[axis % array.ndim] if followed else 0
        elif kind == "Gemm" and place < 2 and settings.get(("transA", "transB")[place]):
            yield -1 - place
        elif kind != "Shape":
            is_small_table = kind == "Gather" and array[0].size < _SHORTEST_EMBEDDING
            yield None if is_small_table else _CHANNEL_AXES.get((kind, place))


def _halved(array: Array) -> dict[str, Array]:
    """The operands of each step that restores it. There are none for a weight that would not fit."""
    limits = np.finfo(np.float16)
    fits = limits.smallest_normal <= np.abs(array).max() <= limits.max or not array.any()
    return {"Cast": array.astype(np.float16)} if fits and array.dtype != np.float16 else {}


def _in_bytes(array: Array, axis: int) -> dict[str, Array]:
    """Zero stays exactly zero."""
    if not np.isfinite(array).all():
        return {}
    others = tuple(each for each in range(array.ndim) if each != axis)
    low, high = (fold(others, keepdims=True, initial=0).astype(np.float64) for fold in (array.min, array.max))
    scale = np.maximum((high - low) / 255, np.finfo(array.dtype).smallest_subnormal).astype(array.dtype)
    zero = np.round(-low / scale).clip(0, 255).astype(array.dtype)
    return {"Cast": (np.round(array / scale) + zero).clip(0, 255).astype(np.uint8), "Sub": zero, "Mul": scale}


def _rewrite(
    graph: onnx.GraphProto, changed: Mapping[str, tuple[Array, dict[str, Array]]], weights: dict[str, Array] | None
) -> None:
    """Only the main graph has `weights` apart from it."""
    refill(graph.initializer, [each for each in graph.initializer if each.name not in changed])
    nodes = []
    for name, (array, steps) in changed.items():
        before: list[str] = []
        if weights is not None:
            weights.pop(name, None)
        for op, operand in steps.items():
            stored, made = f"{name}/{op}:stored", name if op == list(steps)[-1] else f"{name}/{op}:restored"
            if weights is None:
                graph.initializer.append(onnx.numpy_helper.from_array(operand, stored))
            else:
                add_weight(graph, weights, stored, operand)
            nodes.append(
                onnx.helper.make_node(op, [*before, stored], [made], to=None if before else type_code(array.dtype))
            )
            before = [made]
    refill(graph.node, nodes + [node for node in graph.node if changed.keys().isdisjoint(node.output)])
