"""What a node of an old opset means, in the operators of the newest.

Lowering applies these rules to values, and `upgrading.py` applies them to the names in a graph.
"""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from framefit.inference.base.arrays import Array

# Every later opset has only added to this one.
OPSET = 21

RENAMED = {"Scatter": "ScatterElements", "Upsample": "Resize"}

_ALWAYS = math.inf  # For an old spelling, which is understood in any opset.

# Attributes that became inputs: the opset where they did, and their places.
_MOVED: dict[str, tuple[float, dict[str, int]]] = {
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
    "Upsample": (_ALWAYS, {"scales": 1}),
} | {
    f"Reduce{kind}": (18, {"axes": 1})
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
}


def has_changed(op: str, opset: int) -> bool:
    return (op in _MOVED and opset < _MOVED[op][0]) or (op in _CHANGED and opset < _CHANGED[op][0])


def attributes_of(op: str, newest: Set[str]) -> Set[str]:
    """Those that a node may have, given those that its operator has now."""
    return {"Upsample": {"mode", "scales"}, "BatchNormalization": {*newest, "spatial"}}.get(op, newest)


@dataclass
class Edit:
    """A node being rewritten. Its inputs are names or values, with None for one that is left out."""

    op: str
    opset: int
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int
    compute: Callable[..., Any]  # From an operator, its inputs and its attributes, to its result.
    # Only lowering has these: the first input's rank, and a way to read a constant. It can also give an operator a list
    # where a file has one axis or one mode, which saves a pass over the data.
    rank: int | None = None
    contents: Callable[[Any], Array] | None = None
    # For an output that then passes through another operator: that one, its second input and its attributes.
    after: dict[int, tuple[str, Any, dict[str, Any]]] = field(default_factory=dict)
    no_newer_form: str | None = None  # Why the node is left as it was. It can still be lowered.

    def upgrade(self) -> None:
        """A node that lacks an input, or gives one twice, is left for its operator to refuse."""
        since, places = _MOVED.get(self.op, (0, {}))
        for name, place in places.items() if self.opset < since and self.has(0) else ():
            if (name in self.attributes or self.op == "DFT") and not self.has(place):
                value = self.attributes.pop(name, 1)  # DFT's axis was 1 unless it was given.
                made = self.constant([value] if name == "k" else value)
                like_the_data = name in ("min", "max", "value")
                self.inputs += [None] * (place + 1 - len(self.inputs))
                self.inputs[place] = self.compute("CastLike", made, self.inputs[0]) if like_the_data else made
        since, needed, rule = _CHANGED.get(self.op, (0, 0, None))
        if rule is not None and self.opset < since and all(map(self.has, range(needed))):
            rule(self)

    def constant(self, value: ArrayLike) -> Any:
        array = np.asarray(value)
        return self.compute("Constant", value=array.astype("f4" if array.dtype.kind == "f" and array.size else "i8"))

    def has(self, place: int) -> bool:
        return place < len(self.inputs) and self.inputs[place] is not None


def _resize(edit: Edit) -> None:
    settings = edit.attributes
    if edit.opset < 11 and edit.has(0) and edit.has(1):
        _resize_by_scales(edit)
    elif settings.setdefault("coordinate_transformation_mode", "half_pixel") == "tf_half_pixel_for_nn":
        # Its places are half a pixel further on.
        if (settings.get("mode", "nearest"), settings.get("nearest_mode")) == ("nearest", "floor"):
            settings.update(coordinate_transformation_mode="half_pixel", nearest_mode="round_prefer_ceil")
        else:
            edit.no_newer_form = "its Resize with tf_half_pixel_for_nn has a newer form only where it rounds down"


def _resize_by_scales(edit: Edit) -> None:
    """The nearest sample was found by rounding down, but up on the axes that shrink."""
    x, scales = edit.inputs[:2]
    settings = {"mode": edit.attributes.pop("mode", "nearest"), "coordinate_transformation_mode": "asymmetric"}
    rounding: str | list[str] = "floor"
    if edit.contents is not None:
        rounding = ["floor" if scale > 1 else "ceil" for scale in edit.contents(scales).flat]
    elif edit.op == "Resize" and settings["mode"] == "nearest":  # Upsample may not shrink.
        one = edit.constant(1.0)
        x = edit.compute("Resize", x, None, edit.compute("Min", scales, one), nearest_mode="ceil", **settings)
        scales = edit.compute("Max", scales, one)
    edit.inputs[:3] = [x, None, scales]
    edit.attributes.update(nearest_mode=rounding, **settings)


def _over_flattened_rows(edit: Edit) -> None:
    """It worked over its axis and all that follow, as one."""
    axis, x = edit.attributes.pop("axis", 1), edit.inputs[0]
    if edit.rank is not None and not -edit.rank <= axis < edit.rank - 1:  # It is the last axis, or will be refused.
        edit.attributes["axis"] = axis
    elif edit.rank is not None and edit.op != "Hardmax":
        edit.attributes["axis"] = range(axis % edit.rank, edit.rank)
    elif axis != -1:
        edit.inputs[0] = edit.compute("Flatten", x, axis=axis)
        edit.after[0] = "Reshape", edit.compute("Shape", x), {"allowzero": 1}


def _batch_norm(edit: Edit) -> None:
    if not edit.attributes.pop("spatial", 1):  # It had numbers for each element of a sample.
        x, *numbers = edit.inputs
        flat = (edit.compute("Reshape", each, edit.constant([-1])) for each in numbers)
        edit.inputs = [edit.compute("Flatten", x), *flat]
        edit.after[0] = "Reshape", edit.compute("Shape", x), {}


def _group_norm(edit: Edit) -> None:
    """It had a gain and a bias for each group, not each channel."""
    if groups := edit.attributes.get("num_groups"):
        size = edit.compute("Div", edit.compute("Shape", edit.inputs[0], start=1, end=2), edit.constant(groups))
        for place in (1, 2):
            column = edit.compute("Reshape", edit.inputs[place], edit.constant([groups, 1]))
            edit.inputs[place] = edit.compute("Reshape", edit.compute("Expand", column, size), edit.constant([-1]))


def _one_hot(edit: Edit) -> None:
    """A negative index was out of range."""
    indices, depth = (edit.compute("Cast", each, to=onnx.TensorProto.INT64) for each in edit.inputs[:2])
    beyond = edit.compute("ReduceMax", depth, keepdims=0)
    edit.inputs[0] = edit.compute("Where", edit.compute("Less", indices, edit.constant(0)), beyond, indices)


def _dropout(edit: Edit) -> None:
    if edit.outputs > 1:  # Its mask had the type of the data.
        edit.after[1] = "CastLike", edit.inputs[0], {}


def _split(edit: Edit) -> None:
    if all(each is None for each in edit.inputs[1:]):
        del edit.inputs[1:]
        edit.attributes.setdefault("num_outputs", edit.outputs)


def _grid_sample(edit: Edit) -> None:
    mode = edit.attributes.get("mode", "bilinear")
    edit.attributes["mode"] = {"bilinear": "linear", "bicubic": "cubic"}.get(mode, mode)


def _roi_align(edit: Edit) -> None:
    edit.attributes.setdefault("coordinate_transformation_mode", "output_half_pixel")


def _scan(edit: Edit) -> None:
    edit.no_newer_form = "its Scan of opset 8 has no form in a newer opset. Export it with opset 9 or later"


# Operators whose meaning changed: the opset by which it had, how many inputs its rule needs, and the rule.
_CHANGED: dict[str, tuple[float, int, Callable[[Edit], None]]] = {
    "BatchNormalization": (_ALWAYS, 0, _batch_norm),
    "Dropout": (10, 1, _dropout),
    "GridSample": (_ALWAYS, 0, _grid_sample),
    "GroupNormalization": (21, 3, _group_norm),
    "Hardmax": (13, 1, _over_flattened_rows),
    "LogSoftmax": (13, 1, _over_flattened_rows),
    "OneHot": (11, 2, _one_hot),
    "Resize": (13, 0, _resize),
    "RoiAlign": (16, 0, _roi_align),
    "Scan": (9, 0, _scan),
    "Softmax": (13, 1, _over_flattened_rows),
    "Split": (18, 1, _split),
    "Upsample": (_ALWAYS, 2, _resize_by_scales),
}
