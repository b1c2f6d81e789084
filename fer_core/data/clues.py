"""Signs that each image has a label of its own, in its name or in a file that goes with it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fer_core.data.labels import CODES, canonical, fold, is_expression
from fer_core.data.levels import folder_of
from fer_core.data.names import are_expressions, words
from fer_core.data.reading import some
from fer_core.data.tree import Tree

SAMPLE = 1000
MOST_BYTES = 4096  # read of one image's file
_CODES = {*CODES, "ang", "con", "dis", "fea", "hap", "neu", "sur"}
_KEYED = re.compile(r"""\b(?:label|class|emotion|expression)\w*["']?\s*[:=>]\s*["']?([\w.+-]+)""")
_BOXED = re.compile(r"(\d+)(?: [01]\.\d+){4}")  # as YOLO has it

Found = list[tuple[str, str]]  # a folder, and what one of its images is called


def labels_elsewhere(tree: Tree, paths: Sequence[str]) -> str:
    """A clause that says where most of the images have labels that aren't their folders', or an empty string."""
    sample = paths[:: len(paths) // SAMPLE + 1]
    named = [(folder_of(path), word) for path in sample for word in set(words(Path(path).stem))]
    spelt = [pair for pair in named if is_expression(pair[1])]
    if 2 * len(spelt) > len(sample) and _vary_in_a_folder(spelt):
        return f"The file names in {tree.root} hold expressions ({some(_labels(spelt))})"
    # Folders such as `positive` and `negative` may gather several codes each, but share none.
    coded = spelt + [pair for pair in named if pair[1] in _CODES]
    if 2 * len(coded) > len(sample) and _vary_in_a_folder(coded) and len(set(coded)) > len(_labels(coded)):
        return f"The file names in {tree.root} hold codes for expressions ({some(_labels(coded))})"
    files = _side_files(tree, sample)
    filed = [(folder_of(path), label) for path, file in files if (label := _label_in(file))]
    if 2 * len(filed) > len(sample) and _are_other_classes(filed):
        return (
            f"The images in {tree.root} have label files such as {tree.short(files[0][1])} "
            f"({some(_labels(filed))}), which aren't read"
        )
    return ""


def _labels(found: Found) -> set[str]:
    return {label for _, label in found}


def _vary_in_a_folder(found: Found) -> bool:
    return len(set(found)) > len(dict(found))


def _are_other_classes(found: Found) -> bool:
    labels = _labels(found)
    folders = {word for folder, _ in found for word in canonical(Path(folder).parts).values()}
    if len(labels) < 2 or set(canonical(labels).values()) <= folders:
        return False
    return are_expressions(labels) or (2 * len(labels) <= len(found) and _vary_in_a_folder(found))


def _side_files(tree: Tree, paths: Sequence[str]) -> list[tuple[str, Path]]:
    """Each image's `1.txt` or `1.png.txt`: beside it, or else in a folder of the same name, or the only such file."""
    by_stem = defaultdict(list)
    for file in tree.named(r".*\.(txt|json|xml|ya?ml|cls|lab|label)"):
        by_stem[file.stem].append(file)
    by_folder = {(folder, f.stem): f for own in by_stem.values() for f in own for folder in (f.parent.name, f.parent)}
    found = []
    for path in map(Path, paths):
        stems = (path.stem, path.name)
        files = [by_folder.get((folder, stem)) for folder in (path.parent, path.parent.name) for stem in stems]
        files += [by_stem[stem][0] for stem in stems if len(by_stem[stem]) == 1]
        found += [(str(path), file) for file in files if file][:1]
    return found


def _label_in(file: Path) -> str:
    """Landmarks and captions give none."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            text = fold(opened.read(MOST_BYTES))
    except OSError:
        return ""
    if match := _KEYED.search(text) or _BOXED.match(text):
        return match[1]
    if len(text.split()) > 3 and not is_expression(text.split()[0]):
        return ""
    return next(filter(is_expression, words(text)), text)
