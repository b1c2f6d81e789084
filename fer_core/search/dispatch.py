"""The driver's side of the trials: what starts next, and what becomes of each fold's result."""

import errno
import os
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Literal

from fer_core.console import Progress, redact, say
from fer_core.evaluation.metrics import Metric, score_text
from fer_core.records.events import Fold, TrialFailed
from fer_core.records.ledger import Trial
from fer_core.records.logits import Logits
from fer_core.search.study import Search
from fer_core.search.timetable import Timetable
from fer_core.settings.recipe import Recipe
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

    def __init__(self, searches: Sequence[Search], metric: Metric, timetable: Timetable | None = None) -> None:
        self._searches = {(search.outer, search.name): search for search in searches}
        self._ledger, self._metric, self._timetable = searches[0].ledger, metric, timetable
        self._waiting = deque(trial for search in searches for trial in search.unfinished())
        self._failures: Counter[tuple[str, int]] = Counter()
        self.out_of_memory = False  # set once a trial has run out of GPU memory
        self._settled = sum(len(search.trials) for search in searches) - len(self._waiting)
        self._stalled: set[Search] = set()  # had no time for a trial, until the next fold corrects the estimates
        self._open: dict[str, Trial] = {}
        self._best = {trial.outer: trial for trial in self._ledger.leaders()}
        total = None if timetable else sum(search.budget for search in searches)
        self.progress = Progress("Trials", total, self._settled)

    def has_work(self) -> bool:
        return bool(self._waiting or self._open_searches()) and not self.is_out_of_time()

    def is_out_of_time(self) -> bool:
        """Never before each split has a winner."""
        is_won = len(self._best) == len({outer for outer, _ in self._searches})
        return self._timetable is not None and is_won and self._timetable.is_up()

    def next_trial(self) -> Trial | None:
        """None when there is no time for the one whose turn it was."""
        trial: Trial | None
        if self._waiting:
            trial = self._waiting.popleft()
            if not self._admits(trial.outer, trial.recipe, len(trial.folds)):
                return None
        else:
            search = min(self._open_searches(), key=lambda search: len(search.trials))
            if (trial := search.start_trial(partial(self._admits, search.outer))) is None:
                self._stalled.add(search)
        if trial:
            self._open[trial.id] = trial
        return trial

    def _open_searches(self) -> list[Search]:
        return [search for search in self._searches.values() if search.has_budget() and search not in self._stalled]

    def _admits(self, outer: int, recipe: Recipe, folds_done: int = 0) -> bool:
        """A split with no winner, and none on the way, takes a trial whatever the time."""
        if self._timetable is None or self._timetable.admits(recipe, outer, folds_done):
            return True
        is_served = outer in self._best or any(trial.outer == outer for trial in self._open.values())
        return not is_served and recipe.backbone in self._timetable.backbones

    def record(self, trial: Trial, outcome: Success | Failure) -> bool:
        """Take in a fold's outcome, and say whether the trial goes on to its next fold."""
        self._stalled.clear()
        if isinstance(outcome, Failure):
            self._fail(trial, outcome)
            return False
        fit, history = outcome.fit, outcome.fit.history
        judged = self._metric.judge(outcome.logits.logits, outcome.logits.labels)
        status = self._searches[trial.outer, trial.search].status_after(trial, judged.merit)
        replace(outcome.logits, logits=judged.logits).save(self._ledger.folder, trial.id, len(trial.folds) + 1)
        fold = Fold(
            trial=trial.id,
            status=status,
            accuracy=judged.accuracy,
            loss=judged.loss,
            score=judged.score,
            merit=judged.merit,
            calibration=judged.calibration,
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
        if self._timetable:
            self._timetable.learn_from(trial)
        if status == "complete":
            self._best[trial.outer] = min(trial, self._best.get(trial.outer, trial), key=Trial.rank)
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
            del self._open[trial.id]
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
        in_part = sum(len(trial.folds) for trial in self._open.values()) / folds
        note = ""
        if self._best:
            best = score_text(fmean(map(Trial.score, self._best.values())), self._ledger.header.identity.metric)
            note = f", best validation {self._metric.title} {best}"
        self.progress.update(self._settled + in_part, note, shown=self._settled)
