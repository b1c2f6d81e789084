import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
from sklearn import metrics

from fer_core.evaluation.statistics import (
    accuracy_interval,
    accuracy_over_seeds,
    calibration,
    class_scores,
    lead_over_seeds,
    paired_interval,
    slices_of,
)
from fer_core.faces.corruptions import Corruption, corrupted, suite


@pytest.mark.parametrize(("right", "count"), [(0, 10), (10, 10), (3, 7), (3815, 4000)])
def test_independent_images_get_wilsons_interval(right, count):
    expected = scipy.stats.binomtest(right, count).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(count) < right, np.arange(count)) == pytest.approx(tuple(expected), abs=1e-9)


def test_the_paired_interval_agrees_with_scipys_t_test_on_subjects():
    first, second = simulate(np.random.default_rng(0), subjects=30, each=20, accuracy=0.7, lead=0.05, spread=0.25)[:2]
    expected = scipy.stats.ttest_rel(
        first.reshape(30, 20).mean(1), second.reshape(30, 20).mean(1)
    ).confidence_interval()
    assert paired_interval(first, second, np.repeat(np.arange(30), 20)) == pytest.approx(tuple(expected), abs=0.003)


def simulate(random, subjects, each, accuracy, lead, spread):
    """Two models that mostly agree, each of which finds some subjects easier than others."""
    groups = np.repeat(np.arange(subjects), each)
    difficulty = random.random(len(groups))
    first, second = (
        difficulty < mean + random.uniform(-spread, spread, subjects)[groups] for mean in (accuracy + lead, accuracy)
    )
    return first, second, groups


@pytest.mark.parametrize(
    "case",
    [
        (400, 1, 0.93, 0.01, 0.03),
        (60, 1, 0.6, 0.05, 0.2),
        (6, 12, 0.6, 0.05, 0.3),
        (3, 30, 0.7, 0, 0.2),
        (30, 20, 0.7, 0.02, 0.25),
    ],
)
def test_intervals_cover_the_truth(case):
    random, (*_, accuracy, lead, _) = np.random.default_rng(1), case
    covered = []
    for _ in range(500):
        first, second, groups = simulate(random, *case)
        (low, high), (least, most) = accuracy_interval(second, groups), paired_interval(first, second, groups)
        covered.append((low <= accuracy <= high, least <= lead <= most))
    assert np.mean(covered, 0).min() >= 0.925
    assert case[0] < 30 or np.mean(covered, 0).max() <= 0.99


@pytest.mark.parametrize(
    ("seed_count", "images", "accuracy", "luck", "same_images"),
    [(5, 200, 0.7, 0.03, True), (3, 200, 0.7, 0, True), (5, 200, 0.7, 0.01, False), (3, 100, 0.97, 0, True)],
)
def test_intervals_over_seeds_cover_the_truth(seed_count, images, accuracy, luck, same_images):
    """Images differ in difficulty, and each seed's training is luckier or less so. The rival is 3 points behind."""
    random, covered = np.random.default_rng(2), []
    seeds = np.repeat(np.arange(seed_count), images)
    groups = np.tile(np.arange(images), seed_count) if same_images else np.arange(len(seeds))
    for _ in range(200):
        difficulty = random.random(len(seeds))[groups]
        own, rival = (difficulty < accuracy - gap + random.normal(0, luck, seed_count)[seeds] for gap in (0, 0.03))
        mean, (low, high) = accuracy_over_seeds(own.astype(float), groups, seeds)
        _, (least, most) = lead_over_seeds(own, rival, groups, seeds)
        assert mean == pytest.approx(own.mean())
        covered.append((low <= accuracy <= high, least <= 0.03 <= most, high - low))
    *coverages, width = np.mean(covered, 0)
    assert min(coverages) >= 0.925 and width < 0.16


def test_class_scores_agree_with_scikit_learn():
    labels, predictions = np.random.default_rng(0).choice(list("abc"), (2, 200), p=[0.6, 0.3, 0.1])
    scores = class_scores(labels, predictions)
    assert scores.confusion == metrics.confusion_matrix(labels, predictions).tolist()
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, predictions))
    ours = [
        [getattr(row, name) for row in scores.per_class.values()] for name in ("precision", "recall", "f1", "images")
    ]
    assert np.allclose(ours, metrics.precision_recall_fscore_support(labels, predictions))


def test_calibration_on_a_worked_example():
    result = calibration(np.array([0.55, 0.55, 0.95, 1.0]), np.array([True, False, True, False]))
    assert result.error == pytest.approx((0.05 + 0.475) / 2)


def test_a_column_is_sliced_by_value_or_by_quarter():
    def counts(cells):
        return {name: int(rows.sum()) for name, rows in slices_of(cells).items()}

    assert counts(["a", "b", "", "a"]) == {"a": 2, "b": 1, "(blank)": 1}
    assert counts([*map(str, range(40)), ""]) == {
        "0 to 9": 10,
        "10 to 19": 10,
        "20 to 29": 10,
        "30 to 39": 10,
        "(blank)": 1,
    }
    assert counts([f"id{n}" for n in range(40)]) == {}


def test_the_papers_noise_and_blur(portrait):
    (noisy,) = corrupted(np.full((256, 256, 3), 128, np.uint8), [Corruption("noise", 7)], seed=0)
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 7), abs=0.06)
    crop = np.asarray(portrait.resize((256, 256)))
    (blurred,) = corrupted(crop, [Corruption("blur", 5)], seed=0)
    expected = scipy.ndimage.gaussian_filter(crop.astype(float), 5, radius=10, mode="mirror", axes=(0, 1))
    assert np.abs(blurred - expected).max() < 2


def test_each_level_does_more_damage_than_the_last(portrait):
    crop, damage = np.asarray(portrait.resize((256, 256))), {}
    for (kind, _), version in zip(suite("all"), corrupted(crop, suite("all"), 0), strict=True):
        damage.setdefault(kind, []).append(np.abs(version.astype(int) - crop).mean())
    assert all(levels[0] > 0 and levels == sorted(set(levels)) for levels in damage.values())
