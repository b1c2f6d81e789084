"""The work that the driver hands to workers outside the trials. PyTorch is imported only by the tasks that need it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fer_core.backbones.backbone import Precision
from fer_core.backbones.weights import packaged_file
from fer_core.data.images import Photo
from fer_core.evaluation.model_files import DETECTOR
from fer_core.evaluation.spec import Member
from fer_core.faces.corruptions import Corruption
from fer_core.faces.crop import CROP_SIDE, Face, Framing
from fer_core.faces.prepare import SHARD_IMAGES, crop_shard
from fer_core.runtime.cache import ClusterStore
from fer_core.runtime.workers import Context
from fer_core.settings.recipe import Recipe
from fer_core.store.base import Arrays
from fer_core.store.keys import digest, step_key
from fer_core.store.shards import Chunk
from fer_core.training.calibration import Calibration
from fer_core.training.fit import Diverged, Fit, Replay
from fer_core.training.hardware import Hardware
from fer_core.training.images import Part
from fer_core.training.job import Cut
from fer_core.training.views import View, scoring_views

if TYPE_CHECKING:
    from fer_core.evaluation.classifier import Classifier

TIMED_IMAGES = 16

_classifiers: dict[str, "Classifier"] = {}


@dataclass(frozen=True)
class Trained:
    key: str
    calibration: Calibration  # which the head has had
    recipe: Recipe
    member: Member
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


def inspect_hardware(
    context: Context, networks: Sequence[tuple[str, int]], precision: Precision | None, timed: bool
) -> Hardware:
    from fer_core.training.timing import inspect

    return inspect(context.trainer(), networks, precision, timed)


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
    context: Context, photos: list[tuple[Photo, Face, int]], corruptions: Sequence[Corruption], *models: Trained
) -> np.ndarray:
    """Logits as models x photos x corruptions x classes. With no corruptions, that axis has the clean image."""
    ids = [id_ for _, _, id_ in photos]
    key = step_key("scores", _name(models), ids, corruptions, context.job.versions.scores)
    return context.store.once(key, lambda: {"logits": _classifier(context, models).test(photos, corruptions)})["logits"]


def test_stored(context: Context, model: Trained, part: Part) -> np.ndarray:
    """What `test` gives on clean images, from the crops or activations that an fp32 sweep has stored for them."""
    loader = context.trainer().loader(model.recipe, [part], scoring_views(model.recipe))
    batches = zip(*(loader.in_order(view, SHARD_IMAGES) for view in range(len(loader.views))), strict=True)
    return _classifier(context, [model]).logits_after_frozen(batches)[None, :, None]


def seconds_per_image(context: Context, *models: Trained) -> float:
    """For all of `models` together, from a crop, in batches."""
    classifier, crops = _classifier(context, models), np.zeros((TIMED_IMAGES, CROP_SIDE, CROP_SIDE, 3), np.uint8)
    classifier.logits(lambda _: crops[:1])  # which builds the frozen blocks, and warms the kernels up
    started = time.perf_counter()
    classifier.logits(lambda _: crops)
    return (time.perf_counter() - started) / TIMED_IMAGES


def _name(models: Sequence[Trained]) -> str:
    return digest([(model.key, model.calibration) for model in models])


def _classifier(context: Context, models: Sequence[Trained]) -> "Classifier":
    from fer_core.evaluation.classifier import Classifier

    if (name := _name(models)) not in _classifiers:
        _classifiers.clear()
        weights: Arrays = {}
        for model in models:
            (pretrained,) = context.store.fetch([context.job.weights[model.recipe.backbone]])
            weights |= model.member.stored(pretrained, model.weights)
        _classifiers[name] = Classifier([model.member for model in models], weights, context.trainer().device)
    return _classifiers[name]


def detector_weights() -> Arrays:
    import torch

    files = {net: packaged_file(f"facenet_pytorch/data/{net}.pt") for net in ("pnet", "rnet", "onet")}
    states = {net: torch.load(file, weights_only=True) for net, file in files.items()}
    return {f"{DETECTOR}{net}.{name}": v.contiguous().numpy() for net, s in states.items() for name, v in s.items()}
