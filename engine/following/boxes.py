"""Moving boxes by the points in them. A box is its least x and y, and then its greatest."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# These are the places that stand for a box, in fractions of it from its middle. Its corners are mostly background.
INSIDE = np.stack(np.meshgrid(*2 * [np.linspace(-0.36, 0.36, 7)]), axis=-1).reshape(-1, 2)
CENTRAL = np.exp(-np.square(INSIDE / 0.35).sum(axis=1))
_TERMS = np.column_stack([INSIDE, np.ones(len(INSIDE))])
_USUAL_ERROR = 0.04  # Of a box's size.
_STIFFNESS = np.diag([1e-4, 1e-4, 1e-9])  # Points on one line say nothing of scale.


def places_in(boxes: Floats, places: Floats = INSIDE) -> Floats:
    """From (boxes, 4) to (boxes, places, xy)."""
    return np.asarray(
        (boxes[:, None, :2] + boxes[:, None, 2:]) / 2 + places * (boxes[:, None, 2:] - boxes[:, None, :2])
    )


def moved_boxes(boxes: Floats, now: Floats, trust: Floats, has_strays: bool = True) -> Floats:
    """Each box, shifted and scaled as most of its places were. Strays count for less in each round of the fit.

    `now` is where `places_in(boxes)` have gone, and `trust` has a weight for each.
    """
    extent = boxes[:, 2:] - boxes[:, :2]
    shifts = (now - places_in(boxes)) / np.maximum(extent, 1e-6)[:, None]
    trust = np.where(np.isfinite(shifts).all(axis=2), trust, 0)
    is_lost = ~trust.any(axis=1, keepdims=True)
    shifts, trust = np.where(trust[..., None] > 0, shifts, 0), trust + is_lost
    errors = np.zeros_like(trust)
    if has_strays:  # The fit starts from the shift that is nearest to all the others.
        x, y = shifts[..., :1], shifts[..., 1:]
        apart = np.abs(x - x.swapaxes(1, 2)) + np.abs(y - y.swapaxes(1, 2))
        errors = np.square(apart[np.arange(len(boxes)), (apart @ trust[..., None])[..., 0].argmin(axis=1)])
    for _ in range(4 if has_strays else 1):
        weights = trust / np.square(1 + errors / _USUAL_ERROR**2)
        weighted = _TERMS.T * (weights / weights.sum(axis=1, keepdims=True))[:, None]
        # Turning is fitted too, so that it is not taken for error. The box itself stays upright.
        fit = np.linalg.solve(weighted @ _TERMS + _STIFFNESS, weighted @ shifts)
        errors = np.square(shifts - _TERMS @ fit) @ np.ones(2)
    shift, growth = fit[:, 2] * extent, fit[:, (0, 1), (0, 1)] * extent / 2
    return np.where(is_lost, np.nan, boxes + np.concatenate([shift - growth, shift + growth], axis=1))
