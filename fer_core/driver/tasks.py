"""The work that the driver hands to workers outside the trials. PyTorch is imported only by the tasks that need it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np

from fer_core.backbones.backbone import Precision
from fer_core.backbones.weights import packaged_file
from fer_core.data.images import Photo
from fer_core.evaluation.model_files import DETECTOR, ModelSpec
from fer_core.faces.corruptions import Corruption
from fer_core.faces.crop import Face, Framing
from fer_core.faces.prepare import SHARD_IMAGES, crop_shard
from fer_core.runtime.cache import ClusterStore
from fer_core.runtime.workers import Context
from fer_core.settings.recipe import Pooling, Recipe
from fer_core.store.base import Arrays
from fer_core.store.keys import step_key
from fer_core.store.shards import Chunk
from fer_core.training.fit import Diverged, Fit, Replay
from fer_core.training.images import Part
from fer_core.training.job import Cut
from fer_core.training.views import View, scoring_views

if TYPE_CHECKING:
    from fer_core.evaluation.classifier import Classifier

_classifiers: dict[str, "Classifier"] = {}


@dataclass(frozen=True)
class Hardware:
    device: str
    best_precision: Precision
    cut_values: dict[tuple[str, int], dict[Cut, int]]  # by backbone and input size: each cut's outputs per image


@dataclass(frozen=True)
class Trained:
    key: str
    recipe: Recipe
    spec: ModelSpec
    weights: Arrays  # of the blocks that were trained, and the head


def store_crops(
    store: ClusterStore,
    step: str,
    chunk: Chunk,
    ids: np.ndarray,
    photos: list[tuple[Photo, Face]],
    framing: Framing,
    side: int,
    damage_seeds: list[int],
) -> None:
    started = time.perf_counter()
    rows = crop_shard(photos, framing, side, damage_seeds) | {"ids": ids, "seconds": np.zeros(len(ids))}
    store.add_rows(step, chunk, rows, time.perf_counter() - started)


def inspect_hardware(context: Context, networks: Sequence[tuple[str, int]]) -> Hardware:
    import torch

    from fer_core.backbones.network import best_precision
    from fer_core.training.head import pool

    trainer = context.trainer()
    values: dict[tuple[str, int], dict[Cut, int]] = {}
    for backbone, size in networks:
        x, values[backbone, size] = torch.zeros(1, 3, size, size, device=trainer.device), {}
        for name, block in trainer.pretrained(backbone).named_children():
            x = block(x)
            pooled = {Cut(name, pooling): pool(x, pooling).numel() for pooling in get_args(Pooling)}
            values[backbone, size] |= {Cut(name): x.numel(), **pooled}
    return Hardware(trainer.device.type, best_precision(trainer.device), values)


def store_activations(
    context: Context, recipe: Recipe, view: View, chunk: Chunk, places: np.ndarray, cuts: list[Cut]
) -> None:
    """For the images at `places` in the chunk."""
    (pixels,) = context.store.fetch([chunk.key(context.job.pixel_step(recipe, view.damage_seed))])
    outputs = context.trainer().activations(recipe, {name: rows[places] for name, rows in pixels.items()}, view, cuts)
    earlier = 0.0
    for cut, rows in sorted(zip(cuts, outputs, strict=True), key=lambda pair: pair[1]["seconds"][0]):
        seconds = float(rows["seconds"].sum())
        context.store.add_rows(context.job.activation_step(recipe, view, cut), chunk, rows, seconds - earlier)
        earlier = seconds


def retrain(context: Context, recipe: Recipe, part: Part, replay: Replay) -> Fit | Diverged:
    try:
        return context.trainer().fit(recipe, part, replay)
    except Diverged as error:
        return error


def test(
    context: Context, model: Trained, photos: list[tuple[Photo, Face, int]], corruptions: Sequence[Corruption]
) -> np.ndarray:
    """Probabilities as photos x corruptions x classes, or with no corruptions, as photos x 1 x classes."""
    ids = [id_ for _, _, id_ in photos]
    key = step_key("scores", model.key, model.spec.framing, ids, corruptions, context.job.versions.scores)
    scores = context.store.once(key, lambda: {"probabilities": _classifier(context, model).test(photos, corruptions)})
    return scores["probabilities"]


def test_stored(context: Context, model: Trained, part: Part) -> np.ndarray:
    """What `test` gives on clean images, from the crops or activations that an fp32 sweep has stored for them."""
    loader = context.trainer().loader(model.recipe, [part], scoring_views(model.recipe))
    batches = zip(*(loader.in_order(view, SHARD_IMAGES) for view in range(len(loader.views))), strict=True)
    return _classifier(context, model).probabilities_from(context.job.depths(model.recipe).frozen, batches)[:, None]


def _classifier(context: Context, model: Trained) -> "Classifier":
    from fer_core.evaluation.classifier import Classifier

    if model.key not in _classifiers:
        (pretrained,) = context.store.fetch([context.job.weights[model.recipe.backbone]])
        _classifiers.clear()
        state = model.spec.state(pretrained, model.weights)
        _classifiers[model.key] = Classifier(model.spec, state, context.trainer().device)
    return _classifiers[model.key]


def detector_weights() -> Arrays:
    import torch

    files = {net: packaged_file(f"facenet_pytorch/data/{net}.pt") for net in ("pnet", "rnet", "onet")}
    states = {net: torch.load(file, weights_only=True) for net, file in files.items()}
    return {f"{DETECTOR}{net}.{name}": v.contiguous().numpy() for net, s in states.items() for name, v in s.items()}
