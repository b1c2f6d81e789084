"""The manual's commands parse, those that need no data run, and its links and lists are whole."""

import re
import shlex

import pytest

from fer_core.cli.main import main
from fer_core.search.settings import Space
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


def test_the_python_examples_run(finished, faces, tmp_path, capsys):
    (sweep,), (model,) = ([block for block in blocks("python") if word in block] for word in ("SWEEP", "load_model"))
    (tmp_path / "mine.py").write_text(sweep)
    assert "freeze: none, conv2" in fer("sweep", tmp_path / "mine.py", "--dry-run").stderr
    exec(model, {"MODEL": finished.folder, "PHOTO": faces / "first" / "s00-00.png"})
    assert "(0, 0, 64, 64)" in capsys.readouterr().out


def test_links_lead_somewhere_and_every_setting_is_described():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
    assert [
        name for name in Space.__annotations__ if f"`{name}`" not in (ROOT / "docs" / "sweeps.md").read_text()
    ] == []
