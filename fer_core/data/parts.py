"""The parts of a name that could stand for a person: by their place in it, or wherever they stand."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise, product

from fer_core.data.labels import is_expression

MOST_PARTS = 5  # from either end of a name, or of a path
MOST_TAGS = 8  # words such as `img` or `new`, which go with many people
DATE = r"(?<!\d)(?:19|20)\d\d[-_./]?(?:0[1-9]|1[0-2])[-_./]?(?:0[1-9]|[12]\d|3[01])(?!\d)"
_HASH = r"(?<![^\W_])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}(?![^\W_])"
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
WORDS = re.compile(rf"{_UUID}|{DATE}|[^\W_]+")
PIECES = re.compile(rf"{_UUID}|{DATE}|{_HASH}|\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")

Names = list[list[str]]  # the words or the pieces of each


def runs(names: Names) -> Iterator[tuple[slice, list[str]]]:
    """Each run of parts, and every name's text there."""
    for span in _spans({len(parts) for parts in names}):
        yield span, ["_".join(parts[span]).casefold() for parts in names]


def roaming(names: Names) -> Iterator[list[str]]:
    """For pieces that have no fixed place, as in `anna_1`, `img_2_anna` and `new_anna_3_v2`."""
    folded = [[piece.casefold() for piece in pieces] for pieces in names]
    yield from _numbers_after_a_word(folded)
    yield from _words_without_tags(folded)


def _spans(lengths: set[int]) -> list[slice]:
    """Each end of a run is counted from the name's start or from its end."""
    most = min(MOST_PARTS, max(lengths))
    starts, stops = [*range(most), *range(-most, 0)], [*range(1, most + 1), None, *range(-most + 1, 0)]
    spans: dict[tuple[range, ...], slice] = {}
    for span in (slice(start, stop) for start, stop in product(starts, stops)):
        spans.setdefault(tuple(range(length)[span] for length in lengths), span)
    return [spans[own] for own in sorted(filter(any, spans), key=lambda own: sum(map(len, own)))]


def _numbers_after_a_word(names: Names) -> Iterator[list[str]]:
    """Such as `s7`, where most names have an `s` and a number."""
    numbered = [{word: word + n for word, n in pairwise(own) if word.isalpha() and n.isdecimal()} for own in names]
    for word, count in Counter(word for own in numbered for word in own).most_common(MOST_PARTS):
        if 2 * count > len(names):
            yield [own.get(word, "") for own in numbered]


def _words_without_tags(names: Names) -> Iterator[list[str]]:
    """Tags are the words found in the most varied company. How many there are is unknown, so each count is tried."""
    usable = {word for word in {word for own in names for word in own} if word.isalpha() and not is_expression(word)}
    phrases = [tuple(word for word in own if word in usable) for own in names]
    counts = Counter(word for phrase in phrases for word in set(phrase))
    holders: dict[str, set[int]] = {word: set() for word in sorted(counts, key=lambda word: (-counts[word], word))}
    distinct = list(dict.fromkeys(phrases))
    for number, phrase in enumerate(distinct):
        for word in phrase:
            holders[word].add(number)
    tags = sorted((word for word in holders if len(holders[word]) > 1), key=lambda word: -len(holders[word]))
    for count in range(min(MOST_TAGS, len(tags)) + 1):
        dropped = set(tags[:count])
        rests = {phrase: "_".join(word for word in phrase if word not in dropped) for phrase in distinct}
        yield [rests[phrase] for phrase in phrases]
        owners = _owners(holders, dropped)
        rests = {phrase: owners.get(number, "") for number, phrase in enumerate(distinct)}
        yield [rests[phrase] for phrase in phrases]


def _owners(holders: dict[str, set[int]], dropped: Collection[str]) -> dict[int, str]:
    """A word for each phrase. No name holds two people, so a rare tag yields to the commoner words beside it."""
    owners: dict[int, str] = {}
    for word, phrases in holders.items():
        if word not in dropped and not any(phrase in owners for phrase in phrases):
            owners.update(dict.fromkeys(phrases, word))
    return owners
