"""What a search can aim at. A metric takes class numbers and probabilities, and gives a score; higher is better."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fer_core.errors import UserError
from fer_core.training.calibration import Calibration, calibrate


class Judgement(NamedTuple):
    """Of some validation logits, once they are calibrated."""

    calibration: Calibration
    logits: np.ndarray
    accuracy: float
    loss: float
    score: float  # in the metric
    merit: float  # what ranks trials; higher is better


class Metric(NamedTuple):
    title: str
    function: Callable[[np.ndarray, np.ndarray], float]
    # With a balance, as in `calibrate`, trials are ranked by their calibrated log loss. It follows the metric closely
    # and is far less noisy. With none, they are ranked by the metric itself.
    balance: float | None = None

    def judge(self, logits: np.ndarray, labels: np.ndarray) -> Judgement:
        calibration, loss = calibrate(logits, labels, self.balance or 0)
        probabilities = softmax(calibrated := calibration(logits))
        score = self(labels, probabilities)
        plain_loss = -float(np.log(probabilities[np.arange(len(labels)), labels].clip(1e-300)).mean())
        merit = score if self.balance is None else -loss
        return Judgement(calibration, calibrated, accuracy(labels, probabilities), plain_loss, score, merit)

    def __call__(self, labels: np.ndarray, probabilities: np.ndarray) -> float:
        if not math.isfinite(score := float(self.function(labels, probabilities))):
            raise UserError(f"The metric {self.title} gave {score} on {len(labels):,} images. It must give a number.")
        return score


def accuracy(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float((probabilities.argmax(1) == labels).mean())


def unweighted_average_recall(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Over the classes that have images."""
    right, actual, _ = _counts(labels, probabilities)
    return float((right[actual > 0] / actual[actual > 0]).mean())


def macro_f1(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Over the classes that have images or predictions."""
    right, actual, predicted = _counts(labels, probabilities)
    seen = actual + predicted > 0
    return float((2 * right[seen] / (actual + predicted)[seen]).mean())


METRICS = {
    "accuracy": Metric("accuracy", accuracy, balance=0),
    "uar": Metric("UAR", unweighted_average_recall, balance=1),
    "macro-f1": Metric("macro-F1", macro_f1, balance=0.5),
}


def title_of(metric: str) -> str:
    return METRICS[metric].title if metric in METRICS else metric


def score_text(score: float, metric: str) -> str:
    """The built-in metrics are shares. A sweep file's own may be on any scale."""
    return f"{score:.1%}" if metric in METRICS else f"{score:.4g}"


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return powers / powers.sum(-1, keepdims=True)


def _counts(labels: np.ndarray, probabilities: np.ndarray) -> list[np.ndarray]:
    """For each class: how many images were right, had it as their label, and had it as their prediction."""
    predictions = probabilities.argmax(1)
    return [
        np.bincount(x, minlength=probabilities.shape[1]) for x in (labels[predictions == labels], labels, predictions)
    ]
