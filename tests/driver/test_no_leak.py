import random
import shutil
from statistics import fmean, stdev

from fer_core import run_sweep
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.driver.sweep import sweep_named
from fer_core.files import write_csv
from fer_core.runtime.session import ray_session
from fer_core.search import study

SETTINGS = {"lr_scale": [0.01, 0.1, 1, 4], "freeze": ["conv2", "conv3"], "epochs": 3, "views": 2, "patience": 1}


def test_scrambling_a_test_folds_labels_changes_no_prediction_on_it(faces, tmp_path, monkeypatch):
    """With TPE, pruning, sources, calibration and ensembles.

    The second sweep has no cache, and must still match the first to the last digit.
    One trial runs at a time, as TPE and pruning depend on the order in which trials finish.
    """
    data = shutil.copytree(faces / "target", tmp_path / "data")
    options = {"data": data, "source": [faces / "first", faces / "second"], "backbone": "onet", "trials": 10}
    options |= {"set": SETTINGS | {"source_epochs": 1}, "folds": 2, "outer_folds": 2, "robustness": "none"}
    options |= {"ensemble": 3, "metric": "uar"}
    splits = make_plan(sweep_named("msptl"), Options.of(options)).splits  # which are stratified, so are held fixed
    monkeypatch.setattr("fer_core.driver.plan.outer_splits", lambda *_: splits)
    monkeypatch.setattr("fer_core.runtime.tuner._Bridge.limit", lambda _: 1)
    modelled, sample = [], study.optuna.samplers.TPESampler._sample
    monkeypatch.setattr(study.optuna.samplers.TPESampler, "_sample", lambda *a: modelled.append(1) or sample(*a))

    with ray_session():
        true = run_sweep("msptl", **options, out=tmp_path / "true")
        rows = true.predictions.copy()
        tested = rows.outer_fold == 0
        rows.loc[tested, "label"] = random.Random(0).sample(list(rows.label[tested]), tested.sum())
        write_csv(data / "manifest.csv", [("path", "label", "subject"), *rows[["path", "label", "subject"]].values])
        scrambled = run_sweep("msptl", **options, out=tmp_path / "scrambled", cache=False)

    def answers(result, fold):
        return result.predictions.query(f"outer_fold == {fold}").filter(regex="^(path|prediction|probability)")

    def trials(result):
        return result.trials.query("outer_fold == 0").drop(columns="seconds")

    assert modelled and "pruned" in set(trials(true).status) and {"tl", "ptl", "msptl"} <= set(trials(true).schedule)
    assert true.summary["outer_splits"][0]["members"][1:]
    assert trials(true).equals(trials(scrambled))
    assert answers(true, 0).equals(answers(scrambled, 0)) and "prediction_tl" in answers(true, 0)
    assert not answers(true, 1).equals(answers(scrambled, 1))  # that search trained on the scrambled labels

    scores = [split["accuracy"] for split in true.summary["outer_splits"]]
    assert (true.summary["accuracy"], true.summary["accuracy_std"], len(rows)) == (fmean(scores), stdev(scores), 144)
    assert "most frequent winner" in true.summary["model"]
