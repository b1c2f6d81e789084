"""Folders and models that each released commit made, opened by today's code. It needs the git history."""

import csv
import io
import json
import subprocess

import pytest

from fer_core import open_sweep
from fer_core.files import read_csv
from tests.support import ROOT, fer

pytestmark = pytest.mark.services
RELEASES = {1: "6799bbf", 2: "9ecde28"}  # by format version


@pytest.mark.parametrize("learner", ["adamw", "ridge"])
@pytest.mark.parametrize("version", RELEASES)
def test_a_released_folder_opens_whole_with_the_same_predictions(version, learner, faces, tmp_path):
    (code := tmp_path / "code").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASES[version]], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
    folder, old = tmp_path / "sweep", {"cwd": code, "env": {"PYTHONPATH": code, "FER_HOME": tmp_path / "old home"}}
    settings = [
        f"optimizer={learner}",
        "epochs=3",
        "views=2",
        "source_epochs=1",
        "freeze=conv2",
        "last_block=conv3,conv4",
    ]
    command = ["sweep", "msptl", "--data", faces / "target", "--source", faces / "first", "--backbone", "onet"]
    command += [*(f"--set={setting}" for setting in settings), "--trials", 3, "--folds", 2, "--robustness", "paper"]
    fer(*command, "--out", folder, **old)
    stored = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert json.loads(stored[folder / "sweep.json"])["format_version"] == version
    assert json.loads(stored[folder / "model/model.json"])["format_version"] == version

    then, result = json.loads(stored[folder / "summary.json"]), open_sweep(folder)
    now = json.loads(json.dumps(result.summary))
    then["robustness"]["paper_grid_worst_interval"] = None  # which these releases did not measure
    rewritten = {"best", "outer_splits", "baselines"}  # whose recipes gain the newer settings
    assert {name: now[name] for name in then.keys() - rewritten} == {n: then[n] for n in then.keys() - rewritten}
    assert {role: own["accuracy"] for role, own in now["baselines"].items()} == {
        role: own["accuracy"] for role, own in then["baselines"].items()
    }
    assert (len(result.trials), result.trials.index[0]) == (3, then["outer_splits"][0]["trial"])
    expected = {"learner": "ridge", "penalties": 3} if learner == "ridge" else {"learner": "descent", "epochs": 3}
    assert result.summary["best"].items() >= expected.items()

    rows = read_csv(folder / "predictions.csv")
    answers = list(csv.DictReader(io.StringIO(fer("predict", folder, *(row["path"] for row in rows)).stdout)))
    assert [row["prediction"] for row in answers] == [row["prediction"] for row in rows]
    assert [float(row["probability"]) for row in answers] == pytest.approx(
        list(result.predictions.probability), abs=1e-5
    )

    assert "ran other code" in fer(*command, "--out", folder, fails=True).stderr
    assert {path: path.read_bytes() for path in stored} == stored
    fer("report", folder, "--faces")
    assert f"The winner scores {then['accuracy']:.1%}" in (folder / "report-with-faces.html").read_text()
