"""The device record: all that the planner knows about the GPU. Tests replace it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

import moderngl

from framefit.inference.gpu import gl
from framefit.inference.gpu.tuning_file import read_tuning

# What GL 4.3 promises, and so all that a kernel may count on.
MAX_BINDINGS = 8
MAX_GROUPS = 65_535
MAX_THREADS = 1024
ALIGNMENT = 256

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")
_HALF_EXTENSIONS = ("GL_AMD_gpu_shader_half_float", "GL_NV_gpu_shader5")


class DeviceKind(Enum):
    """Chooses the kernel family: register tiles for software, shared-memory tiles for hardware."""

    SOFTWARE = "software"
    HARDWARE = "hardware"


@dataclass(frozen=True)
class Device:
    """A GL device. The defaults are the least that GL 4.3 allows."""

    kind: DeviceKind
    renderer: str = "GL 4.3 minimum"
    version: int = 430
    extensions: frozenset[str] = frozenset()
    storage_block_bytes: int = 16 << 20
    storage_bindings: int = 8
    texture_units: int = 96
    texture_buffer_texels: int = 65_536
    shared_memory_bytes: int = 32 << 10
    # Older software renderers silently leave every loop after this many iterations, counted over a whole shader.
    loop_iterations: int | None = None
    driver: str = ""
    # The recipes that `framefit bench --tune` found best here, by problem.
    tuned: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def has_compute(self) -> bool:
        return self.version >= 430

    @property
    def is_software(self) -> bool:
        """Whether its name says that it runs on the CPU. That suggests sizes to ask for, and nothing about timing."""
        return is_software(self.renderer)

    @property
    def half_arithmetic(self) -> str | None:
        """The extension that gives shaders `f16vec4`, if there is one."""
        return next((name for name in _HALF_EXTENSIONS if name in self.extensions), None)

    def without_half_arithmetic(self) -> "Device":
        return replace(self, extensions=self.extensions.difference(_HALF_EXTENSIONS))

    # Hosts count their bindings from 0, so ours are the last. moderngl keeps the unit before ours for its own use.
    @property
    def first_storage_binding(self) -> int:
        return self.storage_bindings - MAX_BINDINGS

    @property
    def first_texture_unit(self) -> int:
        return min(self.texture_units, 48) - MAX_BINDINGS


def is_software(renderer: str) -> bool:
    return any(name in renderer.lower() for name in _SOFTWARE_RENDERERS)


def describe_device(context: moderngl.Context, calls: gl.GL) -> Device:
    """What the driver declares. The renderer's name picks only the kernels to try first."""
    renderer, driver = str(context.info["GL_RENDERER"]), str(context.info["GL_VERSION"])

    def compute_limit(name: int) -> int:
        return calls.limit(name) if context.version_code >= 430 else 0

    return Device(
        kind=DeviceKind.SOFTWARE if is_software(renderer) else DeviceKind.HARDWARE,
        renderer=renderer,
        version=context.version_code,
        extensions=frozenset(context.extensions),
        # Kernels index with signed 32-bit integers.
        storage_block_bytes=min(compute_limit(gl.MAX_SHADER_STORAGE_BLOCK_SIZE), 2**31 - 1),
        storage_bindings=compute_limit(gl.MAX_SHADER_STORAGE_BUFFER_BINDINGS),
        texture_units=calls.limit(gl.MAX_COMBINED_TEXTURE_IMAGE_UNITS),
        texture_buffer_texels=calls.limit(gl.MAX_TEXTURE_BUFFER_SIZE),
        shared_memory_bytes=compute_limit(gl.MAX_COMPUTE_SHARED_MEMORY_SIZE),
        driver=driver,
        tuned=read_tuning(renderer, driver),
    )
