"""Rewriting a model of an old opset, with the same meaning, so that it can share a graph with newer nodes.

The onnx package's own converter changes the results of Resize 10, OneHot 9 and GroupNormalization 18, and refuses the
Resize that TensorFlow's exporter writes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import ArrayLike

from framefit.inference.base.errors import ModelError
from framefit.inference.model.model import Model, contents_of, is_standard
from framefit.inference.model.onnx_types import attribute_value, graphs_in, refill

# Every later opset has only added to this one.
OPSET = 21

# Attributes that became inputs: the opset where they did, and their places.
_MOVED: dict[str, tuple[int, dict[str, int]]] = {
    "Clip": (11, {"min": 1, "max": 2}),
    "DFT": (20, {"axis": 2}),
    "Dropout": (12, {"ratio": 1}),
    "Pad": (11, {"pads": 1, "value": 2}),
    "ReduceSum": (13, {"axes": 1}),
    "Slice": (10, {"starts": 1, "ends": 2, "axes": 3}),
    "Split": (13, {"split": 1}),
    "Squeeze": (13, {"axes": 1}),
    "TopK": (10, {"k": 1}),
    "Unsqueeze": (13, {"axes": 1}),
    "Upsample": (9, {"scales": 1}),
} | {
    f"Reduce{kind}": (18, {"axes": 1})
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
}


def without_functions(model: Model) -> onnx.ModelProto:
    """A copy of its message, with the calls of its own functions written out."""
    try:
        return onnx.inliner.inline_local_functions(contents_of(model).proto)
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise ModelError(f"its functions cannot be written out: {str(error)!r}") from error


def upgraded(model: Model) -> Model:
    """The same model in `OPSET` or later, with its own functions written out."""
    proto, opset = without_functions(model), model.metadata.opset
    if proto.functions:
        raise ModelError(f"its function {proto.functions[0].name!r} is of another opset than the model")
    if opset < OPSET:
        for graph in reversed([proto.graph, *graphs_in(proto.graph.node)]):
            refill(graph.node, (new for node in graph.node for new in _rewritten(node, opset)))
    for entry in proto.opset_import:
        if is_standard(entry.domain):
            entry.domain, entry.version = "", max(opset, OPSET)
    return Model(proto, model.name, contents_of(model).weights)


class _Edit:
    """A node being rewritten, and the nodes that go before and after it."""

    def __init__(self, node: onnx.NodeProto) -> None:
        self.node = onnx.NodeProto()
        self.node.CopyFrom(node)
        self.node.domain = ""
        self.before: list[onnx.NodeProto] = []
        self.after: list[onnx.NodeProto] = []
        self._stem = "".join(node.output)

    def take(self, name: str, default: Any = None) -> Any:
        """Remove an attribute, and give its value."""
        for index, attribute in enumerate(self.node.attribute):
            if attribute.name == name:
                return attribute_value(self.node.attribute.pop(index))
        return default

    def give(self, **attributes: Any) -> None:
        self.node.attribute.extend(onnx.helper.make_attribute(name, value) for name, value in attributes.items())

    def compute(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._stem}/upgrade{len(self.before)}"
        self.before.append(onnx.helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        narrow = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int64)
        return self.compute("Constant", value=onnx.numpy_helper.from_array(narrow))

    def set_input(self, place: int, name: str) -> None:
        self.node.input.extend([""] * (place + 1 - len(self.node.input)))
        self.node.input[place] = name

    def follow(self, output: int, op: str, *others: str, **attributes: Any) -> None:
        """Pass one of the node's outputs through another operator."""
        name = self.node.output[output]
        self.node.output[output] = f"{name}/old"
        self.after.append(onnx.helper.make_node(op, [f"{name}/old", *others], [name], **attributes))


def _rewritten(node: onnx.NodeProto, opset: int) -> list[onnx.NodeProto]:
    edit = _Edit(node)
    if not is_standard(node.domain):
        edit.node.domain = node.domain
        return [edit.node]
    since, places = _MOVED.get(node.op_type, (0, {}))
    for name, place in places.items() if opset < since else ():
        value = edit.take(name, 1 if node.op_type == "DFT" else None)
        if value is not None:
            made = edit.constant([value] if name == "k" else value)
            like_the_data = name in ("min", "max", "value")
            edit.set_input(place, edit.compute("CastLike", made, node.input[0]) if like_the_data else made)
    since, rewrite = _CHANGED.get(node.op_type, (0, None))
    if rewrite is not None and opset < since:
        rewrite(edit, opset)
    return [*edit.before, edit.node, *edit.after]


def _resize(edit: _Edit, opset: int) -> None:
    if opset >= 11:
        mode = edit.take("coordinate_transformation_mode", "half_pixel")
        if mode == "tf_half_pixel_for_nn":  # Its places are half a pixel further on.
            if (edit.take("mode", "nearest"), edit.take("nearest_mode")) != ("nearest", "floor"):
                raise ModelError("its Resize with tf_half_pixel_for_nn has a newer form only where it rounds down")
            mode = "half_pixel"
            edit.give(nearest_mode="round_prefer_ceil")
        edit.give(coordinate_transformation_mode=mode)
        return
    mode, scales = edit.take("mode", "nearest"), edit.node.input[1]
    settings = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode == "nearest" and edit.node.op_type == "Resize":  # It rounded up on the axes that shrink.
        one = edit.constant(1.0)
        smaller = edit.compute("Min", scales, one)
        edit.node.input[0] = edit.compute("Resize", edit.node.input[0], "", smaller, nearest_mode="ceil", **settings)
        scales = edit.compute("Max", scales, one)
    edit.node.op_type = "Resize"
    edit.node.input[1:] = ["", scales]
    edit.give(nearest_mode="floor", **settings)


def _over_flattened_rows(edit: _Edit, opset: int) -> None:
    axis, x = edit.take("axis", 1), edit.node.input[0]
    if axis != -1:
        edit.node.input[0] = edit.compute("Flatten", x, axis=axis)
        edit.follow(0, "Reshape", edit.compute("Shape", x), allowzero=1)


def _batch_norm(edit: _Edit, opset: int) -> None:
    if not edit.take("spatial", 1):  # It had numbers for each element of a sample.
        x, *numbers = edit.node.input
        flat = (edit.compute("Reshape", each, edit.constant([-1])) for each in numbers)
        edit.node.input[:] = [edit.compute("Flatten", x), *flat]
        edit.follow(0, "Reshape", edit.compute("Shape", x))


def _group_norm(edit: _Edit, opset: int) -> None:
    """It had a gain and a bias for each group, not each channel."""
    groups = edit.take("num_groups")
    edit.give(num_groups=groups)
    size = edit.compute("Div", edit.compute("Shape", edit.node.input[0], start=1, end=2), edit.constant(groups))
    for place in (1, 2):
        column = edit.compute("Reshape", edit.node.input[place], edit.constant([-1, 1]))
        edit.node.input[place] = edit.compute("Reshape", edit.compute("Expand", column, size), edit.constant([-1]))


def _one_hot(edit: _Edit, opset: int) -> None:
    """A negative index was out of range."""
    indices, depth = (edit.compute("Cast", each, to=onnx.TensorProto.INT64) for each in edit.node.input[:2])
    beyond = edit.compute("ReduceMax", depth, keepdims=0)
    edit.node.input[0] = edit.compute("Where", edit.compute("Less", indices, edit.constant(0)), beyond, indices)


def _dropout(edit: _Edit, opset: int) -> None:
    if any(edit.node.output[1:]):
        edit.follow(1, "CastLike", edit.node.input[0])


def _split(edit: _Edit, opset: int) -> None:
    if not any(edit.node.input[1:]):
        del edit.node.input[1:]
        edit.give(num_outputs=len(edit.node.output))


def _grid_sample(edit: _Edit, opset: int) -> None:
    edit.give(mode=edit.take("mode", "bilinear").removeprefix("bi"))


def _roi_align(edit: _Edit, opset: int) -> None:
    edit.give(coordinate_transformation_mode=edit.take("coordinate_transformation_mode", "output_half_pixel"))


def _scatter(edit: _Edit, opset: int) -> None:
    edit.node.op_type = "ScatterElements"


def _scan(edit: _Edit, opset: int) -> None:
    raise ModelError("its Scan of opset 8 has no form in a newer opset. Export it with opset 9 or later")


# Operators whose meaning changed, and the opset by which it had.
_CHANGED: dict[str, tuple[int, Callable[[_Edit, int], None]]] = {
    "BatchNormalization": (9, _batch_norm),
    "Dropout": (10, _dropout),
    "GridSample": (20, _grid_sample),
    "GroupNormalization": (21, _group_norm),
    "Hardmax": (13, _over_flattened_rows),
    "LogSoftmax": (13, _over_flattened_rows),
    "OneHot": (11, _one_hot),
    "Resize": (13, _resize),
    "RoiAlign": (16, _roi_align),
    "Scan": (9, _scan),
    "Scatter": (OPSET, _scatter),
    "Softmax": (13, _over_flattened_rows),
    "Split": (18, _split),
    "Upsample": (11, _resize),
}
