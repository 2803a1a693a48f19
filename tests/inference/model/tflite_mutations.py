"""What mutations.py does, to .tflite files: `python tflite_mutations.py FIRST COUNT [FILE ...]`."""

import copy
import math
import struct
import sys
from pathlib import Path

import numpy as np
from mutations import main

sys.path += [str(Path(__file__).parents[3] / folder) for folder in ("tests", "benchmarks")]
from tflite_files import Net, schema
from tflite_networks import NETWORKS, built

FLOATS = [0, -1, 1e-40, 1e-30, 1e30, 3e38, math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, 3, -2, 7, 100, 1000, -1000, 2**20, 2**31 - 1, -(2**31)]


def valid_models():
    nets = [built(name) for name in NETWORKS if not sys.argv[3:]]
    for net in nets:
        net.file()
    for path in sys.argv[3:]:
        nets.append(net := Net())
        net.model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes())
        net.graph = net.model.subgraphs[0]
        for each in (net.graph.tensors[index] for index in net.graph.inputs):
            kinds = {number: name for name, number in vars(schema.TensorType).items()}
            net.feeds[each.name.decode()] = np.ones(each.shape, kinds[each.type].lower())
    return nets


def fields(record):
    """Every number and list at any depth, as its owner and its name."""
    for name, value in vars(record).items():
        for each in value if isinstance(value, list) else [value]:
            if hasattr(each, "Pack"):
                yield from fields(each)
        is_numbers = isinstance(value, list | np.ndarray) and not any(hasattr(each, "Pack") for each in value[:1])
        if is_numbers or isinstance(value, int | float):
            yield record, name


def damage_field(pick, record, name):
    value = getattr(record, name)
    if isinstance(value, int | float):
        value = pick.choice(FLOATS if isinstance(value, float) else [*INTEGERS, value + 1, pick.randrange(160)])
    elif len(value := np.asarray(value).tolist()) and name == "data" and pick.random() < 0.8:
        at = pick.randrange(len(value)) // 4 * 4
        value[at : at + 4] = struct.pack("<i", pick.choice(INTEGERS))
    elif value and pick.random() < 0.7:
        value[pick.randrange(len(value))] = pick.choice(FLOATS if isinstance(value[0], float) else INTEGERS)
    else:
        value[(at := pick.randint(0, len(value))) : at + pick.randrange(2)] = pick.choice([[], [0], [1], [2]])
    setattr(record, name, value)


def damaged(pick, nets):
    net = copy.deepcopy(pick.choice(nets))
    graph = pick.choice(net.model.subgraphs)
    operator = pick.choice(graph.operators)
    if graph is net.graph and pick.random() < 0.8:
        graph.outputs = operator.outputs[:1]
    tensors = [graph.tensors[index] for index in (*operator.inputs, *operator.outputs)]
    buffers = [net.model.buffers[each.buffer] for each in tensors]
    parts = [operator] * 3 + [net.model.operatorCodes[operator.opcodeIndex], *tensors, *buffers]
    kinds = pick.choices(["field", "byte", "word", "cut"], [20, 4, 4, 1], k=pick.choice([1, 1, 2]))
    for _ in range(kinds.count("field")):
        damage_field(pick, *pick.choice(list(fields(pick.choice(parts)))))
    try:
        data = bytearray(net.packed())
    except (TypeError, struct.error):  # The number does not fit its field.
        return damaged(pick, nets)
    for kind in kinds:
        at = pick.randrange(len(data))
        if kind == "byte":
            data[at] ^= 1 << pick.randrange(8)
        elif kind == "word":
            data[at // 4 * 4 : at // 4 * 4 + 4] = struct.pack("<i", pick.choice(INTEGERS))
        elif kind == "cut":
            del data[at + 1 :]
    return bytes(data), net.feeds


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), valid_models, damaged)
