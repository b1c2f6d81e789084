"""A data set as a sweep reads it: filtered, scanned, and in an order that depends on content alone."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from fer_core.data.duplicates import copy_groups, join_groups
from fer_core.data.labels import BASIC, canonical, fold
from fer_core.data.layouts import read_records
from fer_core.data.record import Record
from fer_core.data.scan import Scan, scan
from fer_core.errors import UserError, not_one_of
from fer_core.store.keys import digest

SplitBy = Literal["subject", "sequence", "image"]
MAX_UNREADABLE_SHARE = 0.05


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
    def copies(self) -> np.ndarray:
        return copy_groups(self.scans)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.ids, [(r.label, r.subject, r.sequence, r.split) for r in self.records])

    def groups(self, by: SplitBy = "subject") -> np.ndarray:
        """Rows with equal numbers must stay on one side of every split. Copies do so under every rule."""
        memberships: list[list[Hashable | None]] = [self.copies.tolist()]
        if by != "image":
            memberships.append([(r.subject, r.sequence) if r.sequence else None for r in self.records])
        if by == "subject":
            memberships.append([r.subject or None for r in self.records])
        return join_groups(*memberships)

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
        return "\n".join(lines[:most] + ["  ... `fer data` lists them all."] * (len(lines) > most))


def load(selection: Selection) -> Dataset:
    layout, records = read_records(selection.path)
    records = _keep_classes(records, selection)
    for condition in selection.where:
        cells = [{"subject": r.subject, "sequence": r.sequence, "split": r.split, **r.columns} for r in records]
        records = [records[number] for number in rows_where(cells, condition, selection.name)]
    _settle_splits(records)
    for record in records:
        record.cropped |= selection.cropped
    scanned = list(zip(records, scan(records), strict=True))
    unreadable = {record.path: str(result) for record, result in scanned if not isinstance(result, Scan)}
    readable = [(record, result) for record, result in scanned if isinstance(result, Scan)]
    readable.sort(key=lambda pair: (pair[1].digest, pair[0].box or (), pair[0].split, pair[0].path))
    dataset = Dataset(
        selection.name,
        layout,
        [pair[0] for pair in readable],
        [pair[1] for pair in readable],
        unreadable,
        selection.grey,
    )
    if not readable:
        dataset.require_readable()
    return dataset


def _keep_classes(records: list[Record], selection: Selection) -> list[Record]:
    if not selection.classes:
        return records
    present = {record.label for record in records}
    wanted = set()
    for given, name in canonical(selection.classes).items():
        meant = present & ({fold(given), name} | (set(BASIC) if name == "basic" else set()))
        if not meant:
            raise not_one_of(f"A class of {selection.name}", given, sorted(present))
        wanted |= meant
    return [record for record in records if record.label in wanted]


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


def _settle_splits(records: list[Record]) -> None:
    """One declared part is no split at all, and a lone held-out part is the test set, whatever it is called."""
    declared = {record.split for record in records}
    if "" in declared and len(declared) > 1:
        raise UserError(f"{next(r.path for r in records if not r.split)} is in no split, unlike other images.")
    for record in records:
        if len(declared) == 1:
            record.split = ""
        elif record.split == "validation" and len(declared) == 2:
            record.split = "train" if "test" in declared else "test"
