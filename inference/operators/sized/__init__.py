"""The forms that operators take where the caller chooses some lengths for each run, so that one plan serves all."""

from framefit.inference.operators.sized import arithmetic, attention, indexing, layers, sequences, shape  # noqa: F401
