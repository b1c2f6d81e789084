"""A folder per class, with or without train, validation and test parents."""

import re

from fer_core.console import say
from fer_core.data.layouts import ckplus, jaffe, kdef
from fer_core.data.record import ROLES, Record
from fer_core.data.tree import Tree
from fer_core.errors import UserError

NAME = "class folders"


def read(tree: Tree) -> list[Record]:
    if tree.named(r".*\.pts"):
        raise UserError(f"{tree.root} looks like 300W, which has no expression labels. List them in a manifest.csv.")
    placed = [(path, path.relative_to(tree.root).parts[:-1]) for path in tree.images]
    has_splits = any(folders and folders[0].casefold() in ROLES for _, folders in placed)
    records, strays = [], []
    for path, folders in placed:
        if len(folders) <= has_splits:
            strays.append(path)
            continue
        if has_splits and folders[0].casefold() not in ROLES:
            raise UserError(f"{tree.root / folders[0]} lies beside the split folders, but isn't train, val or test.")
        record = Record(str(path), folders[has_splits], split=tree.split_of(path))
        if match := re.match(ckplus.PATTERN, path.name):  # the CK+48 repack keeps CK+'s names
            record.subject, record.sequence = match[1], match[2]
        elif match := re.match(jaffe.PATTERN, path.name, re.I) or re.match(kdef.PATTERN, path.name, re.I):
            record.subject = match[1].upper()
        elif path.name.startswith("PublicTest_") and record.split == "test":  # FER2013's repack merges its two tests
            record.split = "validation"
        records.append(record)
    if records and strays:
        say(f"Left out {len(strays):,} files that are in no class folder, such as {strays[0]}")
    return records
