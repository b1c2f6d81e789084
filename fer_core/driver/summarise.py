"""Turning the final stage's predictions into summary.json and predictions.csv. Only here are test images scored."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, stdev

import numpy as np

from fer_core.driver.contenders import Contender
from fer_core.driver.final import Outcome
from fer_core.driver.plan import Plan
from fer_core.evaluation import statistics
from fer_core.evaluation.metrics import METRICS
from fer_core.faces.corruptions import PAPER_GRID
from fer_core.faces.relatives import NEAR_WARNING_SHARE
from fer_core.records.ledger import Ledger
from fer_core.records.summary import Baseline, Curve, Lead, MemberFacts, Robustness, Score, Slice, Summary, Winner
from fer_core.report.wording import source_label
from fer_core.search.budget import SINGLE

OWN_COLUMNS = ("path", "label", "prediction", "outer_fold", "probability", "subject", "group")
# The corruptions that each setting shows a model in training.
TRAINING_DAMAGE = {
    "damaged_views": ("noise", "heavy noise", "blur"),
    "rotation": ("rotation",),
    "brightness": ("lighting",),
    "erasing": ("eyes hidden", "mouth hidden"),
}


class Scorer:
    def __init__(self, plan: Plan, ledger: Ledger, outcome: Outcome) -> None:
        self._plan, self._ledger, self._outcome = plan, ledger, outcome
        dataset = plan.target.dataset
        self._rows = np.concatenate([split.test for split in plan.splits])
        self._outer = np.repeat(np.arange(len(plan.splits)), [len(split.test) for split in plan.splits])
        self._records = [dataset.records[row] for row in self._rows]
        self._groups = plan.target.relatives.groups("subject")[self._rows]
        self._classes = np.array(list(dataset.class_counts()))
        self._labels = np.searchsorted(self._classes, [record.label for record in self._records])
        self._probabilities = {role: np.concatenate([*map(self._widened, row)]) for role, row in outcome.roles.items()}
        self._correct = {role: own.argmax(1) == self._labels for role, own in self._probabilities.items()}
        names = sorted({name for record in self._records for name in record.columns})
        self._columns = {name: [record.columns.get(name, "") for record in self._records] for name in names}

    def summary(self) -> Summary:
        plan, header, outcome = self._plan, self._ledger.header, self._outcome
        correct, probabilities = self._correct["winner"], self._probabilities["winner"]
        by_split, statuses = self._by_split(correct), Counter(trial.status for trial in self._ledger.trials.values())
        near = sum(plan.target.relatives.near_share(s.test, s.pool) for s in plan.splits) / len(self._rows)
        return Summary(
            synthetic=header.synthetic,
            accuracy=fmean(by_split),
            accuracy_std=stdev(by_split) if len(by_split) > 1 else None,
            accuracy_interval=statistics.accuracy_interval(correct, self._groups),
            metric=plan.metric_name,
            metrics={name: self._score(name) for name in plan.sweep.every_metric()},
            test_images=len(self._rows),
            test_groups=len(np.unique(self._groups)),
            near_warning=near if near > NEAR_WARNING_SHARE else None,
            best=outcome.delivered.first.recipe,
            model="the tested winner"
            if outcome.delivered.first.outer is not None
            else "the most frequent winner, retrained on the images of every split, so it has no test score of its own",
            model_key=outcome.delivered.first.key,
            members=_members(outcome.delivered),
            seconds_per_image=outcome.seconds_per_image,
            trials_finished=statuses.total() - statuses["running"],
            trials=dict(sorted(statuses.items())),
            outer_splits=[self._winner(outer, accuracy) for outer, accuracy in enumerate(by_split)],
            **statistics.class_scores(self._classes[self._labels], self._classes[probabilities.argmax(1)])._asdict(),
            calibration=statistics.calibration(probabilities.max(1), correct),
            compare=plan.options.compare,
            baselines={role: self._baseline(role) for role in outcome.roles if role != "winner"},
            slices={n: self._slices(s) for n, cells in self._columns.items() if (s := statistics.slices_of(cells))},
            columns=self._column_names(),
            robustness=self._robustness(),
            no_face=self._no_face(),
            unreadable=sum(len(facts.unreadable) for facts in (header.data, *header.sources.values())),
            protocol=header.identity.protocol,
            data_fingerprint=header.identity.data,
            steps=self._ledger.step_counts(),
        )

    def prediction_rows(self) -> Iterator[list[object]]:
        predictions = {role: self._classes[own.argmax(1)].tolist() for role, own in self._probabilities.items()}
        winner, confidence = predictions.pop("winner"), self._probabilities["winner"].max(1)
        yield [*OWN_COLUMNS, *(f"prediction_{role}" for role in predictions), *self._column_names().values()]
        for n, record in sorted(enumerate(self._records), key=lambda pair: pair[1].path):
            own = [winner[n], self._outer[n], round(float(confidence[n]), 6), record.subject, self._groups[n]]
            others = [cells[n] for cells in (*predictions.values(), *self._columns.values())]
            yield [record.path, record.label, *own, *others]

    def _column_names(self) -> dict[str, str]:
        """A column of the data's that has one of our names is written as data_NAME."""
        ours = {*OWN_COLUMNS, *(f"prediction_{role}" for role in self._probabilities)}
        names: dict[str, str] = {}
        for column in self._columns:
            name = column
            while name in ours or (name != column and name in (*self._columns, *names.values())):
                name = f"data_{name}"
            names[column] = name
        return names

    def _widened(self, contender: Contender) -> np.ndarray:
        """With a column for every class of the data, as a split's training images may lack one."""
        probabilities = np.zeros((len(contender.first.logits), len(self._classes)))
        probabilities[:, np.searchsorted(self._classes, contender.first.classes)] = contender.probabilities()
        return probabilities

    def _by_split(self, correct: np.ndarray) -> list[float]:
        return [float(correct[self._outer == outer].mean()) for outer in range(len(self._plan.splits))]

    def _measure(self, metric: str, role: str, rows: np.ndarray | slice = slice(None)) -> float:
        return self._plan.sweep.every_metric()[metric](self._labels[rows], self._probabilities[role][rows])

    def _score(self, metric: str) -> Score:
        if metric == "accuracy":
            interval = statistics.accuracy_interval(self._correct["winner"], self._groups)
        else:
            ends = (0, 1) if metric in METRICS else (-math.inf, math.inf)
            interval = statistics.resampled_interval(lambda r: self._measure(metric, "winner", r), self._groups, *ends)
        return Score(value=self._measure(metric, "winner"), interval=interval)

    def _winner(self, outer: int, accuracy: float) -> Winner:
        winner = self._outcome.roles["winner"][outer]
        return Winner(
            accuracy=accuracy,
            best=winner.first.recipe,
            trial=winner.first.folds[0].trial,
            validation_accuracy=winner.validation_accuracy,
            epochs=winner.first.history.best,
            curves=winner.first.history.curves,
            members=_members(winner),
        )

    def _baseline(self, role: str) -> Baseline:
        row, correct, metric = self._outcome.roles[role], self._correct[role], self._plan.metric_name
        rivals = [rival for rival in ("winner", "msptl") if rival in self._correct and rival != role]
        budgets = {search.name: search.budget for search in self._plan.searches}
        budgets[SINGLE] = sum(budgets.values())
        return Baseline(
            accuracy=fmean(self._by_split(correct)),
            interval=statistics.accuracy_interval(correct, self._groups),
            validation_accuracy=fmean(contender.validation_accuracy for contender in row),
            configurations=[contender.first.recipe for contender in row],
            trials=budgets.get(role, 1),
            lead_of={rival: self._lead("accuracy", rival, role) for rival in rivals},
            metric=None if metric == "accuracy" else self._measure(metric, role),
            metric_lead_of={rival: self._lead(metric, rival, role) for rival in rivals if metric != "accuracy"},
        )

    def _lead(self, metric: str, leader: str, role: str) -> Lead:
        def difference(rows: np.ndarray | slice = slice(None)) -> float:
            return self._measure(metric, leader, rows) - self._measure(metric, role, rows)

        if metric == "accuracy":
            interval = statistics.paired_interval(self._correct[leader], self._correct[role], self._groups)
        else:
            most = 1 if metric in METRICS else math.inf
            interval = statistics.resampled_interval(difference, self._groups, -most, most)
        is_same = self._outcome.roles[leader] == self._outcome.roles[role]
        return Lead(difference=difference(), interval=interval, same_model=is_same)

    def _slices(self, slices: dict[str, np.ndarray]) -> dict[str, Slice]:
        return {
            value: Slice(
                images=int(rows.sum()),
                accuracy=float(self._correct["winner"][rows].mean()),
                interval=statistics.accuracy_interval(self._correct["winner"][rows], self._groups[rows]),
                baselines={role: float(c[rows].mean()) for role, c in self._correct.items() if role != "winner"},
            )
            for value, rows in slices.items()
        }

    def _no_face(self) -> dict[str, int]:
        plan, target = self._plan, self._plan.target
        used = {target.dataset.name: (target, np.union1d(target.rows, self._rows))}
        used |= {source_label(n, self._ledger.header): (s.subset, s.subset.rows) for n, s in plan.sources.items()}
        return {
            name: sum(subset.relatives.faces[row].found == "none" for row in rows.tolist())
            for name, (subset, rows) in used.items()
        }

    def _robustness(self) -> Robustness | None:
        outcome = self._outcome
        if not outcome.corruptions:
            return None
        rows = np.concatenate(outcome.robustness_rows)
        correct = np.concatenate(outcome.corrupted) == self._plan.target.dataset.labels[rows, None]
        accuracies, groups = correct.mean(0), self._plan.target.relatives.groups("subject")[rows]
        worst = min((n for n, own in enumerate(outcome.corruptions) if own.kind in PAPER_GRID), key=accuracies.item)
        curves: dict[str, Curve] = {}
        for (kind, level), accuracy in zip(outcome.corruptions, accuracies.tolist(), strict=True):
            curve = curves.setdefault(kind, Curve(levels=[], accuracy=[]))
            curve.levels.append(level)
            curve.accuracy.append(accuracy)
        hard = [value for kind, curve in curves.items() if kind not in PAPER_GRID for value in curve.accuracy]
        return Robustness(
            images=len(rows),
            clean=float(self._correct["winner"][np.isin(self._rows, rows)].mean()),
            paper_grid_worst=accuracies.item(worst),
            paper_grid_worst_interval=statistics.accuracy_interval(correct[:, worst], groups),
            trained_on=[
                kind
                for setting, kinds in TRAINING_DAMAGE.items()
                if any(network.recipe.values[setting] for own in outcome.roles["winner"] for network in own.networks)
                for kind in kinds
                if kind in curves
            ],
            hard_set_mean=fmean(hard) if hard else None,
            curves=curves,
        )


def _members(contender: Contender) -> tuple[MemberFacts, ...]:
    shares = zip(contender.networks, contender.blend.shares, strict=True)
    return tuple(MemberFacts(trial=own.folds[0].trial, recipe=own.recipe, share=share) for own, share in shares)
