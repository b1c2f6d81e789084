"""The ways to fit a network, by the `learner` setting."""

from typing import Protocol

import numpy as np
from torch import nn

from fer_core.training.descent import fit_by_descent
from fer_core.training.fit import History
from fer_core.training.job import Stage
from fer_core.training.loader import Loader
from fer_core.training.ridge import fit_ridge


class Learner(Protocol):
    def __call__(
        self, network: nn.Sequential, stage: Stage, train: Loader, validation: Loader | None
    ) -> tuple[History, np.ndarray]:
        """Fit `network`, the trainable blocks and then the head, in place. Also returns the validation logits.

        With no `validation`, it follows `stage.replay`. Only a fold may leave the network at another model's weights.
        """


LEARNERS: dict[str, Learner] = {"descent": fit_by_descent, "ridge": fit_ridge}
