"""The device record: all that the planner knows about the GPU. Tests replace it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, IntFlag
from functools import cache

# What GL 4.3 promises, and so all that a kernel may count on.
MAX_BINDINGS = 8
MAX_GROUPS = 65_535
MAX_THREADS = 1024
ALIGNMENT = 256

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")
_LARGE_REGISTER_FILES = re.compile(r"NVIDIA|GeForce|Quadro|Radeon(\(TM\))? RX \d{4}", re.IGNORECASE)
_HALF_EXTENSIONS = ("GL_AMD_gpu_shader_half_float", "GL_NV_gpu_shader5")


class Barrier(IntFlag):
    """The bits of glMemoryBarrier. Each makes earlier shader writes visible to one kind of access."""

    NONE = 0
    VERTEX = 0x0001
    INDEX = 0x0002
    UNIFORM = 0x0004
    TEXTURE_FETCH = 0x0008
    IMAGE = 0x0020
    COMMAND = 0x0040
    PIXEL_BUFFER = 0x0080
    BUFFER_UPDATE = 0x0200
    FEEDBACK = 0x0800
    STORAGE = 0x2000
    # What a tensor's buffer may meet next: a draw, a shader of either kind, a copy or a readback.
    ANY_USE = (
        VERTEX | INDEX | UNIFORM | TEXTURE_FETCH | IMAGE | COMMAND | PIXEL_BUFFER | BUFFER_UPDATE | FEEDBACK | STORAGE
    )


class KernelFamily(Enum):
    """Register tiles for software, shared-memory tiles for hardware."""

    SOFTWARE = "software"
    HARDWARE = "hardware"


@dataclass(frozen=True)
class DeviceRecord:
    """A GL device. The defaults are the least that GL 4.3 allows."""

    family: KernelFamily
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
    def broadcasts_shared_memory(self) -> bool:
        """Whether shared memory at a constant index, outside any loop or branch, is as cheap to read as a register.

        llvmpipe 22.3 makes that one operand of an instruction. Version 26 checks its bounds, and is three times slower.
        """
        version = re.search(r"Mesa (\d+)\.(\d+)", self.driver)
        is_llvmpipe = self.family is KernelFamily.SOFTWARE and self.renderer.startswith("llvmpipe")
        return is_llvmpipe and version is not None and (22, 3) <= (int(version[1]), int(version[2])) < (24, 0)

    @property
    def has_many_registers(self) -> bool:
        """Whether it is known to stay busy with 200 registers in a thread. An integrated GPU needs 128 or fewer."""
        return _LARGE_REGISTER_FILES.search(self.renderer) is not None

    @property
    def gains_from_halves(self) -> bool:
        """Converting halves costs a software renderer more time than their size saves it."""
        return not (self.is_software and self.family is KernelFamily.SOFTWARE)

    @property
    def half_arithmetic(self) -> str | None:
        """The extension that gives shaders `f16vec4`, if there is one."""
        return next((name for name in _HALF_EXTENSIONS if name in self.extensions), None)

    def without_half_arithmetic(self) -> "DeviceRecord":
        return replace(self, extensions=self.extensions.difference(_HALF_EXTENSIONS))

    # Hosts count their bindings from 0, so ours are the last. moderngl keeps the unit before ours for its own use.
    @property
    def first_storage_binding(self) -> int:
        return self.storage_bindings - MAX_BINDINGS

    @property
    def first_texture_unit(self) -> int:
        return min(self.texture_units, 48) - MAX_BINDINGS


@cache
def is_software(renderer: str) -> bool:
    return any(name in renderer.lower() for name in _SOFTWARE_RENDERERS)
