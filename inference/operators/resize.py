"""Resize, as tables of samples."""

from collections.abc import Callable, Sequence

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table, check_tensor
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import cast, normalize_axes
from framefit.inference.graph.resampling import Taps, resample
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.elementwise import clip
from framefit.inference.operators.registry import Static, integers, known, one_of, operator

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize")
def resize(
    x: Value,
    roi: Static = (),
    scales: Static = (),
    sizes: Static = (),
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str | Sequence[str] = "round_prefer_floor",
) -> Value:
    one_of("mode", mode, "nearest", "linear", "cubic")
    roundings = [nearest_mode] * x.rank if isinstance(nearest_mode, str) else nearest_mode
    for rounding in roundings:
        one_of("nearest_mode", rounding, *_ROUNDINGS)
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", "not_larger", "not_smaller")
    chosen = normalize_axes(range(x.rank) if axes is None else axes, x.rank)
    extents = np.array([x.shape[axis] for axis in chosen], np.float32)
    if len(integers(sizes) or known(scales)) != len(chosen):
        raise ModelError(f"it needs a scale or a size for each of {len(chosen)} axes")
    # Exporters mean these in 32 bits: 10 × 0.7 is 7, though the float nearest to 0.7 is below it.
    factors = np.array(integers(sizes), np.float32) / extents if integers(sizes) else known(scales).astype(np.float32)
    counts = integers(sizes) or [int(count) for count in extents * factors]
    if integers(sizes) and keep_aspect_ratio_policy != "stretch":
        factors[:] = factors.min() if keep_aspect_ratio_policy == "not_larger" else factors.max()
        counts = [int(count + 0.5) for count in extents * factors]
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = known(roi).reshape(2, -1).T if crops and known(roi).size else np.tile([0.0, 1.0], (len(chosen), 1))
    shape = tuple(dict(zip(chosen, counts, strict=True)).get(axis, n) for axis, n in enumerate(x.shape))
    if x.size == 0 and min(shape) == 0:  # As the masks of a picture with no detections are.
        return constant(np.empty(shape, x.dtype))
    if not (factors > 0).all():
        raise ModelError(f"the scales {factors.tolist()} are not all positive")
    if x.count is not None and x.count.axis in chosen and (integers(sizes) or factors[chosen.index(x.count.axis)] != 1):
        fixed_shape(x)
    check_tensor(shape)

    taps, outside = {}, np.array(False)
    for axis, count, factor, region in zip(chosen, counts, factors, regions, strict=True):
        extent = x.shape[axis]
        if factor == 1 and count == extent and tuple(region) == (0, 1):
            continue
        places = _places(coordinate_transformation_mode, extent, count, factor, region)
        if crops:
            outside = outside | ((places < 0) | (places > extent - 1)).reshape(-1, *[1] * (x.rank - axis - 1))
        if mode == "nearest":
            taps[axis] = Taps(np.clip(_ROUNDINGS[roundings[axis]](places), 0, extent - 1).astype(np.int64)[:, None])
        else:
            sharpness = min(float(factor), 1.0) if antialias else 1.0
            taps[axis] = _filtered(
                places, extent, cubic_coeff_a if mode == "cubic" else None, sharpness, exclude_outside
            )
    if mode == "nearest" or x.dtype.kind == "f":
        y = resample(x, taps)
    else:
        limits = np.iinfo(x.dtype.name)
        y = cast(clip(call("round", resample(cast(x, np.float32), taps)), limits.min, limits.max), x.dtype)
    return call("where", constant(outside), extrapolation_value, y) if outside.any() else y


def _places(mode: str, extent: int, count: int, factor: np.float32, region: Array) -> Array:
    """Where each output sample falls in the input."""
    check_table(count, 8)
    index = np.arange(count, dtype=np.float32)
    centered = (index + 0.5) / factor - 0.5
    places = {
        "half_pixel": centered,
        "half_pixel_symmetric": centered + extent / 2 * (1 - count / (factor * extent)),
        "pytorch_half_pixel": centered if count > 1 else 0 * index,
        "tf_half_pixel_for_nn": (index + 0.5) / factor,
        "align_corners": index * (extent - 1) / max(1, count - 1),
        "asymmetric": index / factor,
        "tf_crop_and_resize": (np.linspace(region[0], region[1], count) if count > 1 else region.mean(keepdims=True))
        * (extent - 1),
    }
    one_of("coordinate_transformation_mode", mode, *places)
    return np.asarray(places[mode], np.float64)


def _filtered(places: Array, extent: int, cubic: float | None, sharpness: float, exclude_outside: int) -> Taps:
    """Linear or cubic weights. A `sharpness` below 1 widens the filter, against aliasing."""
    reach = int(np.ceil((1 if cubic is None else 2) / sharpness))
    check_table(len(places), 2 * reach)
    indices = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(indices - places[:, None]) * sharpness
    if cubic is None:
        weights = np.maximum(0, 1 - distance)
    else:
        near = ((cubic + 2) * distance - cubic - 3) * distance**2 + 1
        far = cubic * (((distance - 5) * distance + 8) * distance - 4)
        weights = np.where(distance <= 1, near, np.where(distance < 2, far, 0))
    if exclude_outside:
        weights = weights * ((indices >= 0) & (indices < extent))
    return Taps(np.clip(indices, 0, extent - 1), weights / weights.sum(axis=1, keepdims=True))
