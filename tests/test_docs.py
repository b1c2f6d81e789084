"""The manual's commands parse, those that need no data run, and its links and lists are whole."""

import re
import shlex
import subprocess
import sys

import pytest

from fer_core.cli.main import main
from tests.support import ROOT, fer

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("results/*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def commands():
    for block in blocks("sh"):
        for name, value in re.findall(r'^(\w+)="(.*)"$', block, re.MULTILINE):
            block = block.replace(f"${name}", value)
        for line in block.replace("\\\n", "").splitlines():
            words = shlex.split(line.partition(" > ")[0], comments=True)
            if words[:1] == ["fer"]:
                yield words[1:]


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_a_documented_command(words):
    command, rest = main, list(words)
    while hasattr(command, "commands"):
        command = command.commands[rest.pop(0)]
    assert command.make_context("fer", rest).args == []
    if "--dry-run" in words and "--data" not in words:
        assert "distinct configurations" in fer(*words).stderr


def block_with(text):
    (block,) = (block for block in blocks("python") if text in block)
    return block


def test_the_python_examples_run(finished, faces, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(block_with('name="mine"'))
    assert "freeze: none, conv2" in fer("sweep", tmp_path / "mine.py", "--dry-run").stderr
    exec(block_with("load_model"), {"MODEL": finished.folder, "PHOTO": faces / "first" / "s00-00.png"})
    assert "(0, 0, 64, 64)" in capsys.readouterr().out


def test_the_parts_that_the_manual_writes_make_a_sweep(tmp_path):
    own_parts = (ROOT / "docs" / "extending.md").read_text().partition("## In the package")[0]
    (tmp_path / "mine.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", own_parts, re.DOTALL)))
    log = fer("sweep", tmp_path / "mine.py", "--trials", 1, "--folds", 1, "--robustness", "none").stderr
    assert "margin: 0.1, 0.3" in log and "in worst-recall on" in log


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_page_of_settings_is_what_make_docs_writes():
    written = subprocess.check_output([sys.executable, ROOT / "docs" / "settings.py"], text=True)
    assert (ROOT / "docs" / "settings.md").read_text() == written
