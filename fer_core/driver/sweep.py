"""A sweep as its file defines it."""

import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from fer_core.backbones.own import OwnBackbone
from fer_core.errors import UserError, not_one_of
from fer_core.evaluation.metrics import METRICS, Metric
from fer_core.settings.parts import OwnPart, OwnParts
from fer_core.settings.tuning import Space, Tuning
from fer_core.store.source import PACKAGE
from fer_core.store.user_code import Shipped, is_users


@dataclass(frozen=True)
class Sweep:
    name: str  # of the MLflow experiment, and the start of the folder's name
    backbone: str  # on real data; several, with commas between them, are searched
    demo: Sequence[str] = ("demo-smiles",)  # the synthetic sets that run without --data: any sources, then the target
    tunings: Mapping[str, Tuning] = field(default_factory=dict)  # by backbone; the others bring their own
    space: Space = field(default_factory=dict)  # searched with every backbone, in place of its own values
    trials: int = 24
    metric: str = "accuracy"  # what the search aims at
    ensemble: int = 1  # the winner may combine up to this many trials

    # The file's own parts, by the names that `backbone`, `metric` and the settings then take. See docs/extending.md.
    backbones: Mapping[str, OwnBackbone] = field(default_factory=dict)
    losses: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    augmentations: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    optimizers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    metrics: Mapping[str, Callable[..., float]] = field(default_factory=dict)

    def own_parts(self) -> OwnParts:
        kinds = {"loss": self.losses, "augmentation": self.augmentations, "optimizer": self.optimizers}
        return OwnParts(tuple(OwnPart.of(kind, *named) for kind, parts in kinds.items() for named in parts.items()))

    def metric_code(self) -> dict[str, Shipped]:
        return {name: Shipped.of(function, f"The metric {name}") for name, function in self.metrics.items()}

    def every_metric(self) -> dict[str, Metric]:
        if taken := METRICS.keys() & self.metrics:
            raise UserError(f"The metric {min(taken)} is built in, so give yours another name.")
        return METRICS | {name: Metric(name, function) for name, function in self.metrics.items()}


def sweep_named(name: str) -> Sweep:
    """A built-in sweep, or the one that a file defines."""
    folder = PACKAGE / "sweeps" if (PACKAGE / "sweeps").is_dir() else PACKAGE.parent / "sweeps"  # installed, or not
    built_in = {path.stem: path for path in sorted(folder.glob("*.py"))}
    path = Path(name).expanduser().absolute() if name.endswith(".py") else built_in.get(name.replace("-", "_"))
    if path is None:
        raise not_one_of("The sweep", name, [*built_in, "a .py file"])
    with mock.patch("sys.path", [str(path.parent), *sys.path]):  # as when Python runs the file
        imported, names = set(sys.modules), runpy.run_path(str(path))
    for module in [name for name in set(sys.modules) - imported if is_users(name)]:
        if Path(getattr(sys.modules[module], "__file__", None) or "/").is_relative_to(path.parent):
            del sys.modules[module]  # so that the next file, or this one once edited, reads its own helpers
    if not isinstance(names.get("SWEEP"), Sweep):
        raise UserError(f"{path} doesn't define SWEEP as a Sweep.")
    return names["SWEEP"]
