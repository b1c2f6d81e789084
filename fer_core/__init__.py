"""Sweeps for face transfer learning.

`run_sweep` runs one, `open_sweep` opens its folder, and `load_model` its model. A sweep file builds on `fer_core.api`.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal, overload

if TYPE_CHECKING:
    from fer_core.driver.result import SweepResult
    from fer_core.driver.sweep import Sweep
    from fer_core.evaluation.predictor import Predictor

# Set before any of these libraries is imported, and inherited by every process that we start.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")


@overload
def run_sweep(sweep: str | os.PathLike[str] | Sweep, *, dry_run: Literal[True], **options: Any) -> None: ...
@overload
def run_sweep(sweep: str | os.PathLike[str] | Sweep, **options: Any) -> SweepResult: ...
def run_sweep(sweep: str | os.PathLike[str] | Sweep, **options: Any) -> SweepResult | None:
    """Run, resume or extend a sweep: a built-in one's name, a sweep file's path, or a `Sweep`.

    The keywords are the options of `fer sweep`, such as `data="photos", trials=8, set={"lr_scale": [1, 3]}`.
    A mistake in them raises `fer_core.errors.UserError`. A dry run returns nothing.
    """
    from fer_core.driver.options import Options
    from fer_core.driver.run import run_sweep
    from fer_core.driver.sweep import Sweep, sweep_named

    checked = Options.of(options)
    folder = run_sweep(sweep if isinstance(sweep, Sweep) else sweep_named(os.fspath(sweep)), checked)
    return open_sweep(folder, trust_code=True) if folder else None  # any code in it has just run here


def open_sweep(folder: str | os.PathLike[str], trust_code: bool = False) -> SweepResult:
    """Open a sweep's folder, finished or not. `trust_code` is passed on to `load_model`."""
    from fer_core.driver.result import SweepResult
    from fer_core.files import absolute

    return SweepResult(absolute(folder), trust_code)


def load_model(where: str | os.PathLike[str], trust_code: bool = False) -> Predictor:
    """Open the model of a sweep's folder, or the one at an MLflow model URI such as `models:/msptl-JAFFE/1`.

    A model with a sweep file's own backbone holds code, and opens only with `trust_code`.
    """
    from fer_core.evaluation.predictor import Predictor
    from fer_core.tracking.registry import model_folder

    return Predictor(model_folder(os.fspath(where)), trust_code)
