"""The cells of a label column that are plainly no classes: placeholders, several classes at once, and measurements."""

import math
import re
from collections import Counter

from fer_core.data.labels import canonical, fold, is_expression, is_number

MOST_STEPS = 21  # of a scale with fractions, such as -1 to 1 in tenths
_PLACEHOLDER = re.compile(r"\?+|<na>|n/a|nan|null|undefined|missing|tbd|todo|unlabell?ed|\\n|#div/0!")
_MEND = "Give that row one class, or remove it."


def nonlabels(counts: Counter[str]) -> dict[str, str]:
    """What is wrong with each such cell, and the remedy. `counts` has the rows of each label of one table."""
    classes = set(canonical(counts).values())
    is_worded = any(map(str.isalnum, "".join(classes))) and "+" not in classes
    problems = {}
    for label in counts:
        name = fold(label)
        is_dash = is_worded and not name.strip("-._\N{EN DASH}\N{EM DASH}")
        if _PLACEHOLDER.fullmatch(name) or is_dash or (name == "none" and _is_out_of_place(label, counts)):
            problems[label] = f"stands for a missing value. {_MEND}"
        elif _is_several(name, classes):
            problems[label] = f"names several classes. {_MEND}"
    if _are_measurements(Counter({label: count for label, count in counts.items() if label not in problems})):
        problem = (
            "is one of many numbers on a continuous scale. Sort them into a few classes, or take another column "
            "with --columns label=NAME."
        )
        return dict.fromkeys(counts, problem) | problems
    return problems


def _is_out_of_place(none: str, labels: Counter[str]) -> bool:
    """Python writes a missing value as `None`. A class of that name is written as the other classes are."""
    others = [label for label in labels if fold(label) != "none"]
    are_codes = len(others) > 1 and all(map(is_number, others))
    return are_codes or (none == "None" and bool(others) and not any(label[0].isupper() for label in others))


def _is_several(name: str, classes: set[str]) -> bool:
    """`anger/disgust` may be one merged class, unless both are classes of their own as well."""
    for separator, is_list in ((r"[;|,]", True), (r"/| or ", False)):
        parts = list(filter(None, map(str.strip, re.split(separator, name))))
        if len(parts) > 1:
            own = canonical(parts).values()
            if all(part in classes or (is_list and is_expression(part)) for part in own):
                return True
    return False


def _are_measurements(counts: Counter[str]) -> bool:
    """Numbers with fractions, which are too many for a rating scale, or hardly ever recur."""
    try:
        values = {float(fold(label).replace(",", ".")) for label in counts}
    except ValueError:
        return False
    fractions = {value % 1 for value in values if math.isfinite(value)} - {0}
    are_scattered = bool(fractions - {0.25, 0.5, 0.75}) and len(values) > max(2, counts.total() / 2)
    return bool(fractions) and (len(values) > MOST_STEPS or are_scattered)
