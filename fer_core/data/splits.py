"""Test sets and validation folds that keep groups together, and depend on content rather than file order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fer_core.console import counted
from fer_core.data.dataset import Dataset
from fer_core.data.protocol import Protocol
from fer_core.errors import UserError
from fer_core.store.keys import seed_for

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.2
SOURCE_VALIDATION_SHARE = 0.1
GROUPING_ADVICE = "`fer data` says what was grouped and why; --group-by or --split-by changes it."

Rows = np.ndarray  # sorted row numbers of one data set
Fold = tuple[Rows, Rows]  # training rows, validation rows


@dataclass(frozen=True, eq=False)
class OuterSplit:
    test: Rows
    pool: Rows  # what the search and the final retraining may see
    folds: list[Fold]
    left_out: int = 0  # training rows that share a group with a declared test split


def outer_splits(
    dataset: Dataset, groups: np.ndarray, protocol: Protocol, seen: np.ndarray | None = None
) -> list[OuterSplit]:
    """`groups` has a number for each row. Rows with equal numbers stay on one side.

    `seen` marks rows that the starting weights were trained on. None is tested, and they validate only if need be.
    """
    seed, is_new = protocol.seed, np.ones(len(dataset), bool) if seen is None else ~seen
    roles = np.array([record.split for record in dataset.records], str)
    strata = _numbered([record.split + record.label for record in dataset.records])
    rows = draw(np.arange(len(dataset)), strata, protocol.limit, seed_for(seed, "limit"))
    tests, splits = _tests(dataset, groups, rows, roles, is_new, protocol), []
    for number, test in enumerate(tests):
        rest = np.setdiff1d(rows[roles[rows] != "test"], test)
        clean = rest[~np.isin(groups[rest], groups[test])]
        if not len(test) or not len(clean):
            raise UserError(
                f"{dataset.name} has no {'training' if len(test) else 'test'} images left. Training images that "
                "share a person, clip or photo with the declared test split are left out. " + GROUPING_ADVICE
            )
        pool = draw(clean, dataset.labels[clean], protocol.train_limit, seed_for(seed, "train limit", number))
        is_validation = roles[pool] == "validation"
        if protocol.folds == 1 and protocol.train_limit is None and is_validation.any():
            held = [pool[is_validation]]
        else:
            fold_seed = seed_for(seed, "folds", number)
            new = pool[is_new[pool]]
            is_enough = len(new) >= VALIDATION_SHARE * len(pool) and len(np.unique(groups[new])) > protocol.folds
            held = _held_out(
                dataset, groups, new if is_enough else pool, protocol.folds, VALIDATION_SHARE, fold_seed, "--folds"
            )
        folds = [(pool[~np.isin(groups[pool], groups[validation])], validation) for validation in held]
        _require_classes(dataset, groups, rows, pool, folds)
        splits.append(OuterSplit(test, pool, folds, len(rest) - len(clean)))
    return splits


def source_split(source: Dataset, groups: np.ndarray, seed: int) -> Fold:
    rows = np.arange(len(source))
    (held,) = _held_out(source, groups, rows, 1, SOURCE_VALIDATION_SHARE, seed_for(seed, "source"), "")
    return np.setdiff1d(rows, held), held


def draw(rows: Rows, strata: np.ndarray, count: int | None, seed: int) -> Rows:
    """A seeded draw of `count` rows in which each stratum keeps its share."""
    if count is None or count >= len(rows):
        return rows
    random = np.random.default_rng(seed)
    position = np.empty(len(rows))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        position[members] = (random.permutation(len(members)) + 0.5) / len(members)
    return np.sort(rows[np.argsort(position, kind="stable")[:count]])


def deal(labels: Sequence[str], groups: Sequence[int], shares: Sequence[float], seed: int) -> np.ndarray:
    """Each row's part. Whole groups go, roughly largest first, to the part that is shortest of their classes."""
    random = np.random.default_rng(seed)
    members: dict[int, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    totals = Counter(labels)
    held: list[Counter[str]] = [Counter() for _ in shares]
    sizes = [0] * len(shares)
    parts = random.permutation(len(shares)).tolist()
    priority = {group: -counts.total() * random.uniform(0.5, 1.5) for group, counts in members.items()}
    part_of = {}
    for dealt, group in enumerate(sorted(members, key=priority.__getitem__)):
        counts = members[group]
        empty = [part for part in parts if not sizes[part]]
        *_, part = min(
            (
                sum(n * (held[part][label] + n / 2) / totals[label] for label, n in counts.items()) / shares[part],
                sizes[part] / shares[part],
                parts.index(part),
                part,
            )
            for part in (empty if len(members) - dealt <= len(empty) else parts)
        )
        held[part].update(counts)
        sizes[part] += counts.total()
        part_of[group] = part
    return np.array([part_of[group] for group in groups])


def _tests(
    dataset: Dataset, groups: np.ndarray, rows: Rows, roles: np.ndarray, is_new: np.ndarray, protocol: Protocol
) -> list[Rows]:
    is_declared = bool((roles == "test").any())
    if is_declared and protocol.outer_folds > 1:
        raise UserError(f"{dataset.name} declares its own test split, so --outer-folds can't be used with it.")
    candidates = rows[roles[rows] == "test"] if is_declared else rows
    new = candidates[is_new[candidates]]
    if len(candidates) and not len(new):
        raise UserError(
            f"The model in --backbone trained on every image of {dataset.name} that could be tested, or on the same "
            "people, so no test would be fair. Use other data, or start from a published backbone."
        )
    share = TEST_SHARE * len(rows) / max(1, len(new))
    if is_declared or (protocol.outer_folds == 1 and share > 0.5):  # too few are new to spare any
        return [new]
    return _held_out(
        dataset, groups, new, protocol.outer_folds, share, seed_for(protocol.seed, "test"), "--outer-folds"
    )


def _numbered(texts: list[str]) -> np.ndarray:
    """Numbers that sort as the texts do. An array of the texts would make each as wide as the longest."""
    numbers = {text: number for number, text in enumerate(sorted(set(texts)))}
    return np.array([numbers[text] for text in texts])


def _held_out(
    dataset: Dataset, groups: np.ndarray, rows: Rows, count: int, share: float, seed: int, option: str
) -> list[Rows]:
    """`count` parts that cover `rows`, or for a count of 1, one part that holds `share` of them."""
    shares = [share, 1 - share] if count == 1 else [1 / count] * count
    available = len(np.unique(groups[rows]))
    if available < len(shares):
        is_grouped = len(rows) >= len(shares)
        unit = "subjects or other groups of related images" if is_grouped else "images"
        advice = f"Lower {option}, or use more data." if count > 1 else "Use more data."
        if is_grouped:
            advice += f" {GROUPING_ADVICE}"
        raise UserError(
            f"{dataset.name} has too few {unit} to split: {available} where {len(shares)} are needed. {advice}"
        )
    parts = deal(dataset.labels[rows].tolist(), groups[rows].tolist(), shares, seed)
    return [rows[parts == part] for part in range(count)]


def _require_classes(dataset: Dataset, groups: np.ndarray, rows: Rows, pool: Rows, folds: list[Fold]) -> None:
    def cause(labels: set[str]) -> str:
        """A class that grouping has left with fewer groups than images."""
        for label in sorted(labels):
            members = rows[dataset.labels[rows] == label]
            if (count := len(np.unique(groups[members]))) < len(members):
                found = f"The {len(members):,} images of {label!r} make {counted(count, 'group')} of related images."
                return f" {found} {GROUPING_ADVICE}"
        return ""

    classes = set(dataset.labels[pool].tolist())
    if len(classes) < 2:
        raise UserError(
            f"The training images of {dataset.name} have one class, {min(classes)!r}. Two are needed."
            + cause(set(dataset.labels[rows].tolist()) - classes)
        )
    for train, _ in folds:
        if missing := classes - set(dataset.labels[train].tolist()):
            raise UserError(
                f"{dataset.name} has too few examples or subjects of {min(missing)!r}: a fold would train without it. "
                f"Leave the class out with --classes, or use more data.{cause({min(missing)})}"
            )
