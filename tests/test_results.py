"""The scripts that write the tables in results/."""

import importlib
import re
import shutil

import pytest

from tests.support import ROOT


@pytest.fixture
def make(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "results" / "scripts")
    return importlib.import_module("make")


def blocks(folder):
    text = "".join(page.read_text() for page in sorted(folder.glob("*.md")))
    return re.findall(r"<!-- (\S+) -->\n(.*?)<!-- end -->", text, re.DOTALL)


def test_each_table_has_one_place_and_names_its_command(make):
    found = blocks(ROOT / "results")
    assert sorted(name for name, _ in found) == sorted(make.TABLES)
    assert [name for name, text in found if f"make.py $DATA {name}" not in text] == []


def test_writing_a_table_leaves_the_others_alone(make, tmp_path, monkeypatch):
    monkeypatch.setattr(make, "RESULTS", shutil.copytree(ROOT / "results", tmp_path / "results"))
    before = dict(blocks(make.RESULTS))
    for text in ("", "a \\1 table\n"):
        make.replace_block("smile-headline", text)
        assert dict(blocks(make.RESULTS)) == before | {"smile-headline": text}
