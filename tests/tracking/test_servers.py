"""The mirror against real MLflow servers."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fer_core.console import redact
from fer_core.records.ledger import Ledger
from tests.support import QUICK, SMALL_GRID, assert_mirrored, events, fer, finish, free_port, serving, start, wait_for


def server(port, store, folder):
    options = [
        "--port",
        port,
        "--workers",
        1,
        "--backend-store-uri",
        store,
        "--artifacts-destination",
        folder / "served",
    ]
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return serving(f"http://127.0.0.1:{port}/health", "server", *options, program="mlflow", env=env, cwd=folder)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at postgresql://me:p@ss@db:5432/x now", "at postgresql://***@db:5432/x now"),
        ("https://me:a/b@host/", "https://***@host/"),
        ("mysql://db/x?user=me&password=abc&ssl=1", "mysql://db/x?user=me&password=***&ssl=1"),
        ("http://host:5000/a@b", "http://host:5000/a@b"),
    ],
)
def test_credentials_are_removed_from_uris(text, expected):
    assert redact(text) == expected


@pytest.mark.services
def test_an_outage_stalls_no_training_and_the_records_catch_up(faces, tmp_path):
    port, store, folder = free_port(), f"sqlite:///{tmp_path}/server.db", tmp_path / "sweep"
    env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    with server(port, store, tmp_path):
        sweep = start(
            "sweep", "msptl", "--data", faces / "target", *QUICK, *SMALL_GRID, "--seed", 7, "--out", folder, env=env
        )
        wait_for(lambda: events(folder, "trial"))
    wait_for(lambda: len(events(folder, "fold")) == 12)
    with server(port, store, tmp_path):
        assert "will catch up" in finish(sweep).stderr
    assert_mirrored(folder, store)


@contextlib.contextmanager
def postgresql(password):
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        Path(scratch, "password").write_text(password)
        shutil.chown(scratch, user or os.geteuid())

        def run(program, *arguments):
            subprocess.run(
                [programs / program, "-D", f"{scratch}/data", *arguments], user=user, cwd=scratch, check=True
            )

        run("initdb", "-U", "fer", "-A", "scram-sha-256", "-E", "UTF8", f"--pwfile={scratch}/password")
        run("pg_ctl", "-w", "-l", f"{scratch}/log", "-o", f"-h 127.0.0.1 -p {port} -k {scratch}", "start")
        try:
            yield f"postgresql+psycopg2://fer:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.services
def test_postgresql_gets_the_same_records_as_sqlite_and_no_password(faces, tmp_path):
    from mlflow import MlflowClient

    def records(uri):
        client = MlflowClient(uri)
        return {
            run.data.tags["fer.run"]: (
                *(run.info.run_name, run.info.status, run.info.start_time, run.data.params),
                {n: re.sub(r"(/\d+/runs/)?[0-9a-f]{32}", "ID", text) for n, text in run.data.tags.items()},
                {
                    n: sorted((p.step, p.value) for p in client.get_metric_history(run.info.run_id, n))
                    for n in run.data.metrics
                },
            )
            for run in assert_mirrored(folder, uri)
        }

    port, folder = free_port(), tmp_path / "sweep"
    command = ["sweep", "msptl", "--data", faces / "target", *QUICK, *SMALL_GRID, "--out", folder]
    with postgresql("hunter2") as store, server(port, store, tmp_path):
        env = {"MLFLOW_TRACKING_URI": f"http://me:hunter2@127.0.0.1:{port}", "FER_HOME": tmp_path / "home"}
        log = fer(*command, env=env).stderr
        served = records(f"http://127.0.0.1:{port}")
        assert len(fer("predict", "models:/msptl-target/latest", faces / "first", env=env).stdout.splitlines()) == 49
        log += fer(*command, env=env | {"MLFLOW_TRACKING_URI": store}).stderr
    fer(*command, env={"FER_HOME": tmp_path / "home"})
    assert served == records(f"sqlite:///{tmp_path}/home/mlflow.db")
    assert len(served) == 2 + 4 + sum(len(trial.folds) for trial in Ledger(folder).trials.values())
    assert list((tmp_path / "served").rglob("report.html"))
    assert "hunter2" not in log + str(served)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
