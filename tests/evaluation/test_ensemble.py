"""An ensemble of ridge heads and tuned blocks on one backbone, from the sweep to the saved model."""

import numpy as np
import pytest
import safetensors.numpy

from fer_core import open_sweep
from fer_core.evaluation import classifier
from fer_core.evaluation.classifier import Classifier
from fer_core.evaluation.model_files import read_model
from tests.support import fer


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ensemble")
    settings = ["learner=descent,ridge", "last_block=conv2,conv4", "freeze=conv2", "pooling=grid", "lr_scale=2"]
    settings += ["epochs=4", "views=2"]
    options = ["--search", "grid", "--folds", 2, "--robustness", "paper", "--robustness-limit", 10, "--out", folder]
    assert "It is an ensemble of" in fer("sweep", *(f"--set={setting}" for setting in settings), *options).stderr
    return open_sweep(folder)


def test_the_saved_ensemble_gives_the_tested_answers(result):
    rows = result.predictions
    faces = [result.model.predict(path)[0] for path in rows.path]
    assert [(face.label, round(face.probability, 6)) for face in faces] == list(
        zip(rows.prediction, rows.probability, strict=True)
    )


def test_the_best_single_trial_is_reported_beside_it(result):
    summary, page = result.summary, (result.folder / "report.html").read_text()
    assert summary["members"][0]["trial"] == result.trials.index[0]
    assert sum(member["share"] for member in summary["members"]) == pytest.approx(1)
    rows = result.predictions
    assert summary["baselines"]["single"]["accuracy"] == pytest.approx((rows.prediction_single == rows.label).mean())
    assert set(summary["seconds_per_image"]) == {"single", "winner"}
    assert all(text in page for text in ("The saved ensemble", "the best single trial", "ms an image", "10 of the 120"))


def test_members_share_frozen_blocks_in_the_file_and_at_work(result, monkeypatch):
    names = safetensors.numpy.load_file(result.folder / "model" / "weights.safetensors")
    assert [name for name in names if name.endswith("/conv1.0.weight")] == ["onet/conv1.0.weight"]
    spec, weights = read_model(result.folder / "model")
    crops = np.random.default_rng(0).integers(0, 256, (3, 256, 256, 3), np.uint8)
    alone = [Classifier([member], weights).logits(lambda _: crops)[0] for member in spec.members]

    ran, run_frozen = [], classifier.run_frozen
    monkeypatch.setattr(
        classifier, "run_frozen", lambda blocks, *rest: ran.extend(dict(blocks)) or run_frozen(blocks, *rest)
    )
    assert np.array_equal(Classifier(spec.members, weights).logits(lambda _: crops), alone)
    assert ran.count("conv1") == 2  # an image and its mirror image


def test_an_ensemble_is_explained_and_can_start_a_sweep(result, faces, tmp_path):
    fer("explain", result.folder, result.predictions.path[0], "--out", tmp_path / "figure.svg")
    assert "conv2" in (tmp_path / "figure.svg").read_text()
    assert (
        "the earlier model's recipe"
        in fer("sweep", "--data", faces / "first", "--backbone", result.folder, "--folds", 1, "--dry-run").stderr
    )
