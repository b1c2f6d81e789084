"""Scores and 95% intervals. Images of one subject aren't independent, so whole groups are resampled."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from fer_core.errors import UserError
from fer_core.records.summary import Calibration, ClassScore, ConfidenceBin, Interval

RESAMPLES, METRIC_RESAMPLES = 2000, 400
CALIBRATION_BINS = 10
MAX_NUMBERS, MAX_SLICES = 10, 30
_Z = float(ndtri(0.975))


def accuracy_interval(correct: np.ndarray, groups: np.ndarray) -> Interval:
    """Wilson's interval, at the number of independent images that the groups are worth."""
    count, share, group_count = len(correct), float(correct.mean()), len(np.unique(groups))
    if group_count < 2:
        return 0.0, 1.0
    z, worth = _Z, float(count)
    if group_count < count:
        variance = _resampled_variance(correct, groups)
        z = float(stdtrit(group_count - 1, 0.975))
        worth = min(count, share * (1 - share) / variance) if variance > 0 else count if 0 < share < 1 else group_count
    return _wilson(share, worth, z)


def paired_interval(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> Interval:
    """For the first model's accuracy minus the second's, on the same images.

    The variance is never below Agresti and Min's, which stays honest when the two models seldom disagree.
    """
    differences = first.astype(float) - second
    count, group_count = len(differences), len(np.unique(groups))
    if group_count < 2:
        return -1.0, 1.0
    floor = (np.abs(differences).sum() + 1 - differences.sum() ** 2 / (count + 2)) / (count + 2) ** 2
    half = float(stdtrit(group_count - 1, 0.975)) * math.sqrt(max(floor, _resampled_variance(differences, groups)))
    return max(-1.0, float(differences.mean()) - half), min(1.0, float(differences.mean()) + half)


def resampled_interval(score: Callable[[np.ndarray], float], groups: np.ndarray, least: float, most: float) -> Interval:
    """For any `score` of a list of rows, such as a metric or the difference between two models' metrics."""
    numbers = np.unique(groups, return_inverse=True)[1]
    count, rows, random = int(numbers.max()) + 1, np.arange(len(groups)), np.random.default_rng(0)
    centre = score(rows)
    if count < 2:
        return (least, most) if math.isfinite(most - least) else (centre, centre)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(METRIC_RESAMPLES))
    scores = []
    for drawn in draws:
        with contextlib.suppress(ValueError, UserError):  # as when a draw lacks a class that the metric needs
            scores.append(score(np.repeat(rows, drawn[numbers])))
    variance = float(np.var(scores or [centre])) * count / (count - 1) + 1 / (count + 2) ** 2  # as if one more differed
    half = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance)
    return max(least, centre - half), min(most, centre + half)


def accuracy_over_seeds(correct: np.ndarray, groups: np.ndarray, seeds: np.ndarray) -> tuple[float, Interval]:
    """The seeds' mean accuracy, and Wilson's interval at the number of independent images that they are worth."""
    group_count = len(np.unique(groups))
    if group_count < 2:
        return float(correct.mean()), (0.0, 1.0)
    share, variance, t = _over_seeds(correct, groups, seeds)
    return share, _wilson(share, share * (1 - share) / variance if 0 < share < 1 else group_count, t)


def lead_over_seeds(
    first: np.ndarray, second: np.ndarray, groups: np.ndarray, seeds: np.ndarray
) -> tuple[float, Interval]:
    """The seeds' mean of the first model's accuracy minus the second's, on the same images, and its interval."""
    differences = first.astype(float) - second
    if len(np.unique(groups)) < 2:
        return float(differences.mean()), (-1.0, 1.0)
    lead, variance, t = _over_seeds(differences, groups, seeds)
    half = t * math.sqrt(variance)
    return lead, (max(-1.0, lead - half), min(1.0, lead + half))


class ClassScores(NamedTuple):
    balanced_accuracy: float
    majority_class_accuracy: float
    confusion: list[list[int]]
    per_class: dict[str, ClassScore]


def class_scores(labels: np.ndarray, predictions: np.ndarray) -> ClassScores:
    classes, numbers = np.unique(np.concatenate([labels, predictions]), return_inverse=True)
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (numbers[: len(labels)], numbers[len(labels) :]), 1)
    right, actual, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    per_class = {
        str(name): ClassScore(
            images=int(actual[number]),
            recall=float(right[number] / actual[number]) if actual[number] else None,
            precision=float(right[number] / predicted[number]) if predicted[number] else None,
            f1=float(2 * right[number] / (actual[number] + predicted[number])),
        )
        for number, name in enumerate(classes)
    }
    balanced = float((right[actual > 0] / actual[actual > 0]).mean())
    return ClassScores(balanced, float(actual.max() / len(labels)), confusion.tolist(), per_class)


def calibration(confidence: np.ndarray, correct: np.ndarray) -> Calibration:
    """Accuracy against confidence in equal-width bins, and the expected calibration error."""
    numbers = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    bins = [
        ConfidenceBin(
            images=int(rows.sum()), confidence=float(confidence[rows].mean()), accuracy=float(correct[rows].mean())
        )
        for rows in (numbers == number for number in np.unique(numbers))
    ]
    return Calibration(error=sum(b.images * abs(b.confidence - b.accuracy) for b in bins) / len(correct), bins=bins)


def slices_of(cells: Sequence[str]) -> dict[str, np.ndarray]:
    """The rows for each value of a column. Measurements are cut into quarters, and identifiers give no slices."""
    values, distinct = np.array(cells, object), sorted(set(cells) - {""})
    blank = {"(blank)": values == ""} if "" in cells else {}
    if len(distinct) > MAX_NUMBERS and all(re.fullmatch(r"-?\d+(\.\d+)?", value) for value in distinct):
        numbers = np.array([float(cell or "nan") for cell in cells])
        quarters = np.searchsorted(np.nanquantile(numbers, [0.25, 0.5, 0.75]), numbers)
        members = [(quarters == quarter) & (values != "") for quarter in range(4)]
        return {f"{numbers[rows].min():g} to {numbers[rows].max():g}": rows for rows in members if rows.any()} | blank
    return {value: values == value for value in distinct} | blank if len(distinct) <= MAX_SLICES else {}


def _wilson(share: float, count: float, z: float) -> Interval:
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return max(0.0, centre - half), min(1.0, centre + half)


def _over_seeds(values: np.ndarray, groups: np.ndarray, seeds: np.ndarray) -> tuple[float, float, float]:
    """The mean of the seeds' means, its variance, and Student's quantile at Welch's degrees of freedom.

    The variances from the test groups and from the seeds overlap, so their sum errs on the wide side.
    """
    means = np.array([values[seeds == seed].mean() for seed in np.unique(seeds)])
    group_count = len(np.unique(groups))
    of_groups = _resampled_variance(values, groups) + 1 / (group_count + 2) ** 2  # as if one more group had differed
    of_seeds = float(means.var(ddof=1)) / len(means)
    freedom = (of_groups + of_seeds) ** 2 / (of_groups**2 / (group_count - 1) + of_seeds**2 / (len(means) - 1))
    return float(means.mean()), of_groups + of_seeds, float(stdtrit(freedom, 0.975))


def _resampled_variance(values: np.ndarray, groups: np.ndarray) -> float:
    """The bootstrap variance of the mean. Groups with equal totals and sizes are drawn as one kind, for speed."""
    numbers = np.unique(groups, return_inverse=True)[1]
    totals = np.stack([np.bincount(numbers, values), np.bincount(numbers)], 1)
    kinds, counts = np.unique(totals, axis=0, return_counts=True)
    sums = np.random.default_rng(0).multinomial(len(totals), counts / len(totals), RESAMPLES) @ kinds
    return float((sums[:, 0] / sums[:, 1]).var() * len(totals) / (len(totals) - 1))
