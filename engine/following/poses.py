"""Where every mesh was when a camera drew its picture."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from framefit.engine.following.boxes import Floats
from framefit.engine.rendering.components import Camera
from framefit.engine.rendering.instances import instance_matrix
from framefit.engine.rendering.witness import DrawnMesh
from framefit.inference.embedding import Gpu, GpuMemory, Reading

_SAME_SURFACE = 0.02  # Two depths are one surface's if they differ by less than this share of their distance.


class Placed(NamedTuple):
    drawn: DrawnMesh
    rows: GpuMemory | None  # It is a copy of the instances, since their tensor goes on changing.


class Pose:
    def __init__(self, gpu: Gpu, camera: Camera, meshes: Sequence[DrawnMesh]) -> None:
        self.camera = camera
        # With another mesh, or other columns, a renderer shows another thing.
        self.meshes = {(each.renderer, each.mesh, each.columns): Placed(each, _copied(gpu, each)) for each in meshes}
        self._readings: dict[object, Reading] = {}
        near, far = camera.near, camera.far
        if camera.orthographic_size is None:
            self.slack = _SAME_SURFACE * (far + near) / (far - near), -_SAME_SURFACE
        else:
            self.slack = 2 * _SAME_SURFACE * camera.orthographic_size / (far - near), 0.0

    @cached_property
    def unusual(self) -> list[Placed]:
        """One mesh of each kind that needs a shader of its own, because it has instances or holes."""
        kinds = {(each.drawn.columns, each.drawn.texture is not None): each for each in self.meshes.values()}
        return [placed for kind, placed in kinds.items() if any(kind)]

    def equals(self, other: "Pose") -> bool:
        """Instances are on the device, and so are always taken to have moved."""
        return self.meshes.keys() == other.meshes.keys() and all(
            placed.rows is None and placed.drawn.to_clip == other.meshes[key].drawn.to_clip
            for key, placed in self.meshes.items()
        )

    def request_rows(self) -> None:
        for key, (drawn, rows) in self.meshes.items():
            if rows is not None and key not in self._readings:
                self._readings[key] = rows.read((drawn.instances, len(drawn.columns)), np.dtype(np.float32))

    @property
    def has_rows(self) -> bool:
        """Whether `to_clip` can be called without waiting."""
        instanced = (key for key, placed in self.meshes.items() if placed.rows is not None)
        return all(key in self._readings and self._readings[key].done() for key in instanced)

    def to_clip(self, key: object, instance: int) -> Floats:
        """From a mesh's own space, as the vertex shader has it. It is NaN for what was not drawn."""
        placed = self.meshes.get(key)  # type: ignore[call-overload]
        if placed is None or instance >= placed.drawn.instances:
            return np.full((4, 4), np.nan)
        matrix = np.array(placed.drawn.to_clip, np.float64)
        if placed.rows is None:
            return matrix
        return matrix @ instance_matrix(self._readings[key].result()[instance], placed.drawn.columns).T


def _copied(gpu: Gpu, drawn: DrawnMesh) -> GpuMemory | None:
    if drawn.rows is None:
        return None
    copy = GpuMemory(gpu, drawn.instances * len(drawn.columns))
    gpu.context.copy_buffer(copy.buffer, drawn.rows, copy.buffer.size)
    return copy
