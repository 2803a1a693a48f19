"""Non-maximum suppression. Its results have a fixed number of rows, of which the spare ones are zero."""

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.model.formats.tflite_file.expressions import (
    Value,
    call,
    calls,
    cast,
    compare,
    constant,
    declared,
    elementwise,
    fixed,
    integers,
    known,
    part,
    reshape,
    take,
    unsqueeze,
    vector,
    where,
)
from framefit.inference.model.formats.tflite_file.registry import CustomOptions, translates


def _suppressed(boxes: Value, scores: Value, most: int, overlap: Value, least: Value, room: int) -> tuple[Value, Value]:
    """The class and the box of each that is kept, in `room` rows, and whether each row is one of them."""
    check_table(room, 8)
    limits = (reshape(each, [1]) for each in (overlap, least))
    kept = call("NonMaxSuppression", unsqueeze(boxes, [0]), unsqueeze(scores, [0]), [most], *limits, dtype=np.int64)
    spare = room - call("Shape", kept, end=1)
    rows = part(call("Pad", kept, vector([0, 0, spare, 0]), constant(-1, np.int64)), 1, 1, 3)
    return elementwise("Max", rows, 0), compare("GreaterOrEqual", take(rows, 1, 1), 0)


def _count(flags: Value) -> Value:
    return call("ReduceSum", cast(flags, np.int32))


def _largest(x: Value, count: int) -> list[Value]:
    return calls("TopK", x, [count], dtypes=[x.dtype, np.int64])


@translates("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    boxes: Value, scores: Value, limit: Value, overlap: Value, least: Value, sigma: Value | None = None
) -> list[Value]:
    if sigma is not None and known(sigma, "soft_nms_sigma").any():
        raise ModelError("soft suppression is not supported")
    (most,) = integers(limit, "max_output_size")
    rows, is_real = _suppressed(boxes, unsqueeze(scores, [0]), most, overlap, least, most)
    places = take(rows, 1, 1)
    chosen_scores = [] if sigma is None else [where(is_real, take(scores, places, 0), 0)]
    return [cast(places, np.int32), *chosen_scores, reshape(_count(is_real), [])]


def _corners(encodings: Value, anchors: Value, options: CustomOptions) -> Value:
    """Anchors are (y, x, height, width). An encoding shifts one by shares of its size, and scales it."""
    scales = constant([options.number(f"{name}_scale") for name in "yxhw"], np.float32)
    steps, sizes = part(take(encodings, 0, 0), 1, 0, 4) / scales, part(anchors, 1, 2, 4)
    centres = part(steps, 1, 0, 2) * sizes + part(anchors, 1, 0, 2)
    halves = elementwise("Exp", part(steps, 1, 2, 4)) * sizes * 0.5
    return call("Concat", centres - halves, centres + halves, axis=1)


@translates("TFLite_Detection_PostProcess")
def detections(encodings: Value, predictions: Value, anchors: Value, *, custom: bytes) -> list[Value]:
    """Gives boxes, classes, scores and their count. The usual kind suppresses by each box's best class alone."""
    options = CustomOptions(custom)
    most, classes, (_, _, columns) = options.count("max_detections"), options.count("num_classes"), predictions.shape
    each_box = options.count("max_classes_per_detection")
    if columns not in (classes, classes + 1) or each_box > classes or encodings.shape[0] not in (1, None):
        raise ModelError(f"it needs one picture's scores for {classes} classes, not {list(predictions.shape)}")
    check_table(most, each_box, 4)
    boxes = _corners(encodings, anchors, options)
    scores = part(take(predictions, 0, 0), 1, -classes, classes + 1)  # A first column is the background's.
    overlap = constant(options.number("nms_iou_threshold"), np.float32)
    # A score that equals the threshold passes here, and not in ONNX. The GPU takes subnormal numbers for zero.
    threshold = np.float32(options.number("nms_score_threshold"))
    least = constant(np.nextafter(threshold, -np.inf) if threshold else -np.finfo("f4").tiny, np.float32)

    if options.number("use_regular_nms", False):
        each_class = min(options.count("detections_per_class", 100), most, fixed(anchors)[0])
        by_class = call("Transpose", scores, perm=(1, 0))
        rows, is_real = _suppressed(boxes, by_class, each_class, overlap, least, max(most, each_class * classes))
        best, order = _largest(where(is_real, call("GatherND", by_class, rows), -np.inf), most)
        rows, is_real = take(rows, order, 0), take(is_real, order, 0)
        places, labels, best = take(rows, [1], 1), take(rows, [0], 1), unsqueeze(best, [1])
    else:
        highest = unsqueeze(call("ReduceMax", scores, [1], keepdims=0), [0])
        rows, is_real = _suppressed(boxes, highest, most, overlap, least, most)
        best, labels = _largest(take(scores, take(rows, 1, 1), 0), each_box)
        places = take(rows, constant(np.ones(each_box, np.int64)), 1)
    parts = [(take(boxes, places, 0), [4]), (cast(labels, np.float32), []), (best, [])]
    results = []
    for values, rest in parts:
        flat = reshape(where(reshape(is_real, [-1, 1, *[1] * len(rest)]), values, 0), [1, -1, *rest])
        if each_box > 1 and options.number("use_regular_nms", False):
            flat = call("Pad", flat, [0, most * (each_box - 1)], None, [1])
        results.append(declared(flat, (1, most * each_box, *rest)))
    return [*results, reshape(cast(_count(is_real), np.float32), [1])]
