"""A small record of some images, by which their copies and their people can be recognised in another set.

It holds no pixels, only a bit or two for each of a patch's lowest cosine frequencies, and a few average tones. It is
saved with models, so any change to the patches, the signatures, the tones or the signs needs a new `VERSION`.
"""

from collections import Counter, defaultdict

import numpy as np
from scipy.special import bdtrc

from fer_core.data.neighbours import Index
from fer_core.errors import UserError
from fer_core.faces.ids import respellings
from fer_core.faces.likeness import settled, unit
from fer_core.faces.links import bar_among, look_alike_share
from fer_core.faces.looks import Gallery, Looks, Pairs, by_stack, judge, traits_of
from fer_core.faces.patches import FACE, WHOLE
from fer_core.faces.shortlist import matching
from fer_core.faces.signatures import SIGNATURE_SIZE, oriented
from fer_core.faces.signs import SIGN_COUNT, likeness_to_signs, spectrum
from fer_core.store.base import Arrays

VERSION = 1
# Each is for photos, and for sets of look-alikes. They lie above the bars for links, as signs measure less exactly.
COPY_BARS, SAME_FACE_BARS = (0.88, 0.99), (0.65, 0.97)
LARGE = 0.12  # for a signature's value
MOST_LUCK = 0.01


def footprint_of(looks: Looks, digests: np.ndarray, people: np.ndarray, look_alikes: float) -> Arrays:
    """`look_alikes` is their share among random pairs of the whole set that these images come from."""

    def signs(grey: np.ndarray) -> np.ndarray:
        return np.packbits(np.stack([spectrum(grey[:, WHOLE]), spectrum(settled(grey[:, FACE]))], 1) > 0, axis=-1)

    return {
        "version": np.array([VERSION]),
        "look_alikes": np.array([look_alikes]),
        "digests": digests,
        "people": people,
        "places": looks.places,
        "tones": looks.tones,
        "layout": np.packbits([looks.signatures > 0, np.abs(looks.signatures) > LARGE], axis=-1),
        "detail": by_stack(signs, looks.grey),
    }


def related_rows(
    looks: Looks, digests: np.ndarray, people: np.ndarray, footprint: Arrays, same_people: bool
) -> np.ndarray:
    """Whether each row is a copy or frame of one of the footprint's images, or shows one of its people."""
    if footprint.get("version", np.zeros(0)).tolist() != [VERSION]:
        raise UserError("The record of a model's training images was written by another version of this program.")
    related = np.isin(digests, footprint["digests"])
    if not len(looks) or not len(footprint["digests"]):
        return related
    traces, look_alikes = _Traces(looks, footprint), max(look_alike_share(looks), float(footprint["look_alikes"][0]))
    pairs = Gallery(traces.signatures).candidates(looks.signatures)
    bar = bar_among(look_alikes, *COPY_BARS)
    related[matching(pairs, looks.signatures, traces.signatures, lambda own: traces.likeness(own) >= bar).first] = True
    is_named = (people != 0) & np.isin(people, footprint["people"])
    if is_named.any() and (same_people or traces.agree(people, look_alikes)):
        related |= is_named
    for respelt in respellings(people, footprint["people"]):
        if traces.agree(respelt, look_alikes):
            related |= respelt != 0
    return related


class _Traces:
    """A footprint's images, as far as they can be compared with those of `looks`."""

    def __init__(self, looks: Looks, footprint: Arrays) -> None:
        self._looks, self._footprint = looks, footprint
        is_positive, is_large = np.unpackbits(footprint["layout"], axis=-1, count=SIGNATURE_SIZE).astype(np.float32)
        self.signatures = unit((2 * is_positive - 1) * (1 + 2 * is_large))

    def likeness(self, pairs: Pairs) -> np.ndarray:
        return judge(pairs, self._compare, self._looks.places, self._footprint["places"])

    def agree(self, people: np.ndarray, look_alikes: float) -> bool:
        """Whether the ids that both sets use mean the same people, judged from all of them together.

        They do if more people are most like their own namesakes than luck would allow. One or two people can't show
        that, so it is also enough that many images are closer to their namesake's than strangers' come.
        """
        theirs = self._footprint["people"]
        voters = np.flatnonzero((theirs != 0) & np.isin(theirs, people))
        nearest, closeness = self._nearest(voters)
        ids, answers = theirs[voters], people[nearest]
        matches = Pairs.of_faces(nearest, voters).take(ids == answers)
        if np.count_nonzero(self.likeness(matches) >= bar_among(look_alikes, *SAME_FACE_BARS)) >= max(
            1, len(voters) / 4
        ):
            return True
        tallies: dict[int, Counter[int]] = defaultdict(Counter)  # one person's images err together, so they vote as one
        for id_, answer, weight in zip(ids.tolist(), answers.tolist(), closeness.tolist(), strict=True):
            tallies[id_][answer] += weight
        right = sum(tally.most_common(1)[0][0] == id_ for id_, tally in tallies.items())
        at_stake = float(np.isin(people, ids).mean())
        most_luck = bar_among(look_alikes, min(0.15, MOST_LUCK / at_stake), MOST_LUCK)  # a small loss may be risked
        return bool(right and bdtrc(right - 1, len(tallies), at_stake / len(tallies)) < most_luck)

    def _nearest(self, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signatures = np.concatenate([self._looks.signatures, self.signatures[voters]])
        traits = np.hstack(traits_of(signatures, np.concatenate([self._looks.tones, self._footprint["tones"][voters]])))
        mine, theirs = np.split(unit(traits), [len(self._looks)])
        nearest, closeness = Index(mine).nearest(theirs, 1)
        return nearest[:, 0], closeness[:, 0]

    def _compare(self, first: np.ndarray, second: np.ndarray, view: np.ndarray, orientation: np.ndarray) -> np.ndarray:
        patches = oriented(self._looks.grey[first, view], orientation).astype(np.float32)
        if (is_face := view == FACE).any():
            patches[is_face] = settled(patches[is_face])
        is_positive = np.unpackbits(self._footprint["detail"][second, view], axis=-1, count=SIGN_COUNT)
        return likeness_to_signs(patches, 2 * is_positive.astype(np.float32) - 1)
