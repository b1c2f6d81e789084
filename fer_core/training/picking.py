"""How validation picks one of a learner's models, and scores that choice without its luck."""

import math

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fer_core.training.calibration import calibrate
from fer_core.training.fit import History
from fer_core.training.images import class_numbers
from fer_core.training.job import Stage


class Picker:
    """All validation images pick the model to retrain. The best of many flatters itself on them, so for the fold's
    logits each half of the images is scored by the model that the other half picks."""

    def __init__(self, stage: Stage, history: History) -> None:
        self._stage, self._history = stage, history
        self._labels = class_numbers(stage.validation, stage.classes)
        order = np.argsort(self._labels, kind="stable")
        self._halves = (order[::2], order[1::2]) if len(order) > 1 else (order, order)
        self._best, self._best_of_halves = math.inf, [math.inf, math.inf]
        self.logits = np.zeros((len(order), stage.predicted), np.float32)

    def offer(self, number: int, outputs: torch.Tensor) -> bool:
        """Record a model's validation scores, and say whether it is the best so far."""
        logits = outputs[:, : self._stage.predicted].cpu().numpy()
        accuracy = float((logits.argmax(1) == self._labels).mean())
        self._history.add(val_loss=_log_loss(logits, self._labels), val_accuracy=accuracy)
        for half, (judges, scored) in enumerate((self._halves, self._halves[::-1])):
            if (standing := self._standing(logits[judges], self._labels[judges])) < self._best_of_halves[half]:
                self._best_of_halves[half], self.logits[scored] = standing, logits[scored]
        if (standing := self._standing(logits, self._labels)) >= self._best:
            return False
        self._best, self._history.best = standing, number
        return True

    def _standing(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """Lower is better."""
        monitor = self._stage.recipe.monitor
        if monitor == "accuracy":
            return -float((logits.argmax(1) == labels).mean())
        return _log_loss(logits, labels) if monitor == "loss" else calibrate(logits, labels)[1]


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return cross_entropy(torch.from_numpy(logits), torch.from_numpy(labels)).item()
