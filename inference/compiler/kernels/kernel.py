"""What every planner uses to describe a dispatch: accessors, fused expressions and sizes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.narrowing import fits_device
from framefit.inference.compiler.plan import Accessor, Dispatch, Expression, Live, NoKernel, Statement
from framefit.inference.compiler.views import View, device_type, glsl_type
from framefit.inference.graph.value import Elementwise, Value

# A kernel's coordinates, each with the axes of a view that it walks, outermost first. The one named `quad` counts
# in fours, and its axes must be a single run. If it has none, one element is copied to every lane.
Coordinates = Mapping[str, Sequence[int]]

VECTORS = {"float": "vec4", "int": "ivec4", "uint": "uvec4"}
_FUNCTIONS_THAT_LOOP, _LONGEST_FUNCTION_LOOP = ("op_remainder", "op_power"), 280
_IN_PLACE = ("elementwise", "gather")  # Each thread of these stores at its own point of the grid.
_EFFORT_OF_AN_ACCESS = 24  # Moving an element takes about as long as this many operations.


def extent_of(view: View, axes: Sequence[int]) -> int:
    return math.prod(view.shape[axis] for axis in axes)


def memory_order(view: View) -> list[int]:
    """The axes longer than 1, outermost first."""
    return sorted((axis for axis, n in enumerate(view.shape) if n != 1), key=lambda axis: -abs(view.strides[axis]))


def group_size(device: DeviceRecord, threads: int, work: float) -> int:
    """For `threads` that each do as much as `work` multiply-adds.

    A software renderer runs eight threads at a time, and starting a group costs it as much as 300 multiply-adds. So
    light work goes in large groups, and heavy work in small ones, which share out and slice more finely.
    """
    if device.family is KernelFamily.HARDWARE:
        return 128
    size = 8 if work > 1000 else 64
    while size < 256 and size * work < 8 * 10_000 and threads >= 32 * size:
        size *= 2
    return size


def literal(number: Array) -> str:
    """A number in all four lanes."""
    if number.dtype.kind != "f" and not fits_device(number):  # A huge double is a limit or a mask, and infinity serves.
        raise NoKernel(f"the constant {number} does not fit in 32 bits")
    with np.errstate(over="ignore"):
        narrow = number.astype(device_type(number.dtype))
    bits = f"{int(narrow.view(np.uint32)):#x}u"
    if narrow.dtype.kind != "f":
        return f"{VECTORS[glsl_type(number.dtype)]}({bits})"
    return f"vec4({float(narrow):.9e})" if np.isfinite(narrow) else f"vec4(uintBitsToFloat({bits}))"


class Kernel:
    """One dispatch in the making."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._device = builder.device
        self._accessors: list[Accessor] = []
        self._expressions: list[Expression] = []
        self._offsets: dict[str, int | Live] = {}
        self._in_inner_loop = False
        self._passed: dict[Value, str] = {}

    def read(self, name: str, view: View, coordinates: Coordinates) -> None:
        self._add(name, view, coordinates, writes=False)

    def write(self, name: str, view: View, coordinates: Coordinates) -> None:
        self._add(name, view, coordinates, writes=True)

    def finish(
        self, layer: Layer, place: View, coordinates: Coordinates, arrange: Callable[[View], View] = lambda view: view
    ) -> None:
        """Give the kernel `finish`, which is the layer's epilogue, and `store_result`."""
        self._expression("finish", layer.epilogue, layer.core, coordinates, arrange)
        self.write("result", arrange(place), coordinates)

    def prepare(self, layer: Layer, source: Value, coordinates: Coordinates) -> None:
        """Give the kernel `prepare`, which is the layer's prologue."""
        self._in_inner_loop = True
        self._expression("prepare", layer.prologue, source, coordinates)
        self._in_inner_loop = False

    def combine(self, name: str, values: Sequence[Value], operands: Sequence[Value]) -> None:
        """Give the kernel a function of an array of float quads, which are all the operands of some values."""
        self._passed = {operand: f"given[{index}]" for index, operand in enumerate(operands)}
        self._expression(name, values, None, {"row": ()})
        self._passed = {}

    def _expression(
        self,
        name: str,
        values: Sequence[Value],
        given: Value | None,
        coordinates: Coordinates,
        arrange: Callable[[View], View] = lambda view: view,
    ) -> None:
        """A function from `given` to the last of `values`, which loads any other operand at the coordinates."""
        names = {given: "given"} if given is not None else dict(self._passed)
        statements: list[Statement] = []

        def state(value: Value, function: str, *arguments: str) -> str:
            statements.append(Statement(_vector(value), f"v{len(statements)}", function, arguments))
            return statements[-1].name

        for value in values:
            for operand in value.inputs:
                if operand.uniform is not None:
                    names[operand] = literal(operand.uniform)
                elif operand not in names:
                    accessor = f"operand{len(self._accessors)}"
                    self.read(accessor, arrange(self._builder.view(operand).broadcast(values[-1].shape)), coordinates)
                    names[operand] = state(operand, f"load_{accessor}", *coordinates)
            assert value.primitive is not None
            function = value.primitive.label
            if function == "cast":
                function = _cast(value)
            elif function == "bitcast":
                function = _bitcast(value)
            elif function == "shift_left" and value.dtype.itemsize > 4:
                raise NoKernel("a 64-bit shift to the left may not fit in the GPU's 32 bits")
            else:
                function = f"op_exact_{function}" if value in self._builder.exact else f"op_{function}"
            arguments = [
                state(each, "hidden", names[each]) if _invites_a_shortcut(value, each, values) else names[each]
                for each in value.inputs
            ]
            names[value] = state(value, function, *arguments)
            if (value.dtype.kind in "iu" and value.dtype.itemsize < 4) or (
                value.dtype == np.float16 and function == "vec4"
            ):
                names[value] = state(value, f"to_{value.dtype}", names[value])
        result = values[-1] if values else given
        assert result is not None
        passed = f"vec4[{len(self._passed)}]" if self._passed else ""
        types = _vector(given) if given is not None else passed, _vector(result)
        self._expressions.append(Expression(name, *types, tuple(coordinates), tuple(statements), names[result]))

    def dispatch(
        self,
        template: str,
        *,
        groups: int,
        threads: int,
        sizes: Mapping[str, int | Live],
        operations: int = 0,
        loop_iterations: int = 0,
        shared_bytes: int = 0,
        extensions: tuple[str, ...] = (),
        walk: Sequence[tuple[str, int, int]] = (),
        **options: Any,
    ) -> None:
        limit = self._device.loop_iterations
        loops = sum(each.function in _FUNCTIONS_THAT_LOOP for e in self._expressions for each in e.statements)
        loop_iterations += loops * _LONGEST_FUNCTION_LOOP
        if limit is not None and loop_iterations >= limit:
            raise NoKernel(f"it would loop {loop_iterations:,} times, and this driver stops at {limit:,}")
        if shared_bytes > self._device.shared_memory_bytes:
            raise NoKernel(f"it needs {shared_bytes:,} bytes of shared memory")
        moved = sum(min(math.prod(each.view.shape), each.view.storage.elements) for each in self._accessors)
        effort = operations + _EFFORT_OF_AN_ACCESS * moved
        self._builder.dispatches.append(
            Dispatch(
                template,
                groups,
                threads,
                self._accessors,
                self._expressions,
                {**sizes, **self._offsets},
                options,
                effort,
                loop_iterations,
                shared_bytes,
                extensions,
                walk=walk,
            )
        )

    def dispatch_grid(
        self,
        template: str,
        grid: Mapping[str, int],
        sizes: Mapping[str, int | Live] | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        """A thread for each point of a grid, innermost coordinate last. The outermost extent is a uniform."""
        count = math.prod(grid.values())
        threads = threads or group_size(self._device, count, 100 + 30 * options.get("loop_iterations", 0))
        walked = [(name, extent) for name, extent in grid.items() if extent > 1]
        self.dispatch(
            template,
            groups=-(-count // threads),
            threads=threads,
            sizes={"THREAD_COUNT": Live(count), **(sizes or {})},
            walk=[(name, extent, 4 if name == "quad" else 1) for name, extent in walked]
            if template in _IN_PLACE
            else (),
            grid=walked[::-1],
            unwalked=[name for name, extent in grid.items() if extent == 1],
            **options,
        )

    def _add(self, name: str, view: View, coordinates: Coordinates, writes: bool) -> None:
        device, storage = self._device, view.storage
        if storage.bytes > device.storage_block_bytes:
            raise NoKernel(f"a tensor of {storage.bytes:,} bytes is over the device's {device.storage_block_bytes:,}")
        lane_axes = coordinates.get("quad", ())
        extent = extent_of(view, lane_axes)
        (_, lane_stride), *more = view.runs(lane_axes) or [(1, 0)]
        assert not more, "The lanes of a quad must be evenly spaced."
        owns_spare_lanes = extent % 4 == 0 or list(lane_axes) == [view.padded_axis]
        whole = bool(lane_axes) and view.holds_quads(lane_axes) and (owns_spare_lanes or not writes)
        width = 4 if whole and (lane_stride == 1 or writes) else 1

        terms = [f"{name}_offset"] if view.offset else []
        if view.offset:  # As a uniform, it lets the steps of a recurrence share their kernels.
            self._offsets[terms[0]] = view.offset // width if self._in_inner_loop else Live(view.offset // width)
        for coordinate, axes in coordinates.items():
            if coordinate != "quad":
                terms += _terms(coordinate, view.runs(axes), width)
            elif extent > 4 and lane_stride:
                terms.append(f"quad * {4 * lane_stride // width}")
        as_texture = not writes and _prefers_views(device) and storage.elements // width <= device.texture_buffer_texels
        first = device.first_texture_unit if as_texture else device.first_storage_binding
        self._accessors.append(
            Accessor(
                name=name,
                view=view,
                writes=writes,
                through_texture=as_texture,
                binding=first + sum(each.through_texture == as_texture for each in self._accessors),
                scalar=glsl_type(storage.dtype),
                width=width,
                coordinates=tuple(coordinates),
                address=" + ".join(terms) or "0",
                lanes=min(4, extent) if lane_stride else 1,
                lane_stride=lane_stride,
                last_lane=f"{extent - 1} - 4 * quad" if extent > 4 and extent % 4 and width == 1 else None,
                axes=coordinates,
            )
        )


def _prefers_views(device: DeviceRecord) -> bool:
    """On a software renderer a texture view reads several times faster than a storage block.

    But virgl, the driver of virtual machines, mixes views up with no error. All views of one buffer show the same
    range, and binding a view can replace the one on another unit.
    """
    return device.family is KernelFamily.SOFTWARE and not device.renderer.lower().startswith("virgl")


def _terms(coordinate: str, runs: list[tuple[int, int]], width: int) -> list[str]:
    """One coordinate's part of an address. Unsigned division by a constant is the cheaper kind."""
    terms = []
    for index, (extent, stride) in enumerate(runs):
        inner = math.prod(extent for extent, _ in runs[index + 1 :])
        digit = f"uint({coordinate})" + (f" / {inner}u" if inner > 1 else "") + (f" % {extent}u" if index else "")
        if stride:
            terms.append(f"{coordinate if len(runs) == 1 else f'int({digit})'} * {stride // width}")
    return terms


def _invites_a_shortcut(value: Value, operand: Value, expression: Sequence[Value]) -> bool:
    """Compilers take `x * 0` for 0, and `a < b ? a : b` for a minimum, which is wrong at infinity and NaN."""
    if operand.dtype.kind != "f":
        return False
    if value.primitive == Elementwise("where"):
        compared = [x for each in expression if each.primitive == Elementwise("less") for x in each.inputs]
        return operand in compared and all(x in compared or x.uniform is not None for x in value.inputs[1:])
    scales = value.primitive in (Elementwise("multiply"), Elementwise("divide"))
    return scales and operand.uniform is not None and not 0 < abs(operand.uniform) < math.inf


def _cast(value: Value) -> str:
    if value.dtype == bool:
        return "to_bool"
    truncates = value.inputs[0].dtype.kind == "f" and value.dtype.kind != "f"
    return f"float_to_{glsl_type(value.dtype)}" if truncates else _vector(value)


def _bitcast(value: Value) -> str:
    kinds, size = value.inputs[0].dtype.kind + value.dtype.kind, value.dtype.itemsize
    if size > 4:  # A fallback would not help: its operand and its result pass through the GPU.
        raise ModelError(f"{value.origin} needs all 64 bits, and the GPU holds 32. Use the CPU backend.")
    if size < 4 and "f" in kinds:
        raise NoKernel("the GPU does not hold the bits of a half float")
    floats = {"fi": "floatBitsToInt", "fu": "floatBitsToUint", "if": "intBitsToFloat", "uf": "uintBitsToFloat"}
    return floats.get(kinds, _vector(value))


def _vector(value: Value) -> str:
    return VECTORS[glsl_type(value.dtype)]
