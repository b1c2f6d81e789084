"""Subject ids as numbers, by which two sets can be compared without holding each other's names.

A number's low bits stand for the id's prefix and the others for the rest, so `s1` and `subject01` differ only there.
Footprints hold these numbers, so a change to them needs a new `footprint.VERSION`.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from fer_core.data.names import SUBJECT_WORDS

PREFIX_BITS, REST_BITS = 16, 47
MOST_PREFIXES = 3  # of one set; every further guess is a chance to take strangers for one person
_PREFIX = (1 << PREFIX_BITS) - 1


def hashed(names: list[str]) -> np.ndarray:
    """A number for each id, or 0 for none. `S_007` and `s7` are one id."""
    numbers = {name: _number(name) for name in set(names) - {""}}
    return np.array([numbers.get(name, 0) for name in names], np.int64)


def respellings(mine: np.ndarray, theirs: np.ndarray) -> Iterator[np.ndarray]:
    """For each way to swap one of my prefixes for one of theirs, my rows' ids that then become theirs, or 0.

    Ids that both sets have already are left out: beside `f1`, `m1` is someone else.
    """
    only_mine, only_theirs = np.setdiff1d(mine[mine != 0], theirs), np.setdiff1d(theirs[theirs != 0], mine)
    for own, other in product(_usual_prefixes(only_mine), _usual_prefixes(only_theirs)):
        swapped = mine - own + other
        is_shared = (mine & _PREFIX == own) & np.isin(mine, only_mine) & np.isin(swapped, only_theirs)
        if is_shared.any():
            yield np.where(is_shared, swapped, 0)


def _usual_prefixes(ids: np.ndarray) -> list[int]:
    prefixes, counts = np.unique(ids & _PREFIX, return_counts=True)
    return list(prefixes[np.argsort(-counts, kind="stable")[:MOST_PREFIXES]])


def _number(name: str) -> int:
    """The prefix is whatever precedes the first number, or else a word such as `actor` before a name."""
    parts = [re.sub(r"^0+(?=.)", "", part) for part in re.findall(r"\d+|[^\W\d_]+", name.casefold())] or [name]
    is_titled = len(parts) > 1 and parts[0] in SUBJECT_WORDS
    start = next((place for place, part in enumerate(parts) if part.isdecimal()), int(is_titled))
    return _bits(parts[start:], REST_BITS) << PREFIX_BITS | _bits(parts[:start], PREFIX_BITS)


def _bits(parts: list[str], count: int) -> int:
    return int.from_bytes(hashlib.sha256("_".join(parts).encode(errors="replace")).digest()[:8]) >> (64 - count)
