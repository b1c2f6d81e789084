import json
import math
from statistics import fmean

import pytest

from fer_core.errors import UserError
from fer_core.records.ledger import Ledger
from tests.search.fakes import dispatcher_of, header, space_of, success

SPACE = space_of(lr_scale=[0.25, 0.5, 1, 2, 4, 8], freeze=["none", "conv1", "conv2", "conv3"])


def peak(recipe, fold):
    return 0.9 - 0.05 * abs(math.log2(recipe.lr_scale / 4)) - 0.1 * (recipe.freeze != "conv2")


def search(folder, budget, score=peak, method="tpe", prune=False, space=SPACE, seed=0):
    with Ledger.writing(folder, header(seed=seed)) as ledger:
        dispatcher = dispatcher_of(ledger, space, budget, method, prune)
        while dispatcher.has_work():
            trial = dispatcher.next_trial()
            while dispatcher.record(trial, success(score(trial.recipe, len(trial.folds)))):
                pass
    return Ledger(folder)


@pytest.mark.parametrize("method", ["tpe", "random", "grid"])
def test_no_configuration_runs_twice_even_across_a_restart(tmp_path, method):
    search(tmp_path, 10, method=method)
    recipes = [trial.recipe for trial in search(tmp_path, 24, method=method).trials.values()]
    assert recipes[0] == SPACE.first
    assert (len(recipes), set(recipes)) == (24, set(SPACE.grid()))


def test_tpe_spends_its_trials_better_than_chance(tmp_path):
    space = space_of(
        lr_scale=[2.0**n for n in range(-8, 5)], freeze=["none", "conv1", "conv2", "conv3"], head_lr_mult=[1, 2, 3, 4]
    )

    def late_scores(method):
        ledgers = [search(tmp_path / f"{method}{seed}", 24, method=method, space=space, seed=seed) for seed in range(3)]
        return fmean(trial.score() for ledger in ledgers for trial in ledger.trials.values() if trial.number > 12)

    assert late_scores("tpe") > late_scores("random") + 0.05


def test_poor_trials_stop_early_and_a_lucky_fold_cant_win(tmp_path):
    scores = {n: [0.8, 0.8, 0.8] for n in range(1, 6)} | {6: [0.1] * 3, 7: [1.0, 0.5, 1.0], 8: [0.9, 0.7, 0.1]}
    space = space_of(lr_scale=list(scores))
    ledger = search(tmp_path, 8, lambda recipe, fold: scores[recipe.lr_scale][fold], "grid", True, space)
    assert [(t.status, len(t.folds)) for t in ledger.trials.values()][5:] == [
        ("pruned", 1),
        ("pruned", 2),
        ("complete", 3),
    ]
    tied = ledger.ranked(0)[:5]
    assert [trial.recipe.key for trial in tied] == sorted(recipe.key for recipe in list(space.grid())[:5])
    assert search(tmp_path, 8, lambda r, fold: scores[r.lr_scale][fold], "grid", False, space).ranked(0)[0].number == 7


def test_a_line_cut_short_by_a_crash_is_no_line(tmp_path):
    search(tmp_path, 2)
    whole = (tmp_path / "ledger.jsonl").read_bytes()
    (tmp_path / "ledger.jsonl").write_bytes(whole[:-20])
    assert [len(trial.folds) for trial in Ledger(tmp_path).trials.values()] == [3, 2]
    assert [len(trial.folds) for trial in search(tmp_path, 2).trials.values()] == [3, 3]


def test_a_folder_is_refused_when_busy_different_newer_or_foreign(tmp_path):
    def refused(folder, message, **protocol):
        with pytest.raises(UserError, match=message), Ledger.writing(folder, header(**protocol)):
            pass

    with Ledger.writing(tmp_path / "a", header()):
        refused(tmp_path / "a", "Another process")
    refused(tmp_path / "a", "protocol folds was 3 and is now 5", folds=5)
    refused(tmp_path, "holds other files")
    file = tmp_path / "a" / "sweep.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    refused(tmp_path / "a", "format version 99")
    for foreign in ("{}", "[1]"):
        file.write_text(foreign)
        refused(tmp_path / "a", "another program wrote it")
