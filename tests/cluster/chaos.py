"""Break sweeps at seeded random moments, and check that each one still ends as an undisturbed one does.

    python -m tests.cluster.chaos --faults 20 --seed 0        # needs root, for network namespaces and a small disk

A head and a worker run a grid without pruning, from a cold cache each time, and log to an MLflow server.
"""

import argparse
import contextlib
import os
import random
import shutil
import subprocess
import time

import psutil

from tests.cluster.hosts import HEAD, Hosts
from tests.support import (
    QUICK,
    SMALL_GRID,
    assert_mirrored,
    draw_sets,
    events,
    finish,
    fold_scores,
    kill_tree,
    summary,
    wait_for,
)

FAULTS_PER_SWEEP = 2
FOLDS = 12


class Chaos:
    def __init__(self, hosts, disk):
        self.hosts, self.disk = hosts, disk
        self.data = draw_sets(hosts.private / "data")
        self.store = f"sqlite:///{hosts.private}/server.db"
        self.env = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:5000"}
        self.start_server()
        hosts.run(0, "cluster", "up", "--host", HEAD, "--cpus", 1, env=self.env)
        self.join()

    def start_server(self):
        options = ["--workers", 1, "--backend-store-uri", self.store]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.server = self.hosts.start(0, "server", *options, program="mlflow", env=env, **quiet)
        ask = ["-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/health')"]
        wait_for(lambda: time.sleep(1) or self.hosts.start(0, *ask, program="python", **quiet).wait() == 0)

    def join(self):
        self.hosts.run(1, "cluster", "join", f"{HEAD}:6379", "--cpus", 1)

    def start_driver(self):
        data = ["--data", self.data / "target", "--source", self.data / "first", "--set", "schedule=msptl"]
        settings = [
            "--set",
            "source_lr_scale=1",
            "--set",
            "batch_size=2",
            "--address",
            f"{HEAD}:6379",
            "--out",
            self.folder,
        ]
        self.driver = self.hosts.start(
            0, "sweep", "msptl", *data, *QUICK, *SMALL_GRID, *settings, env=self.env | {"FER_HOME": self.disk}
        )

    def sweep(self, name, faults):
        """Run one sweep to its end. Each fault is (kind, folds finished, further seconds)."""
        shutil.rmtree(self.disk / "cache" / "steps", ignore_errors=True)
        self.folder, snapshots, struck = self.disk / name, [], 0
        self.start_driver()
        for kind, folds, delay in faults:
            wait_for(lambda folds=folds: len(events(self.folder, "fold")) >= folds and events(self.folder, "run"))
            time.sleep(delay)
            snapshots.append(events(self.folder, "fold"))
            if self.driver.poll() is None and not events(self.folder, "final") and getattr(self, kind)() is not False:
                print(f"  {kind}, after {len(snapshots[-1])} of {FOLDS} folds", flush=True)
                struck += 1
        if "records are behind" in finish(self.driver).stderr:
            self.start_driver()
            finish(self.driver)
        folds = events(self.folder, "fold")
        assert len(folds) == FOLDS and all(folds[: len(seen)] == seen for seen in snapshots), "a fold was redone"
        assert {run.info.status for run in assert_mirrored(self.folder, self.store)} == {"FINISHED"}
        result = summary(self.folder)
        return (fold_scores(self.folder), result["best"], result["accuracy"]), struck

    def kill_driver(self):
        self.driver.kill()
        self.driver.communicate()
        self.start_driver()

    def kill_trial(self):
        while len(events(self.folder, "fold")) < FOLDS:
            for pid in self.hosts.pids(1) + self.hosts.pids(0):
                with contextlib.suppress(psutil.Error, IndexError):
                    if psutil.Process(pid).cmdline()[0].endswith("Trainable.train"):
                        return psutil.Process(pid).kill()
            time.sleep(0.05)
        return False

    def kill_node(self):
        self.hosts.kill(1)
        self.join()

    def tracking_outage(self):
        kill_tree(self.server)
        self.start_server()

    def full_disk(self):
        filler = self.disk / "filler"
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.disk).free - 2**20)
        with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        log = finish(self.driver, fails=True).stderr
        assert "The disk is full" in log, log
        filler.unlink()
        self.start_driver()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws, kinds = random.Random(options.seed), []
    with Hosts(2) as hosts:
        (disk := hosts.private / "disk").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300m", "none", disk], check=True)
        try:
            chaos = Chaos(hosts, disk)
            expected, survived, number = chaos.sweep("calm", [])[0], 0, 0
            while survived < options.faults:
                count, number = min(FAULTS_PER_SWEEP, options.faults - survived), number + 1
                if len(kinds) < count:
                    kinds += draws.sample(["kill_driver", "kill_trial", "kill_node", "tracking_outage", "full_disk"], 5)
                moments = sorted(max(0, draws.randrange(-2, FOLDS - 2)) for _ in range(count))
                faults = [(kinds.pop(0), folds, draws.uniform(0, 0.5 if folds else 12)) for folds in moments]
                print(f"Sweep {number}", flush=True)
                result, struck = chaos.sweep(f"sweep{number}", faults)
                assert result == expected, "the scores or the winner differ"
                survived += struck
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)
    print(f"{survived} faults survived")


if __name__ == "__main__":
    main()
