"""The lines of `ledger.jsonl`."""

import time as clock
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field, TypeAdapter

from fer_core.backbones.backbone import Precision
from fer_core.records.base import Record, StoredRecipe
from fer_core.records.summary import Summary
from fer_core.training.calibration import Calibration
from fer_core.training.fit import Cost, History

# A trial that diverged is settled. One that ended in an error is tried again when the sweep resumes.
Status = Literal["running", "complete", "pruned", "diverged", "error"]


class _Event(Record):
    time: float = Field(default_factory=clock.time)


class Started(_Event):
    """The driver has started, or started again."""

    event: Literal["run"] = "run"
    command: str
    versions: dict[str, str]
    budgets: dict[str, int]
    search: str
    prune: bool | None = None
    minutes: float | None = None
    planning_seconds: float = 0  # that the command took before this line


class Stopped(_Event):
    event: Literal["stop"] = "stop"
    status: Literal["finished", "interrupted", "failed"]


class Work(_Event):
    """The cache's counts since the last such line, by kind of step."""

    event: Literal["work"] = "work"
    precision: Precision
    device: str
    steps: dict[str, dict[str, int]]


class TrialStarted(_Event):
    event: Literal["trial"] = "trial"
    trial: str
    number: int
    outer: int
    search: str
    recipe: StoredRecipe


class Fold(_Event):
    """A finished fold. Its validation logits are in a file of their own."""

    event: Literal["fold"] = "fold"
    trial: str
    status: Status  # of its trial, after this fold
    accuracy: float
    loss: float
    score: float = Field(validation_alias=AliasChoices("score", "accuracy"))  # in the sweep's metric
    merit: float = Field(validation_alias=AliasChoices("merit", "accuracy"))  # what ranks trials; higher is better
    calibration: Calibration = Calibration()  # which its scores and its saved logits have had
    best: int = Field(validation_alias=AliasChoices("best", "best_epoch"))  # the epoch, or the number of the penalty
    decays: list[int]
    curves: dict[str, list[float]]
    classes: list[str]
    key: str
    cost: Cost
    seconds: float
    node: str

    @property
    def history(self) -> History:
        return History(self.curves, self.best, self.decays)


class TrialFailed(_Event):
    event: Literal["end"] = "end"
    trial: str
    status: Literal["diverged", "error"]
    cause: str


class Final(_Event):
    """One look at the test images."""

    event: Literal["final"] = "final"
    settings: dict[str, Any]  # what its outputs depend on, beyond the sweep's identity and its trials
    summary: Summary


TrialEvent = TrialStarted | Fold | TrialFailed
Event = Started | Stopped | Work | Final | TrialEvent
EVENTS: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
