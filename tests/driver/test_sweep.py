"""What a whole sweep leaves behind, and what running it again does."""

import ipaddress
import shutil
from statistics import fmean

from fer_core.files import read_csv
from fer_core.records.ledger import Ledger
from tests.support import assert_mirrored, events, fer, summary


def test_the_folder_holds_the_results(finished):
    result, rows = summary(finished.folder), read_csv(finished.folder / "predictions.csv")
    assert (result["format_version"], result["trials_finished"], result["test_images"]) == (1, 8, len(rows))
    assert list(rows[0])[:4] == ["path", "label", "prediction", "outer_fold"]
    assert result["accuracy"] == fmean(row["label"] == row["prediction"] for row in rows) > 1 / 6
    winner = Ledger(finished.folder).ranked(0)[0]
    assert result["best"] == winner.recipe.values
    assert set(result["baselines"]) == {"recipe", "direct", "tl", "ptl", "msptl"}
    assert [result["robustness"]["curves"][kind]["levels"] for kind in ("noise", "blur")] == [list(range(1, 11))] * 2
    assert len(read_csv(finished.folder / "curves.csv")) == 3 * len(events(finished.folder, "fold"))


def test_shared_steps_are_computed_once(finished):
    steps = summary(finished.folder)["steps"]
    assert steps["source"]["reused"] > 0
    assert {counts["repeated"] for counts in steps.values()} == {0}


def test_the_log_has_progress_and_next_steps_and_no_ray_noise(finished):
    assert "Trials: 8/8, best validation accuracy" in finished.log
    assert f"Report:  {finished.folder}/report.html" in finished.log
    assert not any(word in finished.log for word in ("INFO", "WARNING", "Warning", "pid=", "raylet"))


def test_it_listened_and_talked_on_loopback_only(finished):
    addresses = {
        ipaddress.ip_address(address.removeprefix("::ffff:")) for address in finished.listeners | finished.peers
    }
    assert addresses
    assert all(address.is_loopback for address in addresses)


def test_mlflow_has_nested_runs_with_curves_and_versions(finished, fer_home):
    from mlflow import MlflowClient

    uri = f"sqlite:///{fer_home}/mlflow.db"
    runs = {run.info.run_id: run for run in assert_mirrored(finished.folder, uri)}
    level = {id_: run.data.tags["fer.level"] for id_, run in runs.items()}
    parents = {(level[id_], level.get(run.data.tags.get("mlflow.parentRunId"))) for id_, run in runs.items()}
    assert parents == {("sweep", None), ("trial", "sweep"), ("fold", "trial"), ("final", "sweep")}
    by_id = {run.data.tags["fer.run"]: run for run in runs.values()}
    winner = Ledger(finished.folder).ranked(0)[0]
    assert "(best)" in by_id[winner.id].info.run_name
    assert by_id[winner.id].data.metrics["cv_accuracy"] == winner.accuracy
    curve = MlflowClient(uri).get_metric_history(by_id[f"{winner.id}-2"].info.run_id, "val_loss")
    assert [point.value for point in sorted(curve, key=lambda point: point.step)] == winner.folds[1].curves["val_loss"]
    sweep = by_id["sweep"]
    assert sweep.data.params["data_fingerprint"] == summary(finished.folder)["data_fingerprint"]
    assert {"version.code", "version.torch", "version.ray"} <= set(sweep.data.tags)
    assert "report.html" in {file.path for file in MlflowClient(uri).list_artifacts(sweep.info.run_id)}


def test_the_same_command_again_does_nothing_and_another_protocol_is_refused(finished):
    before = (finished.folder / "ledger.jsonl").read_bytes()
    assert "already finished" in fer("sweep", "msptl", *finished.arguments, cwd=finished.cwd).stderr
    refusal = fer("sweep", "msptl", *finished.arguments, "--seed", 5, cwd=finished.cwd, fails=True).stderr
    assert "seed was 0 and is now 5" in refusal
    assert (finished.folder / "ledger.jsonl").read_bytes() == before


def test_a_dry_run_shows_what_is_cached_and_writes_no_sweep(finished, tmp_path):
    shown = fer("sweep", "msptl", *finished.arguments, "--out", tmp_path / "new", "--dry-run", cwd=finished.cwd).stderr
    header = Ledger(finished.folder).header
    images = header.splits[0].pool + sum(source.images for source in header.sources.values())
    views = 3 * images  # two for training, and the plain one
    cached = (f"crops, {images} of {images}", f"conv3 outputs, {views} of {views}")
    assert all(text in shown for text in ("test images; training/validation", "960 distinct", *cached)), shown
    assert not (tmp_path / "new").exists()


def test_a_moved_sweep_extends_with_a_cold_cache_and_a_new_store(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "moved")
    more = ["--out", folder, "--trials", 9, "--robustness", "none", "--compare", "none"]
    fer("sweep", "msptl", *finished.arguments, *more, cwd=finished.cwd, env={"FER_HOME": tmp_path / "home"})
    assert summary(folder)["trials_finished"] == 9
    assert Ledger(folder).header.id != Ledger(finished.folder).header.id
    old = events(finished.folder, "fold")
    assert events(folder, "fold")[: len(old)] == old
    assert len({fold["trial"] for fold in events(folder, "fold")[len(old) :]}) == 1
    assert_mirrored(folder, f"sqlite:///{tmp_path}/home/mlflow.db")


def test_each_schedule_can_have_a_search_of_its_own(faces, tmp_path):
    data = ["--data", faces / "target", "--source", faces / "first", "--source", faces / "second", "--backbone", "onet"]
    settings = ["epochs=2", "views=1", "damaged_views=1", "source_epochs=1", "freeze=conv3"]
    settings += ["learner=descent,ridge", "penalties=2"]
    options = ["--compare", "tuned", "--trials", 3, "--folds", 1, "--robustness", "paper", "--split-by", "image"]
    fer("sweep", "backbones", *data, *(f"--set={setting}" for setting in settings), *options, "--out", tmp_path)
    ledger, result = Ledger(tmp_path), summary(tmp_path)
    for schedule in ("direct", "tl", "ptl", "msptl"):
        assert [trial.recipe.schedule for trial in ledger.ranked(0, schedule)] == [schedule] * 3
        best, baseline = ledger.ranked(0, schedule)[0], result["baselines"][schedule]
        assert baseline["validation_accuracy"] == best.accuracy
        is_direct = best.recipe.learner == "ridge" and schedule != "tl"  # source stages can't reach a ridge head
        assert baseline["configurations"][0]["schedule"] == ("direct" if is_direct else schedule)
    page = (tmp_path / "report.html").read_text()
    assert "trained on these kinds of damage: noise, blur" in page and "one person can be on both sides" in page
