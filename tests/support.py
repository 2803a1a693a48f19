"""Small models from text, the oracle, and other things that many tests need."""

import gc
import itertools
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import moderngl
import numpy as np
import onnx
import onnxruntime

from framefit.engine import Clock, MLComponent
from framefit.inference import Worker, load_model
from framefit.inference.devices.cpu.stages import HostRun
from networks import johnson

ROOT = Path(__file__).parent.parent


class FakeClock(Clock):
    seconds = 0.0

    def now(self):
        return self.seconds

    def wait_until(self, moment):
        self.seconds = max(self.seconds, moment)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype="f4")


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def make_proto(body, inputs, constants=None, opset=19):
    """`body` is ONNX's text syntax, a node between semicolons. Values whose names start with y are the outputs.

    An input is an array, or the shape of floats, where a name is a dynamic axis.
    """
    nodes = [onnx.parser.parse_node(line) for line in body.split(";")]
    declared = []
    for name, given in inputs.items():
        dtype, shape = (given.dtype, given.shape) if hasattr(given, "dtype") else (np.dtype("f4"), given)
        declared.append(onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(dtype), shape))
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output if name.startswith("y")]
    weights = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = onnx.helper.make_graph(nodes, "test", declared, outputs, weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=10)


def make_model(*arguments, **keywords):
    return load_model(make_proto(*arguments, **keywords))


def doubler(shape=(2, 3)):
    return make_model("y = Add(x, x)", {"x": shape})


def chain(layers=6, shape=(1, 4, 8, 8)):
    """That many convolutions, each of which adds 1."""
    names = ["x", *(f"h{index}" for index in range(layers - 1)), "y"]
    body = ";".join(f"{after} = Conv({before}, w, b)" for before, after in itertools.pairwise(names))
    channels = shape[1]
    return make_model(
        body, {"x": shape}, {"w": np.eye(channels, dtype="f4")[..., None, None], "b": np.ones(channels, "f4")}
    )


def johnson_like(channels=8):
    return johnson(channels, blocks=2)


def oracle(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def run_model(proto, feeds, backend, cpu_fallback=False):
    with Worker(load_model(proto), backend, cpu_fallback=cpu_fallback) as worker:
        worker.schedule(feeds)
        return [worker.peek_output(index).numpy() for index in range(len(proto.graph.output))]


def assert_same(actual, expected, tolerance=2e-5):
    for got, want in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * float(scale))
        else:
            np.testing.assert_array_equal(got, want)


def check_against_oracle(backend, body, feeds, constants=None, opset=19, tolerance=2e-5):
    proto = make_proto(body, feeds, constants, opset)
    assert_same(run_model(proto, feeds, backend), oracle(proto, feeds), tolerance)


def texture_of(gpu, picture, dtype="f4"):
    """A texture from (height, width, channels) with the top row first, stored as GL renders."""
    stored = np.ascontiguousarray(picture[::-1], {"f1": "u1", "nu2": "u2"}.get(dtype, dtype))
    return gpu.context.texture(picture.shape[1::-1], picture.shape[2], stored, dtype=dtype)


def picture_of(texture):
    stored = np.frombuffer(texture.read(), {"f1": "u1", "nu2": "u2"}.get(texture.dtype, texture.dtype))
    return stored.reshape(texture.height, texture.width, texture.components)[::-1]


def bilinear(picture, x, y):
    """Samples at pixel coordinates, where a pixel's centre is at a half."""
    x, y = np.clip(x - 0.5, 0, picture.shape[1] - 1), np.clip(y - 0.5, 0, picture.shape[0] - 1)
    left, top, right, bottom = (each.astype(int) for each in (np.floor(x), np.floor(y), np.ceil(x), np.ceil(y)))
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper = picture[top, left] * (1 - across) + picture[top, right] * across
    return upper * (1 - down) + (picture[bottom, left] * (1 - across) + picture[bottom, right] * across) * down


def resized(picture, width, height):
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    return bilinear(picture, x * picture.shape[1], y * picture.shape[0])


def live_gl_objects(gpu):
    """How many buffers and textures the driver says there are."""
    import ctypes

    gc.collect()
    gpu.activate()
    load = gpu.context.mglo._context.load_opengl_function
    tests = [ctypes.PYFUNCTYPE(ctypes.c_ubyte, ctypes.c_uint)(load(name)) for name in ("glIsBuffer", "glIsTexture")]
    newest = [gpu.context.buffer(reserve=4), gpu.context.texture((1, 1), 4)]
    counts = [sum(map(test, range(1, probe.glo + 4096))) - 1 for test, probe in zip(tests, newest, strict=True)]
    for probe in newest:
        probe.release()
    return counts


def record_device_work(gpu, monkeypatch):
    """A list that gains an entry for every compile and allocation."""
    made = []

    def spy(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: (made.append(name), real(*a, **k))[1])

    for name in ("buffer", "texture", "framebuffer", "compute_shader", "program", "vertex_array"):
        spy(moderngl.Context, name)
    generate = gpu.gl.generate
    monkeypatch.setattr(gpu.gl, "generate", lambda kind: (kind == "Queries" or made.append(kind), generate(kind))[1])
    return made


@contextmanager
def held_thread(monkeypatch):
    """The CPU backend's thread computes nothing inside this block. It gives the list of layers that it computes."""
    gate, computed, compute = threading.Event(), [], HostRun._compute

    def held(self, layer, values):
        assert gate.wait(30), "Something waited for the thread."
        computed.append(layer.label)
        compute(self, layer, values)

    monkeypatch.setattr(HostRun, "_compute", held)
    try:
        yield computed
    finally:
        gate.set()


def no_display():
    return {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}


def run_python(*arguments, env=None, cwd=None, status=0):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=env or no_display(),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def built(app, model, **settings):
    """An ML component that has finished loading."""
    ml = app.scene.create_object().add_component(MLComponent(model, **settings))
    ml.wait_on_loading()
    assert ml.error is None
    return ml


def summary_when_measured(worker, array, most_runs, **budget):
    """On a queue, readings are set aside while timestamps are in doubt, and real time decides for how many runs."""
    for _ in range(most_runs):
        run = worker.start_manual_schedule(array)
        while not run.advance(**budget):
            pass
        worker.flush_schedule(blocking=True)
        if "ms measured" in (summary := worker.summary()):
            break
    return summary


def detector():
    """What exporters put after a detector's head: NMS, the ten best, and a row of box and score for each."""
    body = (
        "n = NonMaxSuppression(boxes, scores, most, iou, least); k = Slice(n, zero, ten, zero);"
        "i = Gather<axis=1>(k, two);"
        "flat = Squeeze(boxes, zero); b = Gather(flat, i); s = GatherND(scores, k); c = Unsqueeze(s, one);"
        "y = Concat<axis=1>(b, c)"
    )
    numbers = {"most": ints(50), "zero": ints(0), "one": ints(1), "two": np.int64(2), "ten": ints(10)}
    return make_proto(body, detections(0), numbers | {"iou": floats(0.5), "least": floats(0.5)})


def detections(strong):
    corners, scores = np.abs(normal(1, 200, 2)) * 9, np.linspace(0.6, 0.9, 200, dtype="f4") * (np.arange(200) < strong)
    return {"boxes": np.concatenate([corners, corners + 1], 2), "scores": scores[None, None]}
