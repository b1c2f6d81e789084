"""The record that holds all there is to know about a backbone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fer_core.settings.declare import Depths
from fer_core.settings.recipe import Recipe
from fer_core.settings.tuning import Tuning, default_tuning

if TYPE_CHECKING:
    import torch

Precision = Literal["fp32", "bf16"]
Triple = tuple[float, float, float]
State = Mapping[str, "torch.Tensor"]
# Makes the blocks, in order. They hold the weights of a state dict with the publisher's names, if one is given.
Builder = Callable[[State | None], list["torch.nn.Module"]]

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@dataclass(frozen=True, kw_only=True)
class Backbone:
    name: str
    architecture: str  # how a saved model finds `build` again: a name in the catalogue, timm/<model>, hf or own
    build: Builder
    blocks: tuple[str, ...]
    size: int  # of the square RGB input
    mean: Triple = IMAGENET_MEAN  # on the 0 to 255 scale
    std: Triple = IMAGENET_STD
    licence: str  # of the published weights
    tuning: Tuning
    url: str = ""  # https://..., hf://REPOSITORY/FILE, or package://PACKAGE/FILE
    sha256: str = ""
    resizable: bool = False
    ends_in_vector: bool = True  # and not in a map or tokens
    config: str = ""  # what `build` needs to know: for hf, the model's configuration as JSON
    fixed: tuple[str, ...] = ()  # parameters that are never trained

    def depths(self, recipe: Recipe) -> Depths:
        kept = len(self.blocks) if recipe.last_block == "all" else self.blocks.index(recipe.last_block) + 1
        frozen = kept if recipe.learner == "ridge" else min(kept, ("none", *self.blocks).index(recipe.freeze))
        return Depths(frozen, kept, kept < len(self.blocks) or not self.ends_in_vector)


def stored_side(size: int) -> int:
    """The side to which a crop is resized so that the input is its middle seven eighths, as 224 is of 256."""
    return size + 2 * round(size / 14)


def transformer_tuning(name: str, blocks: tuple[str, ...], **changes: object) -> Tuning:
    """Tunes the top few blocks, gently."""
    depths = [blocks[max(0, len(blocks) - from_top)] for from_top in (8, 6, 4)]
    return default_tuning(name, depths, lr=1e-4, head_lr_mult=5.0, epochs=4, shift=False, freeze=depths[1], **changes)


def convolutional_tuning(name: str, blocks: tuple[str, ...], **changes: object) -> Tuning:
    """For batch-normalised networks, whose published weights tune badly under plain SGD."""
    return default_tuning(name, ["none", *blocks[1:-1][:: max(1, len(blocks) // 4)]], epochs=4, views=4, **changes)
