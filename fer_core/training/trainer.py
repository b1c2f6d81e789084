"""Running a job's steps in one process: frozen activations, source stages, folds and final models."""

import copy
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from fer_core.models.architectures import build_blocks
from fer_core.models.network import Normalise, as_tensors, run_frozen
from fer_core.store.base import Arrays, Store, pack, unpack
from fer_core.training.feed import Feed
from fer_core.training.head import Head, Pool
from fer_core.training.job import ImageSet, Job, Part, Replay, Stage
from fer_core.training.loop import fit
from fer_core.training.recipe import Recipe
from fer_core.training.ridge import fit_ridge
from fer_core.training.table import Table, to_rows
from fer_core.training.views import View, scoring_views, training_views

TABLES_KEPT = 8


class Trainer:
    """Keeps pretrained blocks and data at hand between folds. `device_bytes` is what data may take on a GPU."""

    def __init__(self, job: Job, store: Store, device: torch.device | str = "cpu", device_bytes: int = 0) -> None:
        self.job, self.store, self.device = job, store, torch.device(device)
        self._device_bytes = device_bytes
        self._pretrained: dict[str, nn.Sequential] = {}
        self._tables: OrderedDict[tuple[str, ...], tuple[Table, float]] = OrderedDict()

    def fold(self, recipe: Recipe, train: Part, validation: Part) -> dict[str, Any]:
        """One fold's scores and curves."""
        return unpack(self._result(self.job.target_stage(recipe, train, validation))["info"])

    def retrain(self, recipe: Recipe, train: Part, replay: Replay) -> Arrays:
        """The trained blocks and head, and under `info` the classes and curves."""
        return self._result(self.job.target_stage(recipe, train, None, replay))

    def activations(self, recipe: Recipe, shard: ImageSet, view: View, cuts: Sequence[str]) -> dict[str, Arrays]:
        """One shard's outputs at each of `cuts`, which are BLOCK or BLOCK/POOLING, from a single pass."""
        blocks = list(self.pretrained(recipe.backbone).named_children())
        depths = [[name for name, _ in blocks].index(cut.partition("/")[0]) + 1 for cut in cuts]
        table = Table([self.store.fetch(self.job.pixel_keys(shard, recipe, view.damage_seed))[0]["rows"]])
        feed = self._plain_feed(recipe, table, np.arange(len(shard.ids))[None], shard.ids, [view], 0, [])
        (x,) = feed.in_order(0, len(feed))
        results, start, started = {}, 0, time.perf_counter()
        for depth, cut in sorted(zip(depths, cuts, strict=True)):
            block, _, pooling = cut.partition("/")
            if depth > start:
                x, start = run_frozen(blocks[start:depth], x, self.job.precision, [block])[block], depth
            output = run_frozen([(cut, Pool(pooling))], x, self.job.precision, [cut])[cut] if pooling else x
            results[cut] = {"rows": to_rows(output), "seconds": np.array([time.perf_counter() - started])}
        return results

    def pretrained(self, backbone: str) -> nn.Sequential:
        """The backbone's blocks, in eval mode for good. Training works on copies."""
        if backbone not in self._pretrained:
            (state,) = self.store.fetch([self.job.weights[backbone]])
            blocks = build_blocks(self.job.backbones[backbone], as_tensors(state)).eval().requires_grad_(False)
            self._pretrained[backbone] = blocks.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self._pretrained[backbone]

    def feed(self, recipe: Recipe, parts: Sequence[Part], views: Sequence[View]) -> Feed:
        """The parts' images at the recipe's cut, starting from the deepest cached block at or before it."""
        frozen, _ = self._cut(recipe)
        if pooled := recipe.pooled_cut(self.job.backbones[recipe.backbone].blocks):
            frozen.append((pooled, Pool(recipe.pooling)))
        sets = list(dict.fromkeys(part.images for part in parts))
        layers = [(images, view) for view in views for images in sets]
        depth = len(frozen)
        while depth and any(
            self.job.activations(images, recipe, view, frozen[depth - 1][0]) not in self.job.cached
            for images, view in layers
        ):
            depth -= 1
        if depth:
            block = frozen[depth - 1][0]
            keys = [key for images, view in layers for key in self.job.activation_keys(images, recipe, view, block)]
        else:
            damages = list(dict.fromkeys(view.damage_seed for view in views))
            keys = [key for damage in damages for images in sets for key in self.job.pixel_keys(images, recipe, damage)]
        starts = np.cumsum([0, *(len(images.ids) for images in sets)])
        rows = np.concatenate([starts[sets.index(part.images)] + part.rows for part in parts])
        copies = range(len(views)) if depth else [damages.index(view.damage_seed) for view in views]
        slots = rows + np.array(copies)[:, None] * starts[-1]
        table, seconds = self._table(tuple(keys))
        ids = np.concatenate([part.ids for part in parts])
        return self._plain_feed(recipe, table, slots, ids, views, depth, frozen[depth:], seconds)

    def release(self) -> None:
        """Give back the device memory that data holds, and from now on keep data on the host."""
        self._tables.clear()
        self._device_bytes = 0
        torch.cuda.empty_cache()

    def _result(self, stage: Stage) -> Arrays:
        return self.store.once(stage.key, lambda: self._train(stage))

    def _train(self, stage: Stage) -> Arrays:
        recipe, is_fold = stage.recipe, stage.key.startswith("fold")
        before = self._result(stage.previous) if stage.previous else None
        train = self.feed(recipe, stage.train, training_views(recipe, self.job.seed))
        validation = self.feed(recipe, stage.validation, scoring_views(recipe)) if stage.validation else None
        started = time.perf_counter()
        network = self._network(stage, before, next(train.batches(np.zeros(1, int), np.zeros(1, int), 1)))
        if recipe.optimizer == "ridge":
            history = fit_ridge(cast(Head, network.head), stage, train, validation)
        else:
            history = fit(network, stage, train, validation, self.job.seed, keep_best=not is_fold)
        earlier = unpack(before["info"])["cost"] if before else {}
        info = asdict(history) | {
            "key": stage.key,
            "classes": stage.classes[: stage.predicted],
            "cost": {
                "own": time.perf_counter() - started,
                "frozen": history.images_drawn * train.saved_seconds,
                "sources": sum(earlier.values()),
            },
        }
        if validation:
            info |= {name: history.curves[f"val_{name}"][history.best_epoch - 1] for name in ("accuracy", "loss")}
        state = {} if is_fold else network.state_dict()
        state = {name: value[: stage.predicted] if name.startswith("head.") else value for name, value in state.items()}
        return {"info": pack(info)} | {name: value.contiguous().cpu().numpy() for name, value in state.items()}

    def _network(self, stage: Stage, before: Arrays | None, example: torch.Tensor) -> nn.Sequential:
        """Copies of the trainable blocks, as the stage before left them, and a new head."""
        network = copy.deepcopy(nn.Sequential(OrderedDict(self._cut(stage.recipe)[1])))
        if before is not None:
            network.load_state_dict(as_tensors({name: before[name] for name in network.state_dict()}))
        with torch.no_grad():
            head = Head(network(example.float()), len(stage.classes), stage.recipe.pooling)
        torch.manual_seed(stage.seed)  # for the head here, and for dropout in training
        nn.init.normal_(head.weight, std=stage.recipe.head_std)
        nn.init.zeros_(head.bias)
        network.add_module("head", head.to(self.device))
        return network.requires_grad_(True)

    def _cut(self, recipe: Recipe) -> tuple[list[tuple[str, nn.Module]], list[tuple[str, nn.Module]]]:
        blocks = list(self.pretrained(recipe.backbone).named_children())
        frozen, kept = recipe.depths(self.job.backbones[recipe.backbone].blocks)
        return blocks[:frozen], blocks[frozen:kept]

    def _plain_feed(
        self,
        recipe: Recipe,
        table: Table,
        slots: np.ndarray,
        ids: np.ndarray,
        views: Sequence[View],
        depth: int,
        frozen: Sequence[tuple[str, nn.Module]],
        seconds: float = 0,
    ) -> Feed:
        normalise = None if depth else Normalise(self.job.backbones[recipe.backbone]).to(self.device)
        size = self.job.size(recipe)
        return Feed(table, slots, ids, views, size, normalise, frozen, self.job.precision, self.device, seconds)

    def _table(self, keys: tuple[str, ...]) -> tuple[Table, float]:
        """The shards as one table, and the seconds per row that they took to compute."""
        if keys not in self._tables:
            shards = self.store.fetch(keys)
            table = Table([shard["rows"] for shard in shards])
            fits = table.nbytes <= self._device_bytes
            while len(self._tables) >= TABLES_KEPT or (fits and self._resident() + table.nbytes > self._device_bytes):
                self._tables.popitem(last=False)
            if fits:
                table.make_resident(self.device)
            seconds = sum(float(shard["seconds"][0]) for shard in shards if "seconds" in shard)
            self._tables[keys] = table, seconds / sum(len(shard["rows"]) for shard in shards)
        self._tables.move_to_end(keys)
        return self._tables[keys]

    def _resident(self) -> int:
        return sum(table.nbytes for table, _ in self._tables.values() if table.nbytes <= self._device_bytes)
