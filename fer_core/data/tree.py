"""The files under a path, without the litter that operating systems and archives leave."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fer_core.data.images import SUFFIXES, starts_as_image
from fer_core.errors import UserError

MAX_FILES = 2_000_000
ARCHIVE = r".*\.(zip|tar|tgz|tbz2?|txz|7z|rar|tar\.\w+)(\.\d+)?"
_LITTER = re.compile(r"(?is)\..*|~\$.*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|thumbs\.db|desktop\.ini|Icon\r")
_PAPERWORK = re.compile(r"(?i)(readme|licen[cs]e|copying)([._-].*)?")
_NOT_IMAGES = re.compile(
    r"(?i)\.(txt|md|[ct]sv|jsonl?|xml|ya?ml|html?|pdf|docx?|xlsx?|pts|mat|np[yz]|py|ipynb|log|zip|gz|bz2|xz|tar|7z|rar)"
)


class Listing(NamedTuple):
    images: list[Path]
    others: list[Path]
    sweeps: list[Path]  # folders of results, which aren't entered


@dataclass(frozen=True)
class Tree:
    root: Path  # a file or a folder

    @cached_property
    def folder(self) -> Path:
        return self.root if self.root.is_dir() else self.root.parent

    @property
    def images(self) -> list[Path]:
        """Every file that is named as an image, or starts as one, since extensions are often wrong or missing."""
        return self.listing.images

    @property
    def others(self) -> list[Path]:
        return self.listing.others

    @cached_property
    def listing(self) -> Listing:
        if not self.root.is_dir():
            return Listing([], [self.root], [])
        files: list[Path] = []
        sweeps = []
        for folder, children, names in os.walk(self.root, followlinks=True, onerror=_raise):
            here = Path(folder)
            if "sweep.json" in names and not {"ledger.jsonl", "summary.json"}.isdisjoint(names):
                sweeps.append(here)
                children.clear()
                continue
            children[:] = [name for name in children if not _LITTER.fullmatch(name) and not _loops(here / name)]
            if len(files) + len(names) > MAX_FILES:
                raise UserError(f"{self.root} holds more than {MAX_FILES:,} files, which is the limit.")
            files += [here / name for name in names if not _LITTER.fullmatch(name)]
        listing = Listing([], [], sorted(sweeps))
        for path in sorted(files, key=str):
            if _is_image(path):
                listing.images.append(path)
            elif not _PAPERWORK.fullmatch(path.name):
                listing.others.append(path)
        return listing

    @cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.images:
            found[path.stem].append(path)
        return dict(found)

    @cached_property
    def by_ending(self) -> dict[tuple[str, ...], list[Path]]:
        """The images under each ending of their paths, without the extension. A whole path starts with a slash."""
        found = defaultdict(list)
        for path in self.images:
            parts = ("/", *path.parts[len(self.root.parts) : -1], path.stem)
            for start in range(len(parts)):
                found[parts[start:]].append(path)
        return dict(found)

    @cached_property
    def has_landmarks(self) -> bool:
        return bool(self.named(r".*\.pts"))

    def named(self, pattern: str) -> list[Path]:
        """The files other than images whose names match."""
        matcher = re.compile(pattern, re.IGNORECASE)
        return [path for path in self.others if matcher.fullmatch(path.name)]

    def images_named(self, pattern: str) -> list[tuple[Path, re.Match[str]]]:
        matcher = re.compile(pattern, re.IGNORECASE)
        return [(path, match) for path in self.images if (match := matcher.match(path.name))]

    def mostly_named(self, pattern: str) -> list[tuple[Path, re.Match[str]]]:
        """The images whose names match, if those are the majority; otherwise nothing."""
        matches = self.images_named(pattern)
        return matches if 2 * len(matches) > len(self.images) else []

    def short(self, path: str | Path) -> str:
        """A path for a report, which must say nothing of this machine: relative to the data, or a bare name."""
        path = Path(path)
        return path.relative_to(self.folder).as_posix() if self.folder in path.parents else path.name


def lines_of(path: Path) -> list[tuple[int, list[str]]]:
    """The number and the words of each line that isn't blank."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    return [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]


def _is_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in SUFFIXES or (not _NOT_IMAGES.fullmatch(suffix) and starts_as_image(path))


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(parent.resolve().is_relative_to(folder.resolve()) for parent in folder.parents)


def _raise(error: OSError) -> None:
    raise error
