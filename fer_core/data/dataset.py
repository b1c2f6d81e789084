"""A data set as a sweep reads it: filtered, scanned, and in an order that depends on content alone."""

import difflib
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fer_core.console import counted
from fer_core.data.hints import LEVEL_ROLES, Hints
from fer_core.data.labels import BASIC, canonical, fold
from fer_core.data.layouts import read_data
from fer_core.data.reading import Reading, some
from fer_core.data.record import Record, Role
from fer_core.data.scan import Scan, scan
from fer_core.data.tree import Tree
from fer_core.errors import UserError, not_one_of
from fer_core.store.keys import digest

MAX_UNREADABLE_SHARE = 0.05
GREY_SHARE = 0.95  # of the training images, above which a model has seen too little colour to be shown any


@dataclass(frozen=True)
class Selection:
    """What to take from a path."""

    path: Path
    classes: tuple[str, ...] = ()  # empty keeps all; `basic` stands for the six basic expressions
    where: tuple[str, ...] = ()  # each COLUMN=VALUE[,VALUE...]
    grey: bool = False
    cropped: bool = False  # the images are tight face crops, whatever their size
    columns: str = ""  # which of a table's columns mean what, as ROLE=COLUMN[,ROLE=COLUMN...]
    levels: str = ""  # what each folder level means, as ROLE/ROLE...
    group_by: str = "auto"  # how related images are found

    @property
    def place(self) -> Path:
        """The same for a folder and for its manifest."""
        return self.path.parent if self.path.stem.lower() == "manifest" and self.path.is_file() else self.path

    @property
    def name(self) -> str:
        return self.place.name if self.place.is_dir() else self.place.name.partition(".")[0]


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    layout: str
    records: list[Record]
    scans: list[Scan]
    unreadable: dict[str, str] = field(default_factory=dict)  # path to cause
    grey: bool = False
    notes: tuple[str, ...] = ()  # sentences: what was read as what, what was merged, and what was left out

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: Iterable[int]) -> "Dataset":
        rows = list(rows)
        return replace(self, records=[self.records[row] for row in rows], scans=[self.scans[row] for row in rows])

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([record.label for record in self.records], str)

    @cached_property
    def ids(self) -> np.ndarray:
        """A number per image that depends on its pixels and how it is to be cropped, and never on its label."""
        ids = [int.from_bytes(scan.digest[:8]) for scan in self.scans]
        hints = [(record.box, record.cropped, self.grey) for record in self.records]
        salts = {hint: int(digest(hint)[:16], 16) for hint in set(hints)}
        return np.array([id_ ^ salts[hint] for id_, hint in zip(ids, hints, strict=True)], np.uint64)

    @cached_property
    def fingerprint(self) -> str:
        votes = [record.votes for record in self.records if record.votes]
        return digest(self.ids, [(r.label, r.subject, r.sequence, r.split) for r in self.records] + votes)

    def class_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.labels.tolist()).items()))

    def subjects(self) -> set[str]:
        return {record.subject for record in self.records} - {""}

    def require_readable(self) -> None:
        total = len(self) + len(self.unreadable)
        if len(self.unreadable) > MAX_UNREADABLE_SHARE * total:
            raise UserError(
                f"{len(self.unreadable):,} of {total:,} files in {self.name} can't be read, which is more than "
                f"{MAX_UNREADABLE_SHARE:.0%}:\n{self.unreadable_list()}"
            )

    def unreadable_list(self, most: int = 20) -> str:
        lines = [f"  {path}: {cause}" for path, cause in self.unreadable.items()]
        if len(lines) > most:
            lines[most:] = ["  ... `fer data` lists them all."]
        return "\n".join(lines)


def load(selection: Selection) -> Dataset:
    tree = Tree(Path(os.path.normpath(selection.path.absolute())))
    reading = read_data(tree, Hints.parse(selection.columns, selection.levels))
    _keep_classes(reading, selection)
    for condition in selection.where:
        _keep_where(reading, condition, selection.name)
    if not selection.classes:
        _require_classes(reading.records)
    _require_trained_classes(reading.records, selection.name)
    _settle_splits(reading)
    records = reading.records
    for record in records:
        record.cropped |= selection.cropped
    scanned = list(zip(records, scan(records), strict=True))
    unreadable = {record.path: str(result) for record, result in scanned if not isinstance(result, Scan)}
    readable = [(record, result) for record, result in scanned if isinstance(result, Scan)]
    causes = defaultdict(list)
    for path, cause in unreadable.items():
        causes[cause.partition(" (")[0]].append(path)
    for cause, paths in sorted(causes.items()):
        reading.leave_out(tree, paths, f"as unreadable ({cause})")
    readable.sort(key=lambda pair: (pair[1].digest, pair[0].box or (), pair[0].split, pair[0].path))
    trained = [result.is_grey for record, result in readable if record.split != "test"]
    if is_grey := bool(trained) and sum(trained) >= GREY_SHARE * len(trained):
        reading.notes.append("The images are grey, so a model of them turns every photo grey.")
    dataset = Dataset(
        selection.name,
        reading.layout,
        [pair[0] for pair in readable],
        [pair[1] for pair in readable],
        unreadable,
        selection.grey or is_grey,
        tuple(reading.notes),
    )
    if not readable:
        dataset.require_readable()
    return dataset


def _keep_classes(reading: Reading, selection: Selection) -> None:
    if not selection.classes:
        return
    present = reading.classes()
    wanted = set()
    for given, name in canonical(selection.classes).items():
        meant = present & ({fold(given), name} | (set(BASIC) if name == "basic" else set()))
        if not meant:
            raise not_one_of(f"A class of {selection.name}", given, sorted(present))
        wanted |= meant
    kept = [record for record in reading.records if record.label in wanted]
    _keep(reading, kept, f"of classes that weren't asked for ({some(present - wanted, 8)})")
    for record in kept:
        if record.votes:
            total = sum(share for name, share in record.votes.items() if name in wanted)
            record.votes = {name: share / total for name, share in record.votes.items() if name in wanted}


def _keep_where(reading: Reading, condition: str, name: str) -> None:
    """A column that has a role answers to the role and to its own name. The user's names come first."""
    roles = {role: role for role in LEVEL_ROLES} | {
        c: role for c, role in reading.columns.items() if role in LEVEL_ROLES
    }
    cells = [{column: getattr(r, role) for column, role in roles.items()} | r.columns for r in reading.records]
    _keep(reading, [reading.records[row] for row in rows_where(cells, condition, name)], f"outside {condition}")


def _keep(reading: Reading, kept: list[Record], cause: str) -> None:
    if count := len(reading.records) - len(kept):
        reading.notes.append(f"Left out {counted(count, 'image')} {cause}.")
    reading.records = kept


def rows_where(cells: list[dict[str, str]], condition: str, name: str) -> list[int]:
    """The rows that meet COLUMN=VALUE[,VALUE...]. `name` is what an error calls the table."""
    column, equals, values = (fold(part) for part in condition.partition("="))
    if not equals:
        raise UserError(f"A filter looks like pose=frontal, not {condition!r}.")
    columns = {key for row in cells for key, value in row.items() if value}
    if column not in columns:
        raise not_one_of(f"A column of {name}", column, sorted(columns))
    found = [fold(row.get(column, "")) for row in cells]
    wanted = {value.strip() for value in values.split(",")}
    if unknown := wanted - set(found):
        raise not_one_of(f"{column} in {name}", min(unknown), sorted(set(found) - {""})[:30])
    return [number for number, value in enumerate(found) if value in wanted]


def _require_classes(records: list[Record]) -> None:
    if doubted := [record for record in records if record.doubt]:
        sound = sorted({record.label for record in records if not record.doubt})
        listed = shlex.quote(",".join(sound)) if 1 < len(sound) <= 50 else "A,B"
        raise UserError(
            f"{doubted[0].doubt} That goes for {counted(len(doubted), 'row')} in all. Or name the classes to keep, "
            f"with --classes {listed} (for a source, --source-classes): any label named there is a class."
        )


def _require_trained_classes(records: list[Record], name: str) -> None:
    """A class that training lacks would score nothing, and is most often a misspelling."""
    classes: dict[str, set[str]] = defaultdict(set)
    for record in records:
        classes[record.split].add(record.label)
    trained = classes["train"] or classes["validation"]
    for split in ("test", "validation"):
        if trained and (missing := sorted(classes[split] - trained)):
            near = {label: difflib.get_close_matches(label, trained, n=1) for label in missing[:8]}
            listed = ", ".join(f"{label!r} (is it {own[0]!r}?)" if own else repr(label) for label, own in near.items())
            raise UserError(
                f"The {split} split of {name} has a class that no training image has: {listed}. Mend the spelling, "
                f"or keep the others with --classes {shlex.quote(','.join(sorted(trained)[:50]))} (for a source, "
                "--source-classes)."
            )


def _settle_splits(reading: Reading) -> None:
    """One declared part is no split at all, and a lone held-out part is the test set, whatever it is called."""
    records = reading.records
    declared = {record.split for record in records}
    if "" in declared and len(declared) > 1:
        raise UserError(f"{next(r.path for r in records if not r.split)} is in no split, unlike other images.")
    if len(declared) == 1 and "" not in declared:
        reading.notes.append(f"Every image is in the {min(declared)} split, so no declared split is used.")
        for record in records:
            record.split = ""
    elif len(declared) == 2 and "validation" in declared:
        role: Role = "train" if "test" in declared else "test"
        reading.notes.append(f"There is no {role} split, so the validation split takes its place.")
        for record in records:
            if record.split == "validation":
                record.split = role
