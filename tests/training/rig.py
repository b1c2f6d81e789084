"""A trainer on generated pixels and random weights. It needs only PyTorch and NumPy."""

from dataclasses import replace

import numpy as np
import torch

from fer_core.backbones.architectures import build_blocks
from fer_core.backbones.catalog import BACKBONES, stored_side
from fer_core.store.base import MemoryStore
from fer_core.training.job import ImageSet, Job, Part
from fer_core.training.trainer import Trainer
from fer_core.training.views import scoring_views, training_views


class Rig:
    """A target and two sources, in which a class is the place of a bright band."""

    def __init__(self, recipe, backbone=None, precision="fp32", device="cpu", device_bytes=0, images=60, cuts=()):
        backbone = backbone or BACKBONES[recipe.backbone]
        torch.manual_seed(0)
        self.store = MemoryStore()
        self.store.values["weights"] = {
            name: value.numpy() for name, value in build_blocks(backbone).state_dict().items()
        }
        self.job = Job(
            0, precision, {recipe.backbone: backbone}, {recipe.backbone: "weights"}, {recipe.backbone: recipe}
        )
        self.pixels = {}
        self.train, self.validation = self._set(recipe, 0, images, ["a", "b"])
        sources = {"one": self._set(recipe, 1, 30, ["b", "c"]), "two": self._set(recipe, 2, 30, ["x", "y", "z"])}
        self.job = replace(self.job, sources=sources)
        self.trainer = Trainer(self.job, self.store, device, device_bytes)
        cached = set()
        for image_set in self.pixels if cuts else ():
            for view in {*training_views(recipe, 0), *scoring_views(recipe)}:
                cached |= {self.job.activations(image_set, recipe, view, cut) for cut in cuts}
                for shard in map(image_set.shard, range(len(image_set.shard_sizes))):
                    for cut, arrays in self.trainer.activations(recipe, shard, view, cuts).items():
                        arrays["rows"].flags.writeable = False
                        self.store.values[self.job.activation_keys(shard, recipe, view, cut)[0]] = arrays
        self.trainer.job = self.job = replace(self.job, cached=frozenset(cached))

    def fold(self, recipe):
        """The fold's result, without its timings."""
        return {
            name: value
            for name, value in self.trainer.fold(recipe, self.train, self.validation).items()
            if name != "cost"
        }

    def _set(self, recipe, seed, count, classes):
        random, side = np.random.default_rng(seed), stored_side(self.job.size(recipe))
        numbers = np.arange(count) % len(classes)
        pixels = random.integers(0, 150, (count, side, side, 3), np.uint8)
        for image, number in zip(pixels, numbers, strict=True):
            image[number * side // 3 : (number + 1) * side // 3] += 100
        images = ImageSet(
            random.integers(0, 2**63, count).astype(np.uint64), np.array(classes)[numbers], (count - 11, 11)
        )
        for key, rows in zip(self.job.pixel_keys(images, recipe), np.split(pixels, [count - 11]), strict=True):
            self.store.values[key] = {"rows": rows}
        for damage in {view.damage_seed for view in training_views(recipe, 0)} - {None}:
            for key, rows in zip(
                self.job.pixel_keys(images, recipe, damage), np.split(pixels, [count - 11]), strict=True
            ):
                self.store.values[key] = {"rows": rows // 2}
        self.pixels[images] = pixels
        return Part(images, np.arange(count * 4 // 5)), Part(images, np.arange(count * 4 // 5, count))
