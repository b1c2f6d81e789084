"""Sparing most comparisons between two large sets that turn out to share no picture."""

from collections.abc import Callable

import numpy as np

from fer_core.faces.looks import PAIRS_AFFORDED, Pairs
from fer_core.faces.signatures import oriented_signatures

LEAST_TRIES = 8  # for each second image and view
PROMISING = 0.8  # a signatures' score that is always followed up


def matching(pairs: Pairs, firsts: np.ndarray, seconds: np.ndarray, is_match: Callable[[Pairs], np.ndarray]) -> Pairs:
    """The pairs that match, given the signatures of both sets.

    Each second image is tried with its best pairs. If any of those match, the sets overlap, and every pair is tried.
    """
    if len(pairs.first) <= PAIRS_AFFORDED:
        return pairs.take(is_match(pairs))
    scores = _scores(pairs, firsts, seconds)
    tries = max(LEAST_TRIES, PAIRS_AFFORDED // (4 * len(seconds)))
    is_listed = (scores >= PROMISING) | (_ranks(2 * pairs.second + pairs.view, scores) < tries)
    best = pairs.take(is_listed)
    found = best.take(is_match(best))
    if not len(found.first):
        return found
    rest = pairs.take(~is_listed)
    return Pairs.joined([found, rest.take(is_match(rest))])


def _scores(pairs: Pairs, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(pairs.first), np.float32)
    for way in np.unique(pairs.orientation).tolist():
        own = pairs.take(chosen := pairs.orientation == way)
        scores[chosen] = np.vecdot(oriented_signatures(firsts[own.first, own.view], way), seconds[own.second, own.view])
    return scores


def _ranks(keys: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each score's place among those with its key, from 0 for the best."""
    order, ranks = np.lexsort((-scores, keys)), np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
