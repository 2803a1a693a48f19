"""What follows a detector's network, at the sizes of an 80-class one with 8,400 boxes, beside ONNX Runtime."""

import argparse

import numpy as np
import onnx
import onnx.parser

from framefit.inference import Worker, load_model
from framefit.inference.measuring.timing import alternate
from measuring import result_of, session_on_one_thread

CLASSES, BOXES = 80, 8400
SUPPRESS = "y = NonMaxSuppression(boxes, scores, most, iou, least)"


def cases() -> dict[str, tuple[str, dict[str, np.ndarray], dict[str, np.ndarray]]]:
    """By name: a node, its inputs and its constants."""
    rng = np.random.default_rng(0)
    corners, merit = 600 * rng.random((1, BOXES, 2), "f4"), rng.permutation(CLASSES * BOXES).astype("f4")
    boxes = np.concatenate([corners, corners + 40], 2)

    def suppression(passing: int, most: int, classes: int = CLASSES) -> tuple[str, dict, dict]:
        scores = merit[: classes * BOXES].reshape(1, classes, BOXES)
        least = np.sort(scores, None)[-passing - 1 :][:1]
        limits = {"most": np.array([most]), "iou": np.array([0.5], "f4"), "least": least}
        return SUPPRESS, {"boxes": boxes, "scores": scores}, limits

    updates = {"x": merit, "i": rng.permutation(merit.size)[:50_000], "u": merit[:50_000]}
    return {
        "NMS, 48 pass, 100 a class": suppression(48, 100),
        "NMS, 48 pass, no limit": suppression(48, 2**62),
        "NMS, 30,000 pass, 100 a class": suppression(30_000, 100),
        "NMS of one class, all pass": suppression(BOXES - 1, 300, 1),
        "NonZero": ("y = NonZero(x)", {"x": merit.reshape(CLASSES, BOXES) < 48}, {}),
        "TopK, 300 largest": ("v, y = TopK(x, k)", {"x": merit}, {"k": np.array([300])}),
        "TopK, 300 smallest": ("v, y = TopK<largest=0>(x, k)", {"x": merit}, {"k": np.array([300])}),
        "TopK, 1,000 a class": ("v, y = TopK(x, k)", {"x": merit.reshape(CLASSES, BOXES)}, {"k": np.array([1000])}),
        "Scatter of 50,000": ("y = ScatterElements(x, i, u)", updates, {}),
    }


def race(name: str, node: str, feeds: dict[str, np.ndarray], constants: dict[str, np.ndarray], rounds: int) -> None:
    make = onnx.helper
    inputs = [make.make_tensor_value_info(k, make.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in feeds.items()]
    weights = [onnx.numpy_helper.from_array(array, key) for key, array in constants.items()]
    graph = make.make_graph([onnx.parser.parse_node(node)], name, inputs, [onnx.ValueInfoProto(name="y")], weights)
    proto = make.make_model(graph, opset_imports=[make.make_opsetid("", 19)], ir_version=10)
    session = session_on_one_thread(proto)
    with Worker(load_model(proto), "gpu", cpu_fallback=False) as worker:
        contenders = {
            "ours": lambda: result_of(worker, feeds),
            "theirs": lambda: session.run(None, feeds)[0],
        }
        np.testing.assert_array_equal(*(work() for work in contenders.values()))
        ours, theirs = alternate(contenders, rounds).values()
    print(f"{name:32}{ours * 1e3:8.1f} ms, {ours / theirs:5.1f}× ONNX Runtime's time on one thread", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases with this in their name")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    for title, case in cases().items():
        if given.k in title:
            race(title, *case, given.rounds)
