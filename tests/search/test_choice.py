"""Ranking, ensembles and ranges, on made-up logits."""

import numpy as np
import pytest

from fer_core.errors import UserError
from fer_core.evaluation.metrics import METRICS
from fer_core.records.ledger import Ledger
from fer_core.search.ensemble import choose_ensemble
from tests.search.fakes import dispatcher_of, header, space_of, success_with

ACCURACY = METRICS["accuracy"]


def searched(folder, logits_of, labels, budget, space=None, method="grid", metric=ACCURACY):
    space = space or space_of(lr_scale=list(range(1, budget + 1)))
    with Ledger.writing(folder, header(folds=1)) as ledger:
        dispatcher = dispatcher_of(ledger, space, budget, method, False, metric)
        while dispatcher.has_work():
            trial = dispatcher.next_trial()
            dispatcher.record(trial, success_with(logits_of(trial.recipe).astype(np.float32), labels))
    return ledger


def test_the_calibrated_loss_finds_the_better_model_more_often_than_accuracy():
    random, labels, wins = np.random.default_rng(0), np.arange(150) % 3, np.zeros(2)
    for _ in range(300):
        shared = random.standard_normal((150, 3))
        better, worse = (
            ACCURACY.judge(
                scale * (signal * np.eye(3)[labels] + shared + 0.4 * random.standard_normal((150, 3))), labels
            )
            for signal, scale in ((1.6, 5), (1.45, 1))  # the better one is overconfident
        )
        wins += [better.merit > worse.merit, (better.score > worse.score) + (better.score == worse.score) / 2]
    assert wins[0] > wins[1] + 10


def test_an_ensemble_takes_members_that_differ_and_leaves_out_copies_and_noise(tmp_path):
    labels = np.arange(600) % 3
    noise = np.random.default_rng(0).standard_normal((4, 600, 3))
    signal = np.eye(3)[labels]
    logits = {1: 1.3 * signal + noise[0], 2: 1.29 * signal + noise[0], 3: signal + noise[1], 4: noise[2]}
    logits[5] = 0.8 * signal + noise[3]
    ledger = searched(tmp_path, lambda recipe: logits[recipe.lr_scale], labels, 5)

    def members(most):
        ensemble = choose_ensemble(ledger, 0, most, ACCURACY)
        return ensemble and [trial.recipe.lr_scale for trial in ensemble.shares]

    assert (members(1), members(2), members(5)) == (None, [1, 3], [1, 3, 5])
    assert choose_ensemble(ledger, 0, 5, ACCURACY).judgement.accuracy > ledger.ranked(0)[0].accuracy + 0.05


def test_tpe_finds_the_peak_of_a_range(tmp_path):
    labels, noise = np.arange(300) % 2, np.random.default_rng(0).standard_normal((300, 2))

    def logits(recipe):
        return np.eye(2)[labels] * 2 / (1 + np.log10(recipe.lr / 7e-5) ** 2) + noise

    ledger = searched(tmp_path, logits, labels, 25, space_of(lr="1e-6..1e-1"), "tpe")
    rates = [trial.recipe.lr for trial in ledger.trials.values()]
    assert rates[0] == 1e-3 and len(set(rates)) == 25
    assert 4e-5 < ledger.ranked(0)[0].recipe.lr < 1.2e-4


def test_ranges_are_even_on_their_scale_and_cost_nothing_where_they_have_no_effect():
    axes = space_of(lr=["1e-5..1e-1"], label_smoothing=["0..0.2"], epochs=["4..9"]).main.axes
    assert [np.median(axes[name]) for name in ("lr", "label_smoothing")] == pytest.approx([1e-3, 0.1], rel=0.03)
    assert list(axes["epochs"]) == [4, 5, 6, 7, 8, 9]
    assert space_of(learner=["ridge"], **dict.fromkeys(["lr", "lr_scale", "head_lr_mult"], "0.1..1")).size(99) == 1
    assert space_of(shift=["false"], views=[2, 4, 6]).size(99) == 1


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"lr": ["1..0.1"]}, "from low to high"),
        ({"lr": ["0..1"]}, "lr must be above 0"),
        ({"lr": ["0.1..1", "3"]}, "one range, and not both"),
        ({"freeze": ["conv1..conv3"]}, "can't be 'conv1..conv3'"),
        ({"damaged_views": ["0..9"]}, "list a few"),
    ],
)
def test_a_bad_range_is_refused(axes, message):
    with pytest.raises(UserError, match=message):
        space_of(**axes)
