"""Helpers for tests that use the product as its users do."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from fer_core.data.demo import DemoSet, write_set
from fer_core.records.ledger import Ledger

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
QUICK = ["--backbone", "onet", "--set", "epochs=2", "--set", "views=2", "--robustness", "none", "--compare", "none"]
# A grid of four trials whose settings are otherwise fixed.
SMALL_GRID = [
    *("--search", "grid", "--no-prune", "--set", "lr_scale=1,2", "--set", "freeze=conv2,conv3"),
    *("--set", "head_lr_mult=1", "--set", "lr_decay=1", "--set", "weight_decay=0.01"),
]


def draw_sets(folder):
    for name, subjects in {"target": 12, "first": 4, "second": 5}.items():
        write_set(folder / name, DemoSet(subjects, 12, 0, 20, 0.7, 0, 3), name)
    return folder


def picture(path, seed, size=(40, 40)):
    """Save a smooth random picture that no other seed's resembles."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(coarse).resize(size, Image.BICUBIC).save(
        path, Image.registered_extensions().get(path.suffix.lower(), "PNG")
    )
    return path


def start(*arguments, env=None, program="fer", **settings):
    environment = (
        os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | {k: str(v) for k, v in (env or {}).items()}
    )
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [BIN / program, *map(str, arguments)], env={k: v for k, v in environment.items() if v}, **streams | settings
    )


def fer(*arguments, fails=False, **settings):
    """Run a command to its end. Whether it works or fails, it must show no traceback."""
    return finish(start(*arguments, **settings), fails)


def finish(process, fails=False):
    try:
        out, err = process.communicate(timeout=900)
    finally:
        process.kill()
    assert (process.returncode != 0) == fails, f"exit {process.returncode}\n{out}\n{err}"
    assert "Traceback" not in (err or ""), err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def events(folder, kind):
    path = Path(folder) / "ledger.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [event for line in lines if line.endswith("\n") and (event := json.loads(line))["event"] == kind]


def fold_scores(folder):
    return {id_: [(f.accuracy, f.loss) for f in trial.folds] for id_, trial in Ledger(folder).trials.items()}


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def mlflow_runs(folder, uri):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(experiments, f"tags.`fer.sweep` = '{Ledger(folder).header.id}'", max_results=50_000)


def assert_mirrored(folder, uri):
    """MLflow has exactly one run for the sweep and for each trial and fold, and none is left running."""
    runs, trials = mlflow_runs(folder, uri), Ledger(folder).trials.values()
    levels = [run.data.tags["fer.level"] for run in runs]
    assert [levels.count(level) for level in ("sweep", "trial", "fold")] == [
        1,
        len(trials),
        sum(len(t.folds) for t in trials),
    ]
    assert len({run.data.tags["fer.run"] for run in runs}) == len(runs)
    assert "RUNNING" not in {run.info.status for run in runs}
    return runs


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_up(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextlib.contextmanager
def serving(url, *arguments, **settings):
    process = start(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **settings)
    try:
        wait_for(lambda: is_up(url) or process.poll() is not None)
        assert process.poll() is None, "the server ended at once"
        yield process
    finally:
        kill_tree(process)


@dataclass
class Finished:
    folder: Path
    arguments: list
    cwd: Path
    log: str
    listeners: set
    peers: set

    @classmethod
    def run(cls, faces, cwd):
        data = {name: os.path.relpath(faces / name, cwd) for name in ("target", "first", "second")}
        arguments = [
            "--data",
            data["target"],
            "--source",
            data["first"],
            "--source",
            data["second"],
            "--out",
            "my sweep",
        ]
        arguments += ["--backbone", "onet", "--trials", 8, "--folds", 2, "--set", "freeze=conv2,conv3"]
        arguments += ["--set", "epochs=3", "--set", "views=2", "--set", "source_epochs=2"]
        (long_temp := cwd / ("very-long-" * 12)).mkdir()
        process = start(*arguments, program=ROOT / "sweeps" / "msptl.py", cwd=cwd, env={"TMPDIR": long_temp})
        listeners, peers = set(), set()
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                    for connection in member.net_connections():
                        listeners |= {connection.laddr.ip} if connection.status == "LISTEN" else set()
                        peers |= {connection.raddr.ip} if connection.raddr else set()
            time.sleep(0.5)
        return cls(cwd / "my sweep", arguments, cwd, finish(process).stderr, listeners, peers)
