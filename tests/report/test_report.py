import csv
import json
import re
import shutil

import pytest

from fer_core.files import read_csv
from fer_core.records.ledger import Ledger
from fer_core.records.summary import Lead
from fer_core.report.wording import verdict
from tests.support import fer, free_port, serving

HOSTILE = "=<script>alert(1)</script> $x^$ 50%_&"


@pytest.fixture(scope="module")
def hostile(finished, tmp_path_factory):
    """The finished sweep, with a class and a source renamed to text that means something in HTML, CSV and LaTeX."""
    folder = shutil.copytree(finished.folder, tmp_path_factory.mktemp("report") / "sweep")
    for file in (folder / "sweep.json", folder / "ledger.jsonl"):
        file.write_text(
            file.read_text().replace('"happy"', json.dumps(HOSTILE)).replace('"target"', json.dumps(HOSTILE))
        )
    fer("report", folder)
    return folder


def test_users_text_stays_text(hostile):
    assert "<script>" not in (hostile / "report.html").read_text()
    classes = hostile / "tables" / "classes.csv"
    assert f"'{HOSTILE}" in [row["Class"] for row in csv.DictReader(classes.read_text().splitlines())]
    assert HOSTILE in [row["Class"] for row in read_csv(classes)]
    assert r"\$x\textasciicircum{}\$ 50\%\_\&" in (hostile / "tables" / "classes.tex").read_text()
    assert r"\<script>" in (hostile / "model" / "README.md").read_text()


def test_the_report_has_every_part_and_faces_only_on_request(finished, tmp_path):
    page = (finished.folder / "report.html").read_text()
    parts = "Confusion matrix|Calibration|Schedules at equal budgets|Rate against freeze depth|Stage orders|Importance|"
    parts += "Search progress|Learning curves|non-frontal|intensity|Noise and blur|"
    parts += "Harder corruptions|of worker time|resamples test subjects"
    assert [part for part in parts.split("|") if part not in page] == []
    assert "image/jpeg" not in page and str(finished.cwd.parent) not in page
    folder = shutil.copytree(finished.folder, tmp_path / "copy")
    fer("report", folder, "--faces")
    assert "image/jpeg" in (folder / "report-with-faces.html").read_text()
    assert (folder / "report.html").read_text() == page


def test_a_difference_is_called_real_only_when_its_interval_leaves_out_zero():
    intervals = [(0.01, 0.1), (-0.01, 0.1), (-0.1, -0.01)]
    assert [verdict(Lead(difference=sum(i) / 2, interval=i)) for i in intervals] == ["better", "within noise", "worse"]


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.mark.services
@pytest.mark.parametrize("width", [1366, 375])
def test_the_page_works_offline_in_a_browser(browser, hostile, width):
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda fault: faults.append(fault))
    page.goto((hostile / "report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.inner_text("h1") == f"msptl on {HOSTILE}"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == []


@pytest.mark.services
def test_fer_ui_leads_to_the_best_trials_curves(browser, finished, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving(url, "ui", "--port", port, cwd=tmp_path):
        page = browser.new_page(viewport={"width": 1900, "height": 2400})
        page.goto(f"{url}/{re.search('#/experiments/.*', finished.log)[0]}")  # the link that the sweep printed
        best = page.get_by_role("link", name=f"trial {Ledger(finished.folder).ranked(0)[0].number}", exact=True)
        page.goto(f"{url}/{best.get_attribute('href')}")
        page.get_by_role("link", name="fold 1").first.click()
        page.get_by_text("best_epoch").first.wait_for()  # which only a fold has
        page.get_by_text("Model metrics").first.click()
        page.get_by_text("val_loss").first.wait_for()
        assert "model-metrics" in page.url
