"""A saved model: `model.json`, and `weights.safetensors`, which holds the network and the face detector.

`trained_on.safetensors` lets a later sweep recognise the training images, and `code/` has the user's own parts.
"""

import json
import shutil
import sys
import urllib.parse
from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

import pydantic
import safetensors
import safetensors.numpy

from fer_core.backbones import own
from fer_core.backbones.backbone import Backbone, Builder
from fer_core.backbones.catalog import builder_of
from fer_core.errors import UserError
from fer_core.evaluation.spec import Blend, Member, ModelSpec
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


def save_model(
    folder: Path, spec: ModelSpec, weights: Arrays, trained_on: list[Arrays], parts: Mapping[str, Shipped]
) -> None:
    """`trained_on` has a footprint for each data set. `parts` are the user's own, by kind and name."""
    (folder / "model.json").unlink(missing_ok=True)  # so that a crash can't pair an old spec with new weights
    write_bytes(folder / "weights.safetensors", safetensors.numpy.save(weights))
    footprints = {f"{number}.{name}": array for number, one in enumerate(trained_on) for name, array in one.items()}
    write_bytes(folder / "trained_on.safetensors", safetensors.numpy.save(footprints))
    shutil.rmtree(folder / "code", ignore_errors=True)
    backbones = {f"backbone {member.backbone.name}": own.code_of(member.backbone) for member in spec.members}
    code = {_file_stem(name): part for name, part in {**backbones, **parts}.items() if part}
    for stem, part in code.items():
        write_bytes(folder / "code" / f"{stem}.pickle", part.pickled)
        write_bytes(folder / "code" / f"{stem}.txt", part.source.encode())
    plain = {
        "format_version": FORMAT_VERSION,
        "classes": spec.classes,
        "crop_shapes": asdict(spec.crop_shapes),
        "blend": asdict(spec.blend),
        "members": list(map(_plain_member, spec.members)),
        "code": {stem: asdict(part.version) | {"python": PYTHON} for stem, part in code.items()},
    }
    write_json(folder / "model.json", plain)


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


def _plain_member(member: Member) -> dict[str, Any]:
    backbone = {name: value for name, value in vars(member.backbone).items() if name not in ("build", "tuning")}
    recipe = dict(member.backbone.tuning.recipe.values)
    return vars(member) | {"backbone": backbone, "framing": asdict(member.framing), "recipe": recipe}


def _file_stem(name: str) -> str:
    return urllib.parse.quote(name.replace(" ", "-", 1), safe="")


def _spec(folder: Path, plain: dict[str, Any], trust_code: bool) -> ModelSpec:
    members = []
    for facts in plain.get("members", [plain]):  # formats 1 and 2 describe their one network at the top
        backbone: dict[str, Any] = {n: tuple(v) if isinstance(v, list) else v for n, v in facts["backbone"].items()}
        if backbone["architecture"] == "own":
            stem = _file_stem(f"backbone {backbone['name']}")
            code = _own_code(folder, stem, plain["code"][stem], trust_code)
            build: Builder = partial(own.build, code, backbone["config"])
        else:
            build = builder_of(backbone["architecture"], backbone.get("config", ""))
        tuning = Tuning(Recipe().but(**facts.get("recipe", {})))
        facts = facts | {"backbone": Backbone(**backbone, build=build, tuning=tuning)}
        facts["framing"] = Framing(**facts["framing"])
        members.append(Member(**{f.name: facts[f.name] for f in fields(Member) if f.name in facts}))
    blend = pydantic.TypeAdapter(Blend).validate_python(plain.get("blend", {}))
    shapes = CropShapes(**{name: tuple(ends) for name, ends in plain["crop_shapes"].items()})
    return ModelSpec(tuple(members), blend, shapes, tuple(plain["classes"]))


def _own_code(folder: Path, stem: str, facts: dict[str, Any], trust_code: bool) -> Shipped:
    if not trust_code:
        raise UserError(
            f"The model in {folder} has a backbone of its own, and opening it runs that backbone's code. If you "
            "trust whoever made it, add --trust-code, or in Python, trust_code=True."
        )
    if facts["python"] != PYTHON:
        raise UserError(
            f"The backbone's code in {folder} was saved by Python {facts['python']}, and can't run on {PYTHON}. "
            f"Open it with that version. Its source is in code/{stem}.txt, and its weights in weights.safetensors."
        )
    pickled, source = ((folder / "code" / f"{stem}.{suffix}").read_bytes() for suffix in ("pickle", "txt"))
    return Shipped(Version(facts["code"], tuple(facts["libraries"])), pickled, source.decode())
