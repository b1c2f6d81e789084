"""What a sweep file needs. Copy a file from sweeps/, edit its choices, and run it."""

from fer_core.cli.sweep import run
from fer_core.driver.options import Sweep
from fer_core.search.settings import Space, Tuning
from fer_core.training.recipe import Recipe

__all__ = ["Recipe", "Space", "Sweep", "Tuning", "run"]
