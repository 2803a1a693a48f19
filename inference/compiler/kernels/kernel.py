"""What every planner uses to describe a dispatch: accessors, fused expressions and sizes."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.fusion import LOOPING, Layer
from framefit.inference.compiler.kernels.accessors import accessor_of
from framefit.inference.compiler.kernels.statements import function_of, invites_a_shortcut
from framefit.inference.compiler.narrowing import fits_device
from framefit.inference.compiler.plan import Accessor, Dispatch, Expression, Inlined, Live, NoKernel, Statement
from framefit.inference.compiler.views import View, device_type, glsl_type, quads
from framefit.inference.graph.value import Value

# A kernel's coordinates, each with the axes of a view that it walks, outermost first. The one named `quad` counts
# in fours, and its axes must be a single run. If it has none, one element is copied to every lane.
Coordinates = Mapping[str, Sequence[int]]

VECTORS = {"float": "vec4", "int": "ivec4", "uint": "uvec4"}
_FUNCTIONS_THAT_LOOP, _LONGEST_FUNCTION_LOOP = [f"op_{each.function}" for each in LOOPING], 280
_IN_PLACE = ("elementwise", "gather")  # Each thread of these stores at its own point of the grid.
_FEWEST_STAGED = 3  # Copying to shared memory costs each thread as much as two loads.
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
    """One dispatch in the making.

    A general one has its strides and offsets in a table of uniforms, so that layers of other sizes share its program.
    """

    def __init__(self, builder: Builder, general: bool = False) -> None:
        self._builder = builder
        self._device = builder.device
        self._accessors: list[Accessor] = []
        self._expressions: list[Expression | Inlined] = []
        self._general = general
        self._table: dict[str, int] = {}
        self._loaders: dict[Value, str] = {}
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
        self.express("finish", layer.epilogue, layer.core, coordinates, arrange)
        self.write("result", arrange(place), coordinates)

    def prepare(self, layer: Layer, source: Value, coordinates: Coordinates) -> None:
        """Give the kernel `prepare`, which is the layer's prologue."""
        self._in_inner_loop = True
        self.express("prepare", layer.prologue, source, coordinates)
        self._in_inner_loop = False

    def combine(self, name: str, values: Sequence[Value], operands: Sequence[Value]) -> None:
        """Give the kernel a function of an array of float quads, which are all the operands of some values."""
        self._passed = {operand: f"given[{index}]" for index, operand in enumerate(operands)}
        self.express(name, values, None, {"row": ()})
        self._passed = {}

    @contextmanager
    def staging(self, wanted: bool, own_quads: int | None = None) -> Iterator[None]:
        """What is read meanwhile, and is the same for every pixel, goes through shared memory.

        All of it does, or with `own_quads` only that many quads, which the kernel then counts in `own_quad`.
        """
        first = len(self._accessors)
        yield
        for index, each in enumerate(self._accessors[first:] if wanted else (), first):
            others = [axis for name, axes in each.axes.items() if name not in ("batch", "quad") for axis in axes]
            count = own_quads or quads(extent_of(each.view, each.axes["quad"]))
            varies = any(stride for _, stride in each.view.runs(others))
            if not (each.writes or varies) and each.scalar == "float" and each.lane_stride and count >= _FEWEST_STAGED:
                self._accessors[index] = replace(each, staged=("own_quad" if own_quads else "quad", count))

    def inline(self, function: Inlined) -> None:
        self._expressions.append(function)

    def provide(self, value: Value, name: str) -> None:
        """Later expressions get this operand from `load_<name>`, which computes it."""
        self._loaders[value] = name

    def express(
        self,
        name: str,
        values: Sequence[Value],
        given: Value | None,
        coordinates: Coordinates,
        arrange: Callable[[View], View] = lambda view: view,
        tables_numbers: bool = False,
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
                    names[operand] = self._tabled(operand.uniform) if tables_numbers else literal(operand.uniform)
                elif operand not in names:
                    accessor = self._loaders.get(operand, f"operand{len(self._accessors)}")
                    if operand not in self._loaders:
                        view = self._builder.view(operand).broadcast(values[-1].shape)
                        self.read(accessor, arrange(view), coordinates)
                    names[operand] = state(operand, f"load_{accessor}", *coordinates)
            function = function_of(value, _vector(value), value in self._builder.exact)
            arguments = [
                state(each, "hidden", names[each]) if invites_a_shortcut(value, each, values) else names[each]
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

    def _tabled(self, number: Array) -> str:
        if number.dtype != np.float32:
            return literal(number)
        self._table[name := f"number{len(self._table)}"] = int(number.view(np.int32))
        return f"vec4(intBitsToFloat({name}))"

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
        tabled: Container[str] = (),
        **options: Any,
    ) -> None:
        """`tabled` names the sizes that a general kernel has in its table."""
        table = {name: n for name, n in sizes.items() if self._general and name in tabled and isinstance(n, int)}
        limit = self._device.loop_iterations
        loops = sum(each.function in _FUNCTIONS_THAT_LOOP for e in self._expressions for each in e.statements)
        loop_iterations += loops * _LONGEST_FUNCTION_LOOP
        if limit is not None and loop_iterations >= limit:
            raise NoKernel(f"it would loop {loop_iterations:,} times, and this driver stops at {limit:,}")
        shared_bytes += sum(16 * each.staged[1] for each in self._accessors if each.staged)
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
                {name: size for name, size in sizes.items() if name not in table} | self._offsets,
                options,
                effort,
                loop_iterations,
                shared_bytes,
                extensions,
                walk=walk,
                table=table | self._table,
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
        def size(label: str, number: int) -> str:
            if self._general:
                self._table[label] = number
                return label
            if not label.endswith("_offset"):
                return str(number)
            # As a uniform, an offset lets the steps of a recurrence share their kernels.
            self._offsets[label] = number if self._in_inner_loop else Live(number)
            return label

        self._accessors.append(accessor_of(self._device, name, view, coordinates, writes, self._accessors, size))


def _vector(value: Value) -> str:
    return VECTORS[glsl_type(value.dtype)]
