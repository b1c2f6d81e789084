"""A saved model: `model.json`, and `weights.safetensors`, which holds the network and the face detector.

`trained_on.safetensors` lets a later sweep recognise the training images, and `code/` has the user's own parts.
"""

import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from fer_core.backbones import own
from fer_core.backbones.backbone import Backbone, Builder
from fer_core.backbones.catalog import builder_of
from fer_core.errors import UserError
from fer_core.faces.crop import CropShapes, Framing
from fer_core.files import write_bytes, write_json
from fer_core.settings.recipe import Recipe
from fer_core.settings.tuning import Tuning
from fer_core.store.base import Arrays
from fer_core.store.source import Version
from fer_core.store.user_code import Shipped

FORMAT_VERSION = 3  # docs/architecture.md says what each added
DETECTOR = "detector."  # the prefix of MTCNN's weights
PYTHON = "{}.{}".format(*sys.version_info)


@dataclass(frozen=True)
class ModelSpec:
    """All that it takes to get from a photo to a class, apart from the weights."""

    backbone: Backbone  # with only the blocks that were kept, and with the recipe that trained them
    size: int
    pooling: str
    flip_average: bool
    framing: Framing
    crop_shapes: CropShapes  # of the images that training took as face crops
    classes: tuple[str, ...]

    @classmethod
    def of(
        cls, backbone: Backbone, recipe: Recipe, grey: bool, crop_shapes: CropShapes, classes: list[str]
    ) -> "ModelSpec":
        _, kept, pools = backbone.depths(recipe)
        backbone = replace(backbone, blocks=backbone.blocks[:kept], ends_in_vector=not pools, tuning=Tuning(recipe))
        framing, size = Framing.of(recipe.input, grey), recipe.size or backbone.size
        return cls(backbone, size, recipe.pooling, recipe.flip_average, framing, crop_shapes, tuple(classes))

    def block_weights(self, weights: Arrays) -> Arrays:
        return {name: value for name, value in weights.items() if name.partition(".")[0] in self.backbone.blocks}

    def state(self, pretrained: Arrays, trained: Arrays) -> Arrays:
        """The whole network's weights."""
        return self.block_weights(pretrained) | trained


def save_model(
    folder: Path, spec: ModelSpec, weights: Arrays, trained_on: list[Arrays], parts: Mapping[str, Shipped]
) -> None:
    """`trained_on` has a footprint for each data set. `parts` are the user's own, by kind."""
    (folder / "model.json").unlink(missing_ok=True)  # so that a crash can't pair an old spec with new weights
    write_bytes(folder / "weights.safetensors", safetensors.numpy.save(weights))
    footprints = {f"{number}.{name}": array for number, one in enumerate(trained_on) for name, array in one.items()}
    write_bytes(folder / "trained_on.safetensors", safetensors.numpy.save(footprints))
    shutil.rmtree(folder / "code", ignore_errors=True)
    code = {kind: part for kind, part in {"backbone": own.code_of(spec.backbone), **parts}.items() if part}
    for kind, part in code.items():
        write_bytes(folder / "code" / f"{kind}.pickle", part.pickled)
        write_bytes(folder / "code" / f"{kind}.txt", part.source.encode())
    plain = vars(spec) | {
        "backbone": {name: value for name, value in vars(spec.backbone).items() if name not in ("build", "tuning")},
        "framing": asdict(spec.framing),
        "crop_shapes": asdict(spec.crop_shapes),
        "recipe": dict(spec.backbone.tuning.recipe.values),
        "code": {kind: asdict(part.version) | {"python": PYTHON} for kind, part in code.items()},
    }
    write_json(folder / "model.json", {"format_version": FORMAT_VERSION, **plain})


def read_model(folder: Path, trust_code: bool = False) -> tuple[ModelSpec, Arrays]:
    try:
        plain: dict[str, Any] = json.loads((folder / "model.json").read_bytes())
        if plain["format_version"] > FORMAT_VERSION:
            raise UserError(f"The model in {folder} was saved by a newer release. Upgrade to open it.")
        return _spec(folder, plain, trust_code), safetensors.numpy.load_file(folder / "weights.safetensors")
    except FileNotFoundError:
        raise UserError(f"There is no model in {folder}. A sweep saves one when it finishes.") from None
    except (KeyError, TypeError):
        raise UserError(f"The model in {folder} wasn't saved by a sweep.") from None
    except (ValueError, safetensors.SafetensorError):
        raise UserError(f"The model in {folder} is damaged. Delete it and run the sweep again to restore it.") from None


def read_trained_on(folder: Path) -> list[Arrays]:
    try:
        arrays = safetensors.numpy.load_file(folder / "trained_on.safetensors")
    except (FileNotFoundError, safetensors.SafetensorError):
        raise UserError(
            f"The model in {folder} doesn't say which images it trained on, so they couldn't be kept out of a new "
            "test set. Models do from format version 3 on; run its sweep again, in a new folder."
        ) from None
    footprints: dict[int, Arrays] = {}
    for name, array in arrays.items():
        number, _, part = name.partition(".")
        footprints.setdefault(int(number), {})[part] = array
    return [footprints[number] for number in sorted(footprints)]


def _spec(folder: Path, plain: dict[str, Any], trust_code: bool) -> ModelSpec:
    facts: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in plain["backbone"].items()}
    if facts["architecture"] == "own":
        build: Builder = partial(own.build, _own_code(folder, plain["code"]["backbone"], trust_code), facts["config"])
    else:
        build = builder_of(facts["architecture"], facts.get("config", ""))
    return ModelSpec(
        Backbone(**facts, build=build, tuning=Tuning(Recipe().but(**plain.get("recipe", {})))),
        plain["size"],
        plain["pooling"],
        plain["flip_average"],
        Framing(**plain["framing"]),
        CropShapes(**{name: tuple(ends) for name, ends in plain["crop_shapes"].items()}),
        tuple(plain["classes"]),
    )


def _own_code(folder: Path, facts: dict[str, Any], trust_code: bool) -> Shipped:
    if not trust_code:
        raise UserError(
            f"The model in {folder} has a backbone of its own, and opening it runs that backbone's code. If you "
            "trust whoever made it, add --trust-code, or in Python, trust_code=True."
        )
    if facts["python"] != PYTHON:
        raise UserError(
            f"The backbone's code in {folder} was saved by Python {facts['python']}, and can't run on {PYTHON}. "
            "Open it with that version. Its source is in code/backbone.txt, and its weights in weights.safetensors."
        )
    pickled, source = ((folder / "code" / f"backbone.{suffix}").read_bytes() for suffix in ("pickle", "txt"))
    return Shipped(Version(facts["code"], tuple(facts["libraries"])), pickled, source.decode())
