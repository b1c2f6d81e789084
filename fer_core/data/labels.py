"""One name for each class, however a data set spells it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

BASIC = ("angry", "disgust", "fear", "happy", "sad", "surprise")
MAX_LABEL_LENGTH = 255  # as for a folder's name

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
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_JOINT = re.compile(r"(?<=[^\W\d_])[ _-](?=[^\W\d_])")  # between two letters, so never a sign


def fold(text: str) -> str:
    """Text without the differences that nobody means: case, stray or invisible spaces, and Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        text = re.sub("[\u200b\u200e\u200f\u2060\ufeff]", "", text)
    return " ".join(text.split()).casefold()


def canonical(labels: Iterable[str]) -> dict[str, str]:
    """Map each label of one data set to its class. Signs and symbols count, so `!smile`, `-1` and `c++` stay apart.

    Two-letter codes count only when most of the set's labels are expressions: among compass points, NE stays `ne`.
    """
    names = {label: _usual_name(fold(label)) for label in set(labels)}
    distinct = set(names.values())
    if 2 * sum(name in _SPELLINGS or name in CODES for name in distinct) > len(distinct):
        names = {label: CODES.get(name, name) for label, name in names.items()}
    alike = defaultdict(list)
    for name in set(names.values()):
        alike[Decimal(name) if is_number(name) else _JOINT.sub(" ", name)].append(name)
    shortest = {name: min(group, key=lambda n: (len(n), n)) for group in alike.values() for name in group}
    return {label: shortest[name] for label, name in names.items()}


def is_expression(name: str) -> bool:
    return _usual_name(name) in _SPELLINGS


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _usual_name(folded: str) -> str:
    if is_number(folded):
        return re.sub(r"\.0+$", "", folded)
    return _SYNONYMS.get(_JOINT.sub("", folded).removesuffix("."), folded)
