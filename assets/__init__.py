"""The models and other files that ship with framefit. `training/` holds the scripts that make them."""

from pathlib import Path

MODELS = Path(__file__).parent / "models"
HOCKEY = Path(__file__).parent / "hockey"  # The hockey demo's meshes, sounds and opponent.
