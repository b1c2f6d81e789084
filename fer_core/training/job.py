"""What a worker knows about a sweep, and the chain of keyed stages that a recipe stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fer_core.backbones.backbone import Backbone, Precision, stored_side
from fer_core.settings.declare import Depths
from fer_core.settings.parts import OwnPart, OwnParts
from fer_core.settings.recipe import Pooling, Recipe
from fer_core.store.keys import seed_for, step_key
from fer_core.training.fit import Replay
from fer_core.training.images import ImageSet, Part
from fer_core.training.versions import StepVersions
from fer_core.training.views import View, training_views

StageKind = Literal["source", "fold", "model"]


class Cut(NamedTuple):
    """A place in a frozen network whose outputs can be cached: after a block, or after pooling that block's output."""

    block: str
    pooling: Pooling | None = None

    def __str__(self) -> str:
        return f"{self.block} ({self.pooling} pooling)" if self.pooling else self.block


@dataclass(frozen=True, eq=False)
class Stage:
    kind: StageKind
    key: str
    previous: "Stage | None"
    recipe: Recipe
    own_parts: Mapping[str, OwnPart]  # by kind
    train: tuple[Part, ...]
    validation: tuple[Part, ...]
    classes: list[str]  # of the head
    predicted: int  # predictions are among this many of the first classes
    seed: int
    view_seed: int
    replay: Replay | None


@dataclass(frozen=True, eq=False)
class Job:
    seed: int
    precision: Precision
    versions: StepVersions
    backbones: Mapping[str, Backbone]
    weights: Mapping[str, str]  # each backbone's key in the store, which covers its code too
    starts: Mapping[str, Recipe]  # each backbone's starting recipe, which its source stages follow
    own_parts: OwnParts = field(default_factory=OwnParts)
    sources: Mapping[str, tuple[Part, Part]] = field(default_factory=dict)  # training and validation images
    cached: frozenset[tuple[str, str]] = frozenset()  # the store has these activations: a step, and an image set's key

    def size(self, recipe: Recipe) -> int:
        return recipe.size or self.backbones[recipe.backbone].size

    def depths(self, recipe: Recipe) -> Depths:
        return self.backbones[recipe.backbone].depths(recipe)

    def training_views(self, recipe: Recipe) -> tuple[View, ...]:
        return training_views(recipe, self.own_parts.used_by(recipe).get("augmentation"))

    def cuts(self, recipe: Recipe) -> list[Cut]:
        """Where a trial could start from cached outputs, shallowest first."""
        frozen, kept, pools = self.depths(recipe)
        cuts = [Cut(block) for block in self.backbones[recipe.backbone].blocks[:frozen]]
        if frozen == kept and pools and recipe.pooling != "flatten":
            cuts.append(Cut(cuts[-1].block, recipe.pooling))
        return cuts

    def pixel_step(self, recipe: Recipe, damage_seed: int | None = None) -> str:
        """Names the crops of any images."""
        return step_key("pixels", recipe.input, damage_seed, stored_side(self.size(recipe)), self.versions.pixels)

    def activation_step(self, recipe: Recipe, view: View, cut: Cut) -> str:
        """Names one cut's outputs on one view of any images."""
        return step_key("activations", self._trunk(recipe), view, cut, self.versions.pooling if cut.pooling else None)

    def is_cached(self, images: ImageSet, recipe: Recipe, view: View, cut: Cut) -> bool:
        return (self.activation_step(recipe, view, cut), images.key) in self.cached

    def target_stage(self, recipe: Recipe, train: Part, validation: Part | Replay) -> Stage:
        """The last stage of a fold, or of a final retraining, linked to the source stages before it."""
        previous = None
        for names in [list(self.sources)] if recipe.schedule == "ptl" else [[name] for name in recipe.stages]:
            trains, validations = zip(*(self.sources[name] for name in names), strict=True)
            previous = self._stage("source", previous, self.source_recipe(recipe), trains, validations)
        pooled = [part for pair in self.sources.values() for part in pair] if recipe.schedule == "tl" else []
        if isinstance(validation, Replay):
            return self._stage("model", previous, recipe.alone(), [train], [], pooled, validation)
        return self._stage("fold", previous, recipe.alone(), [train], [validation], pooled)

    def source_recipe(self, recipe: Recipe) -> Recipe:
        return recipe.of_source_stage(self.starts[recipe.backbone])

    def _stage(
        self,
        kind: StageKind,
        previous: Stage | None,
        recipe: Recipe,
        train: Sequence[Part],
        validation: Sequence[Part],
        pooled: Sequence[Part] = (),
        replay: Replay | None = None,
    ) -> Stage:
        own = sorted({name for part in (*train, *validation) for name in part.classes})
        classes = own + sorted({name for part in pooled for name in part.classes} - set(own))
        parts, own_parts = (*train, *pooled), self.own_parts.used_by(recipe)
        seed = seed_for(self.seed, kind, [part.ids for part in parts])  # not the recipe: rivals see the same batches
        data = [[part.key for part in side] for side in (train, pooled, validation)]
        start = previous.key if previous else self._trunk(recipe)
        code = [self.versions.training, *(part.code.version for part in own_parts.values())]
        key = step_key(kind, start, data, recipe.of_learner(), replay, self.seed, code)
        held = tuple(validation)
        return Stage(kind, key, previous, recipe, own_parts, parts, held, classes, len(own), seed, self.seed, replay)

    def _trunk(self, recipe: Recipe) -> tuple[object, ...]:
        backbone = self.backbones[recipe.backbone]
        network = (self.weights[recipe.backbone], backbone.mean, backbone.std, self.size(recipe), self.precision)
        return (*network, self.pixel_step(recipe), self.versions.activations)
