"""`summary.json`: what the final stage found. Scores are from the test images, and intervals are 95%."""

from typing import Any

from pydantic import Field

from fer_core.data.protocol import Protocol
from fer_core.records.base import Record, StoredRecipe

Interval = tuple[float, float]


class Score(Record):
    value: float
    interval: Interval


class Lead(Record):
    """One model's score minus another's, on the same images."""

    difference: float
    interval: Interval
    same_model: bool = False


class ClassScore(Record):
    images: int
    recall: float | None
    precision: float | None
    f1: float


class ConfidenceBin(Record):
    images: int
    confidence: float
    accuracy: float


class Calibration(Record):
    error: float
    bins: list[ConfidenceBin]


class MemberFacts(Record):
    trial: str  # in the first split that chose it
    recipe: StoredRecipe
    share: float


class Winner(Record):
    """Of one outer split's search. For an ensemble, `best` and its training are those of the best single trial."""

    accuracy: float
    best: StoredRecipe
    trial: str
    validation_accuracy: float
    epochs: int  # that it was retrained for; for a ridge head, the number of its penalty
    curves: dict[str, list[float]]
    members: tuple[MemberFacts, ...] = ()


class Baseline(Record):
    accuracy: float
    interval: Interval
    validation_accuracy: float
    configurations: list[StoredRecipe]  # by outer split
    trials: int
    lead_of: dict[str, Lead]  # the winner's and MSPTL's, in accuracy
    metric: float | None = None  # these two are in the sweep's metric, unless that is accuracy
    metric_lead_of: dict[str, Lead] = Field(default_factory=dict)

    @property
    def score(self) -> float:
        return self.accuracy if self.metric is None else self.metric

    def lead(self, rival: str) -> Lead:
        return (self.metric_lead_of or self.lead_of)[rival]


class Slice(Record):
    images: int
    accuracy: float
    interval: Interval
    baselines: dict[str, float]


class Curve(Record):
    levels: list[int | float]
    accuracy: list[float]


class Robustness(Record):
    images: int
    clean: float
    paper_grid_worst: float
    paper_grid_worst_interval: Interval | None = None
    trained_on: list[str]
    hard_set_mean: float | None
    curves: dict[str, Curve]


class Summary(Record):
    format_version: int = 1
    synthetic: bool
    accuracy: float
    accuracy_std: float | None
    accuracy_interval: Interval
    metric: str = "accuracy"  # what the search aimed at
    metrics: dict[str, Score] = Field(default_factory=dict)  # over the test images of every split
    test_images: int
    test_groups: int
    near_warning: float | None = None  # the share of them with a near neighbour in training, if it is high
    best: StoredRecipe
    model: str
    model_key: str
    members: tuple[MemberFacts, ...] = ()  # of the saved model
    seconds_per_image: dict[str, float] = Field(default_factory=dict)  # for the winner, and the best single network
    trials_finished: int
    trials: dict[str, int]  # by status
    outer_splits: list[Winner]
    balanced_accuracy: float
    majority_class_accuracy: float
    confusion: list[list[int]]
    per_class: dict[str, ClassScore]
    calibration: Calibration
    compare: str
    baselines: dict[str, Baseline]  # by role: single, recipe, a schedule, or order:ORDER
    slices: dict[str, dict[str, Slice]]  # by column and value
    columns: dict[str, str] | None = None  # for each of the data's own columns, its name in predictions.csv
    robustness: Robustness | None
    no_face: dict[str, int]
    unreadable: int
    protocol: Protocol
    data_fingerprint: str
    steps: dict[str, dict[str, Any]]

    @property
    def score(self) -> Score:
        """In the sweep's metric."""
        is_accuracy = self.metric == "accuracy"
        return Score(value=self.accuracy, interval=self.accuracy_interval) if is_accuracy else self.metrics[self.metric]
