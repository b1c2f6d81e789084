"""Everything that decides how a model is trained. Each setting is declared here, and nowhere else."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, get_type_hints

from fer_core.settings.declare import NOT_NEGATIVE, POSITIVE, SHARE, Depths, Rule, Setting, between, setting
from fer_core.store.keys import digest

Pooling = Literal["mean", "grid", "flatten"]
Schedule = Literal["direct", "tl", "ptl", "msptl"]
# The settings that name a part, with the parts that are built in. A sweep file can bring others.
PARTS = {"loss": ("cross-entropy", "focal"), "augmentation": ("none",), "optimizer": ("sgd", "adamw")}

_NETWORK: dict[str, Any] = {"feeds_cache": True, "reaches_sources": True}
_LENGTH = between(1, 10_000)
_STEPS = between(0, 10_000_000)


def _has_steps(recipe: "Recipe", _: Depths) -> bool:
    return recipe.steps > 0


def _has_own_loss(recipe: "Recipe", _: Depths) -> bool:
    return recipe.loss not in PARTS["loss"]


def _has_no_source_stage(recipe: "Recipe", _: Depths) -> bool:
    return recipe.schedule not in ("ptl", "msptl")


def _distinct_views(recipe: "Recipe") -> int | None:
    return None if recipe.shift or recipe.is_augmented else 1 + recipe.flip


@dataclass(frozen=True, kw_only=True)
class Network:
    """The network and its input"""

    input: Literal["aligned", "unaligned", "grey"] = setting(
        "aligned", "the crop: aligned by the eyes, the detector's box as it is, or aligned and grey", **_NETWORK
    )
    size: int = setting(
        0,
        "input pixels, for backbones that take any size",
        Rule("0, for the backbone's own, or from 32 to 1024", lambda value: value == 0 or 32 <= value <= 1024),
        **_NETWORK,
    )
    last_block: str = setting("all", "the blocks after this one are dropped", **_NETWORK)
    pooling: Pooling = setting(
        "mean",
        "how the head reads a map or tokens: their mean, their means on a 3 x 3 grid beside any class token, or all",
        idle=lambda _, depths: not depths.pools,
        **_NETWORK,
    )
    flip_average: bool = setting(False, "predict from an image and its mirror image", feeds_cache=True)


@dataclass(frozen=True, kw_only=True)
class Views:
    """Augmentation"""

    views: int = setting(
        6, "augmented versions of each image, used in turn", _LENGTH, feeds_cache=True, ceiling=_distinct_views
    )
    shift: bool = setting(True, "random crops, of 224 pixels in 256", feeds_cache=True)
    flip: bool = setting(True, "every other view is mirrored", feeds_cache=True)
    rotation: float = setting(0.0, "turn each view by up to this many degrees", between(0, 180), feeds_cache=True)
    scale: float = setting(0.0, "enlarge or reduce each view by up to this share", SHARE, feeds_cache=True)
    brightness: float = setting(0.0, "brighten or darken each view by up to this share", SHARE, feeds_cache=True)
    erasing: float = setting(0.0, "the share of views with a grey rectangle in them", between(0, 1), feeds_cache=True)
    augmentation: str = setting("none", "a sweep file's own augmentation, applied after these", feeds_cache=True)
    damaged_views: int = setting(
        0, "further views, with noise or blur from the smile paper's grid", between(0, 100), **_NETWORK
    )

    @property
    def is_augmented(self) -> bool:
        """Beyond shifts and flips."""
        return bool(self.rotation or self.scale or self.brightness or self.erasing) or self.augmentation != "none"


@dataclass(frozen=True, kw_only=True)
class Learning:
    """Both learners"""

    learner: Literal["descent", "ridge"] = setting(
        "descent", "gradient descent, or a ridge head: a linear classifier in closed form", feeds_cache=True
    )
    monitor: Literal["loss", "calibrated-loss", "accuracy"] = setting(
        "loss", "the validation score that picks the best epoch or penalty. Calibrated loss forgives overconfidence"
    )
    balance: bool = setting(False, "give each class an equal share of training")
    soft_labels: bool = setting(False, "train on each class's share of the votes, for data that has them (FER+)")


@dataclass(frozen=True, kw_only=True)
class Descent:
    """`learner=descent`"""

    freeze: str = setting("none", "the last frozen block", **_NETWORK)
    optimizer: str = setting("adamw", "the optimiser")
    lr: float = setting(1e-3, "the base learning rate", POSITIVE)
    lr_scale: float = setting(1.0, "multiplies the base rate in the target stage", POSITIVE)
    head_lr_mult: float = setting(1.0, "the new head's multiple of the rate", POSITIVE)
    lr_decay: float = setting(
        1.0,
        "each block's share of the next block's rate",
        Rule("above 0 and at most 1", lambda value: 0 < value <= 1),
        idle=lambda _, depths: depths.kept - depths.frozen < 2,
    )
    lr_schedule: Literal["constant", "plateau", "one-cycle"] = setting(
        "one-cycle", "`plateau` takes a tenth of the rate whenever `monitor` stalls for two epochs"
    )
    momentum: float = setting(
        0.9, "SGD's momentum, or AdamW's first beta", SHARE, idle=lambda r, _: r.optimizer not in PARTS["optimizer"]
    )
    weight_decay: float = setting(0.01, "the optimiser's weight decay", NOT_NEGATIVE)
    decay_norms: bool = setting(True, "weight decay also applies to norms and biases")
    head_std: float = setting(0.01, "the spread of the new head's initial weights", NOT_NEGATIVE)
    loss: str = setting("cross-entropy", "the training loss; `focal` gives easy images less weight")
    focal_gamma: float = setting(2.0, "the focal loss's exponent", NOT_NEGATIVE, idle=lambda r, _: r.loss != "focal")
    class_weights: bool = setting(False, "weight the loss by the inverse of each class's size", idle=_has_own_loss)
    label_smoothing: float = setting(0.0, "the share of a label spread over all classes", SHARE, idle=_has_own_loss)
    batch_size: int = setting(32, "images per step", between(2, 65_536))
    epochs: int = setting(6, "passes over the training images", _LENGTH, idle=_has_steps)
    min_steps: int = setting(
        0, "add epochs until a fold has this many steps; setting `epochs` turns it off", _STEPS, idle=_has_steps
    )
    steps: int = setting(0, "when above 0, train for this many steps in place of `epochs`", _STEPS)
    patience: int = setting(0, "stop after this many epochs without a better `monitor`; 0 never stops", NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class Ridge:
    """`learner=ridge`"""

    penalties: int = setting(6, "how many penalties to try: 30 per feature, and then a third as much each", _LENGTH)


@dataclass(frozen=True, kw_only=True)
class Stages:
    """Source stages"""

    schedule: Schedule = setting(
        "", "no sources; everything pooled; the sources pooled, then the target; or a stage per source. By default all"
    )
    order: str = setting("", "MSPTL's sources, such as `jaffe>ck`; by default every ordered subset is searched")
    source_lr_scale: float = setting(
        1.0, "multiplies the base rate in source stages", POSITIVE, idle=_has_no_source_stage
    )
    source_epochs: int = setting(4, "the most epochs in a source stage", _LENGTH, idle=_has_no_source_stage)

    @property
    def stages(self) -> list[str]:
        return self.order.split(">") if self.order else []


@dataclass(frozen=True)
class Recipe(Stages, Ridge, Descent, Learning, Views, Network):
    backbone: str = ""  # filled in by the sweep
    own: tuple[tuple[str, Any], ...] = ()  # the settings of a sweep file's own parts, sorted by name

    @cached_property
    def values(self) -> Mapping[str, Any]:
        return {"backbone": self.backbone, **{name: getattr(self, name) for name in SETTINGS}, **dict(self.own)}

    def but(self, **changes: Any) -> "Recipe":
        """A copy with these settings changed, whether they are built in or a sweep file's own."""
        own = {name: changes.pop(name) for name in list(changes) if name not in SETTINGS and name != "backbone"}
        return replace(self, **changes, own=tuple(sorted((dict(self.own) | own).items())))

    @property
    def key(self) -> str:
        """Names the configuration by what differs from the defaults, so that a new setting renames nothing."""
        return digest(self.changes())[:12]

    def changes(self) -> dict[str, Any]:
        return {name: v for name, v in self.values.items() if name not in SETTINGS or v != SETTINGS[name].default}

    def of_source_stage(self, start: "Recipe") -> "Recipe":
        """Few of a trial's settings reach its source stages. The rest are `start`'s, so that trials share stages."""
        shared = {name: getattr(self, name) for name, facts in SETTINGS.items() if facts.reaches_sources}
        length = {"epochs": self.source_epochs, "steps": 0, "min_steps": 0}
        return start.but(**shared, **length, learner=self.learner, lr_scale=self.source_lr_scale).alone()

    def alone(self) -> "Recipe":
        """The recipe of one stage, without what it says about the stages before."""
        return self.but(**vars(Stages()))

    def of_learner(self) -> dict[str, Any]:
        """The values, apart from those of the other learner's settings."""
        others = {name for name, facts in SETTINGS.items() if facts.learner not in ("", self.learner)}
        return {name: value for name, value in self.values.items() if name not in others}


def _declared(section: type) -> dict[str, Setting]:
    types, learner = get_type_hints(section), {Descent: "descent", Ridge: "ridge"}.get(section, "")
    return {f.name: replace(f.metadata["setting"], type=types[f.name], learner=learner) for f in fields(section)}


SECTIONS = {str(kind.__doc__): _declared(kind) for kind in (Network, Views, Learning, Descent, Ridge, Stages)}
SETTINGS = {name: facts for section in SECTIONS.values() for name, facts in section.items()}
