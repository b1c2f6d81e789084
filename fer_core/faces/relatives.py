"""Which images belong together: copies of a photo, frames of a clip, and a person's images."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fer_core.console import counted, say
from fer_core.data.candidates import Candidate, chosen, relative_paths, suggested
from fer_core.data.dataset import Dataset
from fer_core.data.duplicates import copy_groups, join_groups, join_pairs
from fer_core.data.protocol import SplitBy
from fer_core.faces.crop import Face
from fer_core.faces.footprint import footprint_of, related_rows
from fer_core.faces.ids import hashed
from fer_core.faces.links import find_links, have_near_neighbours, look_alike_share
from fer_core.faces.looks import Looks, place_of
from fer_core.faces.people import Finding, confirmed, fits, joined
from fer_core.faces.prepare import Mapper, gather_patches, locate_faces
from fer_core.store.base import Arrays, pack, unpack
from fer_core.store.disk import DiskCache
from fer_core.store.keys import code_version, step_key

NEAR_WARNING_SHARE = 0.25  # of the test images
ROWS_WORTH_A_WORD = 5000
_CODE = ("faces/*.py", "data/*.py")


@dataclass(frozen=True, eq=False)
class Relatives:
    faces: dict[int, Face]
    notes: tuple[str, ...]  # sentences: what was grouped and why
    looks: Looks
    digests: np.ndarray  # of each row's pixels
    people: np.ndarray  # each row's hashed subject id, declared or inferred, or 0
    copies: np.ndarray  # group numbers: the same picture, at most resized or saved again
    photos: np.ndarray  # and altered copies
    sequences: np.ndarray  # and clips
    subjects: np.ndarray  # and people

    @property
    def signatures(self) -> np.ndarray:
        return np.hstack(list(self.looks.signatures.swapaxes(0, 1)))

    def groups(self, split_by: SplitBy = "subject") -> np.ndarray:
        """Rows with equal numbers must stay on one side of every split. Copies do so under every rule."""
        return {"image": self.photos, "sequence": self.sequences, "subject": self.subjects}[split_by]

    def take(self, rows: Iterable[int]) -> "Relatives":
        """The counterpart of `Dataset.take`. Rows stay together even if what linked them is left behind."""
        kept = np.fromiter(rows, np.int64)
        arrays: dict[str, Any] = {name: each[kept] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        faces = {new: self.faces[old] for new, old in enumerate(kept.tolist())}
        return replace(self, faces=faces, looks=self.looks.take(kept), **arrays)

    def near_share(self, test_rows: np.ndarray, train_rows: np.ndarray) -> int:
        """How many of the test images have a near neighbour among the training images."""
        test, train = np.asarray(test_rows, int), np.asarray(train_rows, int)
        with threadpool_limits(1):
            return int(have_near_neighbours(self.looks, self.people, test, train).sum())

    def footprint(self, rows: np.ndarray) -> Arrays:
        """Enough to recognise these rows' images and people in another set."""
        rows = np.asarray(rows, int)
        with threadpool_limits(1):
            return footprint_of(
                self.looks.take(rows), self.digests[rows], self.people[rows], look_alike_share(self.looks)
            )

    def related_to(self, footprint: Arrays, same_people: bool) -> np.ndarray:
        """Whether each row's group holds a relative of the footprint's images, or one of its people.

        An id that both sets use means one person if the faces agree, or with `same_people`. Ids that differ by a
        prefix always need the faces.
        """
        mine = self.looks.signatures, self.digests, self.people
        with threadpool_limits(1):
            related = DiskCache().once(
                step_key("related", code_version(*_CODE), mine, footprint, same_people),
                lambda: {"rows": related_rows(self.looks, self.digests, self.people, footprint, same_people)},
            )
        return np.isin(self.subjects, self.subjects[related["rows"]])


def find_relatives(dataset: Dataset, group_by: str, mapper: Mapper) -> Relatives:
    """`group_by` is `auto`, `none`, a column's name, or a pattern whose first group names the person or clip."""
    records, cache = dataset.records, DiskCache()
    asked = None if group_by in ("auto", "none") else chosen(records, group_by)
    faces = locate_faces(dataset, range(len(dataset)), mapper)
    looks_key = step_key("looks", code_version(*_CODE), dataset.ids)
    looks = Looks(**cache.once(looks_key, lambda: vars(_looks_of(dataset, faces, mapper))))
    facts = relative_paths(records), [(record.subject, record.sequence, record.columns) for record in records]
    key = step_key("relatives", looks_key, dataset.layout, facts, group_by, asked.values if asked else None)
    found = cache.once(key, lambda: _group(dataset, looks, group_by, asked))
    digests = np.frombuffer(b"".join(scan.digest[:8] for scan in dataset.scans), np.int64)
    return Relatives(faces, tuple(unpack(found.pop("notes"))), looks, digests, **found)


def _looks_of(dataset: Dataset, faces: dict[int, Face], mapper: Mapper) -> Looks:
    patches = gather_patches(dataset, faces, mapper)
    places = [place_of(faces[row], scan.width, scan.height) for row, scan in enumerate(dataset.scans)]
    with threadpool_limits(1):  # the products are too small to gain from more, and the count changes the rounding
        return Looks.of(patches, np.array(places, np.float16))


def _group(dataset: Dataset, looks: Looks, group_by: str, asked: Candidate | None) -> Arrays:
    if len(dataset) >= ROWS_WORTH_A_WORD:
        say(f"Looking for related images in {dataset.name}")
    records, copies = dataset.records, copy_groups(dataset.scans)
    people = hashed([record.subject for record in records])
    clips = [(record.subject, record.sequence) if record.sequence else None for record in records]
    with threadpool_limits(1):
        links = np.zeros((0, 2), int) if group_by == "none" else find_links(looks, copies, people)
        linked = join_pairs(copies, links)
        sequences = join_groups(linked.tolist(), clips)
        subjects = join_groups(sequences.tolist(), [record.subject or None for record in records])
        findings = [Finding(asked, "you asked for it")] if asked and any(asked.values) else []
        if group_by == "auto" and not _declares_people(dataset):
            findings = list(confirmed(suggested(dataset), looks, linked, subjects))
    notes = _notes_on_links(dataset, copies, linked)
    is_declared = people != 0
    for finding in findings:
        candidate = finding.candidate
        subjects = joined(subjects, candidate)
        if fits(candidate, linked):
            sequences = joined(sequences, candidate)
        people = np.where(is_declared | (candidate.numbers < 0), people, hashed(candidate.values))
        notes.append(_note_on(finding))
    # Frames that the data declares are no copies, so `--split-by image` may part them.
    is_copy = [clips[first] is None or clips[first] != clips[second] for first, second in links.tolist()]
    return {
        "notes": pack([*notes, _last_note(subjects, group_by)]),
        "people": people,
        "copies": copies,
        "photos": join_pairs(copies, links[np.array(is_copy, bool)]),
        "sequences": sequences,
        "subjects": subjects,
    }


def _declares_people(dataset: Dataset) -> bool:
    """An id of its own for every image says nothing."""
    return all(record.subject for record in dataset.records) and len(dataset.subjects()) < len(dataset)


def _notes_on_links(dataset: Dataset, copies: np.ndarray, linked: np.ndarray) -> list[str]:
    notes = []
    if subjects := dataset.subjects():
        notes.append(f"The data names {counted(len(subjects), 'subject')}, and each is kept together.")
    if clips := {(record.subject, record.sequence) for record in dataset.records if record.sequence}:
        notes.append(f"The data names {counted(len(clips), 'sequence')}, and each is kept together.")
    sizes = np.bincount(linked)
    if (sizes := sizes[sizes > 1]).size:
        what = "copies of one picture"
        if linked.max() < copies.max():
            what = "copies of one photo, perhaps mirrored, turned or cropped, or frames of one clip"
        notes.append(f"{sizes.sum():,} images are kept together in {counted(len(sizes), 'set')}, each holding {what}.")
    return notes


def _note_on(finding: Finding) -> str:
    candidate = finding.candidate
    names = sorted(set(candidate.values) - {""})
    examples = ", ".join(name[:40] for name in names[:3]) + (", ..." if len(names) > 3 else "")
    note = f"Images are kept together by {candidate.source}, which has {counted(len(names), 'value')} ({examples})"
    if rest := candidate.values.count(""):
        note += f" and leaves {counted(rest, 'image')} free"
    return f"{note}, as {finding.reason}."


def _last_note(groups: np.ndarray, group_by: str) -> str:
    sizes = np.bincount(groups)
    outcome = f"That makes {counted(len(sizes), 'group')}, of at most {counted(int(sizes.max()), 'image')}."
    if len(sizes) == len(groups):
        outcome = "No related images were found."
    if group_by == "none":
        return f"{outcome} With --group-by none, altered copies, frames and unnamed people are not looked for."
    if group_by == "auto":
        return f"{outcome} To group otherwise, give --group-by a column, a pattern for the path, or none."
    return outcome
