"""Gradient descent. The loop doesn't know whether its batches are pixels or activations."""

import math

import numpy as np
import torch
from torch import nn

from fer_core.backbones.network import autocast
from fer_core.training.cpu import accelerate
from fer_core.training.fit import History
from fer_core.training.images import class_numbers, class_shares
from fer_core.training.job import Stage
from fer_core.training.loader import Loader
from fer_core.training.losses import loss_of
from fer_core.training.optimizers import one_cycle, optimizer_of
from fer_core.training.picking import Picker
from fer_core.training.views import view_numbers

PLATEAU_EPOCHS = 2


def fit_by_descent(
    network: nn.Sequential, stage: Stage, train: Loader, validation: Loader | None
) -> tuple[History, np.ndarray]:
    recipe, history = stage.recipe, History()
    descent, picker, best_state = _Descent(network, stage, train), Picker(stage, history), None
    for epoch in range(1, descent.epochs + 1):
        descent.run_epoch(epoch, history)
        if validation is None:
            history.best = epoch
            if stage.replay and epoch in stage.replay.decays:
                history.decays += [epoch] * stage.replay.decays.count(epoch)
            continue
        history.images_drawn += len(validation) * len(validation.views)
        if picker.offer(epoch, logits_of(network, validation)):
            if stage.kind != "fold":
                best_state = {name: value.clone() for name, value in network.state_dict().items()}
        elif 0 < recipe.patience <= epoch - history.best:
            break
        elif recipe.lr_schedule == "plateau" and epoch - max(history.best, *history.decays, 0) >= PLATEAU_EPOCHS:
            history.decays.append(epoch)
    if best_state is not None:
        network.load_state_dict(best_state)
    return history, picker.logits


@torch.no_grad()
def logits_of(network: nn.Module, loader: Loader) -> torch.Tensor:
    """The mean over the loader's views."""
    network.eval()
    with autocast(loader.device, loader.precision):
        per_view = [torch.cat([network(x) for x in loader.in_order(view)]) for view in range(len(loader.views))]
    return torch.stack(per_view).float().mean(0)


class _Descent:
    def __init__(self, network: nn.Sequential, stage: Stage, train: Loader) -> None:
        self._network, self._stage, self._train, recipe = network, stage, train, stage.recipe
        self._labels = class_numbers(stage.train, stage.classes)
        self._targets = class_shares(stage.train, stage.classes, soft=True) if recipe.soft_labels else self._labels
        self._loss = loss_of(stage, self._labels, train.device)
        self._optimizer = optimizer_of(network, stage, self._loss if isinstance(self._loss, nn.Module) else None)
        accelerate(network, self._optimizer)
        self._rates = [group["lr"] for group in self._optimizer.param_groups]
        # Batch norm can't train on a batch of one, so such a remainder is left out of its epoch.
        self._epoch_size = len(train) - (len(train) % recipe.batch_size == 1 and len(train) > 1)
        epoch_steps = math.ceil(self._epoch_size / recipe.batch_size)
        epochs = max(recipe.epochs, math.ceil(recipe.min_steps / epoch_steps))
        # A replay's cycle shrinks to its length, so that the model doesn't end while the rate is still high.
        self._steps = stage.replay.best * epoch_steps if stage.replay else recipe.steps or epochs * epoch_steps
        self.epochs = math.ceil(self._steps / epoch_steps)
        self._step, self._random = 0, np.random.default_rng(stage.seed)

    def run_epoch(self, epoch: int, history: History) -> None:
        recipe, train = self._stage.recipe, self._train
        count = min(self._epoch_size, (self._steps - self._step) * recipe.batch_size)
        order = epoch_order(self._labels, recipe.balance, self._random)[:count]
        views = view_numbers(train.ids[order], self._stage.view_seed, epoch - 1, len(train.views))
        targets = torch.from_numpy(self._targets[order]).to(train.device).split(recipe.batch_size)
        total_loss = torch.zeros((), device=train.device)  # summed on the device, so that no step waits for the host
        self._network.train()
        for x, y in zip(train.batches(order, views, recipe.batch_size), targets, strict=True):
            factor = one_cycle(self._step, self._steps) if recipe.lr_schedule == "one-cycle" else 1.0
            factor *= 0.1 ** len(history.decays)
            total_loss += self._take_step(x, y, factor) * len(y)
        history.add(train_loss=total_loss.item() / len(order), lr=recipe.lr * recipe.lr_scale * factor)
        history.images_drawn += len(order)

    def _take_step(self, x: torch.Tensor, y: torch.Tensor, rate_factor: float) -> torch.Tensor:
        with autocast(self._train.device, self._train.precision):
            logits = self._network(x)
        loss = self._loss(logits.float(), y).mean()
        loss.backward()
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._step += 1
        return loss.detach()


def epoch_order(labels: np.ndarray, balance: bool, random: np.random.Generator) -> np.ndarray:
    if not balance:
        return random.permutation(len(labels))
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = math.ceil(len(labels) / len(members))
    return random.permutation(np.concatenate([np.resize(random.permutation(rows), each) for rows in members]))
