"""`run_sweep` and `open_sweep`, many times in this one process."""

import json
import shutil
import signal

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, f1_score

from fer_core import open_sweep, run_sweep
from fer_core.api import Recipe, Space, Sweep, Tuning
from fer_core.data.demo import DemoSet, write_set
from fer_core.errors import UserError
from fer_core.files import read_csv, write_csv
from fer_core.records.ledger import Ledger
from fer_core.runtime.session import ray_session
from tests.support import assert_mirrored, fer

RIDGE = {"learner": "ridge", "last_block": "conv3", "pooling": "grid", "views": 2}
QUICK = {"backbone": "onet", "set": RIDGE, "robustness": "none", "folds": 2}


@pytest.fixture(scope="module", autouse=True)
def one_ray():
    with ray_session():
        yield


@pytest.fixture(scope="module")
def first(faces, tmp_path_factory):
    return run_sweep("vgg_face", data=faces / "target", out=tmp_path_factory.mktemp("first") / "base", **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trails": 3}, "Did you mean trials"),
        ({"trials": 0}, "trials: 0 is not in the range"),
        ({"search": "bayes"}, "search: 'bayes' is not one of"),
        ({"data": "no such folder"}, "There is no file or folder"),
        ({"set": {"lr": [-1]}}, "lr must be above 0"),
        ({"set": {"soft_labels": True}}, "needs votes"),
        ({"metric": "f1"}, "Choose from: accuracy, uar, macro-f1"),
    ],
)
def test_a_mistake_is_an_ordinary_exception(options, message):
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(UserError, match=message):
        run_sweep("vgg_face", **options)
    assert signal.getsignal(signal.SIGTERM) is handler


def test_a_misspelt_key_of_tunings_is_refused():
    with pytest.raises(UserError, match=r"tunings can't be 'onnet'. Did you mean onet"):
        run_sweep(Sweep("mine", "onet", tunings={"onnet": Tuning(Recipe())}), dry_run=True)


def test_each_folds_logits_give_its_scores_again(first):
    (trial,) = Ledger(first.folder).trials.values()
    rows, labels = first.validation(trial.id), {row["path"]: row["label"] for row in read_csv_of(first)}
    assert [labels[path] for path in rows.path] == list(rows.label)
    assert not set(rows.path) & set(first.predictions.path) and len(rows) + len(first.predictions) == 144
    guesses = rows.filter(like="logit_").idxmax(axis=1).str.removeprefix("logit_")
    assert list((guesses == rows.label).groupby(rows.fold).mean()) == [fold.accuracy for fold in trial.folds]
    assert "logits" not in (first.folder / "ledger.jsonl").read_text()


def read_csv_of(result):
    data = result.folder.joinpath(Ledger(result.folder).header.data.path)
    return [row | {"path": str(data / row["path"])} for row in read_csv(data / "manifest.csv")]


def test_other_seeds_and_limits_compute_only_the_images_that_are_new(faces, tmp_path, monkeypatch):
    monkeypatch.setenv("FER_HOME", str(tmp_path))
    done = set()
    for options in ({"train_limit": 60}, {"seed": 1}, {"seed": 1, "train_limit": 90}):
        result = run_sweep("vgg_face", data=faces / "target", final=False, **QUICK, **options)
        used, counts = set(result.validation(result.trials.index[0]).path), Ledger(result.folder).step_counts()
        views = 3  # two for training, and the plain one
        assert counts["activations"].get("images", 0) == views * len(used - done)
        assert counts["activations"]["images_reused"] == views * len(used & done)
        done |= used
    alone = run_sweep(
        "vgg_face", data=faces / "target", final=False, cache=False, out=tmp_path / "a", **QUICK, **options
    )
    assert alone.validation(alone.trials.index[0]).equals(result.validation(result.trials.index[0]))


def test_an_own_metric_and_optimiser_steer_the_search(faces, tmp_path):
    def doubt(labels, probabilities):  # which no sound search would aim at
        return -float(probabilities[np.arange(len(labels)), labels].mean())

    def signs(groups, *, smoothing: float = 0.9):
        return torch.optim.RMSprop(groups, alpha=smoothing)

    tuning = Tuning(Recipe(optimizer="signs", freeze="conv3", epochs=3, views=1), Space(lr=[1e-7, 1e-3]))
    sweep = Sweep("own", "onet", tunings={"onet": tuning}, metrics={"doubt": doubt}, optimizers={"signs": signs})
    result = run_sweep(sweep, data=faces / "target", metric="doubt", folds=1, robustness="none", out=tmp_path)
    assert list(result.trials.lr) == [1e-7, 1e-3] and result.trials.cv_accuracy.is_monotonic_increasing
    assert {path.name for path in (tmp_path / "model/code").glob("*.txt")} == {
        "optimizer-signs.txt",
        "metric-doubt.txt",
    }
    assert result.summary["baselines"]["recipe"]["metric_lead_of"]["winner"]["difference"] > 0
    assert "in doubt on" in result._repr_html_() and open_sweep(tmp_path).model.classes

    rows, scores = result.predictions, result.summary["metrics"]
    assert scores["uar"]["value"] == pytest.approx(balanced_accuracy_score(rows.label, rows.prediction))
    assert scores["macro-f1"]["value"] == pytest.approx(f1_score(rows.label, rows.prediction, average="macro"))


def test_a_sweep_starts_from_an_earlier_model_and_never_tests_on_its_people(first, faces, tmp_path):
    data = shutil.copytree(faces / "target", tmp_path / "data")
    rows = read_csv(data / "manifest.csv")
    write_set(tmp_path / "more", DemoSet(6, 24, 0, 20, 0.7, 0, 3), "target")  # six of its people, in new photos too
    more = [row | {"path": f"../more/{row['path']}"} for row in read_csv(tmp_path / "more" / "manifest.csv")]
    write_set(tmp_path / "new", DemoSet(8, 12, 0, 20, 0.7, 0, 3), "strangers")
    new = read_csv(tmp_path / "new" / "manifest.csv")
    new = [row | {"path": f"../new/{row['path']}", "subject": f"new {row['subject']}"} for row in new]
    write_csv(data / "manifest.csv", [rows[0], *(row.values() for row in rows + more + new)])
    trained = {row["subject"] for row in rows} - set(first.predictions.subject)

    options = {"set": {"learner": "descent", "freeze": "conv2", "epochs": 1}, "trials": 1, "robustness": "none"}
    second = run_sweep(
        "vgg_face", data=data, backbone=first.folder, outer_folds=2, folds=1, out=tmp_path / "second", **options
    )
    assert set(second.predictions.subject) == {row["subject"] for row in rows + new} - trained
    assert (second.summary["best"]["backbone"], second.model.spec.members[0].backbone.blocks[-1]) == (
        "from-base",
        "conv3",
    )
    with pytest.raises(UserError, match="no test would be fair"):  # the second model inherits what the first saw
        run_sweep("vgg_face", data=faces / "target", backbone=second.folder, dry_run=True)


def test_a_model_of_grey_images_sees_colour_photos_in_grey(tmp_path, faces):
    write_set(tmp_path / "grey", DemoSet(8, 12, 1, 20, 0.7, 0, 3), "grey")
    model = run_sweep("vgg_face", data=tmp_path / "grey", out=tmp_path / "sweep", **QUICK).model
    for photo in map(Image.open, sorted((faces / "first").glob("*.png"))[:6]):
        colour, grey = (model.predict(np.asarray(image))[0].probabilities for image in (photo, photo.convert("L")))
        assert colour == pytest.approx(grey, abs=0.02)
    assert model.spec.members[0].framing.grey


def test_a_copied_folder_gets_runs_and_a_model_of_its_own(first, faces, tmp_path, fer_home):
    from mlflow import MlflowClient

    uri, copy = f"sqlite:///{fer_home}/mlflow.db", shutil.copytree(first.folder, tmp_path / "copy")
    before = {run.info.run_id: run.data.tags for run in assert_mirrored(first.folder, uri)}
    run_sweep("vgg_face", data=faces / "target", out=copy, **QUICK)
    own = {run.info.run_id for run in assert_mirrored(copy, uri)}
    assert {run.info.run_id: run.data.tags for run in assert_mirrored(first.folder, uri)} == before
    assert not own & set(before)
    assert len(own & {version.run_id for version in MlflowClient(uri).search_model_versions()}) == 1


def test_a_column_of_the_users_is_never_shadowed_by_ours(faces, tmp_path):
    data = shutil.copytree(faces / "target", tmp_path / "data")
    rows = [(r["path"], r["label"], r["subject"], n % 2, "=x") for n, r in enumerate(read_csv(data / "manifest.csv"))]
    write_csv(data / "manifest.csv", [("path", "label", "subject", "group", "probability"), *rows])
    results = [run_sweep("vgg_face", data=data, seed=seed, out=tmp_path / str(seed), **QUICK) for seed in (1, 2)]
    kept = [own.predictions.query("data_group == '1'") for own in results]
    assert [len(rows) for rows in kept] == [len(own.predictions) // 2 for own in results]
    table = fer("combine", tmp_path / "1", tmp_path / "2", "--where", "group=1").stdout
    assert " | ".join(f"{(rows.label == rows.prediction).mean():.1%}" for rows in kept) in table
    assert "data_probability" in results[0].predictions


def test_a_recipe_field_that_this_release_doesnt_know_is_kept(first, tmp_path):
    ledger = shutil.copytree(first.folder, tmp_path / "later") / "ledger.jsonl"
    ledger.write_text(ledger.read_text().replace('"recipe": {"backbone"', '"recipe": {"mixup": 0.2, "backbone"'))
    assert list(open_sweep(ledger.parent).trials.mixup) == [0.2]
    ledger.write_text(ledger.read_text() + json.dumps({"event": "unheard of"}) + "\n")
    with pytest.raises(UserError, match=r"can't be read.*upgrade.*Nothing was changed"):
        open_sweep(ledger.parent)


def test_a_notebook_runs_two_sweeps_and_shows_the_report(faces, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    cells = [
        "from torch import nn\nfrom fer_core import run_sweep\nfrom fer_core.api import OwnBackbone, Sweep",
        "class Net(nn.Sequential):\n    def __init__(self):\n        super().__init__(nn.Conv2d(3, 8, 5, 2))",
        "sweep = Sweep('notebook', 'net', backbones={'net': OwnBackbone(Net, 32)})",
        f"options = dict(data={str(faces / 'target')!r}, trials=1, folds=1, robustness='none', set=['epochs=1'])",
        "run_sweep(sweep, final=False, seed=1, **options);",
        "run_sweep(sweep, **options)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.data["text/html"] for cell in notebook.cells for output in cell.outputs if "data" in output]
    assert len(shown) == 1 and shown[0].startswith("<iframe sandbox") and "The winner scores" in shown[0]
