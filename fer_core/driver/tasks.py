"""The work that the driver hands to workers outside the trials. PyTorch is imported only by the tasks that need it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from fer_core.data.images import Photo
from fer_core.evaluation.model_files import DETECTOR, ModelSpec
from fer_core.faces.corruptions import Corruption
from fer_core.faces.crop import Face, Framing
from fer_core.faces.prepare import SHARD_IMAGES, crop_shard
from fer_core.models.weights import packaged_file
from fer_core.search.keeper import ClusterStore
from fer_core.search.workers import Context
from fer_core.store.base import Arrays
from fer_core.store.keys import code_version, step_key
from fer_core.training.job import ImageSet, Part, Replay
from fer_core.training.recipe import Pooling, Recipe
from fer_core.training.views import View, scoring_views

if TYPE_CHECKING:
    from fer_core.evaluation.classifier import Classifier

_classifiers: dict[str, "Classifier"] = {}


@dataclass(frozen=True)
class Hardware:
    device: str
    best_precision: Any
    block_values: dict[tuple[str, int], dict[str, int]]  # by backbone and input size: each cut's outputs per image


@dataclass(frozen=True)
class Trained:
    key: str
    spec: ModelSpec
    weights: Arrays  # of the blocks that were trained, and the head


def store_pixels(
    store: ClusterStore,
    key: str,
    photos: list[tuple[Photo, Face]],
    framing: Framing,
    side: int,
    damage_seeds: list[int],
) -> None:
    started = time.perf_counter()
    store.provide(key, crop_shard(photos, framing, side, damage_seeds), time.perf_counter() - started)


def inspect_hardware(context: Context, networks: Sequence[tuple[str, int]]) -> Hardware:
    import torch

    from fer_core.models.network import best_precision
    from fer_core.training.head import pool

    trainer = context.trainer()
    values: dict[tuple[str, int], dict[str, int]] = {}
    for backbone, size in networks:
        x, values[backbone, size] = torch.zeros(1, 3, size, size, device=trainer.device), {}
        for name, block in trainer.pretrained(backbone).named_children():
            x = block(x)
            pooled = {f"{name}/{pooling}": pool(x, pooling).numel() for pooling in get_args(Pooling)}
            values[backbone, size] |= {name: x.numel(), **pooled}
    return Hardware(trainer.device.type, best_precision(trainer.device), values)


def store_activations(context: Context, recipe: Recipe, shard: ImageSet, view: View, cuts: list[str]) -> None:
    earlier = 0.0
    for cut, arrays in context.trainer().activations(recipe, shard, view, cuts).items():
        (key,) = context.job.activation_keys(shard, recipe, view, cut)
        context.store.provide(key, arrays, float(arrays["seconds"][0]) - earlier)
        earlier = float(arrays["seconds"][0])


def train(context: Context, recipe: Recipe, part: Part, validation: Part | Replay) -> Any:
    """A fold's result, or with a replay, a retrained model's arrays. A string says why it diverged."""
    from fer_core.training.loop import Diverged

    try:
        if isinstance(validation, Replay):
            return context.trainer().retrain(recipe, part, validation)
        return context.trainer().fold(recipe, part, validation)
    except Diverged as error:
        return str(error)


def test(
    context: Context, model: Trained, photos: list[tuple[Photo, Face, int]], corruptions: Sequence[Corruption]
) -> np.ndarray:
    """Probabilities as photos x corruptions x classes, or with no corruptions, as photos x 1 x classes."""
    version = code_version("evaluation/classifier.py")
    key = step_key("scores", model.key, model.spec, [id_ for _, _, id_ in photos], corruptions, version)
    scores = context.store.once(key, lambda: {"probabilities": _classifier(context, model).test(photos, corruptions)})
    return scores["probabilities"]


def test_stored(context: Context, model: Trained, recipe: Recipe, part: Part) -> np.ndarray:
    """What `test` gives on clean images, from the crops or activations that an fp32 sweep has stored for them."""
    feed = context.trainer().feed(recipe, [part], scoring_views(recipe))
    depth, _ = recipe.depths(context.job.backbones[recipe.backbone].blocks)
    batches = zip(*(feed.in_order(view, SHARD_IMAGES) for view in range(len(feed.views))), strict=True)
    return _classifier(context, model).probabilities_from(depth, batches)[:, None]


def _classifier(context: Context, model: Trained) -> "Classifier":
    from fer_core.evaluation.classifier import Classifier

    if model.key not in _classifiers:
        (pretrained,) = context.store.fetch([context.job.weights[model.spec.backbone.name]])
        _classifiers.clear()
        state = model.spec.state(pretrained, model.weights)
        _classifiers[model.key] = Classifier(model.spec, state, context.trainer().device)
    return _classifiers[model.key]


def detector_weights() -> Arrays:
    import torch

    files = {net: packaged_file(f"facenet_pytorch/data/{net}.pt") for net in ("pnet", "rnet", "onet")}
    states = {net: torch.load(file, weights_only=True) for net, file in files.items()}
    return {f"{DETECTOR}{net}.{name}": v.contiguous().numpy() for net, s in states.items() for name, v in s.items()}
