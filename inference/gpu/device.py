"""The device record: all that the planner knows about the GPU. Tests replace it."""

from dataclasses import dataclass
from enum import Enum

import moderngl

from framefit.inference.gpu import gl

# What GL 4.3 promises, and so all that a kernel may count on.
MAX_BINDINGS = 8
MAX_GROUPS = 65_535
ALIGNMENT = 256

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")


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
    # Mesa's software renderer silently leaves every loop after this many iterations, counted over a whole shader.
    loop_iterations: int | None = None

    @property
    def has_compute(self) -> bool:
        return self.version >= 430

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
    renderer = str(context.info["GL_RENDERER"])
    software = is_software(renderer)

    def compute_limit(name: int) -> int:
        return calls.limit(name) if context.version_code >= 430 else 0

    return Device(
        kind=DeviceKind.SOFTWARE if software else DeviceKind.HARDWARE,
        renderer=renderer,
        version=context.version_code,
        extensions=frozenset(context.extensions),
        # Kernels index with signed 32-bit integers.
        storage_block_bytes=min(compute_limit(gl.MAX_SHADER_STORAGE_BLOCK_SIZE), 2**31 - 1),
        storage_bindings=compute_limit(gl.MAX_SHADER_STORAGE_BUFFER_BINDINGS),
        texture_units=calls.limit(gl.MAX_COMBINED_TEXTURE_IMAGE_UNITS),
        texture_buffer_texels=calls.limit(gl.MAX_TEXTURE_BUFFER_SIZE),
        shared_memory_bytes=compute_limit(gl.MAX_COMPUTE_SHARED_MEMORY_SIZE),
        loop_iterations=65_535 if software else None,
    )
