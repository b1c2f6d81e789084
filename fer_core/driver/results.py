"""Turning the final stage's predictions into summary.json and predictions.csv. Only here are test images scored."""

from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

import numpy as np

from fer_core.driver.final import Entry, Outcome
from fer_core.driver.plan import Plan
from fer_core.evaluation.statistics import accuracy_interval, calibration, class_scores, paired_interval, slices_of
from fer_core.faces.corruptions import PAPER_GRID
from fer_core.files import write_csv
from fer_core.search.ledger import Ledger, trial_id

FORMAT_VERSION = 1  # of summary.json


class Results:
    def __init__(self, plan: Plan, ledger: Ledger, outcome: Outcome) -> None:
        self._plan, self._ledger, self._outcome = plan, ledger, outcome
        dataset = plan.target.dataset
        self._rows = np.concatenate([split.test for split in plan.splits])
        self._outer = np.repeat(np.arange(len(plan.splits)), [len(split.test) for split in plan.splits])
        self._records = [dataset.records[row] for row in self._rows]
        self._labels, self._groups = dataset.labels[self._rows], plan.relatives.groups("subject")[self._rows]
        self._predictions = {
            role: np.concatenate([e.predictions() for e in row]) for role, row in outcome.roles.items()
        }
        self._correct = {role: predictions == self._labels for role, predictions in self._predictions.items()}
        self._confidence = np.concatenate([entry.probabilities.max(1) for entry in outcome.roles["winner"]])
        names = sorted({name for record in self._records for name in record.columns})
        self._columns = {name: [record.columns.get(name, "") for record in self._records] for name in names}

    def summary(self, no_face: dict[str, int]) -> dict[str, Any]:
        header, outcome = self._ledger.header, self._outcome
        by_split = self._by_split(self._correct["winner"])
        statuses = [trial.status for trial in self._ledger.trials.values()]
        return {
            "format_version": FORMAT_VERSION,
            "synthetic": header["synthetic"],
            "accuracy": fmean(by_split),
            "accuracy_std": stdev(by_split) if len(by_split) > 1 else None,
            "accuracy_interval": accuracy_interval(self._correct["winner"], self._groups),
            "test_images": len(self._rows),
            "test_groups": len(np.unique(self._groups)),
            "best": asdict(outcome.delivered.recipe),
            "model": "the tested winner"
            if outcome.delivered.outer is not None
            else "the most frequent winner, retrained on the images of every split, so it has no test score of its own",
            "model_key": outcome.delivered.info["key"],
            "trials_finished": len(statuses),
            "trials": {status: statuses.count(status) for status in sorted(set(statuses))},
            "outer_splits": [self._split(*pair) for pair in zip(outcome.roles["winner"], by_split, strict=True)],
            **class_scores(self._labels, self._predictions["winner"]),
            "calibration": calibration(self._confidence, self._correct["winner"]),
            "compare": self._plan.options.compare,
            "baselines": {role: self._baseline(role) for role in outcome.roles if role != "winner"},
            "slices": {n: self._slices(s) for n, cells in self._columns.items() if (s := slices_of(cells))},
            "robustness": self._robustness(),
            "no_face": no_face,
            "unreadable": sum(len(facts["unreadable"]) for facts in (header["data"], *header["sources"].values())),
            "protocol": header["identity"]["protocol"],
            "data_fingerprint": header["identity"]["data"],
            "steps": self._ledger.step_counts(),
        }

    def write_predictions(self) -> None:
        write_csv(self._plan.folder / "predictions.csv", self._prediction_rows())

    def _prediction_rows(self) -> Iterator[list[object]]:
        baselines = [role for role in self._predictions if role != "winner"]
        header = ["path", "label", "prediction", "outer_fold", "probability", "subject", "group"]
        header += [f"prediction_{role}" for role in baselines]
        columns = [name for name in self._columns if name not in header]
        yield [*header, *columns]
        for n, record in sorted(enumerate(self._records), key=lambda pair: pair[1].path):
            own = [str(self._predictions["winner"][n]), self._outer[n], round(float(self._confidence[n]), 6)]
            others = [str(self._predictions[role][n]) for role in baselines]
            cells = [record.columns.get(name, "") for name in columns]
            yield [record.path, record.label, *own, record.subject, self._groups[n], *others, *cells]

    def _by_split(self, correct: np.ndarray) -> list[float]:
        return [float(correct[self._outer == outer].mean()) for outer in range(len(self._plan.splits))]

    def _split(self, winner: Entry, accuracy: float) -> dict[str, Any]:
        return {
            "accuracy": accuracy,
            "best": asdict(winner.recipe),
            "trial": trial_id(winner.outer, winner.recipe),
            "validation_accuracy": fmean(fold["accuracy"] for fold in winner.folds),
            "epochs": winner.info["best_epoch"],
            "curves": winner.info["curves"],
        }

    def _baseline(self, role: str) -> dict[str, Any]:
        entries, correct = self._outcome.roles[role], self._correct[role]
        rivals = [rival for rival in ("winner", "msptl") if rival in self._correct and rival != role]
        return {
            "accuracy": fmean(self._by_split(correct)),
            "interval": accuracy_interval(correct, self._groups),
            "validation_accuracy": fmean(fold["accuracy"] for entry in entries for fold in entry.folds),
            "configurations": [asdict(entry.recipe) for entry in entries],
            "trials": self._plan.budgets.get(role, 1),
            "lead_of": {
                rival: {
                    "same_model": self._outcome.roles[rival] == entries,
                    "difference": float(self._correct[rival].mean() - correct.mean()),
                    "interval": paired_interval(self._correct[rival], correct, self._groups),
                }
                for rival in rivals
            },
        }

    def _slices(self, slices: dict[str, np.ndarray]) -> dict[str, Any]:
        return {
            value: {
                "images": int(rows.sum()),
                "accuracy": float(self._correct["winner"][rows].mean()),
                "interval": accuracy_interval(self._correct["winner"][rows], self._groups[rows]),
                "baselines": {role: float(c[rows].mean()) for role, c in self._correct.items() if role != "winner"},
            }
            for value, rows in slices.items()
        }

    def _robustness(self) -> dict[str, Any] | None:
        outcome = self._outcome
        if not outcome.corruptions:
            return None
        rows = np.concatenate(outcome.robustness_rows)
        accuracies = (np.concatenate(outcome.corrupted) == self._plan.target.dataset.labels[rows, None]).mean(0)
        curves: dict[str, dict[str, list[float]]] = {}
        for (kind, level), accuracy in zip(outcome.corruptions, accuracies.tolist(), strict=True):
            curve = curves.setdefault(kind, {"levels": [], "accuracy": []})
            curve["levels"].append(level)
            curve["accuracy"].append(accuracy)
        hard = [value for kind, curve in curves.items() if kind not in PAPER_GRID for value in curve["accuracy"]]
        return {
            "images": len(rows),
            "clean": float(self._correct["winner"][np.isin(self._rows, rows)].mean()),
            "paper_grid_worst": min(min(curves[kind]["accuracy"]) for kind in PAPER_GRID),
            "trained_on": ["noise", "heavy noise", "blur"]
            * any(e.recipe.damaged_views for e in outcome.roles["winner"]),
            "hard_set_mean": fmean(hard) if hard else None,
            "curves": curves,
        }
