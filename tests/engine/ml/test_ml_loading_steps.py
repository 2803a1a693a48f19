"""No step of loading does much for each node of a model. Work is counted in calls, since time would be noisy."""

import sys
from itertools import pairwise

import numpy as np

from framefit.engine.core.clock import Time
from framefit.engine.ml.built import BuildSettings, BuiltModel
from framefit.inference.embedding import make_meter
from support import make_proto

NODES = 600
MOST_CALLS = 8 * NODES


def long_model(nodes):
    names = pairwise(["x", *(f"v{index}" for index in range(nodes - 1)), "y"])
    body = ";".join(f"{b} = Tanh({a})" if i % 2 else f"{b} = MatMul({a}, w{i})" for i, (a, b) in enumerate(names))
    weights = {f"w{index}": np.eye(4, dtype="f4") for index in range(0, nodes, 2)}
    return make_proto(body, {"x": (2, 4)}, weights).SerializeToString()


def calls_in_each_step(gpu, model, backend):
    built, counts = BuiltModel(gpu, make_meter(gpu), Time()), [0]

    def count(frame, event, argument):
        counts[-1] += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        for _ in built.load(BuildSettings(model, [], backend, "float32", False)):
            counts.append(0)
    finally:
        sys.setprofile(None)
        built.free()
    return counts


def test_no_step_makes_a_heavy_pass_over_the_whole_model(gpu, backend):
    calls_in_each_step(gpu, long_model(6), backend)  # Templates are compiled once in a process.
    assert max(calls_in_each_step(gpu, long_model(NODES), backend)) < MOST_CALLS
