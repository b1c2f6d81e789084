"""Training losses. Each takes logits, and class numbers or each class's share."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fer_core.training.job import Stage

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def loss_of(stage: Stage, labels: np.ndarray, device: torch.device) -> Loss:
    """`labels` are the class numbers of the training images. The loss may be a module, and may give one per image."""
    recipe = stage.recipe
    if own := stage.own_parts.get("loss"):
        function = own.code.load()  # afresh, so that no stage sees another's state
        return function.to(device) if isinstance(function, nn.Module) else partial(function, **own.values(recipe))
    if recipe.loss == "cross-entropy" and not recipe.class_weights:
        return partial(cross_entropy, label_smoothing=recipe.label_smoothing)
    counts = np.bincount(labels, minlength=len(stage.classes))
    weights = (
        len(labels) / (np.count_nonzero(counts) * counts.clip(1)) if recipe.class_weights else np.ones(len(counts))
    )
    gamma = recipe.focal_gamma if recipe.loss == "focal" else 0
    weight = torch.tensor(weights, dtype=torch.float32, device=device)
    return partial(focal_loss, gamma=gamma, weight=weight, smoothing=recipe.label_smoothing)


def focal_loss(
    logits: torch.Tensor, targets: torch.Tensor, gamma: float, weight: torch.Tensor, smoothing: float
) -> torch.Tensor:
    """Lin et al., "Focal Loss for Dense Object Detection", 2017. With a `gamma` of 0 it is weighted cross-entropy."""
    shares = targets if targets.ndim == 2 else torch.zeros_like(logits).scatter_(1, targets[:, None], 1)
    logs = logits.log_softmax(1)
    terms = (1 - logs.exp()).clamp(min=1e-12) ** gamma * logs
    smoothed = (1 - smoothing) * shares + smoothing / shares.shape[1]
    return -((shares * weight).sum(1) * (smoothed * terms).sum(1)).mean()
