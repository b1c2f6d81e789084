"""Which of the suggested groupings the faces bear out.

Likeness alone can't tell who is who. It can tell whether a column or a part of the name does: if so, the image most
like a given one shares its value far more often than chance. Labels play no part in this.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from fer_core.data.candidates import LEAST_VALUES, Candidate
from fer_core.data.duplicates import join_groups
from fer_core.data.neighbours import NOWHERE, Index
from fer_core.faces.looks import Looks

LEAST_EVIDENCE = 7.0  # log-likelihood ratio against chance
SURE_LIFT = 20  # times chance
MOSTLY = 0.7
LARGEST_SHARE = 0.6  # of the images, for one group
SAMPLED_PAIRS = 3000


@dataclass(frozen=True)
class Finding:
    candidate: Candidate
    reason: str


def confirmed(
    candidates: Iterable[Candidate], looks: Looks, linked: np.ndarray, groups: np.ndarray
) -> Iterator[Finding]:
    """The best grouping, then any that has evidence beyond it, as people have beyond their clips.

    `linked` are the groups that likeness alone makes, and `groups` those with what the data declares.
    A camera or a date seems to group faces only because it holds whole people, so it has nothing left to show then.
    """
    jury, fitting, remaining = _Jury(looks.traits(), groups), [], []
    for candidate in candidates:
        if fits(candidate, linked):
            fitting.append(candidate)
        if jury.votes(candidate).are_telling():
            remaining.append(candidate)
    if fitting:
        finest = jury.without_crowds(max(fitting, key=lambda each: each.numbers.max()))
        if jury.refines(finest):
            yield Finding(finest, "it agrees with the sets of copies and frames")
            jury = _Jury(jury.traits, joined(jury.groups, finest))
    is_placed = np.zeros(len(groups), bool)
    while remaining := [each for each in remaining if jury.votes(each).are_telling()]:
        remaining.remove(best := jury.best_of(remaining))
        if (finding := jury.hear(best, is_placed)) is not None:
            yield finding
            is_placed |= finding.candidate.numbers >= 0
            jury = _Jury(jury.traits, joined(jury.groups, finding.candidate))


def joined(groups: np.ndarray, candidate: Candidate) -> np.ndarray:
    return join_groups(groups.tolist(), [value or None for value in candidate.values])


def fits(candidate: Candidate, linked: np.ndarray) -> bool:
    """Whether values and linked sets mostly coincide, as when likeness has found all of a clip but a few frames."""
    rows = np.flatnonzero(candidate.numbers >= 0)
    if not len(rows):
        return False
    shared = _sharing(candidate.numbers[rows], linked[rows])
    for numbers in (candidate.numbers[rows], linked[rows]):
        sizes = np.bincount(numbers)
        largest = np.zeros_like(sizes)
        np.maximum.at(largest, numbers, shared)
        is_whole = (largest >= MOSTLY * sizes)[sizes > 1]
        if is_whole.sum() < max(LEAST_VALUES, MOSTLY * len(is_whole)):
            return False
    return True


@dataclass(frozen=True)
class _Votes:
    agreement: float = 0
    chance: float = 1
    evidence: float = 0

    def are_telling(self) -> bool:
        gain = (self.agreement - self.chance) / max(1e-9, 1 - self.chance)
        lift = self.agreement / self.chance
        return self.evidence >= LEAST_EVIDENCE and (gain >= 0.5 or (gain >= 0.04 and lift >= 3) or lift >= SURE_LIFT)


class _Jury:
    """Each group has one vote: the image outside it that is most like one of its own."""

    def __init__(self, traits: tuple[np.ndarray, np.ndarray], groups: np.ndarray) -> None:
        self.traits, self.groups = traits, groups
        self._votes: WeakKeyDictionary[Candidate, _Votes] = WeakKeyDictionary()

    def votes(self, candidate: Candidate) -> _Votes:
        if candidate not in self._votes:
            self._votes[candidate] = self._count(candidate)
        return self._votes[candidate]

    def _count(self, candidate: Candidate) -> _Votes:
        voters, nearest = self._ballots
        values = candidate.numbers
        others = np.bincount(values + 1)[values + 1] - _sharing(values + 1, self.groups)
        outside = len(values) - np.bincount(self.groups)[self.groups]
        can_agree = ((values >= 0) & (others > 0))[voters]
        voters, nearest = voters[can_agree], nearest[can_agree]
        agrees, chances = values[voters] == values[nearest], (others[voters] / outside[voters]).clip(max=0.999)
        if not len(voters) or agrees.mean() <= chances.mean():
            return _Votes()
        share = agrees.sum() / (len(agrees) + 0.5)
        evidence = np.where(agrees, np.log(share / chances), np.log((1 - share) / (1 - chances))).sum()
        return _Votes(agrees.mean(), chances.mean(), evidence)

    def best_of(self, candidates: list[Candidate]) -> Candidate:
        """An odd reading can edge ahead by leaving out a few hard images, so near ties go to the plainest."""
        evidence = {each: self.votes(each).evidence for each in candidates}
        close = [each for each in candidates if evidence[each] >= 0.85 * max(evidence.values())]
        return min(close, key=lambda each: (np.count_nonzero(each.numbers < 0), each.oddness, -evidence[each]))

    def hear(self, candidate: Candidate, is_placed: np.ndarray) -> Finding | None:
        """Where an earlier finding has placed images, a later one may join whole groups, and not cut across them."""
        is_odd = _sharing(candidate.numbers + 1, self.groups) < MOSTLY * np.bincount(self.groups)[self.groups]
        candidate = self.without_crowds(candidate.without(is_placed & is_odd))
        count = int(candidate.numbers.max()) + 1
        if count < LEAST_VALUES or not self.refines(candidate):
            return None
        votes = self.votes(candidate)
        if not votes.are_telling():
            return None
        if votes.agreement < SURE_LIFT * votes.chance and not self._are_people(candidate, count):
            return None
        return Finding(
            candidate,
            f"the most similar face has the same value {votes.agreement:.0%} of the time, "
            f"against {votes.chance:.1%} by chance",
        )

    def _are_people(self, candidate: Candidate, count: int) -> bool:
        """An expression or a pose makes shapes alike, and a camera tones. A person makes both alike, throughout.

        A few values are more likely to be classes than many are, and a mistake costs more, so they need more.
        """
        shape, tone, both = self._kinship(candidate.numbers, candidate.numbers >= 0)
        least_shape, least_both = (float(np.interp(count, (8, 20), ends)) for ends in ((0.55, 0.51), (0.75, 0.62)))
        return shape >= least_shape and tone >= 0.58 and both >= least_both

    def without_crowds(self, candidate: Candidate) -> Candidate:
        """Among named people, `img` may be the name of everyone else."""
        values, crowds = candidate.numbers, []
        shares = np.bincount(values + 1, minlength=2)[1:] / len(values)
        for value in np.flatnonzero(shares >= max(0.1, min(LARGEST_SHARE, 3 * np.median(shares)))):
            needed = np.interp(shares[value], (0.1, 0.4), (0.55, 0.75))
            if shares[value] > LARGEST_SHARE or self._kinship(values, values == value)[2] < needed:
                crowds.append(value)
        return candidate.without(np.isin(values, crowds))

    def refines(self, candidate: Candidate) -> bool:
        """Whether it joins something, without cutting across the groups so that all chain into a few."""
        after = joined(self.groups, candidate)
        is_valued = candidate.numbers >= 0
        largest = max(LARGEST_SHARE * len(after), np.bincount(self.groups).max())
        return bool(
            after.max() < self.groups.max()
            and len(np.unique(after[is_valued])) > candidate.numbers.max() / 2
            and np.bincount(after).max() <= largest
        )

    def _kinship(self, values: np.ndarray, among: np.ndarray) -> list[float]:
        """How often an image is more like one of its value than like another: by shape, by tone, and by both."""
        random, order = np.random.default_rng(0), np.argsort(values, kind="stable")
        rows = random.choice(np.flatnonzero(among), SAMPLED_PAIRS)
        starts, ends = np.searchsorted(values[order], values[rows]), np.searchsorted(values[order], values[rows] + 1)
        kin, others = order[random.integers(starts, ends)], random.integers(len(values), size=len(rows))
        is_fair = (self.groups[kin] != self.groups[rows]) & (values[others] != values[rows])
        shape, tone = (np.vecdot(trait[rows], trait[kin] - trait[others])[is_fair] for trait in self.traits)
        return [(np.sign(lead).mean() + 1) / 2 if len(lead) else math.inf for lead in (shape, tone, shape + tone)]

    @cached_property
    def _ballots(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.hstack(self.traits) / np.float32(math.sqrt(2))
        nearest, scores = (column[:, 0] for column in Index(rows).nearest(rows, 1, (self.groups, self.groups)))
        order = np.argsort(-scores, kind="stable")
        voters = order[np.unique(self.groups[order], return_index=True)[1]]
        voters = voters[scores[voters] > NOWHERE]
        ends = np.sort([self.groups[voters], self.groups[nearest[voters]]], axis=0)
        voters = voters[np.unique(ends, axis=1, return_index=True)[1]]  # two that choose each other are one vote
        return voters, nearest[voters]


def _sharing(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, how many rows have both its value and its group."""
    _, cells, counts = np.unique(values.astype(np.int64) * (groups.max() + 1) + groups, False, True, True)
    return counts[cells]
