"""Settling between several readings of one data set: go on where they agree, and refuse where they don't."""

from collections.abc import Sequence

from fer_core.console import counted
from fer_core.data.labels import canonical, is_number
from fer_core.data.levels import Levels
from fer_core.data.names import kind_of
from fer_core.data.reading import Reading, one_to_one, some
from fer_core.data.record import Record
from fer_core.data.tree import Tree
from fer_core.errors import UserError

_FACTS = ("subject", "sequence", "split", "box")
NEARLY_ALL = 0.9


def choose(tree: Tree, readings: Sequence[Reading]) -> Reading:
    """The reading with the most images, if every other is a part of it. It takes over what else they know."""
    best = max(readings, key=lambda r: (len(r.records), not all(map(is_number, r.classes()))))
    others = [reading for reading in readings if reading is not best]
    for other in others:
        if problem := _difference(tree, best, other):
            raise several_readings(tree, readings, problem)
    for other in others:
        verb = "agree with" if len(other.records) == len(best.records) else f"cover {len(other.records):,} of"
        best.notes.append(f"The labels from {other.source} {verb} those used, and none differs.")
        take_over(best, other)
    return best


def several_readings(tree: Tree, readings: Sequence[Reading], problem: str) -> UserError:
    lines = [
        f"\n  {r.source}, with {counted(len(r.records), 'image')} ({some(r.classes())}): {r.option}" for r in readings
    ]
    return UserError(f"{tree.root} can be read in more than one way: {problem}. Choose one:{''.join(lines)}")


def is_rival(folders: Reading, other: Reading) -> bool:
    """Whether folders could be the classes even so, beside labels from elsewhere. `anna/` and `bob/` could not."""
    names = set(canonical(folders.classes()).values())
    if kind_of(names) == "classes" or names & set(canonical(other.classes()).values()):
        return True
    if not covers(other, [record.path for record in folders.records]):
        return True
    return all(map(is_number, other.classes())) and one_to_one(_label_pairs(folders, other))


def covers(reading: Reading, images: Sequence[str]) -> bool:
    """Whether the reading accounts for nearly all of the images, as a stray table doesn't."""
    known = reading.left_out | {record.path for record in reading.records}
    return sum(path in known for path in images) >= NEARLY_ALL * len(images)


def _disagreements(first: Reading, second: Reading) -> list[tuple[Record, Record]]:
    """The images that the two label differently. Codes agree with the names that they stand for one to one."""
    are_codes = {all(map(is_number, reading.classes())) for reading in (first, second)}
    if len(are_codes) == 2 and one_to_one(_label_pairs(first, second)):
        return []
    classes = canonical(first.classes() | second.classes())
    return [(ours, theirs) for ours, theirs in _shared(first, second) if classes[ours.label] != classes[theirs.label]]


def take_over(reading: Reading, other: Reading) -> None:
    """Add the other's columns, and each fact that the reading lacks and the other has for all of its images."""
    pairs = _shared(reading, other)
    is_whole = len({id(ours) for ours, _ in pairs}) == len(reading.records)
    if not is_whole:
        _hold_out(reading, other, [ours for ours, _ in pairs])
    gained = [fact for fact in _FACTS if _has(other, fact) and not _has(reading, fact)]
    for ours, theirs in pairs:
        ours.columns = theirs.columns | ours.columns
        for fact in gained:
            if is_whole or fact == "box":
                setattr(ours, fact, getattr(theirs, fact))
            elif getattr(theirs, fact):
                ours.columns.setdefault(fact, getattr(theirs, fact))
    if gained:
        how = "" if is_whole else f", for {len(pairs):,} images only, so as plain columns"
        reading.notes.append(f"Taken from {other.source}: the {', '.join(gained)}{how}.")
    reading.tables += other.tables
    reading.columns = other.columns | reading.columns


def _hold_out(reading: Reading, other: Reading, listed: list[Record]) -> None:
    """A lone `test.txt` that lists some of the images leaves the rest for training, unless they have a split."""
    if not listed or other.named_split not in ("test", "validation") or _has(reading, "split"):
        return
    if "split" not in Levels(record.path for record in reading.records).kinds:
        for record in reading.records:
            record.split = "train"
        for record in listed:
            record.split = other.named_split
        reading.notes.append(
            f"{other.source} lists the {other.named_split} split, so the other images are for training."
        )


def _difference(tree: Tree, best: Reading, other: Reading) -> str:
    both = f"{best.source} and {other.source}"
    if differing := _disagreements(best, other):
        ours, theirs = differing[0]
        example = f"{tree.short(ours.path)} is {ours.label} or {theirs.label}"
        return f"{both} disagree on {counted(len(differing), 'label')} ({example})"
    known = best.left_out | {record.path for record in best.records}
    if extra := [record.path for record in other.records if record.path not in known]:
        return f"{both} list different images, such as {tree.short(extra[0])}"
    for ours, theirs in _shared(best, other):
        # A validation split is often carved from the training images later.
        if ours.split and theirs.split and (ours.split == "test") != (theirs.split == "test"):
            return f"{both} put {tree.short(ours.path)} in different splits"
    lost = [fact for fact in _FACTS if _has(other, fact) and not _has(best, fact)]
    if lost and len(other.records) < len(best.records):
        return f"{other.source} gives the {lost[0]}, but for only some of the images"
    return ""


def _has(reading: Reading, fact: str) -> bool:
    return any(getattr(record, fact) for record in reading.records)


def _shared(first: Reading, second: Reading) -> list[tuple[Record, Record]]:
    """The two records of each face that both readings have. Where a photo has several, their boxes tell them apart."""
    by_face = {(record.path, record.box): record for record in first.records}
    by_path = {record.path: record for record in first.records}
    return [(by_face.get((r.path, r.box), by_path[r.path]), r) for r in second.records if r.path in by_path]


def _label_pairs(first: Reading, second: Reading) -> list[tuple[str, str]]:
    ours, theirs = canonical(first.classes()), canonical(second.classes())
    return [(ours[one.label], theirs[other.label]) for one, other in _shared(first, second)]
