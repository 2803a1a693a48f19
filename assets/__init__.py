"""The models that ship with framefit. `training/` holds the scripts that make them."""

from pathlib import Path

MODELS = Path(__file__).parent / "models"
