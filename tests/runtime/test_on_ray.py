"""The tuner and the cache actor on a real Ray with one pretend GPU. Folds are scripted, so that faults come on cue."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import ray

from fer_core.errors import UserError
from fer_core.records.ledger import Ledger
from fer_core.runtime import cache, resources
from fer_core.runtime.resources import Request, choose_request
from fer_core.runtime.session import ray_session
from fer_core.runtime.tuner import run_trials
from fer_core.runtime.workers import Context
from fer_core.search.dispatch import Failure
from fer_core.store.disk import DiskCache
from tests.search.fakes import dispatcher_of, header, space_of, success


@pytest.fixture(scope="module", autouse=True)
def cluster():
    init = ray.init
    with mock.patch("ray.init", lambda *a, **k: init(*a, **k, num_gpus=1)), ray_session(cpus=2):
        yield


def run(folder, script, trials, gpus=0, timetable=None):
    """A fold that the script lets pass gives the number of its GPUs in place of its node."""
    passed = success(0.5)

    @dataclass
    class Scripted:
        context: Context

        def __call__(self, recipe, outer, fold):
            call = f"{recipe.lr_scale:g}.{fold}"
            with (folder / ".calls").open("a+") as calls:
                print(call, file=calls, flush=True)
            tries = (folder / ".calls").read_text().split().count(call)
            return script(call, tries, self.context.request) or replace(passed, node=str(len(ray.get_gpu_ids())))

    with Ledger.writing(folder, header(folds=2)) as ledger:
        dispatcher = dispatcher_of(
            ledger, space_of(lr_scale=list(range(1, 9))), trials, "grid", False, timetable=timetable
        )
        request = run_trials(dispatcher, Scripted(Context(None, None, Request(1, gpus))))
    return list(ledger.trials.values()), sorted((folder / ".calls").read_text().split()), request


def test_only_the_fold_that_failed_is_redone_and_failures_keep_their_cause(tmp_path):
    def script(call, tries, request):
        if (call, tries) == ("1.1", 1):
            os.kill(os.getpid(), 9)
        if (call, tries) == ("2.1", 1) or (call == "4.0" and tries <= 4):
            raise RuntimeError("a flaky disk")
        return Failure("diverged", "diverged: loss was nan") if call == "3.0" else None

    trials, calls, _ = run(tmp_path, script, 4)
    assert [trial.status for trial in trials] == ["complete", "complete", "diverged", "error"]
    assert calls == ["1.0", "1.1", "1.1", "2.0", "2.1", "2.1", "3.0", *["4.0"] * 4]
    assert "nan" in trials[2].cause and "a flaky disk" in trials[3].cause
    trials, calls, _ = run(tmp_path, script, 4)
    assert (trials[3].status, calls.count("3.0")) == ("complete", 1)


def test_running_out_of_gpu_memory_gives_each_trial_more_of_the_card(tmp_path):
    trials, _, request = run(tmp_path, lambda _, __, r: Failure("memory", "out") if r.gpus < 1 else None, 3, 0.5)
    assert request.gpus == 1
    assert [int(fold.node) for trial in trials for fold in trial.folds] == [1] * 6


def test_when_time_is_up_a_fold_in_hand_is_dropped_and_its_trial_can_resume(tmp_path):
    def is_up():
        return "2.0" in (tmp_path / ".calls").read_text()

    timetable = SimpleNamespace(admits=lambda *_: True, learn_from=lambda _: None, is_up=is_up)
    trials, _, _ = run(tmp_path, lambda call, *_: time.sleep(3600) if call == "2.0" else None, 2, timetable=timetable)
    assert [trial.status for trial in trials] == ["complete", "running"]
    assert [trial.status for trial in run(tmp_path, lambda *_: None, 2)[0]] == ["complete", "complete"]


def test_a_full_disk_ends_the_sweep_and_blames_no_trial(tmp_path):
    with pytest.raises(OSError, match="No space left"):
        run(tmp_path, lambda *_: Path("/dev/full").write_text("x"), 2)
    assert {trial.status for trial in Ledger(tmp_path).trials.values()} == {"running"}


def test_requests_follow_what_the_cluster_has(monkeypatch):
    assert choose_request(1, None, 0.25, False) == Request(1, 0.25)
    with pytest.raises(UserError, match=r"no node has that.*2 CPUs and 1 GPUs"):
        choose_request(4, None, 0.25, False)
    monkeypatch.setattr(resources, "live_nodes", lambda: [{"CPU": 2}])
    assert choose_request(1, None, 0.25, False) == Request(1, 0)
    with pytest.raises(UserError, match="2 CPUs and 0 GPUs"):
        choose_request(1, 0.5, 0.25, False)
    group = SimpleNamespace(resources={"CPU": 8, "GPU": 1}, max_count=4)
    monkeypatch.setattr(
        ray._private.state.state, "get_cluster_config", lambda: SimpleNamespace(node_group_configs=[group])
    )
    assert choose_request(1, None, 0.25, False).gpus == 0.25


def test_a_step_is_computed_once_however_many_want_it(tmp_path):
    store = cache.ClusterStore.start(DiskCache(tmp_path), 10**6)

    @ray.remote
    def want():
        return store.once("source-1", lambda: time.sleep(1) or {"pid": np.array([os.getpid()])})["pid"][0]

    assert len(set(ray.get([want.remote() for _ in range(4)]))) == 1
    counts = store.take_counters()["source"]
    assert (counts["computed"], counts["reused"]) == (1, 3)


def test_a_dead_holders_claim_is_freed(monkeypatch):
    clock = [0]
    monkeypatch.setattr(cache, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    claims = cache.CacheActor(None, 0)
    assert claims.claim("key", "first") == "yours"
    clock[0] = 10
    claims.renew("key", "first")
    clock[0] = 20
    assert claims.claim("key", "second") == "wait"
    clock[0] = 30
    assert claims.claim("key", "second") == "yours"
