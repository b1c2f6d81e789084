"""A sweep's durable record: `sweep.json` says what the sweep is, and `ledger.jsonl` says what has happened.

The driver alone appends. A fold is finished when its line is on disk, and a line cut short by a crash is no line.
"""

import contextlib
import json
import os
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import filelock
import pydantic

from fer_core.errors import UserError
from fer_core.files import write_json
from fer_core.records.events import EVENTS, Event, Final, Fold, Started, Status, Stopped, TrialEvent, TrialStarted, Work
from fer_core.records.header import Header, read_header, require_same_sweep
from fer_core.settings.recipe import Recipe


@dataclass(eq=False)
class Trial:
    id: str
    number: int  # within its search, from 1
    outer: int
    search: str
    recipe: Recipe
    started: float
    updated: float
    status: Status = "running"
    cause: str = ""
    folds: list[Fold] = field(default_factory=list)

    def score(self, folds: int | None = None) -> float:
        """The mean of the sweep's metric over the first `folds` folds, or over all that it ran."""
        return fmean(fold.score for fold in self.folds[:folds])

    def merit(self, folds: int | None = None) -> float:
        """The same for what ranks trials."""
        return fmean(fold.merit for fold in self.folds[:folds])

    @property
    def accuracy(self) -> float:
        return fmean(fold.accuracy for fold in self.folds)

    @property
    def loss(self) -> float:
        return fmean(fold.loss for fold in self.folds)

    def rank(self) -> tuple[float, str]:
        """Sorts the best first. Ties go by the configuration's hash."""
        return -round(self.merit(), 12) if self.folds else 0, self.id


def trial_id(outer: int, recipe: Recipe) -> str:
    return f"{outer}-{recipe.key}"


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = read_header(folder)
        self.trials: dict[str, Trial] = {}
        self.runs: list[Started] = []
        self.finals: list[Final] = []
        self.work: list[Work] = []
        self.status = "running"  # or finished, interrupted or failed
        self.updated = self.header.created
        self.seconds_spent = 0.0  # by every run, up to its last fold or test
        self._counted_until = 0.0
        self._final_is_current = False
        self._path, self._offset, self._lines = folder / "ledger.jsonl", 0, 0
        self.read_new()

    @classmethod
    @contextlib.contextmanager
    def writing(cls, folder: Path, header: Header) -> Iterator["Ledger"]:
        """Take the folder for this process, starting a sweep in it or checking that it holds the same one.

        A folder that was copied or moved gets a new id, so that it never writes into the original's MLflow runs.
        """
        require_same_sweep(folder, header)
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
            except filelock.Timeout:
                raise UserError(f"Another process is running the sweep in {folder}.") from None
            require_same_sweep(folder, header)
            stored = read_header(folder) if (folder / "sweep.json").exists() else None
            own = {
                "id": stored.id if stored and stored.folder == str(folder) else uuid.uuid4().hex,
                "created": stored.created if stored else time.time(),
                "folder": str(folder),
            }
            if (header := header.model_copy(update=own)) != stored:  # the data may have moved, too
                write_json(folder / "sweep.json", header.plain())
            yield cls(folder)

    @property
    def final(self) -> Final | None:
        """The final stage's record, unless trials have run since."""
        return self.finals[-1] if self._final_is_current else None

    def append(self, event: Event) -> None:
        line = json.dumps({"event": event.event, **event.plain()}, allow_nan=False) + "\n"
        with self._path.open("ab") as file:
            file.truncate(self._offset)
            file.write(line.encode())
            file.flush()
            os.fsync(file.fileno())
        self.read_new()

    def read_new(self) -> list[Event]:
        """Take in what has been appended since the last call."""
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        events = []
        for line in lines:
            events.append(self._parse(line))
            self._apply(events[-1])
            self._offset, self._lines = self._offset + len(line), self._lines + 1
        return events

    def ranked(self, outer: int, search: str | None = None) -> list[Trial]:
        """The trials that finished every fold, best first. This alone picks winners, and it sees no test score."""
        trials = [t for t in self.trials.values() if t.status == "complete" and t.outer == outer]
        trials = [trial for trial in trials if search in (None, trial.search)]
        return sorted(trials, key=Trial.rank)

    def leaders(self) -> list[Trial]:
        """The best trial of each outer split that has one."""
        outers = sorted({trial.outer for trial in self.trials.values()})
        return [trial for outer in outers for trial in self.ranked(outer)[:1]]

    def step_counts(self) -> dict[str, dict[str, int]]:
        """For each kind of shared step, how many were computed, computed again and reused, over all runs."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for event in self.work:
            for kind, counts in event.steps.items():
                totals[kind].update(counts)
        return {kind: dict(counts) for kind, counts in totals.items()}

    def _parse(self, line: bytes) -> Event:
        try:
            event = EVENTS.validate_python(json.loads(line))
            if isinstance(event, TrialStarted) or not isinstance(event, TrialEvent) or event.trial in self.trials:
                return event
            cause = "it names a trial that never started"
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except ValueError:
            cause = "it isn't JSON"
        raise UserError(
            f"Line {self._lines + 1} of {self._path} can't be read ({cause}). If a later release wrote it, upgrade; "
            "otherwise restore the file from a backup. Nothing was changed."
        )

    def _apply(self, event: Event) -> None:
        self.updated = event.time
        if isinstance(event, Fold | Final) and self._counted_until:
            self.seconds_spent, self._counted_until = self.seconds_spent + event.time - self._counted_until, event.time
        if isinstance(event, Started):
            self.runs.append(event)
            self.status, self._counted_until = "running", event.time - event.planning_seconds
        elif isinstance(event, Stopped):
            self.status = event.status
        elif isinstance(event, Work):
            self.work.append(event)
        elif isinstance(event, Final):
            self.finals.append(event)
            self._final_is_current = True
        else:
            self._apply_to_trial(event)
            self._final_is_current = False

    def _apply_to_trial(self, event: TrialEvent) -> None:
        if isinstance(event, TrialStarted):
            place = (event.trial, event.number, event.outer, event.search)
            self.trials[event.trial] = Trial(*place, event.recipe, event.time, event.time)
            return
        trial = self.trials[event.trial]
        trial.updated, trial.status = event.time, event.status
        if isinstance(event, Fold):
            trial.folds.append(event)
            trial.cause = ""
        else:
            trial.cause = event.cause
