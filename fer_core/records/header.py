"""`sweep.json`: what a sweep is."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from fer_core.data.protocol import Protocol
from fer_core.errors import UserError
from fer_core.records.base import Record

FORMAT_VERSION = 3  # of the folder; docs/architecture.md says what each added


class DataFacts(Record):
    name: str
    layout: str
    images: int
    classes: dict[str, int]
    subjects: int
    unreadable: dict[str, str]  # path to cause
    notes: tuple[str, ...] = ()  # what was read as what, grouped, and left out


class TargetFacts(DataFacts):
    path: str
    declares_test: bool
    groups: int | None = None  # that stay on one side of a split
    cropped: bool = False  # from here on, the options that it was read with
    columns: str = ""
    levels: str = ""
    kept_classes: tuple[str, ...] = ()
    where: tuple[str, ...] = ()


class SourceFacts(DataFacts):
    left_out: int  # images that are related to the target's
    drawn_from: str = ""  # the fingerprint before any limit, which is the same for every seed


class SplitFacts(Record):
    """Counts of images."""

    test: int
    pool: int
    validation: list[int]
    left_out: int


class Identity(Record):
    """All that a fold's score depends on. A folder holds one for life."""

    data: str
    sources: list[str]
    protocol: Protocol
    splits: str
    space: dict[str, dict[str, list[Any]]]  # by backbone and setting
    searches: list[str]
    weights: dict[str, str]
    precision: str
    metric: str = "accuracy"
    code: dict[str, str] = Field(
        default_factory=dict
    )  # the version of our training code, and of each backbone and own part


class Header(Record):
    format_version: int = FORMAT_VERSION
    id: str = ""  # names the sweep in MLflow
    created: float = 0
    folder: str = ""  # where the sweep lay when it got its id
    name: str
    identity: Identity
    synthetic: bool
    searched: list[str]  # the settings in which trials differ
    recipe_title: str
    licences: dict[str, str]
    data: TargetFacts
    sources: dict[str, SourceFacts]
    splits: list[SplitFacts]


def read_header(folder: Path) -> Header:
    try:
        plain = json.loads((folder / "sweep.json").read_bytes())
        if plain["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {plain['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade to open it."
            )
        return Header.model_validate(plain)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{folder} isn't a sweep's folder: it has no sweep.json.") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / 'sweep.json'} is damaged, or another program wrote it.") from None


def require_same_sweep(folder: Path, header: Header) -> None:
    if not (folder / "sweep.json").exists():
        if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
            raise UserError(f"{folder} holds other files. Give --out a new or empty folder.")
        return
    before, now = read_header(folder).identity, header.identity
    versions = {"training": "another version"} | before.code
    if edited := [name for name, version in now.code.items() if versions.get(name, version) != version]:
        raise UserError(
            f"{folder} holds a sweep that ran other code ({', '.join(edited)}), so its trials can't be ranked with new "
            "ones. Its report and model still open. Use another --out."
        )
    if changes := list(differences("", *(identity.model_dump(exclude={"code"}) for identity in (before, now)))):
        listed = "".join(f"  {change}\n" for change in changes[:12])
        raise UserError(f"{folder} holds a different sweep:\n{listed}Use another --out.")


def differences(name: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from differences(f"{name} {key}".strip(), before.get(key), now.get(key))
    elif before != now:
        yield f"{name} was {'unset' if before is None else before} and is now {'unset' if now is None else now}"
