"""Damages valid models at random and runs them, under a cap on memory and time: `python mutations.py FIRST COUNT`.

It prints each seed that gives anything but a result or one of our errors.
"""

import math
import random
import resource
import signal
import sys
import traceback
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from framefit.inference import FramefitError, FramefitWarning, Worker, load_model
from framefit.inference.base.errors import PlanError
from framefit.inference.base.steps import complete
from framefit.inference.model.onnx_types import NUMPY_TYPES

INTEGERS = [0, 1, -1, 2, 3, -2, 7, 1000, -1000, 2**20, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0, -1, 1e-30, 1e30, 1e9, math.inf, math.nan]
MOST_BYTES, MOST_SECONDS, LARGEST_RUN = 6 << 30, 60, 100_000


def as_array(given):
    return numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)


def valid_models():
    with warnings.catch_warnings(action="ignore"):
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    by_operator = {}
    for case in cases:
        graph = case.model.graph
        if all(each.type.tensor_type.elem_type in NUMPY_TYPES for each in graph.input) and len(graph.node) < 30:
            by_operator.setdefault(graph.node[-1].op_type, []).append(case)
    return by_operator


def damage_node(pick, node, operators):
    kind = pick.choice(["attribute"] * 6 + ["operator", "inputs", "outputs"])
    if kind == "operator":
        node.op_type = pick.choice(operators)
    elif kind in ("inputs", "outputs"):
        names = getattr(node, kind[:-1])
        names[:] = [pick.choice([*node.input, *node.output, ""]) for _ in range(pick.randrange(len(names) + 2))]
    elif onnx.defs.has(node.op_type) and (known := onnx.defs.get_schema(node.op_type).attributes):
        name = pick.choice(sorted(known))
        attribute = next((each for each in node.attribute if each.name == name), None) or node.attribute.add(name=name)
        if attribute.HasField("g") and attribute.g.node:
            return damage_node(pick, pick.choice(attribute.g.node), operators)
        attribute.type = int(known[name].type) if pick.random() < 0.9 else pick.choice([1, 2, 3, 4, 5, 6, 7, 8])
        attribute.i, attribute.f, attribute.s = pick.choice(INTEGERS), pick.choice(FLOATS), pick.choice([b"", b"\xff"])
        numbers = list(attribute.ints) if attribute.ints and pick.random() < 0.8 else [1] * pick.randint(1, 4)
        numbers[pick.randrange(len(numbers))] = pick.choice(INTEGERS)
        attribute.ints[:] = numbers


def damage_array(pick, array):
    kind, array = pick.choice(["number", "number", "shape", "type"]), array.copy()
    if kind == "type":
        return array.astype(pick.choice(list(NUMPY_TYPES.values())))
    if kind == "shape":
        shape = list(array.shape)
        shape[(at := pick.randint(0, len(shape))) : at + pick.randrange(2)] = pick.choice([[], [0], [1], [2], [5]])
        return np.resize(array, shape)
    if array.size:
        array.flat[pick.randrange(array.size)] = np.array(
            pick.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)
        ).astype(array.dtype)
    return array


def damaged(pick, models):
    case = pick.choice(models[pick.choice(list(models))])
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, kinds = (
        proto.graph,
        pick.choices(["node", "array", "opset", "bytes"], [6, 6, 1, 1], k=pick.choice([1, 1, 2])),
    )
    arrays = {
        declared.name: as_array(given) for declared, given in zip(graph.input, case.data_sets[0][0], strict=False)
    }
    for kind in kinds:
        if kind == "node":
            damage_node(pick, pick.choice(graph.node), list(models))
        elif kind == "array" and arrays:
            name = pick.choice(list(arrays))
            arrays[name] = damage_array(pick, arrays[name])
        elif kind == "opset":
            proto.opset_import[0].version = pick.randrange(32)
    del graph.input[:]
    for index, (name, array) in enumerate(arrays.items()):
        if pick.random() < (0.6 if index else 0.2):
            graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            )
    data = bytearray(proto.SerializeToString())
    for _ in range(kinds.count("bytes")):
        data[pick.randrange(len(data))] ^= 1 << pick.randrange(8)
    return bytes(data), arrays


def attempt(data, arrays, backend):
    model = load_model(data)
    feeds = {info.name: arrays[info.name] for info in model.inputs if info.name in arrays}
    with Worker(model, backend) as worker:
        values = worker._runner.with_inputs(feeds)
        planning = worker._runner.programs.planned([each.shape for each in values], values.__getitem__)
        layers = [each.layer for each in complete(planning).report(worker._runner.meter.seconds)]
        # Much that is within the limits is too slow to run here. It has been planned, and that must do.
        if sum(layer.output.size + layer.operations // 100 for layer in layers) < LARGEST_RUN:
            worker.schedule(feeds)
            for index in range(len(model.outputs)):
                worker.peek_output(index).numpy()
            assert worker.summary().replace("\n", "").isprintable()


def too_slow(*_):
    raise KeyboardInterrupt(f"It took over {MOST_SECONDS} s.")


def main(first, count, valid_models=valid_models, damaged=damaged):
    models, outcomes = valid_models(), {"results": 0, "refusals": 0}
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, too_slow)
    for seed in range(first, first + count):
        with np.errstate(all="ignore"):
            data, arrays = damaged(random.Random(seed), models)
        backend = "cpu" if seed % 3 else "gpu"
        try:
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            with warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", FramefitWarning)
                attempt(data, arrays, backend)
            outcomes["results"] += 1
        except (Exception, KeyboardInterrupt) as error:
            ours = isinstance(error, FramefitError) and not isinstance(error, PlanError) and str(error).isprintable()
            if ours and "allocate" not in str(error) and "could not compile" not in str(error):
                outcomes["refusals"] += 1
            else:
                where = traceback.extract_tb(error.__traceback__)[-1]
                print(
                    f"seed {seed} on the {backend}: {error!r:.200} at {where.filename[-40:]}:{where.lineno}", flush=True
                )
    print(outcomes["results"], "results and", outcomes["refusals"], "refusals")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
