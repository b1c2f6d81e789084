"""Running a job's steps in one process: frozen activations, source stages, folds and final models."""

import copy
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from fer_core.backbones.network import Normalise, as_tensors, seed_generators
from fer_core.settings.recipe import Recipe
from fer_core.store.base import Arrays, Store
from fer_core.training.activations import outputs_at, ready_blocks, view_of
from fer_core.training.arrays import ShardedArray
from fer_core.training.fit import Cost, Fit, Replay
from fer_core.training.head import Head, Pool
from fer_core.training.images import Part
from fer_core.training.job import Cut, Job, Stage
from fer_core.training.learners import LEARNERS
from fer_core.training.loader import Loader
from fer_core.training.views import View, scoring_views

ARRAYS_KEPT = 8


class Trainer:
    """Keeps pretrained blocks and data at hand between folds. `device_bytes` is what data may take on a GPU."""

    def __init__(self, job: Job, store: Store, device: torch.device | str = "cpu", device_bytes: int = 0) -> None:
        self.job, self.store, self.device = job, store, torch.device(device)
        self._device_bytes = device_bytes
        self._pretrained: dict[str, nn.Sequential] = {}
        self._arrays: OrderedDict[tuple[str, ...], tuple[ShardedArray, float]] = OrderedDict()

    def fit(self, recipe: Recipe, train: Part, validation: Part | Replay) -> Fit:
        """One fold, or with a replay, a final model."""
        return self._result(self.job.target_stage(recipe, train, validation))

    def activations(self, recipe: Recipe, pixels: Arrays, view: View, cuts: Sequence[Cut]) -> list[Arrays]:
        """The outputs at each of `cuts`, for some stored pixels, from a single pass."""
        backbone, size = self.job.backbones[recipe.backbone], self.job.size(recipe)
        x = view_of(pixels, view, backbone, size, self._own_augmentation(recipe, view), self.device)
        taps = [(cut.block, Pool(cut.pooling) if cut.pooling else None) for cut in cuts]
        outputs = outputs_at(self.pretrained(recipe.backbone), x, self.job.precision, taps)
        return [outputs[position] | {"ids": pixels["ids"]} for position in range(len(cuts))]

    def pretrained(self, backbone: str) -> nn.Sequential:
        """The backbone's blocks, in eval mode for good. Training works on copies."""
        if backbone not in self._pretrained:
            (weights,) = self.store.fetch([self.job.weights[backbone]])
            self._pretrained[backbone] = ready_blocks(self.job.backbones[backbone], weights, self.device)
        return self._pretrained[backbone]

    def loader(self, recipe: Recipe, parts: Sequence[Part], views: Sequence[View]) -> Loader:
        """The parts' images as the frozen blocks leave them, starting from the deepest cut that is cached."""
        job, cuts = self.job, self.job.cuts(recipe)
        sets = list(dict.fromkeys(part.images for part in parts))
        depth = len(cuts)
        while depth and not all(job.is_cached(images, recipe, v, cuts[depth - 1]) for v in views for images in sets):
            depth -= 1
        steps = [
            job.activation_step(recipe, view, cuts[depth - 1]) if depth else job.pixel_step(recipe, view.damage_seed)
            for view in views
        ]
        distinct = list(dict.fromkeys(steps))
        stored, seconds = self._stored(tuple(c.key(step) for step in distinct for s in sets for c in s.chunks))
        starts = np.cumsum([0, *(len(images.ids) for images in sets)])
        rows = np.concatenate([starts[sets.index(part.images)] + part.rows for part in parts])
        blocks = self.pretrained(recipe.backbone)
        return Loader(
            stored,
            rows + np.array([distinct.index(step) for step in steps])[:, None] * starts[-1],
            np.concatenate([part.ids for part in parts]),
            views,
            job.size(recipe),
            None if depth else Normalise(job.backbones[recipe.backbone]).to(self.device),
            self._own_augmentation(recipe, views[0]),
            [(str(c), Pool(c.pooling) if c.pooling else blocks.get_submodule(c.block)) for c in cuts[depth:]],
            job.precision,
            self.device,
            seconds if depth else 0,
        )

    def release(self) -> None:
        """Give back the device memory that data holds, and from now on keep data on the host."""
        self._arrays.clear()
        self._device_bytes = 0
        torch.cuda.empty_cache()

    def _result(self, stage: Stage) -> Fit:
        return Fit.from_arrays(self.store.once(stage.key, lambda: self._train(stage).as_arrays()))

    def _train(self, stage: Stage) -> Fit:
        recipe = stage.recipe
        before = self._result(stage.previous) if stage.previous else None
        train = self.loader(recipe, stage.train, self.job.training_views(recipe))
        validation = self.loader(recipe, stage.validation, scoring_views(recipe)) if stage.validation else None
        started = time.perf_counter()
        network = self._network(stage, before, next(train.batches(np.zeros(1, int), np.zeros(1, int), 1)))
        history, logits = LEARNERS[recipe.learner](network, stage, train, validation)
        earlier = before.cost.own + before.cost.frozen + before.cost.sources if before else 0
        cost = Cost(time.perf_counter() - started, history.images_drawn * train.saved_seconds, earlier)
        state = {} if stage.kind == "fold" else network.state_dict()
        state |= {name: state[name][: stage.predicted] for name in ("head.weight", "head.bias") if state}
        weights = {name: value.contiguous().cpu().numpy() for name, value in state.items()}
        return Fit(stage.key, stage.classes[: stage.predicted], history, cost, logits, weights)

    def _network(self, stage: Stage, before: Fit | None, example: torch.Tensor) -> nn.Sequential:
        """Copies of the trainable blocks, as the stage before left them, and a new head."""
        frozen, kept, _ = self.job.depths(stage.recipe)
        network = copy.deepcopy(self.pretrained(stage.recipe.backbone)[frozen:kept])
        if before is not None:
            network.load_state_dict(as_tensors({name: before.weights[name] for name in network.state_dict()}))
        with torch.no_grad():
            head = Head(network(example.float()), len(stage.classes), stage.recipe.pooling)
        torch.manual_seed(stage.seed)  # for the head here, and for dropout in training
        seed_generators(stage.seed)  # which a sweep file's own parts may draw from
        nn.init.normal_(head.weight, std=stage.recipe.head_std)
        nn.init.zeros_(head.bias)
        network.add_module("head", head.to(self.device))
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name not in self.job.backbones[stage.recipe.backbone].fixed)
        return network

    def _own_augmentation(self, recipe: Recipe, view: View) -> Callable[..., torch.Tensor] | None:
        own = self.job.own_parts.used_by(recipe).get("augmentation")
        return partial(own.code.load(), **own.values(recipe)) if own and view.augmentation else None

    def _stored(self, keys: tuple[str, ...]) -> tuple[ShardedArray, float]:
        """The chunks as one array, and the seconds per row that they took to compute."""
        if keys not in self._arrays:
            chunks = self.store.fetch(keys)
            array = ShardedArray([chunk["rows"] for chunk in chunks])
            fits = array.nbytes <= self._device_bytes
            while len(self._arrays) >= ARRAYS_KEPT or (fits and self._resident() + array.nbytes > self._device_bytes):
                self._arrays.popitem(last=False)
            if fits:
                array.make_resident(self.device)
            self._arrays[keys] = array, float(np.concatenate([chunk["seconds"] for chunk in chunks]).mean())
        self._arrays.move_to_end(keys)
        return self._arrays[keys]

    def _resident(self) -> int:
        return sum(array.nbytes for array, _ in self._arrays.values() if array.nbytes <= self._device_bytes)
