"""All that it takes to get from a photo to a class, apart from the weights. A model is one network, or an ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fer_core.backbones.backbone import Backbone
from fer_core.evaluation.metrics import softmax
from fer_core.faces.crop import CropShapes, Framing
from fer_core.settings.recipe import Recipe
from fer_core.settings.tuning import Tuning
from fer_core.store.base import Arrays
from fer_core.training.calibration import Calibration


@dataclass(frozen=True)
class Member:
    """One network. Its frozen blocks are its backbone's own, so members share them, in the file and at work."""

    backbone: Backbone  # with only the blocks that were kept, and with the recipe that trained them
    size: int
    pooling: str
    flip_average: bool
    framing: Framing
    frozen: int = 0  # blocks
    frozen_prefix: str = ""  # of those blocks' weights
    prefix: str = ""  # of the other blocks' weights, and the head's

    @classmethod
    def of(cls, backbone: Backbone, recipe: Recipe, grey: bool) -> "Member":
        frozen, kept, pools = backbone.depths(recipe)
        backbone = replace(backbone, blocks=backbone.blocks[:kept], ends_in_vector=not pools, tuning=Tuning(recipe))
        framing, size = Framing.of(recipe.input, grey), recipe.size or backbone.size
        prefixes = f"{backbone.name}/", f"{recipe.key}/"
        return cls(backbone, size, recipe.pooling, recipe.flip_average, framing, frozen, *prefixes)

    def stored(self, pretrained: Arrays, trained: Arrays) -> Arrays:
        """The weights under the names that a model's file gives them."""
        frozen = _of_blocks(pretrained, "", self.backbone.blocks[: self.frozen])
        named = {self.frozen_prefix + name: value for name, value in frozen.items()}
        return named | {self.prefix + name: value for name, value in trained.items()}

    def frozen_weights(self, stored: Arrays) -> Arrays:
        return _of_blocks(stored, self.frozen_prefix, self.backbone.blocks[: self.frozen])

    def trained_weights(self, stored: Arrays) -> Arrays:
        """Without the head's."""
        return _of_blocks(stored, self.prefix, self.backbone.blocks[self.frozen :])

    def head_weights(self, stored: Arrays) -> Arrays:
        return {name: stored[f"{self.prefix}head.{name}"] for name in ("weight", "bias")}


@dataclass(frozen=True)
class Blend:
    """How members' logits become probabilities: their weighted mean is calibrated."""

    shares: tuple[float, ...] = (1.0,)
    calibration: Calibration = Calibration()  # noqa: RUF009

    def probabilities(self, logits: Sequence[np.ndarray]) -> np.ndarray:
        """`logits` has an array for each member."""
        return softmax(self.calibration(sum(share * own for share, own in zip(self.shares, logits, strict=True))))  # type: ignore[arg-type]


@dataclass(frozen=True)
class ModelSpec:
    members: tuple[Member, ...]  # the one that validated best comes first
    blend: Blend
    crop_shapes: CropShapes  # of the images that training took as face crops
    classes: tuple[str, ...]


def _of_blocks(weights: Mapping[str, np.ndarray], prefix: str, blocks: Sequence[str]) -> Arrays:
    own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    return {name: value for name, value in own.items() if name.partition(".")[0] in blocks}
