"""The scripts in examples/, as they stand, on the demo's faces."""

import csv
import io
import shutil

import pytest

from fer_core import load_model, open_sweep
from fer_core.errors import UserError
from tests.support import ROOT, fer

SHORT = ["--folds", 1, "--robustness", "none", "--out", "sweep"]


def test_an_own_backbone_trains_and_its_model_opens_only_when_trusted(tmp_path):
    script = shutil.copy(ROOT / "examples" / "own_backbone.py", tmp_path)
    log = fer("--trials", 2, *SHORT, program=script, cwd=tmp_path).stderr
    (tmp_path / "own_backbone.py").unlink()
    result = open_sweep(tmp_path / "sweep")
    assert "--trust-code" in log and result.summary["accuracy"] > 0.6
    assert set(result.trials.backbone) == {"tiny"}
    assert "def forward" in (tmp_path / "sweep/model/code/backbone-tiny.txt").read_text()

    rows = result.predictions
    answers = csv.DictReader(io.StringIO(fer("predict", tmp_path / "sweep", *rows.path, "--trust-code").stdout))
    assert [(row["prediction"], float(row["probability"])) for row in answers] == list(
        zip(rows.prediction, rows.probability, strict=True)
    )

    (tmp_path / "sweep/model/code/backbone-tiny.pickle").write_bytes(b"not even a pickle, as it must never be read")
    assert "add --trust-code" in fer("predict", tmp_path / "sweep", rows.path[0], fails=True).stderr
    assert "add --trust-code" in fer("sweep", "vgg_face", "--backbone", tmp_path / "sweep", fails=True).stderr
    with pytest.raises(UserError, match="trust_code=True"):
        load_model(tmp_path / "sweep")


def test_an_own_loss_and_augmentation_are_searched_with_their_settings(tmp_path):
    script = shutil.copy(ROOT / "examples" / "own_loss.py", tmp_path)
    grid = ["--search", "grid", "--set", "band=0.2", "--set", "epochs=2", "--set", "views=2", *SHORT]
    fer(*grid, program=script, cwd=tmp_path)
    trials = open_sweep(tmp_path / "sweep").trials
    losses = [("cross-entropy", 1), ("poly", 1), ("poly", 2)]  # epsilon has no effect on the first
    assert sorted(zip(trials.loss, trials.epsilon, strict=True)) == sorted(losses * 2)
    assert trials.cv_loss.nunique() == 6
    assert "already finished" in fer("sweep", script, *grid, cwd=tmp_path).stderr

    (tmp_path / "own_loss.py").write_text((tmp_path / "own_loss.py").read_text().replace("(1 - torch", "(2 - torch"))
    assert "ran other code (the loss poly)" in fer(*grid, program=script, cwd=tmp_path, fails=True).stderr


def test_the_python_api(tmp_path):
    printed = fer(ROOT / "examples" / "python_api.py", program="python", cwd=tmp_path).stdout
    assert f"Test accuracy: {open_sweep(tmp_path / 'smiles').summary['accuracy']:.1%}" in printed
    assert all(word in printed for word in ("cv_accuracy", "logit_smile", "non-frontal"))
