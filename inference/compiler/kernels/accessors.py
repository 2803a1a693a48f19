"""How a kernel reaches a view: its binding, and its addresses as GLSL."""

import math
from collections.abc import Callable, Mapping, Sequence

from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.plan import Accessor, NoKernel
from framefit.inference.compiler.views import View, glsl_type


def accessor_of(
    device: DeviceRecord,
    name: str,
    view: View,
    coordinates: Mapping[str, Sequence[int]],
    writes: bool,
    earlier: Sequence[Accessor],
    size: Callable[[str, int], str],
) -> Accessor:
    """`size` takes the name and the value of a stride or an offset, and gives the GLSL that stands for it."""
    storage = view.storage
    if storage.bytes > device.storage_block_bytes:
        raise NoKernel(f"a tensor of {storage.bytes:,} bytes is over the device's {device.storage_block_bytes:,}")
    lane_axes = coordinates.get("quad", ())
    extent = math.prod(view.shape[axis] for axis in lane_axes)
    (_, lane_stride), *more = view.runs(lane_axes) or [(1, 0)]
    assert not more, "The lanes of a quad must be evenly spaced."
    owns_spare_lanes = extent % 4 == 0 or list(lane_axes) == [view.padded_axis]
    whole = bool(lane_axes) and view.holds_quads(lane_axes) and (owns_spare_lanes or not writes)
    width = 4 if whole and (lane_stride == 1 or writes) else 1

    terms = [size(f"{name}_offset", view.offset // width)] if view.offset else []
    for coordinate, axes in coordinates.items():
        if coordinate != "quad":
            for index, (digit, stride) in enumerate(_digits(coordinate, view.runs(axes))):
                terms.append(f"{digit} * {size(f'{name}_{coordinate}_stride{index}', stride // width)}")
        elif extent > 4 and lane_stride:
            terms.append(f"quad * {4 * lane_stride // width}")
    as_texture = not writes and _prefers_views(device) and storage.elements // width <= device.texture_buffer_texels
    first = device.first_texture_unit if as_texture else device.first_storage_binding
    return Accessor(
        name=name,
        view=view,
        writes=writes,
        through_texture=as_texture,
        binding=first + sum(each.through_texture == as_texture for each in earlier),
        scalar=glsl_type(storage.dtype),
        width=width,
        coordinates=tuple(coordinates),
        address=" + ".join(terms) or "0",
        lanes=min(4, extent) if lane_stride else 1,
        lane_stride=lane_stride,
        last_lane=f"{extent - 1} - 4 * quad" if extent > 4 and extent % 4 and width == 1 else None,
        axes=coordinates,
    )


def _prefers_views(device: DeviceRecord) -> bool:
    """On a software renderer a texture view reads several times faster than a storage block.

    But virgl, the driver of virtual machines, mixes views up with no error. All views of one buffer show the same
    range, and binding a view can replace the one on another unit.
    """
    return device.family is KernelFamily.SOFTWARE and not device.renderer.lower().startswith("virgl")


def _digits(coordinate: str, runs: list[tuple[int, int]]) -> list[tuple[str, int]]:
    """A coordinate's digits, each with its stride. Unsigned division by a constant is the cheaper kind."""
    digits = []
    for index, (extent, stride) in enumerate(runs):
        inner = math.prod(extent for extent, _ in runs[index + 1 :])
        digit = f"uint({coordinate})" + (f" / {inner}u" if inner > 1 else "") + (f" % {extent}u" if index else "")
        if stride:
            digits.append((coordinate if len(runs) == 1 else f"int({digit})", stride))
    return digits
