"""Small files that ask for too much: `python oversized.py` prints what each gets, under a cap on memory and time."""

import json
import resource

import numpy as np
import onnx

from framefit.inference import FramefitError, Tensor, Worker, load_model
from framefit.inference.devices.opengl.memory import GpuMemory
from support import doubler, floats, ints, make_proto

LOOP = "Loop<body = g (int64 i, bool c, float[1] s) => (bool d, float[1] t) {{ d = Identity(c) {} }}>"


def functions(depth, calls):
    """Each calls the next so many times."""
    proto = make_proto("y = own.f0(x)", {"x": (1,)})
    proto.opset_import.add(domain="own", version=1)
    for level in range(depth):
        callee = ("Neg", "") if level == depth - 1 else (f"f{level + 1}", "own")
        nodes = [onnx.helper.make_node(callee[0], [f"v{i}"], [f"v{i + 1}"], domain=callee[1]) for i in range(calls)]
        proto.functions.append(
            onnx.helper.make_function("own", f"f{level}", ["v0"], [f"v{calls}"], nodes, proto.opset_import)
        )
    return proto


def models():
    x, huge = {"x": (1,)}, ints(100_000, 100_000)
    yield "an input", make_proto("y = Neg(x)", {"x": (100_000, 100_000)})
    yield "an expansion", make_proto("y = Expand(x, s)", x, {"s": huge})
    yield "a constant", make_proto("c = ConstantOfShape(s); y = Add(c, x)", x, {"s": huge})
    yield (
        "a grown constant",
        make_proto("c = ConstantOfShape(s); e = Exp(c); y = Add(e, x)", x, {"s": ints(20_000, 20_000)}),
    )
    yield "a range", make_proto("y = Range(a, b, c)", x, dict(zip("abc", ints(0, 2**40, 1), strict=True)))
    yield "a resize", make_proto("y = Resize(x, , s)", x, {"s": floats(4e8)})
    yield (
        "padding",
        make_proto(
            "y = MaxPool<kernel_shape=[1,1], pads=[9999,99999,9999,99999], strides=[99999,999999]>(x)",
            {"x": (1, 1, 1, 1)},
        ),
    )
    yield "many outputs", make_proto(";".join(f"y{i} = Neg(x)" for i in range(9)), {"x": (1 << 28,)})
    yield "a long loop", make_proto(f"y = {LOOP.format('t = Neg(s)')}(n, , x)", x, {"n": np.int64(10**9)})
    yield "an endless loop", make_proto(f"y = {LOOP.format('t = Neg(s)')}(, on, x)", x, {"on": np.True_})
    inner = f"t = {LOOP.format('t = Neg(s)')}(n, , s)"
    yield "loops in loops", make_proto(f"y = {LOOP.format(inner)}(n, , x)", x, {"n": np.int64(2000)})
    ones = np.ones((1, 1, 1), "f4")
    yield "a long recurrence", make_proto("y = RNN<hidden_size=1>(x, w, w)", {"x": (10**7, 1, 1)}, {"w": ones})
    yield "doubling functions", functions(40, 2)
    yield "deep functions", functions(2000, 1)


def refusal(action):
    try:
        action()
    except FramefitError as error:
        return str(error)
    return "It was accepted."


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    Worker(doubler(), "gpu").dispose()  # The self-test comes first.
    GpuMemory.__init__ = None  # Nothing may be allocated on the device.
    found = {"a tensor": [refusal(lambda b=b: Tensor.zeros((10**5, 10**5), backend=b)) for b in ("gpu", "cpu")]}
    for name, proto in models():
        found[name] = [refusal(lambda b=b, p=proto: Worker(load_model(p), b)) for b in ("gpu", "cpu")]
    print(json.dumps(found))
