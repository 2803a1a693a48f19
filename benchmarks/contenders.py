"""Each runtime as a function that runs one model. A peer that is missing, or has no device, raises `Absent`."""

import contextlib
import importlib
import os
import runpy
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx
import onnxruntime

from framefit.inference import Tensor, Worker, load_model
from framefit.inference.devices.opengl.finding import find_gpu

Runner = Callable[[], list]


class Absent(Exception):
    pass


@dataclass
class Case:
    proto: onnx.ModelProto
    feeds: dict[str, np.ndarray]
    folder: Path

    @cached_property
    def converted(self) -> Path:
        """pnnx writes the model for ncnn, and as a PyTorch module."""
        proto = onnx.ModelProto.FromString(self.proto.SerializeToString())
        for given in (each for each in proto.graph.input if each.name in self.feeds):
            for axis, extent in zip(given.type.tensor_type.shape.dim, self.feeds[given.name].shape, strict=True):
                axis.dim_value = extent
        for node in (each for each in proto.graph.node if each.op_type == "Resize"):  # pnnx knows no defaults.
            named = {each.name for each in node.attribute}
            defaults = {"mode": "nearest", "nearest_mode": "round_prefer_floor", "cubic_coeff_a": -0.75}
            node.attribute.extend(
                onnx.helper.make_attribute(*pair) for pair in defaults.items() if pair[0] not in named
            )
        onnx.save(onnx.shape_inference.infer_shapes(proto), self.folder / "model.onnx")
        shapes = ",".join(f"{list(x.shape)}{x.dtype.kind}{8 * x.itemsize}" for x in self.feeds.values()).replace(
            " ", ""
        )
        command = [_installed("pnnx").EXEC_PATH, "model.onnx", f"inputshape={shapes}", "fp16=0"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return self.folder


def _installed(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Absent(f"{name} is not installed") from None


def framefit(case: Case, precision: str = "float32", resident: bool = False) -> Runner:
    worker = Worker(load_model(case.proto), "gpu", precision=precision, cpu_fallback=False)
    feeds = {name: Tensor(array, "gpu") for name, array in case.feeds.items()} if resident else case.feeds

    def run() -> list:
        worker.schedule(feeds).flush_schedule(blocking=resident)
        outputs = [worker.peek_output(index, prefetch=not resident) for index in range(len(worker.model.outputs))]
        return outputs if resident else [each.numpy() for each in outputs]

    return run


def onnx_runtime(case: Case, webgpu: bool = False) -> Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # After a run, it would slow whoever is next.
    if webgpu:
        options.add_provider_for_devices(_webgpu_devices()[:1], {})
    session = onnxruntime.InferenceSession(case.proto.SerializeToString(), options)
    if webgpu and "WebGpu" not in session.get_providers()[0]:
        raise RuntimeError("it fell back to the CPU")
    return lambda: session.run(None, case.feeds)


@cache
def _registered_webgpu() -> str:
    plugin = _installed("onnxruntime_ep_webgpu")
    if find_gpu().record.is_software:
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return plugin.get_ep_name()


def _webgpu_devices() -> list:
    name = _registered_webgpu()
    if not (devices := [each for each in onnxruntime.get_ep_devices() if each.ep_name == name]):
        raise Absent("WebGPU has no device")
    return devices


def ncnn_vulkan(case: Case) -> Runner:
    ncnn, software = _installed("ncnn"), find_gpu().record.is_software
    on_cpu = 3  # ncnn's number for that type of device.
    alike = [index for index in range(ncnn.get_gpu_count()) if (ncnn.get_gpu_info(index).type() == on_cpu) == software]
    if not alike:
        raise Absent("Vulkan has no device of the kind that GL uses")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.set_vulkan_device(alike[0])
    if net.load_param(str(case.converted / "model.ncnn.param")) or net.load_model(
        str(case.converted / "model.ncnn.bin")
    ):
        raise RuntimeError("it cannot load what pnnx wrote")
    arrays = [x[0].astype(np.float32 if x.dtype.kind == "f" else np.int32) for x in case.feeds.values()]

    def run() -> list:
        with net.create_extractor() as extractor:
            for index, array in enumerate(arrays):
                extractor.input(f"in{index}", ncnn.Mat(array).clone())
            return [np.array(extractor.extract(f"out{index}")[1]) for index in range(len(case.proto.graph.output))]

    return run


def pytorch(case: Case, graph: bool = False) -> Runner:
    """Its tensors stay on its device, which is the GPU if it has CUDA and GL is on hardware."""
    torch = _installed("torch")
    device = "cuda" if torch.cuda.is_available() and not find_gpu().record.is_software else "cpu"
    if device == "cpu" and (graph or not find_gpu().record.is_software):
        raise Absent("PyTorch has no CUDA device")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    with contextlib.chdir(case.converted):
        module = runpy.run_path("model_pnnx.py")["Model"]().eval().to(device)
    call = partial(module, *(torch.from_numpy(array).to(device) for array in case.feeds.values()))
    if graph:
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                call()
        torch.cuda.synchronize()
        with torch.cuda.graph(recorded := torch.cuda.CUDAGraph()):
            kept = call()

    def run() -> list:
        outputs = (recorded.replay(), kept)[1] if graph else call()
        if device == "cuda":
            torch.cuda.synchronize()
        return list(outputs) if isinstance(outputs, tuple | list) else [outputs]

    return run


# Each peer, and whether its tensors stay on its device. It is compared with framefit run the same way.
PEERS: dict[str, tuple[Callable[[Case], Runner], bool]] = {
    "framefit, float16": (partial(framefit, precision="float16"), False),
    "ncnn Vulkan": (ncnn_vulkan, False),
    "ONNX Runtime WebGPU": (partial(onnx_runtime, webgpu=True), False),
    "ONNX Runtime CPU": (onnx_runtime, False),
    "PyTorch eager": (pytorch, True),
    "PyTorch CUDA graph": (partial(pytorch, graph=True), True),
}
