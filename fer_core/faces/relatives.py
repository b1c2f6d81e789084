"""Which images belong together: copies of a photo, frames of a clip, and a person's images."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fer_core.data.dataset import Dataset, SplitBy
from fer_core.data.duplicates import copy_groups, join_groups
from fer_core.faces.crop import Face
from fer_core.faces.prepare import Mapper, locate_faces

NEAR_WARNING_SHARE = 0.2  # of the test images


@dataclass(frozen=True, eq=False)
class Relatives:
    faces: dict[int, Face]
    notes: tuple[str, ...]  # sentences: what was grouped and why
    signatures: np.ndarray
    copies: np.ndarray
    sequences: np.ndarray
    subjects: np.ndarray
    people: np.ndarray  # each row's hashed subject id, or 0

    def groups(self, split_by: SplitBy = "subject") -> np.ndarray:
        """Rows with equal numbers must stay on one side of every split. Copies do so under every rule."""
        return {"image": self.copies, "sequence": self.sequences, "subject": self.subjects}[split_by]

    def take(self, rows: Iterable[int]) -> "Relatives":
        """The counterpart of `Dataset.take`. Rows stay together even if what linked them is left behind."""
        kept = np.fromiter(rows, np.int64)
        arrays: dict[str, Any] = {
            name: value[kept] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, faces={new: self.faces[old] for new, old in enumerate(kept.tolist())}, **arrays)

    def near_share(self, test_rows: np.ndarray, train_rows: np.ndarray) -> int:
        """How many of the test images have a near neighbour among the training images."""
        return int(np.isin(self.copies[test_rows], self.copies[train_rows]).sum())

    def footprint(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Enough to recognise these rows' images and people in another set."""
        return {"version": np.array([0]), "signatures": self.signatures[rows], "people": self.people[rows]}

    def related_to(self, footprint: dict[str, np.ndarray], same_people: bool) -> np.ndarray:
        """Whether each row's group holds a relative of the footprint's images, or one of its people."""
        shared = np.isin(self.signatures[:, 0], footprint["signatures"][:, 0])
        if same_people:
            shared |= (self.people != 0) & np.isin(self.people, footprint["people"])
        return np.isin(self.subjects, self.subjects[shared])


def find_relatives(dataset: Dataset, group_by: str, mapper: Mapper) -> Relatives:
    records = dataset.records
    faces = locate_faces(dataset, range(len(dataset)), mapper)
    copies = copy_groups(dataset.scans)
    sequences = join_groups(copies.tolist(), [(r.subject, r.sequence) if r.sequence else None for r in records])
    subjects = join_groups(sequences.tolist(), [record.subject or None for record in records])
    signatures = np.array([[int.from_bytes(scan.digest[:8])] for scan in dataset.scans], np.uint64)
    people = np.array([_hashed(record.subject) for record in records], np.int64)
    return Relatives(faces, (), signatures, copies, sequences, subjects, people)


def _hashed(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.casefold().encode(errors="replace")).digest()[:7]) if name else 0
