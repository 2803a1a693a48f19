"""Detectors with NMS in the graph, in the manner of the tools that export them."""

import numpy as np
import pytest

from framefit.inference import ModelError, Worker, load_model
from framefit.inference.base.steps import complete
from framefit.inference.compiler.tracing import trace
from support import assert_same, floats, ints, make_proto, oracle, record_device_work

BOXES, CLASSES = 16, 2
CONSTANTS = (
    {f"c{n}".replace("-", "m"): ints(n) for n in (-1, 0, 1, 2, 3, 4, 5, 6, 10, BOXES, CLASSES * BOXES)}
    | {f"s{n}": np.int64(n) for n in (0, 1, 2, 10)}
    | {"end": ints(2**63 - 1), "start": ints(1 - 2**63), "iou": floats(0.45), "least": floats(0.5)}
    | {"far": np.float32(640), "one": np.float32(1), "zero": np.float32(0)}
    | {"c0_1": ints(0, 1), "c0_2": ints(0, 2), "cm1_1": ints(-1, 1), "cm1_2": ints(-1, 2)}
)
# The inputs are `boxes` (picture, box, 4) and `scores` (picture, class, box).
PER_CLASS = "kept = NonMaxSuppression(boxes, scores, c10, iou, least);"
COLUMNS = "picture = Gather<axis=1>(kept, s0); label = Gather<axis=1>(kept, s1); box = Gather<axis=1>(kept, s2);"
BEST_CLASS = (
    "all = Gather(boxes, s0); own = Gather(scores, s0); best = ReduceMax<keepdims=0>(own, c0);"
    "id = ArgMax<keepdims=0>(own); mask = Greater(best, least);"
)


def picked(source, result, mask="mask"):
    """PyTorch's `source[mask]`."""
    found, places = f"found_{result}", f"places_{result}"
    return f"{found} = NonZero({mask}); {places} = Transpose({found}); {result} = GatherND({source}, {places});"


def plain_nms(boxes, scores, result):
    """What torchvision writes for `nms`."""
    return (
        f"b_{result} = Unsqueeze({boxes}, c0); s_{result} = Unsqueeze({scores}, c0_1);"
        f"n_{result} = NonMaxSuppression(b_{result}, s_{result}, end, iou);"
        f"g_{result} = Gather<axis=1>(n_{result}, c2); {result} = Squeeze(g_{result}, c1);"
    )


def branch(name, body, result):
    return f"{name}_branch = {name} () => (int64[N] {result}) {{ {body.replace(';', ' ')} }}"


ROWS = (
    f"{PER_CLASS} pairs = Gather<axis=1>(kept, c0_2); b = GatherND(boxes, pairs); s = GatherND(scores, kept);"
    "column = Unsqueeze(s, c1); rows = Concat<axis=1>(b, column); shape = Shape(rows); n = Slice(shape, c0, c1);"
)
MMDEPLOY = (
    f"{ROWS} {COLUMNS} batch = Shape<end=1>(boxes); repeats = Concat<axis=0>(batch, c1, c1); u = Unsqueeze(rows, c0);"
    "each = Tile(u, repeats); many = Squeeze(batch); template = Range(s0, many, s1); t = Unsqueeze(template, c1);"
    "mine = Equal(picture, t); m = Unsqueeze(mine, cm1); dets = Where(m, each, zero); none = Neg(s1);"
    "labels = Where(mine, label, none); blank_shape = Concat<axis=0>(batch, c1, c5);"
    "blank = ConstantOfShape(blank_shape); padded = Concat<axis=1>(dets, blank);"
    "last_shape = Concat<axis=0>(batch, c1); last = Expand(none, last_shape); named = Concat<axis=1>(labels, last);"
    "merit = Gather<axis=2>(padded, none); size = Shape<start=1>(merit); fewer = Less(c10, size);"
    "k = Where(fewer, c10, size); top, order = TopK<axis=1>(merit, k); flat = Flatten<axis=2>(padded);"
    "offset = Mul(t, size); place = Add(order, offset); got = Gather(flat, place); got_shape = Shape(place);"
    "wanted = Concat<axis=0>(got_shape, c5); y0 = Reshape(got, wanted); y1 = GatherElements<axis=1>(named, order)"
)
MODELS = {
    "YOLOv7": "t = Transpose<perm=[0,2,1]>(scores); best = ReduceMax(t, c2); id = ArgMax<axis=2>(t);"
    "f = Cast<to=1>(id); shift = Mul(f, far); apart = Add(boxes, shift); merit = Transpose<perm=[0,2,1]>(best);"
    f"kept = NonMaxSuppression(apart, merit, c10, iou, least); {COLUMNS} offset = Mul(picture, c16);"
    "place = Add(offset, box); all = Concat<axis=2>(boxes, f, best); flat = Flatten<axis=2>(all);"
    "got = Gather(flat, place); shape = Shape(place); wanted = Concat<axis=0>(shape, c6); rows = Reshape(got, wanted);"
    "u = Unsqueeze(picture, c1); which = Cast<to=1>(u); y = Concat<axis=1>(which, rows)",
    "Ultralytics": f"{BEST_CLASS} nothing = Slice(all, c4, end, c1); {picked('all', 'b')} {picked('best', 's')}"
    f"{picked('id', 'c')} {picked('nothing', 'extra')} n = Shape(c); column = Concat<axis=0>(n, c1);"
    "r = Reshape(c, column); wide = Concat<axis=0>(n, c4); ones = Expand(c1, c2); open = Equal(wide, cm1);"
    "full = Where(open, ones, wide); e = Expand(r, full); f = Cast<to=1>(e); shift = Mul(f, far);"
    "front = Slice(b, c0, c4, c1); moved = Add(front, shift); back = Slice(b, c4, end, c1);"
    f"apart = Concat<axis=-1>(moved, back); {plain_nms('apart', 's', 'every')} keep = Slice(every, c0, c10);"
    "kb = Gather(b, keep); ks = Gather(s, keep); kc = Gather(c, keep); ke = Gather(extra, keep);"
    "vs = Reshape(ks, cm1_1); vc = Reshape(kc, cm1_1); fc = Cast<to=1>(vc); dets = Concat<axis=-1>(kb, vs, fc, ke);"
    "shape = Shape(dets); count = Gather(shape, s0); spare = Sub(s10, count); u = Unsqueeze(spare, c0);"
    "given = Concat<axis=0>(c0, c0, c0, u); pairs = Reshape(given, cm1_2); turned = Slice(pairs, cm1, start, c0, cm1);"
    "sides = Transpose(turned); pads = Reshape(sides, cm1); padded = Pad(dets, pads);"
    "whole = Concat<axis=0>(c1, c10, c6); out = ConstantOfShape(whole); update = Expand(padded, whole);"
    "first = Unsqueeze(c0, c0); y = ScatterND(out, first, update)",
    "torchvision's batched_nms": f"{BEST_CLASS} {picked('all', 'b')} {picked('best', 's')} {picked('id', 'c')}"
    "shape = Shape(b); size = ReduceProd<keepdims=0>(shape); empty = Equal(size, s0); keep = If(empty) <"
    + branch("then", "none = ConstantOfShape<value=int64[1]{0}>(c0)", "none")
    + ","
    + branch(
        "else",
        "most = ReduceMax<keepdims=0>(b); step = Add(most, one); f = Cast<to=1>(c); shift = Mul(f, step);"
        f"u = Unsqueeze(shift, c1); apart = Add(b, u); {plain_nms('apart', 's', 'some')}",
        "some",
    )
    + ">; few = Slice(keep, c0, c10); y0 = Gather(b, few); y1 = Gather(s, few); y2 = Gather(c, few)",
    "torchvision's SSD": "all = Gather(boxes, s0); own = Gather(scores, s0);"
    + "".join(
        f"own{i} = Gather(own, s{i}); mask{i} = Greater(own{i}, least); {picked('all', f'b{i}', f'mask{i}')}"
        f"{picked(f'own{i}', f'p{i}', f'mask{i}')} n{i} = Shape(p{i}); both{i} = Concat<axis=0>(c6, n{i});"
        f"k{i} = ReduceMin(both{i}); top{i}, order{i} = TopK(p{i}, k{i}); box{i} = Gather(b{i}, order{i});"
        f"size{i} = Shape(top{i}); label{i} = ConstantOfShape<value=int64[1]{{{i}}}>(size{i});"
        for i in range(CLASSES)
    )
    + "b = Concat<axis=0>(box0, box1); s = Concat<axis=0>(top0, top1); c = Concat<axis=0>(label0, label1);"
    "f = Cast<to=1>(c); shift = Mul(f, far); u = Unsqueeze(shift, c1); apart = Add(b, u);"
    f"{plain_nms('apart', 's', 'k')} y0 = Gather(b, k); y1 = Gather(c, k)",
    "mmdeploy": MMDEPLOY,
    "mmdeploy, two pictures": MMDEPLOY,
    "tf2onnx's padded NMS": "all = Slice(boxes, c0, c1); own = Slice(scores, c0, c1, c1);"
    "kept = NonMaxSuppression(all, own, c10, iou, least); column = Slice(kept, c2, c3, c1); box = Squeeze(column, c1);"
    "n = Shape(box); spare = Sub(c10, n); real = Cast<to=1>(spare); some = Relu(real); whole = Cast<to=7>(some);"
    "pads = Concat<axis=0>(c0, whole); padded = Pad(box, pads); y0 = Cast<to=6>(padded);"
    "valid = ReduceMin<keepdims=0>(n); y1 = Cast<to=6>(valid)",
    "tf2onnx's combined NMS": f"{ROWS} spare = Sub(c10, n); some = Max(spare, c0); pads = Concat<axis=0>(c0, some);"
    "merit = Pad(s, pads); top, order = TopK(merit, c10); wide = Concat<axis=0>(c0, c0, some, c0);"
    "padded = Pad(b, wide); y0 = Gather(padded, order); y1 = Identity(top); y2 = Min(n, c10)",
    "TensorFlow's object detection": f"{BEST_CLASS} b = Compress<axis=0>(all, mask); s = Compress(best, mask);"
    "n = Shape(s); most = Min(n, c10); ub = Unsqueeze(b, c0); us = Unsqueeze(s, c0_1);"
    "kept = NonMaxSuppression(ub, us, most, iou); box = Gather<axis=1>(kept, s2); count = Shape(box);"
    "spare = Sub(most, count); zeros = ConstantOfShape<value=int64[1]{0}>(spare); got = Gather(b, box);"
    "left = Sub(c10, count); blank_shape = Concat<axis=0>(left, c4); blank = ConstantOfShape(blank_shape);"
    "y0 = Concat<axis=0>(got, blank); m = Squeeze(count); ten = Range(s0, s10, s1); y1 = Less(ten, m);"
    "y2 = Concat<axis=0>(box, zeros)",
    "PINTO's post-processing": f"{PER_CLASS} y0 = Slice(kept, c0, c2, c1); s = GatherND(scores, kept);"
    "y1 = Reshape(s, cm1_1); pairs = Gather<axis=1>(kept, c0_2); b = GatherND(boxes, pairs); f = Cast<to=1>(y0);"
    "y2 = Concat<axis=1>(f, y1, b)",
    "rows scattered into a fixed table": f"{ROWS} few = Slice(rows, c0, c10); count = Shape<end=1>(few);"
    "m = Squeeze(count); places = Range(s0, m, s1); u = Unsqueeze(places, c1); size = Concat<axis=0>(c10, c5);"
    "table = ConstantOfShape<value=float[1]{-1}>(size); y0 = ScatterND(table, u, few); y1 = Identity(count)",
    "rows sorted by score": f"{ROWS} top, order = TopK(s, n); sorted = Gather(rows, order);"
    "few = Slice(sorted, c0, c6); y = Unsqueeze(few, c0)",
    "one NMS for each class, joined": "all = Gather(boxes, s0);"
    + "".join(
        f"own{i} = Slice(scores, c{i}, c{i + 1}, c1); kept{i} = NonMaxSuppression(boxes, own{i}, c5, iou, least);"
        f"box{i} = Gather<axis=1>(kept{i}, s2); b{i} = Gather(all, box{i});"
        for i in range(CLASSES)
    )
    + "y0 = Concat<axis=0>(b0, b1); y1 = Transpose(y0)",
    "a count for each picture, two pictures": f"{ROWS} {COLUMNS} template = Range(s0, s2, s1);"
    "t = Unsqueeze(template, c1); mine = Equal(picture, t); flags = Cast<to=7>(mine);"
    "y0 = ReduceSum<keepdims=0>(flags, c1); first = Slice(y0, c0, c1); y1 = Slice(rows, first, end)",
    "a second threshold": f"{ROWS} high = Add(least, iou); part = Mul(high, high); sure = Greater(s, part);"
    "y0 = Compress<axis=0>(rows, sure); y1 = Reshape(y0, cm1)",
}
# These have no form on the GPU, for this cause.
REFUSED = {
    "every pair of rows": (
        f"{ROWS} across = Transpose(column); y = Less(column, across)",
        "node 'y' .* an axis whose length depends on data",
    ),
    "a split by two tallies": (
        f"{ROWS} {COLUMNS} classes = Unsqueeze(c0_1, c1); mine = Equal(label, classes); flags = Cast<to=7>(mine);"
        "sizes = ReduceSum<keepdims=0>(flags, c1); y0, y1 = Split(rows, sizes)",
        "node 'y0' .* two lengths to be the same",
    ),
    "a squeeze with no axes": (f"{ROWS} y = Squeeze(column)", "node 'y' .* a shape that depends on data"),
}


def inputs(pictures):
    """No detections, one, a crowd that overlaps, and the most, of which none overlaps."""
    rng = np.random.default_rng(3)
    for strong, spread in (0, 1), (1, 1), (12, 0.02), (CLASSES * BOXES, 1):
        corners = (rng.random((pictures, BOXES, 2), "f4") + 20 * np.arange(BOXES, dtype="f4")[:, None]) * spread
        passes = np.stack([rng.permutation(CLASSES * BOXES) < strong for _ in range(pictures)])
        scores = rng.random(passes.shape, "f4") * 0.49 + passes.astype("f4") * 0.51
        yield {"boxes": np.concatenate([corners, corners + 9], 2), "scores": scores.reshape(pictures, CLASSES, BOXES)}


def check(body, pictures, backend, gpu, monkeypatch):
    cases = list(inputs(pictures))
    proto, results = make_proto(body, cases[0], CONSTANTS), set()
    with Worker(load_model(proto), backend, cpu_fallback=False) as worker:
        for index, feeds in enumerate(cases):
            worker.schedule(feeds)
            got = [worker.peek_output(each.name).numpy() for each in proto.graph.output]
            assert_same(got, oracle(proto, feeds))
            results.add(b"".join(each.tobytes() for each in got))
            if index == 0:
                made = record_device_work(gpu, monkeypatch)
    assert (len(results) > 2, made) == (True, [])


@pytest.mark.parametrize("name", MODELS)
def test_it_matches_with_no_fallback_and_nothing_new_for_a_count(name, backend, gpu, monkeypatch):
    check(MODELS[name], 2 if name.endswith("two pictures") else 1, backend, gpu, monkeypatch)


@pytest.mark.parametrize("name", ["Ultralytics", "tf2onnx's padded NMS", "rows scattered into a fixed table"])
def test_rows_padded_to_a_fixed_number_need_no_count_read_back(name):
    feeds = next(inputs(1))
    model = load_model(make_proto(MODELS[name], feeds, CONSTANTS))
    assert complete(trace(model, [each.shape for each in feeds.values()], {})).counts == {}


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_gpu_cannot_do_is_refused_with_the_cause(name, gpu, monkeypatch):
    body, cause = REFUSED[name]
    check(body, 1, "cpu", gpu, monkeypatch)
    with pytest.raises(ModelError, match=cause):
        check(body, 1, "gpu", gpu, monkeypatch)
