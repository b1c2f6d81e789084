"""A head in closed form: ridge regression from frozen features onto one-hot labels, at a series of penalties."""

from typing import cast

import numpy as np
import torch
from torch import nn

from fer_core.training.fit import Diverged, History
from fer_core.training.head import Head, pool
from fer_core.training.images import class_numbers, class_shares
from fer_core.training.job import Stage
from fer_core.training.loader import SCORING_BATCH, Loader
from fer_core.training.picking import Picker

FIRST_PENALTY, PENALTY_STEP = 30, 10**-0.5  # per standardised feature
MAX_SYSTEM_SIDE = 20_000  # 1.6 GB, and as much again to factorise it


@torch.no_grad()
def fit_ridge(
    network: nn.Sequential, stage: Stage, train: Loader, validation: Loader | None
) -> tuple[History, np.ndarray]:
    """Every view of every image is a row."""
    head, views = cast(Head, network.head), len(train.views)
    # A winner must fit when it is retrained, too, and the saved model trains on the images of every split.
    own = stage.train[0]
    retrained_rows = (len(train) - len(own.rows) + len(own.images.ids)) * views
    if min(retrained_rows, head.in_features) > MAX_SYSTEM_SIDE:
        raise Diverged(
            f"ridge can't fit {retrained_rows:,} rows of {head.in_features:,} features; use pooling=grid or fewer views"
        )
    labels = class_numbers(stage.train, stage.classes)
    importance = np.ones(len(labels), np.float32)
    if stage.recipe.balance:
        importance *= len(labels) / (len(stage.classes) * np.bincount(labels)[labels])
    shares = class_shares(stage.train, stage.classes, stage.recipe.soft_labels)
    y, weight = (torch.from_numpy(np.concatenate([rows] * views)).to(train.device) for rows in (shares, importance))
    regression = _Regression(_features(train, head).flatten(0, 1), y, weight)
    held = _features(validation, head).mean(0) if validation else None
    history = History(best=stage.replay.best if stage.replay else 0, images_drawn=len(y))
    picker = Picker(stage, history)
    for number in [stage.replay.best] if stage.replay else range(1, stage.recipe.penalties + 1):
        penalty = FIRST_PENALTY * PENALTY_STEP ** (number - 1)
        history.add(train_loss=regression.solve(penalty, head), penalty=penalty)
        if held is not None:
            picker.offer(number, head(held))
    return history, picker.logits


class _Regression:
    """Standardises `x` in place, and solves in the rows or in the features, whichever are fewer."""

    def __init__(self, x: torch.Tensor, y: torch.Tensor, weight: torch.Tensor) -> None:
        self._centre, self._prior = weight @ x / weight.sum(), weight @ y / weight.sum()
        self._spread = x.sub_(self._centre).norm(dim=0) / len(x) ** 0.5
        self._spread += 0.01 * self._spread.mean()  # so that a feature which never varies stays harmless
        root = weight.sqrt()[:, None]
        self._x, self._y = x.div_(self._spread).mul_(root), (y - self._prior) * root
        self._is_dual = len(x) < x.shape[1]
        self._gram = _lower_gram(x if self._is_dual else x.T)
        self._right_side = self._y if self._is_dual else (self._y.T @ x).T
        self._diagonal = self._gram.diagonal().clone()

    def solve(self, penalty: float, head: Head) -> float:
        """Put the solution in `head`, and return the variance that it leaves."""
        x, y = self._x, self._y
        self._gram.diagonal().copy_(self._diagonal + penalty * x.shape[1])
        factor, failed = torch.linalg.cholesky_ex(self._gram)
        if failed:
            raise Diverged(f"ridge's penalty of {penalty:.2g} is too weak to solve; try fewer penalties")
        # Spelled this way, the solve and the products with `x` are each over ten times faster on CPUs.
        halfway = torch.linalg.solve_triangular(factor, self._right_side, upper=False)
        weights = torch.linalg.solve_triangular(factor.T, halfway, upper=True)
        weights = (weights.T @ x).T if self._is_dual else weights
        # Under the regression's Gaussian model, scores over the noise variance are log probabilities.
        variance = float((y * (y - x @ weights)).sum()) / (len(x) * (y.shape[1] - 1))
        head.weight.copy_((weights / self._spread[:, None]).T / variance)
        head.bias.copy_(self._prior / variance - head.weight @ self._centre)
        return variance


def _lower_gram(x: torch.Tensor, band: int = 512) -> torch.Tensor:
    """`x @ x.T` on and below the diagonal, which is all that Cholesky's method reads, in half the time."""
    gram = x.new_zeros(len(x), len(x))
    for start in range(0, len(x), band):
        gram[start : start + band, : start + band] = x[start : start + band] @ x[: start + band].T
    return gram


def _features(loader: Loader, head: Head) -> torch.Tensor:
    """Views x images x features, in fp32."""
    features = torch.empty(len(loader.views), len(loader), head.in_features, device=loader.device)
    for view, rows in enumerate(features):
        for part, x in zip(rows.split(SCORING_BATCH), loader.in_order(view), strict=True):
            part.copy_(pool(x.float(), head.pooling))
    return features
