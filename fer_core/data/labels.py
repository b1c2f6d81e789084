"""One name for each class, however a data set spells it."""

import re
import unicodedata
from collections.abc import Iterable

BASIC = ("angry", "disgust", "fear", "happy", "sad", "surprise")

_SPELLINGS = {
    "angry": "angry anger",
    "contempt": "contempt contemptuous",
    "disgust": "disgust disgusted",
    "fear": "fear fearful afraid scared",
    "happy": "happy happiness joy",
    "neutral": "neutral neutrality",
    "sad": "sad sadness",
    "surprise": "surprise surprised",
    "smile": "smile smiles smiling",
    "non-smile": "nonsmile nonsmiles nosmile notsmile nonsmiling notsmiling",
}
_SYNONYMS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
CODES = {
    "an": "angry",
    "di": "disgust",
    "fe": "fear",
    "af": "fear",
    "ha": "happy",
    "ne": "neutral",
    "sa": "sad",
    "su": "surprise",
}


def fold(text: str) -> str:
    """Text without the differences that nobody means: case, stray spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def canonical(labels: Iterable[str]) -> dict[str, str]:
    """Map each label of one data set to its class.

    Two-letter codes count only when most of the set's labels are expressions: among compass points, NE stays `ne`.
    """
    names = {label: _SYNONYMS.get(re.sub(r"[\W_]", "", fold(label)), fold(label)) for label in set(labels)}
    distinct = set(names.values())
    if 2 * sum(name in _SPELLINGS or name in CODES for name in distinct) > len(distinct):
        return {label: CODES.get(name, name) for label, name in names.items()}
    return names
