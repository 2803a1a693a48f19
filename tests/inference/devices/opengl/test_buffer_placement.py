"""Drivers choose between the GPU's memory and the host's by a buffer's usage hint."""

import ctypes

import numpy as np
import pytest

from framefit.assets import MODELS
from framefit.inference import DeviceError, Tensor, Worker, load_model
from framefit.inference.devices.opengl import memory as buffers

COPY_READ_BUFFER, BUFFER_USAGE = 0x8F36, 0x8765
STREAM_READ, STATIC_DRAW = 0x88E1, 0x88E4


def usage(gpu, buffer):
    """As the driver has it."""
    load, found = gpu.context.mglo._context.load_opengl_function, ctypes.c_int()
    ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint)(load("glBindBuffer"))(COPY_READ_BUFFER, buffer.glo)
    ask = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p)(load("glGetBufferParameteriv"))
    ask(COPY_READ_BUFFER, BUFFER_USAGE, ctypes.byref(found))
    return found.value


def test_kernels_use_the_gpus_memory_and_readback_the_hosts(gpu, monkeypatch):
    memories, make = [], buffers.GpuMemory.__init__
    monkeypatch.setattr(buffers.GpuMemory, "__init__", lambda self, *given: make(self, *given) or memories.append(self))
    with Worker(load_model(MODELS / "brushwork.onnx"), "gpu") as worker:
        worker.schedule(Tensor(np.ones((1, 3, 8, 8), "f4"), "gpu")).peek_output().readback_async().result()
        live = [memory for memory in memories if not buffers.is_released(memory.buffer)]
        assert len(live) >= 4  # The input, the weights, the arena and the output.
        assert {usage(gpu, memory.buffer) for memory in live} == {STATIC_DRAW}
        assert {usage(gpu, staging) for memory in live for staging in memory._staging} == {STREAM_READ}


def test_no_room_for_a_readback_is_an_error(gpu, monkeypatch):
    memory = buffers.GpuMemory(gpu, 4)
    monkeypatch.setattr(
        gpu.gl, "prepare_for_reading", lambda _: monkeypatch.setattr(type(gpu.context), "error", "GL_OUT_OF_MEMORY")
    )
    with pytest.raises(DeviceError, match="no room for 16 more bytes"):
        memory.reserve_reading()
