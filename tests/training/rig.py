"""A trainer on generated pixels and random weights. It needs only PyTorch and NumPy."""

from dataclasses import asdict, replace

import numpy as np
import torch

from fer_core.backbones.backbone import stored_side
from fer_core.backbones.catalog import BACKBONES
from fer_core.backbones.network import named_blocks
from fer_core.store.base import MemoryStore
from fer_core.store.shards import Chunk
from fer_core.training.images import ImageSet, Part
from fer_core.training.job import Job
from fer_core.training.trainer import Trainer
from fer_core.training.versions import StepVersions
from fer_core.training.views import scoring_views


class Rig:
    """A target and two sources, in which a class is the place of a bright band. The outputs at `cuts` are cached."""

    def __init__(self, recipe, backbone=None, precision="fp32", device="cpu", device_bytes=0, images=60, cuts=()):
        name = recipe.backbone
        backbone = backbone or BACKBONES[name]
        torch.manual_seed(0)
        self.store = MemoryStore()
        self.store.values["weights"] = {n: value.numpy() for n, value in named_blocks(backbone).state_dict().items()}
        self.job = Job(0, precision, StepVersions.of_package(), {name: backbone}, {name: "weights"}, {name: recipe})
        self.pixels = {}
        self.train, self.validation = self._set(recipe, 0, images, ["a", "b"])
        sources = {"one": self._set(recipe, 1, 30, ["b", "c"]), "two": self._set(recipe, 2, 30, ["x", "y", "z"])}
        self.job = replace(self.job, sources=sources)
        self.trainer = Trainer(self.job, self.store, device, device_bytes)
        for image_set in self.pixels if cuts else ():
            for view in {*self.job.training_views(recipe), *scoring_views(recipe)}:
                cache_activations(self.trainer, recipe, image_set, view, cuts)
        self.job = self.trainer.job

    def fold(self, recipe):
        """The fold's result as plain data, without its timings."""
        fit = self.trainer.fit(recipe, self.train, self.validation)
        accuracy = fit.history.curves["val_accuracy"][fit.history.best - 1]
        facts = {"key": fit.key, "classes": fit.classes, "accuracy": accuracy, "logits": fit.logits.tolist()}
        return facts | asdict(fit.history)

    def _set(self, recipe, seed, count, classes):
        random, side = np.random.default_rng(seed), stored_side(self.job.size(recipe))
        numbers = np.arange(count) % len(classes)
        pixels = random.integers(0, 150, (count, side, side, 3), np.uint8)
        for image, number in zip(pixels, numbers, strict=True):
            image[number * side // 3 : (number + 1) * side // 3] += 100
        ids = np.split(random.integers(0, 2**63, count).astype(np.uint64), [count - 11])
        chunks = tuple(Chunk(own, ((f"{seed}.{n}", len(own)),)) for n, own in enumerate(ids))
        images = ImageSet(chunks, np.array(classes)[numbers])
        for damage in {None, *(view.damage_seed for view in self.job.training_views(recipe))}:
            store_pixels(self.store, self.job.pixel_step(recipe, damage), images, pixels // 2 if damage else pixels)
        self.pixels[images] = pixels
        return Part(images, np.arange(count * 4 // 5)), Part(images, np.arange(count * 4 // 5, count))


def store_pixels(store, step, images, pixels):
    ends = np.cumsum([len(chunk.ids) for chunk in images.chunks])
    for chunk, rows in zip(images.chunks, np.split(pixels, ends[:-1]), strict=True):
        store.values[chunk.key(step)] = {"ids": chunk.ids, "rows": rows, "seconds": np.zeros(len(rows))}


def cache_activations(trainer, recipe, images, view, cuts):
    """Store one view's outputs at `cuts`, read-only as a cluster's are, and tell the trainer's job of them."""
    job, store = trainer.job, trainer.store
    steps = [job.activation_step(recipe, view, cut) for cut in cuts]
    for chunk in images.chunks:
        pixels = store.values[chunk.key(job.pixel_step(recipe, view.damage_seed))]
        for step, arrays in zip(steps, trainer.activations(recipe, pixels, view, cuts), strict=True):
            arrays["rows"].flags.writeable = False
            store.values[chunk.key(step)] = arrays
    trainer.job = replace(job, cached=job.cached | {(step, images.key) for step in steps})
