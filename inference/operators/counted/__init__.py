"""The forms that operators take where a length depends on data, so that it can stay on the GPU."""

from framefit.inference.operators.counted import folding, indexing, shape  # noqa: F401
