"""The MLflow runs that a ledger stands for."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fer_core.console import redact
from fer_core.records.events import Final, Fold
from fer_core.records.ledger import Ledger, Trial
from fer_core.report import wording
from fer_core.search.budget import ORDER
from fer_core.settings.spelling import value_text

Point = tuple[str, float, int]  # a metric's name, value and step
STATUSES = {
    **dict.fromkeys(["finished", "complete"], "FINISHED"),
    **dict.fromkeys(["pruned", "interrupted"], "KILLED"),
    **dict.fromkeys(["failed", "diverged", "error"], "FAILED"),
    "running": "RUNNING",
}
SEARCH_FILES = ("report.html", "curves.csv", "sweep.json", "tables", "figures")
TEST_FILES = ("summary.json", "predictions.csv")


@dataclass(frozen=True)
class Run:
    id: str  # unique within the sweep, and the same after every restart
    parent: str | None
    level: str
    name: str
    status: str
    started: float
    ended: float
    params: dict[str, Any] = field(default_factory=dict)
    points: list[tuple[str, float, int, float]] = field(default_factory=list)  # each with its time
    tags: dict[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    has_model: bool = False


def runs_of(
    ledger: Ledger, trials: Iterable[Trial], driver_alive: bool, page_of: Callable[[str], str]
) -> Iterator[Run]:
    """The sweep's run, those of `trials` and their folds, and the final ones. Parents come before children."""
    status = "interrupted" if ledger.status == "running" and not driver_alive else ledger.status
    leaders = ledger.leaders()
    yield _sweep(ledger, status, leaders, page_of)
    for trial in trials:
        is_cut_off = trial.status == "running" and status != "running"
        yield _trial(
            ledger, trial, "interrupted" if is_cut_off else trial.status, trial in leaders and status != "running"
        )
        yield from (_fold(ledger, trial, number, fold) for number, fold in enumerate(trial.folds, 1))
    for number, final in enumerate(ledger.finals, 1):
        yield from (_final(ledger, number, final, outer) for outer in range(len(ledger.header.splits)))
    yield _sweep(ledger, status, leaders, page_of)  # again, now that it can link to its best trials


def _sweep(ledger: Ledger, status: str, leaders: list[Trial], page_of: Callable[[str], str]) -> Run:
    header, identity = ledger.header, ledger.header.identity
    params = {
        "data": header.data.name,
        "data_fingerprint": identity.data,
        "sources": ", ".join(identity.sources) or "none",
        "backbone": ", ".join(identity.space),
        **vars(identity.protocol),
        "metric": identity.metric,
        **{
            f"space.{backbone}.{name}" if len(identity.space) > 1 else f"space.{name}": ", ".join(
                map(value_text, values)
            )
            for backbone, axes in identity.space.items()
            for name, values in axes.items()
            if name in header.searched
        },
    }
    points = []
    for step, final in enumerate(ledger.finals):
        summary = final.summary
        scores = {name: score.value for name, score in summary.metrics.items()}
        scores |= {"accuracy": summary.accuracy, "balanced_accuracy": summary.balanced_accuracy}
        points += [(f"test_{name}", value, step, final.time) for name, value in scores.items()]
    # The links come first, since the UI covers all but the start of a long description.
    links = ", ".join(f"[{wording.trial_name(trial, header)}]({page_of(trial.id)})" for trial in leaders)
    note = wording.markdown_text(" ".join(wording.answer(ledger)))
    if leaders:
        note = f"Best by validation: {links}\n\n{note}"
    tags = {"fer.folder": str(ledger.folder), "mlflow.note.content": note}
    if ledger.runs:
        tags |= {f"version.{name}": version for name, version in ledger.runs[-1].versions.items()}
        tags["fer.command"] = redact(ledger.runs[-1].command)
    if ledger.work:
        tags |= {f"fer.{name}": getattr(ledger.work[-1], name) for name in ("precision", "device")}
    name = f"{header.name} on {header.data.name}{' (synthetic)' if header.synthetic else ''}, {header.id[:4]}"
    files: tuple[str, ...] = ()
    if status == "finished":
        files = SEARCH_FILES + TEST_FILES if ledger.final else SEARCH_FILES
    ended = ledger.updated if status != "running" else 0
    return Run("sweep", None, "sweep", name, status, header.created, ended, params, points, tags, files)


def _trial(ledger: Ledger, trial: Trial, status: str, is_best: bool) -> Run:
    header = ledger.header
    mark = " (best)" if is_best else f" ({status})" if status not in ("running", "complete") else ""
    name = f"{wording.trial_name(trial, header)}{mark}: {wording.configuration(trial.recipe, header)}"
    points = [("fold_accuracy", fold.accuracy, n, fold.time) for n, fold in enumerate(trial.folds, 1)]
    if trial.status == "complete":  # so that sorting by it never ranks a lucky partial score
        scores = {header.identity.metric: trial.score(), "accuracy": trial.accuracy, "loss": trial.loss}
        points += [(f"cv_{name}", value, 0, trial.updated) for name, value in scores.items()]
    params = trial.recipe.of_learner() | {"outer_fold": trial.outer}
    tags = {"fer.best": str(is_best).lower()} | ({"fer.cause": trial.cause[-4000:]} if trial.cause else {})
    return Run(trial.id, "sweep", "trial", name, status, trial.started, trial.updated, params, points, tags)


def _fold(ledger: Ledger, trial: Trial, number: int, fold: Fold) -> Run:
    scores = [
        ("fold_accuracy", fold.accuracy, 0),
        ("fold_loss", fold.loss, 0),
        ("best_penalty" if trial.recipe.learner == "ridge" else "best_epoch", fold.best, 0),
    ]
    points = [(*point, fold.time) for point in (*scores, *_curves(fold.curves))]
    params = trial.recipe.of_learner() | {"outer_fold": trial.outer, "fold": number}
    name = f"{wording.trial_name(trial, ledger.header)} fold {number}"
    started = fold.time - fold.seconds
    return Run(f"{trial.id}-{number}", trial.id, "fold", name, "finished", started, fold.time, params, points)


def _final(ledger: Ledger, number: int, final: Final, outer: int) -> Run:
    summary = final.summary
    split, is_only = summary.outer_splits[outer], len(summary.outer_splits) == 1
    scores = [("test_accuracy", split.accuracy, 0), *_curves(split.curves)]
    if outer == 0:  # these cover the test images of every split
        baselines = {role: score for role, score in summary.baselines.items() if not role.startswith(ORDER)}
        scores += [(f"baseline/{role}", score.accuracy, 0) for role, score in baselines.items()]
        for kind, curve in summary.robustness.curves.items() if summary.robustness else ():
            key = f"robustness/{re.sub(' ', '_', kind.lower())}"
            scores += [(key, value, level) for level, value in enumerate(curve.accuracy, 1)]
    name = "final" if is_only else f"final split {outer + 1}"
    if number > 1:
        name += f", again ({number})"
    length = "retrained_penalty" if split.best.learner == "ridge" else "retrained_epochs"
    return Run(
        f"final-{final.time}-{outer}",
        "sweep",
        "final",
        f"{name}: {'an ensemble' if split.members[1:] else wording.configuration(split.best, ledger.header)}",
        "finished",
        final.time,
        final.time,
        split.best.of_learner() | {"outer_fold": outer, length: split.epochs},
        [(*point, final.time) for point in scores],
        has_model=outer == 0 and final is ledger.final and ledger.status == "finished",
    )


def _curves(curves: dict[str, list[float]]) -> list[Point]:
    return [(name, value, epoch) for name, values in curves.items() for epoch, value in enumerate(values, 1)]
