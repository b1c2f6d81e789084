"""`--minutes` on a made-up clock, with made-up folds that take as long as their recipes say."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fer_core.backbones.catalog import ONET
from fer_core.records.ledger import Ledger
from fer_core.search import timetable as timetables
from fer_core.search.budget import plan_searches
from fer_core.search.dispatch import Dispatcher
from fer_core.search.estimates import Estimates
from fer_core.search.study import Search
from fer_core.search.timetable import FinalStage, Timetable
from fer_core.training.hardware import BlockFacts, Hardware
from fer_core.training.images import Part
from fer_core.training.job import Job
from tests.search.fakes import BY_ACCURACY, header, space_of, success

SPACE = space_of(epochs=[6, 60, 6000], lr_scale="0.1..10")
BLOCK = BlockFacts(dict.fromkeys(["mean", "grid", "flatten"], 100), 1000, 1e-4, 1e-4)
HARDWARE = Hardware("cpu", "fp32", {("onet", 48): [BLOCK] * 5}, {"onet": 1}, 1e-11)


def run(folder, seconds, slowness, monkeypatch):
    """Returns the ledger, and when the sweep would end. Folds take `slowness` times their first estimate."""
    clock = [0.0]
    monkeypatch.setattr(timetables, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    job, folds = Job(0, "fp32", None, {"onet": ONET}, {}, {}), [[(Part(None, np.arange(200)),) * 2] * 3]
    truth, final = Estimates(job, HARDWARE, folds), FinalStage(Estimates(job, HARDWARE, folds), [300], 100, slots=1)
    with Ledger.writing(folder, header()) as ledger:
        timetable = Timetable(ledger, final, seconds, spare=0, members=1, compared=[])
        timetable.backbones = ["onet"]
        (plan,) = plan_searches(SPACE, "none", 500, is_exact=True)
        dispatcher = Dispatcher([Search(ledger, 0, plan, "random", False)], BY_ACCURACY, timetable)
        while dispatcher.has_work():
            trial, goes_on = dispatcher.next_trial(), True
            while trial and goes_on:
                clock[0] += (taken := slowness * truth.trial(trial.recipe, 0) / 3)
                goes_on = dispatcher.record(trial, success(0.5 + trial.recipe.epochs / 1e3, taken))
    winner = ledger.ranked(0)[0].recipe
    retraining = (slowness - 1) * truth.retraining(winner, 300)
    return ledger, clock[0] + replace(final, estimates=truth).seconds([winner]) + retraining


@pytest.mark.parametrize("slowness", [0.5, 1, 2])
@pytest.mark.parametrize("seconds", [100, 600])
def test_a_search_uses_its_time_and_leaves_enough_to_deliver_the_winner(tmp_path, seconds, slowness, monkeypatch):
    ledger, end = run(tmp_path, seconds, slowness, monkeypatch)
    assert seconds - max(20, seconds / 10) < end < 1.02 * seconds
    assert 6000 not in {trial.recipe.epochs for trial in ledger.trials.values()}


def test_with_no_time_at_all_one_trial_still_runs_and_more_time_redoes_none(tmp_path, monkeypatch):
    (first,) = run(tmp_path, 0, 1, monkeypatch)[0].trials.values()
    again, *others = run(tmp_path, 60, 1, monkeypatch)[0].trials.values()
    assert first.status == "complete" and again.folds == first.folds and others
