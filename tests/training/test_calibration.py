from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from fer_core.evaluation.metrics import METRICS
from fer_core.settings.recipe import Recipe
from fer_core.training.calibration import calibrate
from fer_core.training.fit import History
from fer_core.training.picking import Picker

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def drawn(seed, count, sizes=(1, 1, 1)):
    """Logits that are the true log probabilities of their labels."""
    random = np.random.default_rng(seed)
    logits = 1.5 * random.standard_normal((count, len(sizes))) + np.log(sizes)
    return logits.astype(np.float32), (softmax(logits, 1).cumsum(1) > random.random((count, 1))).argmax(1)


@quick
@given(st.integers(0, 10**6), st.integers(1, 200), st.floats(-4, 4))
def test_the_temperature_is_the_best_one_whatever_the_logits_scale(seed, count, exponent):
    logits, labels = drawn(seed, count)
    targets = (count * np.eye(3)[labels] + 1 / 3) / (count + 1)
    best = minimize_scalar(lambda s: -(targets * log_softmax(s * logits, 1)).sum(1).mean(), bounds=(0, 1000))
    calibration, loss = calibrate(np.float32(10**exponent) * logits, labels)
    assert loss == pytest.approx(best.fun, abs=2e-3)
    assert calibration.scale > 0 and calibration.bias == ()


def test_overconfidence_is_undone():
    logits, labels = drawn(0, 20_000)
    assert calibrate(4 * logits, labels)[0].scale == pytest.approx(0.25, rel=0.03)


def test_aiming_at_uar_undoes_the_classes_sizes():
    (logits, labels), (unseen, truth) = (drawn(seed, 5000, (30, 3, 1)) for seed in (0, 1))
    scores = {
        aim: [METRICS[name](truth, METRICS[aim].judge(logits, labels).calibration(unseen)) for name in METRICS]
        for aim in METRICS
    }
    assert [max(scores, key=lambda aim: scores[aim][n]) for n in range(3)] == list(METRICS)


@pytest.mark.parametrize("monitor", ["accuracy", "loss", "calibrated-loss"])
def test_the_luckiest_of_many_epochs_scores_no_better_than_chance(monitor):
    part, luck, scored = SimpleNamespace(labels=np.array(["a", "b"] * 30)), [], []
    stage = SimpleNamespace(validation=[part], classes=["a", "b"], predicted=2, recipe=Recipe(monitor=monitor))
    torch.manual_seed(0)
    for _ in range(20):
        picker = Picker(stage, history := History())
        for epoch in range(1, 21):
            picker.offer(epoch, torch.randn(60, 2))
        luck.append(history.curves["val_accuracy"][history.best - 1])
        scored.append((picker.logits.argmax(1) == np.arange(60) % 2).mean())
    assert np.mean(luck) > 0.57 and np.mean(scored) == pytest.approx(0.5, abs=0.035)
