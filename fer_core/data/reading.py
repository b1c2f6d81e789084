"""One way to read a data set, with the sentences that say what it assumed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fer_core.console import counted
from fer_core.data.record import Record, Role
from fer_core.data.tree import Tree


@dataclass(eq=False)
class Reading:
    layout: str
    records: list[Record]
    notes: list[str] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)  # the files other than images that the notes account for
    left_out: set[str] = field(default_factory=set)  # the images that the notes account for
    columns: dict[str, str] = field(default_factory=dict)  # the user's name for a column, to the role that it took
    source: str = ""  # where the labels come from, for a refusal that names several readings
    option: str = ""  # what the user types to get this reading
    named_split: Role = ""  # of a lone table such as `test.txt`

    def leave_out(self, tree: Tree, paths: Iterable[str | Path], cause: str) -> None:
        if paths := sorted(map(str, paths)):
            self.left_out.update(paths)
            self.notes.append(f"Left out {counted(len(paths), 'image')} {cause}: {some_paths(tree, paths)}.")

    def classes(self) -> set[str]:
        return {record.label for record in self.records}


def some(names: Collection[str], most: int = 4) -> str:
    """The first few names in order, for a sentence."""
    return _listed([name if len(name) <= 60 else f"{name[:57]}..." for name in sorted(names)[:most]], len(names))


def some_paths(tree: Tree, paths: Collection[str] | Collection[Path], most: int = 3) -> str:
    return _listed([tree.short(path) for path in sorted(map(str, paths))[:most]], len(paths))


def one_to_one(pairs: Iterable[tuple[str, str]]) -> bool:
    """Whether two ways to name things sort them alike."""
    distinct = set(pairs)
    return len({first for first, _ in distinct}) == len({second for _, second in distinct}) == len(distinct)


def _listed(shown: list[str], total: int) -> str:
    text = ", ".join(shown).encode(errors="replace").decode()  # a file's name need not be valid Unicode
    return f"{text} and {total - len(shown):,} more" if total > len(shown) else text
