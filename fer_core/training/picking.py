"""How validation picks one of a learner's models."""

import math

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fer_core.training.fit import History
from fer_core.training.images import class_numbers
from fer_core.training.job import Stage


class Picker:
    def __init__(self, stage: Stage, history: History) -> None:
        self._stage, self._history = stage, history
        self._labels = torch.from_numpy(class_numbers(stage.validation, stage.classes))
        self._best = math.inf
        self.logits = np.zeros((0, stage.predicted), np.float32)  # of the best model so far

    def offer(self, number: int, logits: torch.Tensor) -> bool:
        """Record a model's validation scores, and say whether it is the best so far."""
        logits = logits[:, : self._stage.predicted].cpu()
        loss = cross_entropy(logits, self._labels).item()
        accuracy = int((logits.argmax(1) == self._labels).sum()) / len(logits)
        self._history.add(val_loss=loss, val_accuracy=accuracy)
        standing = loss if self._stage.recipe.monitor == "loss" else -accuracy
        if standing >= self._best:
            return False
        self._best, self._history.best, self.logits = standing, number, logits.contiguous().numpy()
        return True
