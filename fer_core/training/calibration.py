"""Rescaling logits so that their probabilities are as often right as they claim."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NEWTON_STEPS, HALVINGS = 30, 20
LEAST_SCALE = 1e-3  # on standardised logits: a model that is worse than chance isn't turned upside down


@dataclass(frozen=True)
class Calibration:
    scale: float = 1.0
    bias: tuple[float, ...] = ()  # by class; empty is none

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return (self.scale * logits + np.array(self.bias or 0.0)).astype(np.float32)

    @classmethod
    def mean_of(cls, calibrations: Sequence["Calibration"]) -> "Calibration":
        """The median scale, as a fold that makes no mistake has a far larger one, and the mean bias."""
        scale = float(np.median([own.scale for own in calibrations]))
        return cls(scale, tuple(np.mean([own.bias for own in calibrations], 0).tolist()))


def calibrate(logits: np.ndarray, labels: np.ndarray, balance: float = 0) -> tuple[Calibration, float]:
    """The calibration with the least log loss on these images, and that loss.

    With a `balance` of 0 it is a temperature, which changes no prediction. With 1, every class weighs the same in the
    loss, and the bias can undo the classes' unequal sizes. Between the two, rare classes gain part of that weight.
    """
    count, classes = logits.shape
    sizes = np.bincount(labels, minlength=classes).clip(1).astype(float)
    weights = sizes[labels] ** -balance
    centred = logits - logits.mean(1, keepdims=True, dtype=float)
    spread, rarity = float(centred.std()) or 1.0, np.log(sizes).mean() - np.log(sizes)
    features = np.stack([centred / spread, np.broadcast_to(rarity, centred.shape)] if balance else [centred / spread])
    # As if one more image had had any label, so that a few images with no mistake can't claim certainty.
    targets = (count * (labels[:, None] == np.arange(classes)) + 1 / classes) / (count + 1)
    (scale, *shift), loss = _minimise(features, targets, weights / weights.sum())
    return Calibration(scale / spread, tuple((shift[0] * rarity).tolist()) if shift else ()), loss


def _minimise(features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[list[float], float]:
    """Newton's method, for the coefficients of `features`, which are coefficients x images x classes."""

    def at(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.einsum("k,knc->nc", coefficients, features)
        logits -= logits.max(1, keepdims=True)
        logs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
        return -float((weights * (targets * logs).sum(1)).sum()), np.exp(logs)

    best = np.eye(len(features))[0]
    loss, shares = at(best)
    for _ in range(NEWTON_STEPS):
        deviations = features - (features * shares).sum(2, keepdims=True)
        gradient = np.einsum("knc,nc->k", features, weights[:, None] * (shares - targets))
        hessian = np.einsum("knc,lnc->kl", deviations * (weights[:, None] * shares), deviations)
        step = np.linalg.solve(hessian + 1e-9 * np.eye(len(best)), gradient)
        if gradient @ step < 1e-10:
            break
        for halving in range(HALVINGS):
            tried = best - step / 2**halving
            tried[0] = max(tried[0], LEAST_SCALE)
            if (found := at(tried))[0] < loss:
                best, (loss, shares) = tried, found
                break
        else:
            break
    return best.tolist(), loss
