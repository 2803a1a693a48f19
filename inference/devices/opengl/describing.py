"""Filling in the device record."""

import moderngl

from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily, is_software
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.tuning_file import read_tuning


def describe_device(context: moderngl.Context, calls: gl.GL) -> DeviceRecord:
    """What the driver declares. The renderer's name picks only the kernels to try first."""
    renderer, driver = str(context.info["GL_RENDERER"]), str(context.info["GL_VERSION"])

    def compute_limit(name: int) -> int:
        return calls.limit(name) if context.version_code >= 430 else 0

    return DeviceRecord(
        family=KernelFamily.SOFTWARE if is_software(renderer) else KernelFamily.HARDWARE,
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
