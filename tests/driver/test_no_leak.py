import random
import shutil
from dataclasses import replace
from statistics import fmean, stdev

from fer_core.cli.sweep import sweep_named
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.driver.run import run_sweep
from fer_core.files import read_csv, write_csv
from tests.support import summary

SETTINGS = (
    "lr_scale=1,4",
    "freeze=conv2,conv3",
    "head_lr_mult=1",
    "lr_decay=1",
    "weight_decay=0.01",
    "epochs=3",
    "views=2",
)


def test_scrambling_a_test_folds_labels_changes_no_prediction_on_it(faces, tmp_path, monkeypatch):
    """The second sweep has no cache, so it reuses nothing from the first, and must still match it to the last digit."""
    data, sweep = shutil.copytree(faces / "target", tmp_path / "data"), sweep_named("vgg_face")
    options = Options(
        data, backbone="onet", set=(*SETTINGS, "patience=1"), search="grid", folds=2, outer_folds=2, robustness="none"
    )
    splits = make_plan(sweep, options).splits
    monkeypatch.setattr("fer_core.driver.plan.outer_splits", lambda *_: splits)
    run_sweep(sweep, replace(options, out=tmp_path / "true"))
    true = read_csv(tmp_path / "true" / "predictions.csv")
    tested = [row for row in true if row["outer_fold"] == "0"]
    labels = random.Random(0).sample([row["label"] for row in tested], len(tested))
    scrambled = dict(zip((row["path"] for row in tested), labels, strict=True))
    rows = [(row["path"], scrambled.get(row["path"], row["label"]), row["subject"]) for row in true]
    write_csv(data / "manifest.csv", [("path", "label", "subject"), *rows])
    run_sweep(sweep, replace(options, out=tmp_path / "scrambled", cache=False))

    def answers(name, fold):
        rows = read_csv(tmp_path / name / "predictions.csv")
        return [(row["path"], row["prediction"], row["probability"]) for row in rows if row["outer_fold"] == fold]

    assert answers("true", "0") == answers("scrambled", "0")
    assert answers("true", "1") != answers("scrambled", "1")  # that search trained on the scrambled labels

    result = summary(tmp_path / "true")
    scores = [split["accuracy"] for split in result["outer_splits"]]
    assert (result["accuracy"], result["accuracy_std"], len(true)) == (fmean(scores), stdev(scores), 144)
    assert "most frequent winner" in result["model"]
