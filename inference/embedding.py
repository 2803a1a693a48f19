"""What a frame loop needs of this library beyond its public names. The engine imports nothing else of it.

These names may change in any release.
"""

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import check_choice, checked_flag, printable
from framefit.inference.base.files import replace_file
from framefit.inference.base.observing import CALLS, Activity, name_of
from framefit.inference.base.steps import Steps, complete, idle_until, portion, taking_turn
from framefit.inference.base.text import describe_bytes
from framefit.inference.base.texture_transform import STRETCHED, Layout, Picture, Placement
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.views import Role
from framefit.inference.devices.commands import Command, Cost, Dependency, Reservation, Work, transfer_cost, whole
from framefit.inference.devices.cpu.device import arriving_memory
from framefit.inference.devices.cpu.memory import finished
from framefit.inference.devices.cpu.providers import Providers, checked_providers, default_runtime
from framefit.inference.devices.device import Device, Memory, Program, Reading, Started
from framefit.inference.devices.opengl.compile_ahead import Asked, CompileAhead
from framefit.inference.devices.opengl.context import Gpu, check_alive, is_released
from framefit.inference.devices.opengl.converter import ROWS_IN_A_BAND, Converter, check_texture
from framefit.inference.devices.opengl.finding import find_gpu, headless_gpu, wrap_current_context
from framefit.inference.devices.opengl.headless import driver_advice
from framefit.inference.devices.opengl.helpers import can_start_python
from framefit.inference.devices.opengl.memory import GpuMemory, on_gpu
from framefit.inference.devices.opengl.rehearsal import Rehearsal, RowLayout
from framefit.inference.devices.opengl.snapshot import Snapshot
from framefit.inference.devices.opengl.user_cache import cache_folder
from framefit.inference.devices.opengl.warming import convert_stand_in
from framefit.inference.devices.opengl.weights import Weights
from framefit.inference.devices.timing import intervals
from framefit.inference.graph.value import Value
from framefit.inference.model.loading import ModelSource, loading_steps
from framefit.inference.model.model import index_of
from framefit.inference.runtime.job import Blocking, Job
from framefit.inference.runtime.meters import WORKERS, Meter, Report
from framefit.inference.runtime.queue_meter import make_meter
from framefit.inference.runtime.resizable import Resizable, SizedLaunch
from framefit.inference.runtime.run import check_limits
from framefit.inference.runtime.runner import Runner, open_runner
from framefit.inference.tensors.inputs import fits, input_memory
from framefit.inference.tensors.readback import pause_for
from framefit.inference.tensors.tensor import SharedTensor, buffer_of, checked_shape, fill, memory_of
