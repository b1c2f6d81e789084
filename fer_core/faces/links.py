"""Linking the images that are too alike to be strangers: altered copies of a photo, and frames of a clip."""

import numpy as np

from fer_core.data.duplicates import join_pairs
from fer_core.faces.looks import Gallery, Looks, Pairs
from fer_core.faces.patches import FACE, WHOLE

# The likeness that makes a link: among photos, and where strangers look much alike, as drawn or rendered faces do.
USUAL_BAR, STRICT_BAR = 0.85, 0.97
DECLARED_BARS = (0.97, 0.99)  # the same, between images whose subjects the data declares
NEAR_BAR = 0.6
NEAR_TONE_SHARE = 0.05
LOOK_ALIKE = 0.6  # a likeness that few random pairs of photos reach
LOOK_ALIKE_SHARES = (0.012, 0.03)  # of random pairs; between these, the bar rises from usual to strict
RANDOM_PAIRS = 3000
MOST_ROUNDS = 12
TRIES_PER_GROUP_PAIR = 4


def find_links(looks: Looks, copies: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Pairs of rows, as links x 2. `copies` numbers the groups to start from. `subjects` is 0 where none is declared.

    A frame's nearest images are the frames beside it, so one search leaves a clip in pieces. Each further round looks
    outside the groups that have just grown, as in Boruvka's algorithm.
    """
    searched = asking = _distinct(looks, copies)
    chance = _likely_strangers(looks)
    chance_scores = looks.likeness(chance)
    links, scores, tried = np.zeros((0, 2), np.int64), np.zeros(0, np.float32), np.zeros(0, np.int64)
    gallery, groups, linked = Gallery(looks.signatures[searched]), copies, links
    for _ in range(MOST_ROUNDS):
        found = gallery.candidates(looks.signatures[asking], (groups[asking], groups[searched]))
        pairs = found._replace(first=asking[found.first], second=searched[found.second])
        pairs = _untried(pairs, tried, groups)
        tried = np.concatenate([tried, _codes(pairs, np.arange(len(looks)))])
        new = looks.likeness(pairs, least=0.88)
        links = np.concatenate([links, np.stack(pairs[:2], 1)[new >= USUAL_BAR]])
        scores = np.concatenate([scores, new[new >= USUAL_BAR]])
        before, is_declared = groups, (subjects[links] != 0).all(1)
        for _ in range(2):  # pairs that have just been linked no longer count as look-alikes
            share = _look_alike_share(chance_scores[groups[chance.first] != groups[chance.second]])
            is_link = scores >= np.where(is_declared, bar_among(share, *DECLARED_BARS), bar_among(share))
            linked = np.concatenate([linked, links[is_link]])
            groups = join_pairs(groups, links[is_link])
        asking = searched[(np.bincount(groups)[groups] > np.bincount(before)[before])[searched]]
        if not len(asking):
            break
    return np.unique(linked, axis=0)


def have_near_neighbours(looks: Looks, people: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each of `rows` has a likely relative among `others`.

    That is an image alike enough to link, or a fairly alike one that has unusually similar tones as well: look-alikes
    have that only by chance, and photos of one person at one sitting nearly always.
    """
    is_near = np.zeros(len(rows), bool)
    if not len(rows) or not len(others):
        return is_near
    gallery, signatures = Gallery(looks.signatures[others]), looks.signatures[rows]
    found = Pairs.joined([gallery.nearest(signatures, view, 2) for view in (WHOLE, FACE)])
    pairs = found._replace(first=rows[found.first], second=others[found.second])
    scores, (_, tones) = looks.likeness(pairs), looks.traits()
    sample = tones[others[:: 1 + len(others) // 200]]
    closeness = np.vecdot(tones[pairs.first], tones[pairs.second])
    is_toned = (tones[pairs.first] @ sample.T > closeness[:, None] + 1e-4).mean(1) < NEAR_TONE_SHARE
    share = look_alike_share(looks)
    ids, other_ids = people[pairs.first], people[pairs.second]
    are_named_apart = (ids != other_ids) & (ids != 0) & (other_ids != 0)
    near_bars = np.where(are_named_apart, bar_among(share, NEAR_BAR), NEAR_BAR)
    is_near[found.first[(scores >= bar_among(share)) | ((scores >= near_bars) & is_toned)]] = True
    return is_near


def bar_among(look_alikes: float, usual: float = USUAL_BAR, strict: float = STRICT_BAR) -> float:
    """The likeness that means something, in a set where this share of random pairs look alike."""
    return float(np.interp(look_alikes, LOOK_ALIKE_SHARES, (usual, strict)))


def look_alike_share(looks: Looks) -> float:
    return _look_alike_share(looks.likeness(_likely_strangers(looks)))


def _look_alike_share(scores: np.ndarray) -> float:
    return np.count_nonzero((scores >= LOOK_ALIKE) & (scores < USUAL_BAR)) / max(1, len(scores))


def _likely_strangers(looks: Looks) -> Pairs:
    """Random pairs of unlike tones. Among a few people, many of the others show one person twice."""
    possible, (_, tones) = len(looks) ** 2, looks.traits()
    drawn = np.random.default_rng(0).choice(possible, min(RANDOM_PAIRS, possible), replace=False)
    first, second = np.divmod(drawn, len(looks))
    return Pairs.of_faces(first, second).take((first != second) & (np.vecdot(tones[first], tones[second]) < 0.3))


def _distinct(looks: Looks, copies: np.ndarray) -> np.ndarray:
    """One row for each face of each photo, so that a heap of identical files costs nothing."""
    signs = np.packbits(looks.signatures.reshape(len(looks), -1) > 0, axis=1)
    keys = np.hstack([signs, copies.astype(np.int64)[:, None].view(np.uint8)])
    return np.sort(np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1])


def _untried(pairs: Pairs, tried: np.ndarray, groups: np.ndarray) -> Pairs:
    """Each new pair once, and only a few between any two groups."""
    codes, firsts = np.unique(_codes(pairs, np.arange(len(groups))), return_index=True)
    pairs = pairs.take(np.sort(firsts[~np.isin(codes, tried)]))
    between = _codes(pairs, groups)
    order = np.argsort(between, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(between[order], between[order])
    return pairs.take(order[rank < TRIES_PER_GROUP_PAIR])


def _codes(pairs: Pairs, numbers: np.ndarray) -> np.ndarray:
    """A code that is equal for pairs whose ends have the same numbers, in either order."""
    low, high = np.sort([numbers[pairs.first], numbers[pairs.second]], axis=0).astype(np.int64)
    return ((low * len(numbers) + high) * 2 + pairs.view) * 64 + pairs.orientation
