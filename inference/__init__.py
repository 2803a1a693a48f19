"""Run ONNX models as GLSL compute shaders: in framefit's frame loop, in your own, or with no window.

`load_model` reads a `Model`, a `Worker` runs it, and each output is a `Tensor`. A `FunctionalGraph` builds a new model.
"""

from framefit.inference import functional
from framefit.inference.base.errors import (
    DeviceError,
    FramefitError,
    FramefitWarning,
    InputError,
    ModelError,
    StateError,
)
from framefit.inference.base.texture_transform import TextureTransform
from framefit.inference.command_buffer import CommandBuffer
from framefit.inference.devices.device import Backend
from framefit.inference.devices.opengl.finding import leave_headless_context
from framefit.inference.functional.custom import register_kernel, register_operator
from framefit.inference.functional.graph import FunctionalGraph
from framefit.inference.functional.tensors import FunctionalTensor
from framefit.inference.model.loading import load_model
from framefit.inference.model.model import LayerInfo, Metadata, Model, TensorInfo
from framefit.inference.model.quantizing import quantize_weights
from framefit.inference.model.saving import save_model
from framefit.inference.runtime.run import Run
from framefit.inference.tensors.conversion import render_to_screen, tensor_to_texture, texture_to_tensor
from framefit.inference.tensors.readback import Readback, poll_readbacks
from framefit.inference.tensors.surfaces import surface_to_tensor, tensor_to_surface
from framefit.inference.tensors.tensor import Tensor
from framefit.inference.worker import Worker

__all__ = [
    "Backend",
    "CommandBuffer",
    "DeviceError",
    "FramefitError",
    "FramefitWarning",
    "FunctionalGraph",
    "FunctionalTensor",
    "InputError",
    "LayerInfo",
    "Metadata",
    "Model",
    "ModelError",
    "Readback",
    "Run",
    "StateError",
    "Tensor",
    "TensorInfo",
    "TextureTransform",
    "Worker",
    "functional",
    "leave_headless_context",
    "load_model",
    "poll_readbacks",
    "quantize_weights",
    "register_kernel",
    "register_operator",
    "render_to_screen",
    "save_model",
    "surface_to_tensor",
    "tensor_to_surface",
    "tensor_to_texture",
    "texture_to_tensor",
]
