"""What a frame loop needs of this library beyond its public names. The engine imports nothing else of it.

These names may change in any release.
"""

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import check_choice, printable
from framefit.inference.base.steps import Steps
from framefit.inference.base.text import describe_bytes
from framefit.inference.base.texture_transform import Layout, Placement
from framefit.inference.compiler.views import Role
from framefit.inference.devices.opengl.context import Gpu, find_gpu, headless_gpu, is_released, wrap_current_context
from framefit.inference.devices.opengl.converter import check_texture
from framefit.inference.devices.opengl.headless import driver_advice
from framefit.inference.devices.opengl.memory import DeviceMemory, Download
from framefit.inference.devices.opengl.timers import intervals
from framefit.inference.model.loading import ModelSource
from framefit.inference.model.model import index_of
from framefit.inference.runtime.job import Blocking, Job
from framefit.inference.runtime.meters import Report
from framefit.inference.runtime.queue_meter import make_meter
from framefit.inference.runtime.run import check_limits
from framefit.inference.tensors.inputs import fits
from framefit.inference.tensors.tensor import checked_shape

__all__ = [
    "Array",
    "Blocking",
    "DeviceMemory",
    "Download",
    "Gpu",
    "Job",
    "Layout",
    "ModelSource",
    "Placement",
    "Report",
    "Role",
    "Shape",
    "Steps",
    "check_choice",
    "check_limits",
    "check_texture",
    "checked_shape",
    "describe_bytes",
    "driver_advice",
    "find_gpu",
    "fits",
    "headless_gpu",
    "index_of",
    "intervals",
    "is_released",
    "make_meter",
    "printable",
    "wrap_current_context",
]
