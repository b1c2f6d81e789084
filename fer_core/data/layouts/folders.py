"""A folder per class, at any one level of a tree whose other levels are splits, people, clips or anything else."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fer_core.data.clues import labels_elsewhere
from fer_core.data.hints import Hints
from fer_core.data.labels import canonical, fold, is_expression
from fer_core.data.layouts import ckplus, jaffe, kdef
from fer_core.data.levels import Levels, folder_of
from fer_core.data.names import is_container, is_plain_split, split_named, words
from fer_core.data.reading import Reading, some
from fer_core.data.record import Record
from fer_core.data.tree import Tree
from fer_core.errors import UserError

NAME = "class folders"
_KINDS = {"split": "splits", "subject": "people", "sequence": "clips", "serial": "numbered people or batches"}
_UNSORTED = re.compile(r"(un|not|no)[ _-]?(label(l?ed|s)?|sorted|classified|annotated)")
_COPY_WORDS = {"copy", "aug", "augmented", "flip", "flipped", "extra", "new", "old", "more"}
_TABLE_ADVICE = "Give a folder with one subfolder per class, or list the labels in a manifest.csv (path,label)."


class NoLabels(UserError):
    """No level looks like classes. Any other refusal from here means that the folders may well hold the labels."""


def read(tree: Tree, hints: Hints) -> Reading | None:
    """Raises a `UserError` if there are folders, but no one level of them can be taken for the classes."""
    if len(set(map(folder_of, map(str, tree.images)))) < 2 and not hints.levels:
        return None
    if tree.has_landmarks and tree.mostly_named(r"(in|out)door_\d+") and not hints.levels:
        raise NoLabels(f"{tree.root} looks like 300W, which has no expression labels. List them in a manifest.csv.")
    reading = Reading(NAME, [])
    reading.leave_out(tree, _nested_copies(tree.images), "in a second, nested copy of the same folders")
    paths = [path for path in map(str, tree.images) if path not in reading.left_out]
    levels = Levels(paths, hints.levels) if paths else None
    if not levels or not levels.names:
        return None
    level = hints.levels.index("label") if hints.levels else _class_level(tree, levels, paths)
    strays = {path for path in paths if len(levels.parts[folder_of(path)]) <= level}
    unsorted = set() if hints.levels else _unsorted(levels, level, paths)
    reading.records = [Record(path, "") for path in paths if path not in strays and path not in unsorted]
    if not hints.levels and any(map(levels.beside_splits, range(level))):
        levels.keep_only(record.path for record in reading.records)
    levels.apply(reading, levels.roles(level))
    reading.leave_out(tree, strays, "in no class folder")
    if unsorted:
        reading.leave_out(tree, unsorted, f"in a folder that names no class ({levels.option(level)} makes it one)")
    _read_known_names(reading)
    reading.source, reading.option = f"the folders of {levels.describe(level)}", levels.option(level)
    return reading


def _class_level(tree: Tree, levels: Levels, paths: Sequence[str]) -> int:
    certain = [level for level, kind in enumerate(levels.kinds) if kind == "classes"]
    possible = [n for n, kind in enumerate(levels.kinds) if kind in ("words", "numbers") and len(levels.names[n]) > 1]
    possible = [level for level in possible if not levels.beside_splits(level)]
    if not certain and not possible:
        raise _no_labels(tree, levels)
    level, *rivals = certain or possible
    _require_one_depth(tree, levels, level)
    if certain:
        # Under people or sessions the classes recur. If they don't, the level above may be coarser classes.
        rivals += [n for n in possible if n < level and not levels.recurs(level, n)]
    else:
        rivals = [n for n in rivals if levels.recurs(n, level) or levels.kinds[level] == "numbers"]
        varied = [n for n in range(level) if len(levels.names[n]) > 1 and levels.kinds[n] != "split"]
        rivals += [n for n in varied if not levels.recurs(level, n)]
        rivals += [n for n in possible if n > level and n not in rivals and _wraps(levels, level, n, paths)]
    if rivals := [n for n in rivals if not levels.echoes(n, level)]:
        choices = "".join(f"\n  {levels.describe(n)}: {levels.option(n)}" for n in sorted([level, *rivals]))
        raise UserError(
            f"More than one folder level of {tree.root} could be the classes. Say which, and write subject, sequence "
            f"or split for another level that is one:{choices}"
        )
    if not certain:
        _require_no_better_labels(tree, levels, level, paths)
    _require_whole_classes(tree, levels, level)
    return level


def _wraps(levels: Levels, level: int, below: int, paths: Sequence[str]) -> bool:
    """Whether one folder of `level` holds all of the level `below` and most images, as `data/` does beside `docs/`."""
    owners = [parts[level] for path in paths if len(parts := levels.parts[folder_of(path)]) > below]
    return len(set(owners)) == 1 and len(owners) > (0.5 if is_container(owners[0]) else 0.8) * len(paths)


def _unsorted(levels: Levels, level: int, paths: Sequence[str]) -> set[str]:
    """The images in a folder such as `unlabeled`, `images` or `test` that lies among folders of expressions."""
    names = levels.names[level] if levels.kinds[level] == "classes" else ()
    odd = {name for name in names if is_plain_split(name) or is_container(name) or _UNSORTED.fullmatch(fold(name))}
    return {path for path in paths if odd.intersection(levels.parts[folder_of(path)][level : level + 1])}


def _require_whole_classes(tree: Tree, levels: Levels, level: int) -> None:
    """Refuse folders that cut each expression into pieces, as `s01_happy`, `happy_2` and `happy - Copy` do."""
    rests: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for name in set(canonical(levels.names[level]).values()):
        if len(own := list(filter(is_expression, words(name)))) == 1:
            rests[canonical(own)[own[0]]][name] = tuple(word for word in words(name) if word not in own)
    if len(rests) < 2:
        return
    for expression, pieces in sorted(rests.items()):
        is_marked = any(word.isdecimal() or word in _COPY_WORDS for rest in pieces.values() for word in rest)
        is_crossed = all(len(set(pieces.values()) & set(other.values())) > 2 for other in rests.values())
        if len(pieces) > 1 and (is_marked or is_crossed):
            raise UserError(
                f"Several folders of {tree.root} are named {expression} ({some(pieces)}), so they may be people, "
                f"clips or copies. {_TABLE_ADVICE} If each is a class of its own, add {levels.option(level)}"
            )


def _no_labels(tree: Tree, levels: Levels) -> NoLabels:
    varied = [level for level, names in enumerate(levels.names) if len(names) > 1 and levels.kinds[level] != "split"]
    mixed = [level for level in varied if levels.beside_splits(level)]
    found = [
        f"{levels.describe(n)} {'has split folders' if n in mixed else f'looks like {_KINDS[kind]}'}"
        if kind in _KINDS or n in mixed
        else f"{levels.describe(n)} names no classes"
        for n, kind in enumerate(levels.kinds)
    ]
    option = f" If level {varied[-1] + 1} is the classes after all, add {levels.option(varied[-1])}" if varied else ""
    return NoLabels(f"No labels were found in {tree.root}: {'; '.join(found)}. {_TABLE_ADVICE}{option}")


def _require_one_depth(tree: Tree, levels: Levels, level: int) -> None:
    """Refuse a tree whose classes or splits lie at another depth in one branch than in the others."""
    classes = canonical(name for names in levels.names for name in names)
    known = {classes[name] for name in levels.names[level]}
    has_splits = "split" in levels.kinds
    for folder, parts in levels.parts.items():
        own = classes[parts[level]] if len(parts) > level else ""
        for depth, name in enumerate(parts):
            is_class = is_expression(classes[name]) or (classes[name] in known and levels.kinds[level] != "numbers")
            is_lost_class = is_class and classes[name] != own and not is_expression(own)
            is_lost_split = has_splits and depth == level and is_plain_split(name)
            if (depth != level and is_lost_class) or is_lost_split:
                raise UserError(
                    f"The folders of {tree.root} nest unevenly: the classes seem to be {levels.describe(level)}, but "
                    f"{tree.short(folder)} has {name} at level {depth + 1}. If that is a copy, remove it, or give the "
                    f"one subfolder that you mean. To take level {level + 1} as it is, add {levels.option(level)}"
                )


def _require_no_better_labels(tree: Tree, levels: Levels, level: int, paths: Sequence[str]) -> None:
    """Folders with arbitrary names are the classes only if nothing suggests that the labels are elsewhere."""
    option = f"If {levels.describe(level)} is the classes, add {levels.option(level)}"
    if tree.has_landmarks:
        raise NoLabels(f"{tree.root} looks like a set of landmarks, which has no labels. {_TABLE_ADVICE} {option}")
    depths = [levels.parts[folder_of(path)] for path in paths]
    if 2 * sum(len(parts) <= level and not any(map(split_named, parts)) for parts in depths) > len(paths):
        raise NoLabels(f"Most images in {tree.root} are in no class folder. {_TABLE_ADVICE} {option}")
    if clue := labels_elsewhere(tree, paths):
        raise NoLabels(f"{clue}, so its folders may be people. {_TABLE_ADVICE} {option}")


def _nested_copies(images: Sequence[Path]) -> list[Path]:
    """Images that recur byte for byte, deeper down, in a folder of the same name and split. Repacks often have them."""
    if len({len(path.parts) for path in images}) < 2:
        return []
    namesakes = defaultdict(list)
    for path in images:
        namesakes[path.parts[-2:]].append(path)
    copies = []
    for paths in (paths for paths in namesakes.values() if len(paths) > 1):
        originals: dict[str, Path] = {}
        for path in sorted(paths, key=lambda path: len(path.parts)):
            first = originals.setdefault(next(filter(None, map(split_named, reversed(path.parts[:-1]))), ""), path)
            if len(path.parts) > len(first.parts) and filecmp.cmp(first, path, shallow=False):
                copies.append(path)
    return copies


def _read_known_names(reading: Reading) -> None:
    """Repacks keep the file names of the sets that they come from."""
    people = re.compile(f"{ckplus.PATTERN}|(?i:{jaffe.PATTERN})|(?i:{kdef.PATTERN})")
    has_subjects, named, moved = any(record.subject for record in reading.records), 0, 0
    for record in reading.records:
        name = record.path[len(folder_of(record.path)) + 1 :]
        if not has_subjects and (match := people.match(name)):
            record.subject = next(filter(None, match.groups())).upper()
            record.sequence = match[2] or record.sequence
            named += 1
        elif record.split == "test" and fold(name).startswith("publictest_"):
            record.split = "validation"
            moved += 1
    if named:
        reading.notes.append(f"{named:,} file names are those of CK+, JAFFE or KDEF, and give the subject.")
    if moved:
        reading.notes.append(f"{moved:,} test images are named PublicTest, which is FER2013's validation split.")
