"""How long training and testing will take on one worker, from its blocks' times. Finished folds correct that."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from fer_core.records.ledger import Trial
from fer_core.settings.recipe import Recipe
from fer_core.training.hardware import BlockFacts, Hardware
from fer_core.training.images import Part
from fer_core.training.job import Job

TRAINING_PASSES = 3.2  # a step's cost, in forward passes
# Seconds for what a forward pass doesn't show.
PER_STEP, PER_WEIGHT, PER_VALUE, PER_CROP = 1e-3, 3e-9, 2e-9, 7e-4


class Estimates:
    def __init__(self, job: Job, hardware: Hardware, folds: Sequence[Sequence[tuple[Part, Part]]]) -> None:
        self._job, self.hardware, self._folds = job, hardware, folds
        self._errors: dict[tuple[str, str], list[float]] = defaultdict(list)  # measured over estimated, by kind

    def learn_from(self, trial: Trial) -> None:
        """Take in the trial's latest fold."""
        train, held = self._folds[trial.outer][len(trial.folds) - 1]
        estimate = self._stage(trial.recipe, len(train.rows) + self._pooled(trial.recipe), len(held.rows))
        self._errors[trial.recipe.backbone, trial.recipe.learner].append(trial.folds[-1].cost.own / estimate)

    def trial(self, recipe: Recipe, outer: int, folds_done: int = 0) -> float:
        folds = self._folds[outer][folds_done:]
        own = sum(self._corrected(recipe, len(t.rows) + self._pooled(recipe), len(v.rows)) for t, v in folds)
        return own + (0 if folds_done else self._sources(recipe))

    def retraining(self, recipe: Recipe, images: int) -> float:
        return self._corrected(recipe.but(penalties=1), images + self._pooled(recipe), 0)

    def frozen_pass(self, recipe: Recipe, depth: int) -> float:
        """For one image."""
        return sum(block.seconds for block in self._blocks(recipe)[:depth])

    def prediction(self, recipes: Iterable[Recipe]) -> float:
        """For one image, when these are tested together."""
        shared: dict[tuple[object, ...], float] = defaultdict(float)
        own = 0.0
        for recipe in recipes:
            (frozen, kept, _), seconds = self._job.depths(recipe), [b.fp32_seconds for b in self._blocks(recipe)]
            for mirrored in range(1 + recipe.flip_average):
                place = recipe.backbone, recipe.size, recipe.input, mirrored
                shared[place] = max(shared[place], PER_CROP + sum(seconds[:frozen]))
                own += sum(seconds[frozen:kept])
        return own + sum(shared.values())

    def _corrected(self, recipe: Recipe, images: int, validation: int) -> float:
        return self._stage(recipe, images, validation) * median(
            self._errors[recipe.backbone, recipe.learner][-20:] or [1]
        )

    def _stage(self, recipe: Recipe, images: int, validation: int) -> float:
        (frozen, kept, _), blocks = self._job.depths(recipe), self._blocks(recipe)
        reading = PER_VALUE * (blocks[frozen - 1].values["flatten"] if frozen else 12 * self._job.size(recipe) ** 2)
        validation *= 1 + recipe.flip_average
        if recipe.learner == "ridge":
            rows, width = images * len(self._job.training_views(recipe)), blocks[kept - 1].values[recipe.pooling]
            side = min(rows, width)
            products = side * rows * width / 2 + recipe.penalties * side**3 / 3
            return 3 * (rows + validation) * reading + products * self.hardware.product_seconds + 20 * PER_STEP
        forward, epoch_steps = (
            sum(block.seconds for block in blocks[frozen:kept]),
            math.ceil(images / recipe.batch_size),
        )
        steps = recipe.steps or max(recipe.epochs * epoch_steps, recipe.min_steps)
        step = min(images, recipe.batch_size) * (TRAINING_PASSES * forward + reading)
        step += PER_STEP + PER_WEIGHT * sum(block.weights for block in blocks[frozen:kept])
        return steps * step + steps / epoch_steps * validation * (forward + reading)

    def _sources(self, recipe: Recipe) -> float:
        """As if no other trial shared them."""
        names = self._job.sources if recipe.schedule == "ptl" else recipe.stages
        sizes = ([len(part.rows) for part in self._job.sources[name]] for name in names)
        return sum(self._corrected(self._job.source_recipe(recipe), *own) for own in sizes)

    def _pooled(self, recipe: Recipe) -> int:
        return sum(len(p.rows) for pair in self._job.sources.values() for p in pair) if recipe.schedule == "tl" else 0

    def _blocks(self, recipe: Recipe) -> Sequence[BlockFacts]:
        return self.hardware.blocks[recipe.backbone, self._job.size(recipe)]
