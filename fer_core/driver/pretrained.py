"""The networks that a sweep starts from: built in, a sweep file's own, or an earlier sweep's model."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from fer_core.backbones import own
from fer_core.backbones.backbone import Backbone
from fer_core.backbones.catalog import BACKBONES, backbone_named
from fer_core.backbones.weights import find_weights
from fer_core.console import say
from fer_core.driver.inputs import split_list
from fer_core.driver.options import Options
from fer_core.driver.sweep import Sweep
from fer_core.errors import UserError, not_one_of
from fer_core.evaluation.model_files import read_model, read_trained_on
from fer_core.files import absolute
from fer_core.settings.recipe import PARTS, SETTINGS, Stages
from fer_core.settings.tuning import Tuning, default_tuning
from fer_core.store.base import Arrays, pack, unpack
from fer_core.store.disk import DiskCache
from fer_core.store.keys import code_version, digest, step_key
from fer_core.store.source import Version
from fer_core.store.user_code import version_of_object
from fer_core.tracking.registry import model_folder

DEMO_BACKBONE = "onet"


@dataclass(frozen=True, eq=False)
class Pretrained:
    backbone: Backbone
    source: Arrays | Path | None = None  # its weights, or the user's file of them; by default the published file
    trained_on: tuple[Arrays, ...] = ()  # for an earlier sweep's model, the footprints of its training images

    @cached_property
    def version(self) -> Version:
        return version_of_object(self.backbone.build)

    @cached_property
    def sha256(self) -> str:
        return digest(self.source) if isinstance(self.source, dict) else self._file[1]

    @cached_property
    def key(self) -> str:
        """Names the network, by its weights and its code."""
        return step_key("weights", self.sha256, self.backbone.blocks, self.version)

    def weights(self, cache: DiskCache) -> Arrays:
        """Under the blocks' names. A file that doesn't fit is refused."""
        if isinstance(self.source, dict):
            return self.source
        key = step_key("weights", self.key, code_version("backbones/checkpoints.py"))
        arrays = cache.once(key, partial(_read, self.backbone, self._file[0]))
        if place := unpack(arrays.pop("place")):
            say(f"Weights: those under {place!r} in {self._file[0].name}")
        return arrays

    @cached_property
    def _file(self) -> tuple[Path, str]:
        return find_weights(self.backbone, self.source if isinstance(self.source, Path) else None)


def pretrained_of(sweep: Sweep, options: Options) -> dict[str, Pretrained]:
    """By the backbones' names. Nothing is downloaded yet."""
    if taken := BACKBONES.keys() & sweep.backbones:
        raise UserError(f"The backbone {min(taken)} is built in, so give yours another name.")
    is_own = any(name in sweep.backbones for name in split_list(sweep.backbone))  # which the demo is there to try
    names = split_list(options.backbone or (sweep.backbone if options.data or is_own else DEMO_BACKBONE)) or ("",)
    found = [_named(name, sweep, options.trust_code) for name in dict.fromkeys(names)]
    if options.weights:
        if len(found) != 1:
            raise UserError("--weights needs exactly one --backbone.")
        if found[0].trained_on:
            raise UserError("--weights would replace the weights of the model in --backbone. Give one of them.")
        found = [replace(found[0], source=absolute(options.weights))]
    if len({one.backbone.name for one in found}) < len(found):
        raise UserError("Two folders in --backbone have the same name. Rename one.")
    return {one.backbone.name: one for one in found}


def _named(name: str, sweep: Sweep, trust_code: bool) -> Pretrained:
    if name in sweep.backbones:
        return Pretrained(*own.describe(name, sweep.backbones[name]))
    if name in BACKBONES or name.startswith(("timm/", "hf/")):
        return Pretrained(backbone_named(name))
    if "/" in name or (name and absolute(name).is_dir()):
        return _earlier_model(name, trust_code)
    raise not_one_of("backbone", name, [*BACKBONES, *sweep.backbones, "timm/<model>", "hf/<model>", "a sweep's folder"])


def _earlier_model(where: str, trust_code: bool) -> Pretrained:
    """The model, or an ensemble's best member, without its head. Its search starts from the recipe that trained it."""
    folder = model_folder(where)
    (spec, weights), trained_on = read_model(folder, trust_code), read_trained_on(folder)
    member = spec.members[0]
    label = where.partition(":/")[2] or (folder.parent if folder.name == "model" else folder).name
    name, blocks, recipe = (
        "from-" + re.sub(r"[^\w.+-]+", "-", label),
        member.backbone.blocks,
        member.backbone.tuning.recipe,
    )
    own_parts = {
        kind: SETTINGS[kind].default for kind, built_in in PARTS.items() if recipe.values[kind] not in built_in
    }
    freeze = recipe.freeze if recipe.freeze in ("none", *blocks) else blocks[-1]
    recipe = recipe.but(backbone="", last_block="all", freeze=freeze, soft_labels=False, **own_parts, **vars(Stages()))
    depths = ("none", *blocks)[("none", *blocks).index(freeze) :][:3]
    space = default_tuning(name, depths, weight_decay=recipe.weight_decay).space
    space = {setting: list({*values, recipe.values[setting]}) for setting, values in space.items()}
    tuning = Tuning(replace(recipe, own=()), space, "the earlier model's recipe")
    backbone = replace(member.backbone, name=name, tuning=tuning, url="", sha256="")
    return Pretrained(backbone, member.frozen_weights(weights) | member.trained_weights(weights), tuple(trained_on))


def _read(backbone: Backbone, path: Path) -> Arrays:
    from fer_core.backbones.checkpoints import read_checkpoint  # brings in PyTorch

    weights, place = read_checkpoint(backbone, path)
    return weights | {"place": pack(place)}
