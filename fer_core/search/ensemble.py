"""Choosing an ensemble's members and weights from the trials' out-of-fold logits. No test image is in those."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fer_core.evaluation.metrics import Judgement, Metric
from fer_core.records.ledger import Ledger, Trial
from fer_core.records.logits import Logits
from fer_core.settings.recipe import Recipe

CANDIDATES, CANDIDATES_PER_KIND = 12, 3
ROUNDS = 12
LEAST_GAIN = 0.005  # as a share of the merit, for one more member to be worth its retraining and its time per image


@dataclass(frozen=True)
class Ensemble:
    shares: dict[Trial, float]  # they sum to 1, and the best trial comes first
    judgement: Judgement  # of the weighted mean of the members' calibrated logits


def choose_ensemble(
    ledger: Ledger, outer: int, most: int, metric: Metric, fits: Callable[[list[Recipe]], bool] = bool
) -> Ensemble | None:
    """Greedy selection with replacement (Caruana et al., ICML 2004). None if nothing improves on the best trial.

    `fits` says whether there is time to retrain and test some members.
    """
    trials = _candidates(ledger.ranked(outer))
    if most == 1 or len(trials) == 1:
        return None
    folds = [[Logits.read(ledger.folder, t.id, number) for number in range(1, len(t.folds) + 1)] for t in trials]
    logits = [np.concatenate([fold.logits for fold in own]) for own in folds]
    labels = np.concatenate([fold.labels for fold in folds[0]])
    picks, total, best = Counter([0]), logits[0], metric.judge(logits[0], labels)
    for _ in range(ROUNDS):
        allowed = [n for n in range(len(trials)) if n in picks or len(picks) < most]
        allowed = [n for n in allowed if n in picks or fits([trials[member].recipe for member in (*picks, n)])]
        tried = {n: metric.judge((total + logits[n]) / (picks.total() + 1), labels) for n in allowed}
        gains = {
            n: own.merit - best.merit - (1e-6 if n in picks else LEAST_GAIN) * abs(best.merit)
            for n, own in tried.items()
        }
        if gains[pick := max(gains, key=gains.__getitem__)] <= 0:
            break
        picks[pick] += 1
        total, best = total + logits[pick], tried[pick]
    return Ensemble({trials[n]: count / picks.total() for n, count in picks.items()}, best) if len(picks) > 1 else None


def _candidates(ranked: list[Trial]) -> list[Trial]:
    """The best trials, and the best of each backbone and learner, since members that differ add the most."""
    seen: Counter[tuple[str, str]] = Counter()
    chosen = []
    for place, trial in enumerate(ranked):
        seen[kind := (trial.recipe.backbone, trial.recipe.learner)] += 1
        if place < CANDIDATES or seen[kind] <= CANDIDATES_PER_KIND:
            chosen.append(trial)
    return chosen
