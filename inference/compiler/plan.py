"""A plan: a flat list of dispatches and the memory that they use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from framefit import shaders
from framefit.inference.compiler.device_record import Barrier, DeviceRecord
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import Role, Storage, View


class NoKernel(Exception):
    """A layer cannot run on this device. The message says why."""

    layer: Layer | None = None


@dataclass(frozen=True)
class Live:
    """A size that a kernel reads from a uniform, so that one program serves every value. Others are constants."""

    value: int


@dataclass(frozen=True)
class Accessor:
    """How a kernel reaches one view. `include/kernel.glsl` turns it into `load_<name>` or `store_<name>`.

    These take the kernel's own coordinates and always move four lanes, whatever the layout and the device.
    """

    name: str
    view: View
    writes: bool
    through_texture: bool
    binding: int
    scalar: str  # float, int or uint
    width: int  # Elements in each item of the bound array: 4 where the lanes are one aligned vector, else 1.
    coordinates: tuple[str, ...]
    address: str  # Of the first lane, in items.
    # Where `width` is 1: how many lanes are real, their distance, and the index of the last one in a ragged quad.
    lanes: int = 1
    lane_stride: int = 0
    last_lane: str | None = None
    # Where a kernel first copies it to shared memory: the name of the index there, and how many quads it has.
    staged: tuple[str, int] | None = None
    axes: Mapping[str, Sequence[int]] = field(default_factory=dict, compare=False)  # Those that each coordinate walks.


@dataclass(frozen=True)
class Statement:
    type: str
    name: str
    function: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Expression:
    """Elementwise primitives as a GLSL function of a value and the kernel's coordinates."""

    name: str
    given_type: str
    result_type: str
    coordinates: tuple[str, ...]
    statements: tuple[Statement, ...]
    result: str


@dataclass(frozen=True)
class Inlined:
    """A layer that a kernel computes as it loads. `include/inlined.glsl` turns it into `load_<name>`."""

    name: str
    kind: str
    options: Mapping[str, Any]
    statements: tuple[Statement, ...] = ()


@dataclass(eq=False)
class Dispatch:
    """One kernel over `groups` independent work groups. Any range of them can run alone."""

    template: str
    groups: int
    threads: int
    accessors: list[Accessor]
    expressions: list[Expression | Inlined]
    sizes: dict[str, int | Live]
    options: dict[str, Any]
    effort: float  # Roughly the operations in all, counting memory traffic. The first guess at its time.
    loop_iterations: int = 0
    shared_bytes: int = 0
    extensions: tuple[str, ...] = ()
    barrier: Barrier = Barrier.NONE  # Issued before it.
    problem: Problem | None = None  # The convolution that this finishes, for the tuner.
    # The digits of a thread's number, outermost first: the coordinate that each counts, its extent and its step.
    walk: Sequence[tuple[str, int, int]] = ()
    table: dict[str, int] = field(default_factory=dict)  # The sizes in the uniform array `SIZES`, which one call sets.

    @property
    def uniforms(self) -> dict[str, int]:
        return {name: size.value for name, size in self.sizes.items() if isinstance(size, Live)}

    @property
    def every_uniform(self) -> dict[str, int]:
        return self.uniforms | {f"SIZES[{index}]": size for index, size in enumerate(self.table.values())}

    @cached_property
    def source(self) -> str:
        return shaders.render(
            f"compute/{self.template}",
            threads=self.threads,
            accessors=self.accessors,
            expressions=self.expressions,
            functions={statement.function for each in self.expressions for statement in each.statements},
            extensions=self.extensions,
            uniforms=list(self.uniforms),
            table=list(self.table),
            constants={name: size for name, size in self.sizes.items() if not isinstance(size, Live)},
            **self.options,
        )


@dataclass(eq=False)
class PlannedLayer:
    layer: Layer
    dispatches: list[Dispatch]
    place: View | None = None  # Where its output is, if it has limits.


@dataclass(eq=False)
class Plan:
    device: DeviceRecord
    inputs: list[Storage]
    outputs: list[Storage]
    layers: list[PlannedLayer] = field(default_factory=list)
    arena_bytes: int = 0
    final_barrier: Barrier = Barrier.NONE

    @property
    def dispatches(self) -> list[Dispatch]:
        return [dispatch for layer in self.layers for dispatch in layer.dispatches]

    @property
    def storages(self) -> list[Storage]:
        used = (accessor.view.storage for dispatch in self.dispatches for accessor in dispatch.accessors)
        return list(dict.fromkeys((*self.inputs, *used, *self.outputs)))

    def bytes_for(self, role: Role) -> int:
        return self.arena_bytes if role is Role.SCRATCH else sum(s.bytes for s in self.storages if s.role is role)

    def __str__(self) -> str:
        names = {storage: f"{storage.role.value}{index}" for index, storage in enumerate(self.storages)}
        lines = []
        for planned in self.layers:
            lines.append(f"{planned.layer.label} -> {planned.layer.output}")
            for dispatch in planned.dispatches:
                if dispatch.barrier:
                    lines.append(f"  barrier {dispatch.barrier.name}")
                lines.append(f"  {dispatch.template}: {dispatch.groups} groups of {dispatch.threads}")
                for accessor in dispatch.accessors:
                    view = accessor.view
                    verb = "store" if accessor.writes else "fetch" if accessor.through_texture else "load"
                    place = f" at byte {view.storage.offset}" if view.storage.role is Role.SCRATCH else ""
                    place += " in halves" * view.storage.halves
                    lines.append(
                        f"    {verb:5} {names[view.storage]}{place}: {list(view.shape)} by {list(view.strides)}"
                    )
        return "\n".join([*lines, "barrier for every use"])
