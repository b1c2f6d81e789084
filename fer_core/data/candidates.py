"""The groupings that a set's columns, folders and file names suggest. Most are wrong: the faces decide later."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from fer_core.data.dataset import Dataset
from fer_core.data.labels import fold
from fer_core.data.layouts import folders as class_folders
from fer_core.data.names import SEQUENCE_WORDS, SUBJECT_WORDS, are_expressions, is_plain_split, words
from fer_core.data.parts import DATE, MOST_PARTS, PIECES, WORDS, roaming, runs
from fer_core.data.record import Record
from fer_core.errors import UserError, not_one_of

LEAST_VALUES = 3
MOST_CLASSES = 40
MOST_WORDS = 12  # of a cell; a longer one is prose or a list of points
# Words that say outright that a value is a circumstance of the photo. Other circumstances fail the test of likeness.
_CIRCUMSTANCE = re.compile(
    rf"{DATE}|(cam|camera|pose|view|yaw|pitch|roll|angle|date|day|fold|split)([\W_]*(id|no|name|\d+))?"
)
_MEASURE = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?|nan?|")
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")


@dataclass(frozen=True, eq=False)
class Candidate:
    source: str  # in words, such as "the column actor"
    values: list[str]  # each row's; an empty one joins nothing
    oddness: int = 0  # how far-fetched a reading it is

    @cached_property
    def numbers(self) -> np.ndarray:
        """A number for each row's value, in order of appearance, or -1."""
        known = {"": -1}
        return np.array([known.setdefault(value, len(known) - 1) for value in self.values], np.int32)

    def without(self, is_dropped: np.ndarray) -> "Candidate":
        pairs = zip(self.values, is_dropped.tolist(), strict=True)
        return replace(self, values=["" if dropped else value for value, dropped in pairs])


def suggested(dataset: Dataset) -> Iterator[Candidate]:
    """Each distinct way to part the rows, the plainest first."""
    seen = set()
    paths = relative_paths(dataset.records)
    # The reader of class folders has made a column of every level but the label's and the split's.
    levels = [] if dataset.layout == class_folders.NAME else list(_levels(paths))
    wholes = [*_columns(dataset.records), *levels]
    sequences = Candidate("the sequence's name", [record.sequence for record in dataset.records])
    parts = chain.from_iterable(map(_parts, [*wholes, sequences]))
    for candidate in chain(wholes, _folders(paths), _names(paths), parts):
        key, distinct = hash(candidate.numbers.tobytes()), candidate.numbers.max() + 1
        if key not in seen and LEAST_VALUES <= distinct < np.count_nonzero(candidate.numbers >= 0):
            seen.add(key)
            if not _is_circumstance(set(candidate.values) - {""}):
                yield _unpadded(candidate)


def chosen(records: Sequence[Record], group_by: str) -> Candidate:
    """The grouping that the user asked for, by a column's name or by a pattern."""
    columns = {fold(name): name for record in records for name in record.columns}
    if name := columns.get(fold(group_by)):
        return Candidate(f"the column {name}", [fold(record.columns.get(name, "")) for record in records])
    for role, names in (("subject", SUBJECT_WORDS), ("sequence", SEQUENCE_WORDS)):
        if "(" not in group_by and names & set(words(group_by)) and any(getattr(r, role) for r in records):
            return Candidate(f"the {role}", [""] * len(records))  # the reader took that column, so it holds already
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise UserError(f"--group-by {group_by!r} is neither a column nor a regular expression: {error}.") from None
    if not pattern.groups:
        raise not_one_of("--group-by, unless it is a pattern with a (group),", group_by, ["auto", "none", *columns])
    for parents in range(3):  # the user may count from above the folder that all the images share
        found = [pattern.search(path) for path in relative_paths(records, parents)]
        if any(values := [match[1] or "" if match else "" for match in found]):
            return Candidate(f"the pattern {group_by}", values)
    raise UserError(f"--group-by {group_by!r} matches no image's path, such as {relative_paths(records)[0]!r}.")


def relative_paths(records: Sequence[Record], parents: int = 0) -> list[str]:
    """From the deepest folder that holds every image, or from one of its parents."""
    paths = [record.path.replace(os.sep, "/") if record.has_file else _name_in_table(record) for record in records]
    shared = os.path.commonprefix([path for path in paths if path]).split("/")[: -1 - parents]  # noqa: RUF071
    start = sum(len(folder) + 1 for folder in shared)
    return [path[start:] for path in paths]


def _name_in_table(record: Record) -> str:
    """An image inside a table may still have the name that its file had."""
    return next((value for value in record.columns.values() if value.endswith((".jpg", ".jpeg", ".png"))), "")


def _columns(records: Sequence[Record]) -> Iterator[Candidate]:
    for name in sorted({name for record in records for name in record.columns}):
        if not _CIRCUMSTANCE.fullmatch(fold(name)):
            yield Candidate(f"the column {name}", [fold(record.columns.get(name, "")) for record in records])


def _levels(paths: list[str]) -> Iterator[Candidate]:
    """A folder's own name, counted from the top or from the file."""
    levels = [path.split("/")[:-1] for path in paths]
    for depth in range(min(MOST_PARTS, max(map(len, levels)))):
        yield Candidate(f"folder level {depth + 1}", ["".join(folders[depth : depth + 1]) for folders in levels])
        yield Candidate("a folder's name", ["".join(folders[::-1][depth : depth + 1]) for folders in levels])


def _folders(paths: list[str]) -> Iterator[Candidate]:
    """Several levels together, since every person or class may have a `clip1`."""
    levels = [path.split("/")[:-1] for path in paths]
    for start, end in combinations(range(min(MOST_PARTS, max(map(len, levels)))), 2):
        values = ["/".join(folders[start : end + 1]) if folders[end:] else "" for folders in levels]
        yield Candidate(f"folder levels {start + 1} to {end + 1}", values, 1)


def _names(paths: list[str]) -> Iterator[Candidate]:
    """Runs of a name's words, then of its smaller pieces, then cuts through a piece, then pieces in any place."""
    stems = [re.sub(r"\.\w{2,5}$", "", path.rpartition("/")[2]) for path in paths]
    folders = [path.rpartition("/")[0] for path in paths]
    wholes, pieces = ([pattern.findall(stem) for stem in stems] for pattern in (WORDS, PIECES))
    for oddness, names in enumerate([wholes] if wholes == pieces else [wholes, pieces]):
        for span, values in runs(names):
            yield Candidate("a part of the file name", values, oddness)
            if span.start == 0 and any(folders):  # each folder may number its people or clips afresh
                pairs = zip(folders, values, strict=True)
                yield Candidate("the folder and the start of the file name", [v and f"{f}/{v}" for f, v in pairs], 3)
    for position in range(min(MOST_PARTS, *map(len, pieces))):
        before = ["_".join(parts[:position]).casefold() for parts in pieces]
        for values in _cuts([parts[position].casefold() for parts in pieces], before):
            yield Candidate("a part of the file name", values, 2)
    for values in roaming(pieces):
        yield Candidate("a word of the file name", values, 2)


def _parts(whole: Candidate) -> Iterator[Candidate]:
    """A folder's name or a cell may hold more than the person, as `video_7_anna` does."""
    texts = list(dict.fromkeys(whole.values))
    if len(texts) <= LEAST_VALUES or all(map(_MEASURE.fullmatch, texts)):
        return
    wholes, pieces = ([pattern.findall(text) for text in texts] for pattern in (WORDS, PIECES))
    if 2 * sum(len(own) > MOST_WORDS for own in wholes) > len(texts):
        return
    placed = (values for names in ([wholes] if wholes == pieces else [wholes, pieces]) for _, values in runs(names))
    for oddness, readings in enumerate([placed, roaming(pieces)], 1):
        for values in readings:
            if LEAST_VALUES <= len(set(values)) < len(texts):
                part = dict(zip(texts, values, strict=True))
                yield Candidate(f"a part of {whole.source}", [part[text] for text in whole.values], oddness)


def _unpadded(candidate: Candidate) -> Candidate:
    """`s1` and `s01` become one value, under one of their spellings."""
    plain = {value: _PADDING.sub("", value) for value in sorted(set(candidate.values), reverse=True)}
    spellings = {own: value for value, own in plain.items()}
    if len(spellings) == len(plain):
        return candidate
    return replace(candidate, values=[spellings[plain[value]] for value in candidate.values])


def _cuts(pieces: list[str], before: list[str]) -> Iterator[list[str]]:
    """Fields with nothing between them, as in `0712`, `KAHA` or `annhappy`."""
    if all(piece.isalpha() for piece in pieces) and len(set(pieces)) > LEAST_VALUES:
        for width in range(1, min(6, max(map(len, pieces)))):
            yield [f"{start}_{piece[:width]}".strip("_") for start, piece in zip(before, pieces, strict=True)]
            yield [piece[-width:] for piece in pieces]
    if all(piece.isdecimal() and len(piece) < 8 for piece in pieces):  # longer ones are dates and times
        for width in range(1, min(5, *map(len, pieces))):
            tails = [piece[-width:] for piece in pieces]
            if len(set(tails)) <= min(len(pieces) / 3, 0.9 * 10**width):  # a serial number's tail takes every value
                yield [f"{start}_{piece[:-width]}".strip("_") for start, piece in zip(before, pieces, strict=True)]
                yield tails


def _is_circumstance(values: set[str]) -> bool:
    """Whether the values are the usual words for expressions, splits, dates, cameras or poses."""
    if len(values) <= MOST_CLASSES and are_expressions(values) and not any(char.isdigit() for char in "".join(values)):
        return True
    return all(is_plain_split(value) or _CIRCUMSTANCE.fullmatch(fold(value)) for value in values)
