"""The forms that operators take where the caller chooses some lengths for each run, so that one plan serves all."""

from framefit.inference.operators.sized import arithmetic, layers, shape  # noqa: F401
