"""The notes that end every reading: spellings that were merged, and files that weren't used."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from fer_core.console import counted
from fer_core.data.labels import canonical, fold
from fer_core.data.layouts import (
    tables,
)
from fer_core.data.reading import Reading, some, some_paths
from fer_core.data.tree import ARCHIVE, Tree


def pass_over(tree: Tree, reading: Reading, files: list[Path], cause: str) -> None:
    if files := sorted(set(files) - set(reading.tables)):
        reading.notes.append(f"Passed over {some_paths(tree, files, 6)}: {cause}.")
        reading.tables += files


def merge_spellings(reading: Reading) -> None:
    classes, spellings = canonical(reading.classes()), defaultdict(list)
    for spelling, name in classes.items():
        spellings[name].append(spelling)
    changed = {name: own for name, own in sorted(spellings.items()) if len(own) > 1 or fold(own[0]) != name}
    if changed:
        merges = [f"{some([repr(s) for s in own], 8)} as {name}" for name, own in list(changed.items())[:30]]
        rest = f"; and {len(changed) - len(merges):,} more" if len(changed) > len(merges) else ""
        reading.notes.append(f"Spellings: read {'; '.join(merges)}{rest}.")
    for record in reading.records:
        record.label = classes[record.label]


def account_for_the_rest(tree: Tree, reading: Reading) -> None:
    known = reading.left_out | {record.path for record in reading.records}
    unlisted = [path for path in map(str, tree.images) if path not in known]
    reading.leave_out(tree, unlisted, f"with no label in {reading.source}")
    pass_over(tree, reading, tables.table_files(tree), "no column names images that are here")
    pass_over(tree, reading, tree.named(ARCHIVE), "archives aren't unpacked")
    pass_over(tree, reading, tree.listing.sweeps, "a sweep's results")
    if others := set(tree.others) - set(reading.tables):
        kinds = Counter(re.sub(r".*\d.*\d.*|^$", "other", path.suffix.lower()) for path in others)
        counts = some([f"{kind} {count:,}" for kind, count in kinds.most_common(5)], 5)
        reading.notes.append(f"Skipped {counted(len(others), 'file')} other than images ({counts}).")
