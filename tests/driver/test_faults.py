"""Sweeps that are refused, stopped or killed."""

import http.server
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support import (
    QUICK,
    ROOT,
    SMALL_GRID,
    assert_mirrored,
    events,
    fer,
    finish,
    fold_scores,
    free_port,
    kill_tree,
    mlflow_runs,
    start,
    summary,
    wait_for,
)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "~/no such"], "There is no file or folder at /"),
        (["--data", ""], "the path is empty"),
        (["--backbone", "vgg"], "Choose from: vgg-face, vgg16"),
        (["--set", "freeze=fc6"], "Choose from: none, conv1"),
        (["--trials", "0"], "--trials"),
        (["--source-grey", "demo-frontl"], "Did you mean demo-frontal"),
        (["--folds", "40"], "too few subjects"),
        (["--weights", "nowhere.pth"], "no weights file at /"),
    ],
)
def test_a_mistake_is_refused_before_ray_is_even_imported(arguments, message):
    log = fer("sweep", "msptl", *arguments, fails=True, env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    assert message in log
    assert not {"ray", "torch", "mlflow"} & {line.rpartition(" ")[2] for line in log.splitlines()}


def test_missing_weights_say_where_the_file_goes(faces, tmp_path):
    env = {"HF_HUB_OFFLINE": 1, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}
    log = fer("sweep", "vgg_face", "--data", faces / "target", "--backbone", "vgg16", fails=True, env=env).stderr
    assert "weights/vgg16.safetensors" in log and "--backbone onet" in log


def test_a_copied_sweep_file_searches_what_it_says(tmp_path):
    text = (ROOT / "sweeps" / "vgg_face.py").read_text()
    (tmp_path / "mine.py").write_text(text.replace("space=Space(),", "space=Space(momentum=[0.5, 0.9]),"))
    log = subprocess.run(
        [sys.executable, tmp_path / "mine.py", "--dry-run"], capture_output=True, text=True, check=True
    ).stderr
    assert "momentum: 0.5, 0.9" in log and "SYNTHETIC" in log


def test_a_tracking_server_that_is_down_or_forbids_us_is_a_quick_error(faces, tmp_path):
    class Forbidding(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Forbidding) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for port, cause in ((server.server_port, "403 Forbidden"), (free_port(), "connection is refused")):
            env = {"MLFLOW_TRACKING_URI": f"http://me:hunter2@127.0.0.1:{port}"}
            log = fer(
                "sweep", "msptl", "--data", faces / "target", *QUICK, "--out", tmp_path, fails=True, env=env
            ).stderr
            assert cause in log and "hunter2" not in log
        server.shutdown()
    assert not events(tmp_path, "trial")


def test_when_every_trial_diverges_the_job_fails_with_the_cause(faces, tmp_path, fer_home):
    wild = ["--set", "optimizer=sgd", "--set", "lr=1e30", "--set", "freeze=none", "--trials", 2]
    command = ["sweep", "msptl", "--data", faces / "first", "--folds", 2, *QUICK, *wild, "--out", tmp_path]
    log = fer(*command, fails=True).stderr
    assert "No trial finished" in log and "diverged" in log
    assert "No trial finished" in fer(*command, "--no-final", fails=True).stderr
    runs = assert_mirrored(tmp_path, f"sqlite:///{fer_home}/mlflow.db")
    assert {run.info.status for run in runs} == {"FAILED"}
    assert sum("diverged" in run.data.tags.get("fer.cause", "") for run in runs) == 2


def test_a_sweep_that_is_killed_and_interrupted_ends_as_an_undisturbed_one(faces, tmp_path, request):
    """The two start at once on a new MLflow store, with the UI open, and have a cache each."""
    uri, folder = f"sqlite:///{tmp_path}/store.db", tmp_path / "disturbed"

    def run(name):
        arguments = ["--data", faces / "target", *QUICK, *SMALL_GRID, "--set", "batch_size=2", "--out", tmp_path / name]
        process = start(
            "sweep", "msptl", *arguments, env={"FER_HOME": tmp_path / f"{name}-home", "MLFLOW_TRACKING_URI": uri}
        )
        request.addfinalizer(lambda: process.poll() is None and kill_tree(process))
        return process

    ui = start("ui", "--port", free_port(), env={"MLFLOW_TRACKING_URI": uri})
    request.addfinalizer(lambda: kill_tree(ui))
    calm, disturbed = run("calm"), run("disturbed")
    wait_for(lambda: len(events(folder, "fold")) >= 2)
    disturbed.kill()
    disturbed.communicate()
    finish(calm)
    wait_for(lambda: {run.info.status for run in mlflow_runs(folder, uri)} == {"FINISHED", "KILLED"})
    saved = events(folder, "fold")
    assert "no test score" in Path(fer("report", folder).stdout.strip()).read_text()

    disturbed = run("disturbed")
    wait_for(lambda: len(events(folder, "run")) == 2)
    assert "Another process" in finish(run("disturbed"), fails=True).stderr
    wait_for(lambda: len(events(folder, "fold")) > len(saved))
    disturbed.send_signal(signal.SIGINT)
    assert "Run the same command again to resume" in finish(disturbed, fails=True).stderr

    finish(run("disturbed"))
    assert ui.poll() is None
    assert events(folder, "fold")[: len(saved)] == saved
    assert len(events(folder, "fold")) == 4 * 3
    assert fold_scores(folder) == fold_scores(tmp_path / "calm")
    assert summary(folder)["best"] == summary(tmp_path / "calm")["best"]
    for name in ("calm", "disturbed"):
        assert {run.info.status for run in assert_mirrored(tmp_path / name, uri)} == {"FINISHED"}
