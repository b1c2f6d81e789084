"""Small trees and tables of drawn pictures, and what the reader makes of them."""

import itertools
import re
import shlex

import pytest

from fer_core.data.dataset import Selection, load
from fer_core.errors import UserError
from tests.support import picture

_seeds = itertools.count()


def draw(root, names):
    """A distinct picture for each name. A name without an extension is a folder, which gets two."""
    files = []
    for name in names.split() if isinstance(names, str) else names:
        files += [name] if "." in name[-5:] else [f"{name}/i{next(_seeds)}.png" for _ in range(2)]
    for file in files:
        picture(root / file, next(_seeds), (8, 8))
    return files


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def seen(path, *fields, **options):
    """The distinct values of the fields, which are a record's or its columns', as text."""
    dataset = load(Selection(path, **options))
    assert not dataset.unreadable
    assert not any(str(path.parent) in note for note in dataset.notes)
    return {" ".join(str(r.columns.get(f, getattr(r, f, ""))) for f in fields).strip() for r in dataset.records}


def notes(path, **options):
    return "\n".join(load(Selection(path, **options)).notes)


def offers(path, match):
    """Expect a refusal. Returns the options that it offers, each ready to be passed to `seen`."""
    with pytest.raises(UserError, match=match) as refusal:
        load(Selection(path))
    found = re.findall(r"--(levels|columns) ('[^']*'|\S+)", str(refusal.value))
    return [{option: shlex.split(value)[0]} for option, value in found]
