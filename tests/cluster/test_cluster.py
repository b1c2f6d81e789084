import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fer_core.driver.plan import DEMO_TRIALS
from fer_core.files import read_csv
from tests.cluster.hosts import HEAD, Hosts
from tests.support import QUICK, ROOT, assert_mirrored, draw_sets, events, finish, summary, wait_for

pytestmark = pytest.mark.services


def test_both_forms_of_ray_job_submit_on_one_machine():
    with Hosts(1) as hosts:

        def run(*arguments, **settings):  # with Ray's token made by `up`, and this Python not on the PATH
            return hosts.run(
                0, *arguments, cwd=ROOT, env={"RAY_AUTH_TOKEN": "", "PATH": "/usr/sbin:/usr/bin:/bin"}, **settings
            )

        bystander = hosts.start(0, "600", program=shutil.which("sleep"))
        assert "http://127.0.0.1:5000" in run("cluster", "up").stderr
        assert "already in the cluster" in run("cluster", "up", fails=True).stderr
        log = run("job", "submit", "sweeps/msptl.py", program="ray").stdout
        assert "The winner scores" in log and f"Trials: {DEMO_TRIALS}/{DEMO_TRIALS}" in log

        data = draw_sets(hosts.private / "data") / "target"
        job = ["job", "submit", "--address", "http://127.0.0.1:8265", "--working-dir", "."]
        sweep = [
            "--",
            "python",
            "sweeps/msptl.py",
            "--data",
            data,
            *QUICK,
            "--trials",
            6,
            "--set",
            "batch_size=2",
            "--out",
            "mine",
        ]
        folder = hosts.private / "fer" / "sweeps" / "mine"  # not in the job's temporary copy
        run(*job, "--no-wait", "--submission-id", "first", *sweep, program="ray")
        wait_for(lambda: events(folder, "fold"))
        run("job", "stop", "first", program="ray")
        assert "same command again to resume" in run("job", "logs", "first", program="ray").stdout
        assert f"{folder}/report.html" in run(*job, *sweep, program="ray").stdout
        assert_mirrored(folder, f"sqlite:///{hosts.private}/fer/mlflow.db")

        listing = "import mlflow; print(set(mlflow.search_runs(experiment_names=['msptl'])['tags.fer.level']))"
        assert (
            "fold"
            in hosts.run(
                0, "-c", listing, program="python", env={"MLFLOW_TRACKING_URI": "http://127.0.0.1:5000"}
            ).stdout
        )
        listeners = [line.split()[3] for line in run("-Hltn", program=shutil.which("ss")).stdout.splitlines()]
        assert len(listeners) > 4 and all(re.search(r"127\.0\.0\.1|::1", address) for address in listeners)
        assert "CPU" in run("cluster", "status").stdout
        run("cluster", "down")
        wait_for(lambda: hosts.pids(0) == [bystander.pid], 20)
        assert "No cluster" in run("cluster", "status", fails=True).stderr


def test_workers_that_see_none_of_the_heads_files_finish_a_sweep():
    with Hosts(3) as hosts:
        data, folder = draw_sets(hosts.private / "data"), hosts.private / "sweep"
        hosts.run(0, "cluster", "up", "--host", HEAD, "--cpus", 0)
        assert hosts.run(1, hosts.private, program=shutil.which("ls")).stdout == ""
        hosts.run(1, "cluster", "join", f"{HEAD}:6379", env={"RAY_AUTH_TOKEN": "wrong"}, fails=True)
        sweep = [
            "sweep",
            "msptl",
            "--data",
            data / "target",
            "--source",
            data / "first",
            "--source",
            data / "second",
            *QUICK,
        ]
        sweep += ["--trials", 8, "--outer-folds", 2, "--folds", 2, "--no-prune", "--set", "batch_size=4"]
        sweep += ["--set", "freeze=conv1", "--address", f"{HEAD}:6379", "--out", folder]
        assert "no node has that" in hosts.run(0, *sweep, fails=True).stderr

        hosts.run(1, "cluster", "join", f"{HEAD}:6379", "--cpus", 1, "--gpus", 1)  # pretend GPUs
        driver = hosts.start(0, *sweep)
        wait_for(lambda: events(folder, "trial") or driver.poll() is not None)
        hosts.run(2, "cluster", "join", f"{HEAD}:6379", "--cpus", 1, "--gpus", 1)
        log = finish(driver).stderr

        assert {fold["node"] for fold in events(folder, "fold")} == {"10.77.0.2", "10.77.0.3"}
        steps = summary(folder)["steps"]
        assert all(steps[kind]["computed"] for kind in ("pixels", "activations", "source", "fold"))
        assert steps["source"]["reused"] and not any(counts["repeated"] for counts in steps.values())
        assert hosts.token not in log + (folder / "ledger.jsonl").read_text()

        script = shutil.copy(ROOT / "examples" / "own_backbone.py", hosts.private)
        own = ["--trials", 2, "--folds", 1, "--address", f"{HEAD}:6379", "--out", (folder := hosts.private / "own")]
        hosts.run(0, script, *own, "--robustness", "none", program="python")
        assert {fold["node"] for fold in events(folder, "fold")} <= {"10.77.0.2", "10.77.0.3"}
        Path(script).unlink()
        row = read_csv(folder / "predictions.csv")[0]
        answer = hosts.run(0, "predict", folder, row["path"], "--trust-code").stdout
        assert f"0,{row['prediction']},{row['probability']}" in answer

        hosts.run(1, "cluster", "down")
        assert (hosts.pids(1), bool(hosts.pids(2))) == ([], True)


def test_a_few_rounds_of_chaos():
    done = subprocess.run(
        [sys.executable, "-m", "tests.cluster.chaos", "--faults", "5"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "5 faults survived" in done.stdout
