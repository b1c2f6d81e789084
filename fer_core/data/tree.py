"""The files under a path, without the litter that operating systems and archives leave."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fer_core.data.record import ROLES, Role
from fer_core.errors import UserError

MAX_FILES = 2_000_000
_LITTER = re.compile(r"(?i)\..*|__MACOSX|thumbs\.db|desktop\.ini|Icon\r|(readme|licen[cs]e|copying)([._-].*)?")
_NOT_IMAGES = re.compile(
    r"(?i)\.(txt|md|csv|tsv|json|xml|ya?ml|html?|pdf|docx?|xlsx?|pts|mat|np[yz]|py|ipynb|log|zip|gz|bz2|xz|tar|7z|rar)"
)


@dataclass(frozen=True)
class Tree:
    root: Path  # a file, or a folder with any extra parents from unzipping skipped

    @classmethod
    def at(cls, path: Path) -> "Tree":
        while path.is_dir():
            children = [child for child in path.iterdir() if not _LITTER.fullmatch(child.name)]
            if len(children) != 1 or not children[0].is_dir() or children[0].is_symlink():
                break
            path = children[0]
        return cls(path)

    @cached_property
    def files(self) -> list[Path]:
        if not self.root.is_dir():
            return [self.root]
        found: list[Path] = []
        for folder, children, names in os.walk(self.root, followlinks=True, onerror=_raise):
            here = Path(folder)
            children[:] = [name for name in children if not _LITTER.fullmatch(name) and not _loops(here / name)]
            found += [here / name for name in names if not _LITTER.fullmatch(name)]
            if len(found) > MAX_FILES:
                raise UserError(f"{self.root} holds more than {MAX_FILES:,} files, which is the limit.")
        return sorted(found, key=str)

    @cached_property
    def images(self) -> list[Path]:
        """Every file that could be an image, since extensions are often wrong or missing."""
        return [path for path in self.files if not _NOT_IMAGES.fullmatch(path.suffix)]

    def named(self, pattern: str) -> list[Path]:
        matcher = re.compile(pattern, re.IGNORECASE)
        return [path for path in self.files if matcher.fullmatch(path.name)]

    def mostly_named(self, pattern: str) -> list[tuple[Path, re.Match[str]]]:
        """The images whose names match, if those are the majority; otherwise nothing."""
        matcher = re.compile(pattern, re.IGNORECASE)
        matches = [(path, match) for path in self.images if (match := matcher.match(path.name))]
        return matches if 2 * len(matches) > len(self.images) else []

    def split_of(self, path: Path) -> Role:
        """The split that a file's top folder declares, if any."""
        return ROLES.get(path.relative_to(self.root).parts[0].casefold(), "") if path != self.root else ""

    def has_class_folders(self) -> bool:
        """Whether files were sorted into folders that stand for neither a split nor the start of their own names."""
        folders = {
            p.parent.name.casefold()
            for p in self.images
            if not p.name.startswith(p.parent.name) and p.parent != self.root
        }
        return len(folders - set(ROLES)) > 1


def lines_of(path: Path) -> list[tuple[int, list[str]]]:
    """The number and the words of each line that isn't blank."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    return [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(parent.resolve().is_relative_to(folder.resolve()) for parent in folder.parents)


def _raise(error: OSError) -> None:
    raise error
