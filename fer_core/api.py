"""What a sweep file needs. Copy a file from sweeps/ or examples/, edit its choices, and run it."""

from fer_core.backbones.own import OwnBackbone
from fer_core.cli.sweep import run
from fer_core.driver.sweep import Sweep
from fer_core.settings.recipe import Recipe
from fer_core.settings.tuning import Space, Tuning

__all__ = ["OwnBackbone", "Recipe", "Space", "Sweep", "Tuning", "run"]
