"""The folder levels above a set of images: what each one means, and what it adds to their records."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from fer_core.data.hints import LEVEL_ROLES
from fer_core.data.labels import fold
from fer_core.data.names import Kind, is_container, is_plain_split, kind_of, split_named, splits_named, subjects_named
from fer_core.data.reading import Reading, one_to_one, some
from fer_core.data.record import Record
from fer_core.errors import UserError

Parts = tuple[str, ...]


class Levels:
    """Levels count from the first at which folders differ, or from higher up if `given` names more than that."""

    def __init__(self, paths: Iterable[str], given: Parts = ()) -> None:
        parts = _evened({folder: Path(folder).parts for folder in set(map(folder_of, paths))})
        deepest = max(map(len, parts.values()), default=0)
        start = next((n for n in range(deepest) if len(_names_at(parts.values(), n)) > 1), deepest)
        start = min(start, deepest - len(given))
        if start < 1 and given:
            raise UserError(f"--levels names {len(given)} levels, which is more than there are above the images.")
        self.given = given
        self.parts = {folder: own[start:] for folder, own in sorted(parts.items())}
        self.names = [_names_at(self.parts.values(), level) for level in range(deepest - start)]
        self.kinds: list[Kind] = [kind_of(names) for names in self.names]

    def keep_only(self, paths: Iterable[str]) -> None:
        """Forget the other images' folders. The levels keep their numbers."""
        self.parts = {folder: self.parts[folder] for folder in sorted(set(map(folder_of, paths)))}
        self.names = [_names_at(self.parts.values(), level) or names for level, names in enumerate(self.names)]
        self.kinds = [kind_of(names) for names in self.names]

    def name(self, record: Record, level: int) -> str:
        parts = self.parts[folder_of(record.path)]
        return parts[level] if level < len(parts) else ""

    def roles(self, label: int | None = None) -> list[str]:
        """Each level's role or column name: as given, or else as its folders' names suggest."""
        roles = list(self.given)
        for level in range(len(roles), len(self.names)):
            kind = self.kinds[level]
            if level == label:
                roles.append("label")
            elif len(self.names[level]) == 1:
                roles.append("ignore")
            else:
                roles.append(kind if kind in LEVEL_ROLES and kind not in roles else f"folder{level + 1}")
        return roles

    def option(self, label: int | None = None) -> str:
        return f"--levels {shlex.quote('/'.join(self.roles(label)))}"

    def describe(self, level: int) -> str:
        return f"level {level + 1} ({some(self.names[level])})"

    def recurs(self, level: int, above: int) -> bool:
        """Whether a name at `level` is found under several names of the level `above`."""
        pairs = {(fold(parts[level]), fold(parts[above])) for parts in self.parts.values() if len(parts) > level}
        return len(pairs) > len({name for name, _ in pairs})

    def echoes(self, level: int, other: int) -> bool:
        """Whether two levels have the same name on every path, as when each class was unzipped into its own folder."""
        return all(parts[level] == parts[other] for parts in self.parts.values() if len(parts) > max(level, other))

    def apply(self, reading: Reading, roles: Sequence[str]) -> None:
        """Give the records what the levels say, and note it. A role that they have already yields only to `given`."""
        if not roles:
            return
        records = [record for record in reading.records if record.has_file]
        taken = [role for role in LEVEL_ROLES if any(getattr(record, role) for record in records)]
        columns = {name for record in records for name in record.columns}
        said = []
        for level, role in enumerate(roles):
            is_given = level < len(self.given)
            names = [self.name(record, level) for record in records]
            if role == "ignore" and not is_given:
                if len(set(names)) == 1:
                    continue
                role = f"folder{level + 1}"
            if not is_given and role != "label":
                is_news = role in LEVEL_ROLES and role not in taken
                if not is_news and (same := next((r for r in taken if _repeats(names, records, r)), None)):
                    said.append(f"{self.describe(level)} repeats the {same}")
                    continue
                if role in taken or (role in ("subject", "sequence") and not all(names)):
                    role = f"folder{level + 1}"
                if "split" not in taken and "split" not in roles:
                    self._require_no_splits(level, roles)
            while role in columns and role not in (*LEVEL_ROLES, "ignore"):
                role += "_"
            said.append(f"{self.describe(level)} {self._fill(records, names, level, role, roles)}")
        if said:
            reading.notes.append(f"Folders: {'; '.join(said)}.")

    def _fill(self, records: list[Record], names: list[str], level: int, role: str, roles: Sequence[str]) -> str:
        if role == "ignore":
            return "is ignored"
        if role in LEVEL_ROLES and not all(names):
            path = records[names.index("")].path
            self._refuse(f"{path} is in no folder of {self.describe(level)}, so it has no {role}.", level, roles)
        values: dict[str, str] = {name: name if role == "label" else fold(name) for name in set(names)}
        if role == "split":
            values.update(splits_named(values))
            if odd := [name for name, split in values.items() if not split]:
                self._refuse(f"The folder {some(odd)} isn't named train, validation or test.", level, roles)
        if role == "subject" and level >= len(self.given):
            values = subjects_named(values)
        # Clips are often numbered afresh in each split or session.
        scope = [n for n in range(level) if role == "sequence" and roles[n] not in ("label", "subject", "ignore")]
        for record, name in zip(records, names, strict=True):
            if role in LEVEL_ROLES:
                setattr(record, role, "/".join([*(fold(self.name(record, n)) for n in scope), values[name]]))
            elif name:
                record.columns[role] = values[name]
        if role == "subject" and (count := len(set(values.values()))) < len(set(map(fold, values))):
            return f"is the subject, of which there are {count:,}, as folders with one number are one person"
        return f"is the {role}" if role in LEVEL_ROLES else f"is kept as the column {role}"

    def _require_no_splits(self, level: int, roles: Sequence[str]) -> None:
        if odd := self.beside_splits(level):
            self._refuse(f"{some(odd)} lies beside the split folders, but isn't train, val or test.", level, roles)

    def beside_splits(self, level: int) -> list[str]:
        """The other folders of a level that has some split folders."""
        splits = {name for name in self.names[level] if split_named(name)}
        is_meant = any(map(is_plain_split, splits)) or len(set(map(split_named, splits))) > 1
        return sorted(self.names[level] - splits) if is_meant else []

    def _refuse(self, problem: str, level: int, roles: Sequence[str]) -> NoReturn:
        option = shlex.quote("/".join(f"folder{n + 1}" if n == level else role for n, role in enumerate(roles)))
        raise UserError(f"{problem} Move or rename it, or keep that level as a plain column with --levels {option}")


def in_class_folders(images: Iterable[Path]) -> bool:
    """Whether someone sorted images into folders that could be classes, and aren't the start of the files' names."""
    names = {path.parts[-2] for path in images if not path.name.startswith(path.parts[-2])}
    return len(names) > 1 and kind_of(names) in ("classes", "words", "numbers")


def folder_of(path: str) -> str:
    return path.rpartition(os.sep)[0]


def _names_at(folders: Iterable[Parts], level: int) -> set[str]:
    return {parts[level] for parts in folders if len(parts) > level}


def _repeats(names: list[str], records: list[Record], role: str) -> bool:
    pairs = {(name, getattr(record, role)) for name, record in zip(names, records, strict=True)}
    return len(pairs) > 1 and one_to_one(pairs)


def _evened(folders: dict[str, Parts]) -> dict[str, Parts]:
    """Where depths differ, skip the folders that only wrap another, as in `test/test/` or `train/images/`."""
    if len(set(map(len, folders.values()))) < 2:
        return folders
    children = defaultdict(set)
    for parts in folders.values():
        for depth, name in enumerate(parts):
            children[parts[:depth]].add(name)
    wrappers = {
        (*parent, name)
        for parent, (name, *more) in children.items()
        if parent and not more and (name == parent[-1] or is_container(name))
    }
    return {
        folder: tuple(name for depth, name in enumerate(parts, 1) if parts[:depth] not in wrappers)
        for folder, parts in folders.items()
    }
