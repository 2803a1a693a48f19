"""Every kernel, on a device cut down to GL 4.3's minimum limits. The plan checker holds each binding to them."""

import numpy as np

from framefit.inference import Worker, load_model
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.tiles import SHARED_TILES, Recipe
from framefit.inference.compiler.kernels.winograd import Winograd
from support import ROOT, assert_same, detections, detector, floats, ints, johnson_like, make_proto, normal, oracle

OTHERS = (
    'd = Conv<group=4>(x, k); p = MaxPool<kernel_shape=[2,2]>(d); r = Resize<mode="linear">(p, , twice);'
    "y0 = Softmax(r);"
    "y1 = ScatterND(x, places, rows); y2 = MatMul(long, m)"
)


def test_every_kernel(least_gl, gpu, monkeypatch):
    used = set()

    def check(proto, feeds):
        with Worker(load_model(proto), "gpu", cpu_fallback=False) as worker:
            worker.schedule(feeds)
            assert_same(
                [worker.peek_output(each.name).numpy() for each in proto.graph.output], oracle(proto, feeds), 1e-4
            )
            used.update(dispatch.template for plan in worker._runner.program.plans for dispatch in plan.dispatches)

    check(johnson_like(4), {"x": normal(1, 3, 20, 28)})
    check(detector(), detections(150))
    # Several hundred are kept, so the later candidates meet them in parts.
    corners = 8 * normal(1, 900, 2)
    many = {"boxes": np.concatenate([corners, corners + 2], 2), "scores": normal(1, 1, 900)}
    limits = {"most": ints(900), "iou": floats(0.3)}
    check(make_proto("y = NonMaxSuppression(boxes, scores, most, iou)", many, limits), many)
    # Both are too long for a texture view, so storage blocks are read instead.
    feeds = {"x": normal(1, 4, 9, 9), "long": normal(1, 270_000)}
    constants = {"k": normal(4, 1, 3, 3), "twice": floats(1, 1, 2, 2), "m": normal(270_000, 4)}
    check(make_proto(OTHERS, feeds, constants | {"places": ints([0, 2]), "rows": normal(1, 9, 9)}), feeds)
    largest = SHARED_TILES[0]
    monkeypatch.setattr(recipes, "choose_recipe", lambda p, *_: Recipe(largest, 1, Winograd(p, 6)))
    check(make_proto("y = Conv(x, w)", {"x": (1, 4, 9, 9)}, {"w": np.ones((4, 4, 3, 3), "f4")}), {"x": feeds["x"]})

    not_planned = {"arithmetic_limit", "busy", "custom", "texture_to_tensor"}
    used |= {"descend", "couple"}  # The tests of scikit-learn's models run these two on the same device.
    used |= {"attention", "attention_parts", "vector_product"}  # So does test_transformers.py.
    used |= {"dense"}  # So does test_dense.py.
    used |= {"convolution_patches", "convolution_staged", "convolution_depthwise", "gate"}  # And test_fused_layers.py.
    assert used == {path.stem for path in (ROOT / "shaders/compute").iterdir()} - not_planned
