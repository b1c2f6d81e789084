"""A sweep as its file defines it, and one run of it as the command line asks for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fer_core.search.settings import Space, Tuning


@dataclass(frozen=True)
class Sweep:
    name: str  # of the MLflow experiment, and the start of the folder's name
    backbone: str  # on real data; several, with commas between them, are searched
    demo: Sequence[str]  # the synthetic sets that run without --data: any sources, then the target
    tunings: Mapping[str, Tuning] = field(default_factory=dict)  # by backbone; the others bring their own
    space: Space = field(default_factory=Space)  # searched with every backbone, in place of its own values
    trials: int = 24


@dataclass(frozen=True)
class Options:
    """`fer sweep --help` describes each one."""

    data: Path | None = None
    source: tuple[Path, ...] = ()
    classes: str = ""
    where: tuple[str, ...] = ()
    cropped: bool = False
    columns: str = ""
    levels: str = ""
    group_by: str = "auto"
    source_columns: tuple[str, ...] = ()
    source_levels: tuple[str, ...] = ()
    source_classes: tuple[str, ...] = ()
    source_where: tuple[str, ...] = ()
    source_limit: tuple[str, ...] = ()
    source_grey: tuple[str, ...] = ()
    source_cropped: tuple[str, ...] = ()
    same_people: bool = False

    backbone: str | None = None
    weights: Path | None = None
    set: tuple[str, ...] = ()
    trials: int | None = None
    search: Literal["tpe", "random", "grid"] = "tpe"
    prune: bool = True
    compare: Literal["recipe", "tuned", "orders", "none"] = "recipe"

    folds: int | None = None
    outer_folds: int = 1
    seed: int = 0
    limit: int | None = None
    train_limit: int | None = None
    split_by: Literal["subject", "sequence", "image"] = "subject"
    final: bool = True
    robustness: Literal["all", "paper", "none"] = "all"
    robustness_limit: int | None = None

    out: Path | None = None
    dry_run: bool = False
    cache: bool = True
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    address: str | None = None
    cpus: int | None = None
    cpus_per_trial: int = 1
    gpus_per_trial: float | None = None
    wait_for_nodes: bool = False
