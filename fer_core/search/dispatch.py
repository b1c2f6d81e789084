"""The driver's side of the trials: what starts next, and what becomes of each fold's result."""

import errno
import os
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fer_core.console import Progress, redact, say
from fer_core.evaluation.metrics import Metric, score_text, softmax
from fer_core.records.events import Fold, TrialFailed
from fer_core.records.ledger import Trial
from fer_core.records.logits import Logits
from fer_core.search.study import Search
from fer_core.training.fit import Fit

TRIES_PER_FOLD = 4


@dataclass(frozen=True)
class Success:
    fit: Fit
    logits: Logits
    seconds: float
    node: str


@dataclass(frozen=True)
class Failure:
    kind: Literal["diverged", "memory", "disk", "error"]
    cause: str


class Dispatcher:
    """Keeps every search going at once, so that the cluster stays busy across outer splits."""

    def __init__(self, searches: Sequence[Search], metric: Metric) -> None:
        self._searches = {(search.outer, search.name): search for search in searches}
        self._ledger, self._metric = searches[0].ledger, metric
        self._waiting = deque(trial for search in searches for trial in search.unfinished())
        self._failures: Counter[tuple[str, int]] = Counter()
        self.out_of_memory = False  # set once a trial has run out of GPU memory
        self._total = sum(search.budget for search in searches)
        self._settled = sum(len(search.trials) for search in searches) - len(self._waiting)
        self._open: dict[str, Trial] = {}
        self._best = {trial.outer: trial.score() for trial in self._ledger.leaders()}
        self.progress = Progress("Trials", self._total, self._settled)

    def has_work(self) -> bool:
        return bool(self._waiting) or any(search.has_budget() for search in self._searches.values())

    def next_trial(self) -> Trial:
        if self._waiting:
            trial = self._waiting.popleft()
        else:
            open_searches = (search for search in self._searches.values() if search.has_budget())
            trial = min(open_searches, key=lambda search: len(search.trials)).start_trial()
        self._open[trial.id] = trial
        return trial

    def record(self, trial: Trial, outcome: Success | Failure) -> bool:
        """Take in a fold's outcome, and say whether the trial goes on to its next fold."""
        if isinstance(outcome, Failure):
            self._fail(trial, outcome)
            return False
        fit, history = outcome.fit, outcome.fit.history
        score = self._metric(outcome.logits.labels, softmax(outcome.logits.logits))
        status = self._searches[trial.outer, trial.search].status_after(trial, score)
        outcome.logits.save(self._ledger.folder, trial.id, len(trial.folds) + 1)
        fold = Fold(
            trial=trial.id,
            status=status,
            accuracy=history.curves["val_accuracy"][history.best - 1],
            loss=history.curves["val_loss"][history.best - 1],
            score=score,
            best=history.best,
            decays=history.decays,
            curves=history.curves,
            classes=fit.classes,
            key=fit.key,
            cost=fit.cost,
            seconds=outcome.seconds,
            node=outcome.node,
        )
        self._ledger.append(fold)
        if status == "complete":
            self._best[trial.outer] = max(trial.score(), self._best.get(trial.outer, trial.score()))
        self._show(trial if status != "running" else None)
        return status == "running"

    def _fail(self, trial: Trial, failure: Failure) -> None:
        """Queue the trial to redo only the fold that failed, unless another try would be in vain."""
        if failure.kind == "disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.out_of_memory |= failure.kind == "memory"
        self._failures[trial.id, len(trial.folds)] += 1
        if failure.kind != "diverged" and self._failures[trial.id, len(trial.folds)] < TRIES_PER_FOLD:
            self._waiting.append(trial)
            return
        status: Literal["diverged", "error"] = "diverged" if failure.kind == "diverged" else "error"
        self._ledger.append(TrialFailed(trial=trial.id, status=status, cause=redact(failure.cause)))
        say(f"Trial {trial.number} failed in fold {len(trial.folds) + 1}: {failure.cause.strip().splitlines()[-1]}")
        self._show(trial)

    def _show(self, settled: Trial | None) -> None:
        if settled:
            self._settled += 1
            del self._open[settled.id]
        folds = next(iter(self._searches.values())).folds
        partial = sum(len(trial.folds) for trial in self._open.values()) / folds
        note = ""
        if self._best:
            best = score_text(sum(self._best.values()) / len(self._best), self._ledger.header.identity.metric)
            note = f", best validation {self._metric.title} {best}"
        self.progress.update(self._settled + partial, note, shown=self._settled)
