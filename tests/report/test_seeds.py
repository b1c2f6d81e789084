"""`--compare orders` over outer folds, with two seeds, and `fer combine` on the folders."""

import shutil
from statistics import fmean

import numpy as np
import pytest

from fer_core import run_sweep
from fer_core.driver import final
from fer_core.files import read_csv
from fer_core.runtime.session import ray_session
from tests.support import fer, summary

ORDERS = ["order:first", "order:second", "order:first>second", "order:second>first"]


@pytest.fixture(scope="module")
def one_ray():
    with ray_session():
        yield


@pytest.fixture(scope="module")
def repeats(faces, tmp_path_factory, one_ray):
    """The folders, and each model's test scores both from the store and from the photos."""
    root, pairs, from_store = tmp_path_factory.mktemp("seeds"), [], final._Runner._test_stored

    def both_ways(runner, tests):
        scores = from_store(runner, tests)
        pairs.extend(zip(scores, runner.test("Testing", tests, []), strict=True))
        return scores

    settings = ("schedule=direct,msptl", "freeze=conv3", "epochs=2", "views=2", "source_epochs=1", "flip_average=true")
    options = {"source": (faces / "first", faces / "second"), "backbone": "onet", "set": settings, "trials": 1}
    options |= {"folds": 1, "outer_folds": 2, "compare": "orders", "robustness": "none", "precision": "fp32"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(final._Runner, "_test_stored", both_ways)
        for seed in (1, 2):
            run_sweep("msptl", data=faces / "target", seed=seed, out=root / str(seed), **options)
    return [root / "1", root / "2"], pairs


def test_scores_from_stored_activations_are_those_from_the_photos(repeats):
    _, pairs = repeats
    assert len(pairs) == 2 * 2 * 5
    assert all(np.array_equal(stored, fresh) for stored, fresh in pairs)


def test_every_order_is_tested_at_the_recipe(repeats):
    (folder, _), _ = repeats
    baselines = summary(folder)["baselines"]
    assert list(baselines) == ["recipe", "direct", "msptl", *ORDERS]
    assert [f"order:{baselines[role]['configurations'][0]['order']}" for role in ORDERS] == ORDERS
    assert baselines["order:first>second"]["lead_of"]["msptl"]["same_model"]
    assert summary(folder)["trials_finished"] == 2 * (1 + len(ORDERS))  # baselines run beyond --trials
    assert len(read_csv(folder / "tables" / "orders-tested.csv")) == 1 + len(ORDERS)


def test_a_sweep_of_one_trial_claims_no_search(faces, tmp_path, one_ray):
    options = {"backbone": "onet", "set": ("freeze=conv3", "epochs=2", "views=2"), "robustness": "none"}
    run_sweep("msptl", data=faces / "target", trials=1, folds=1, outer_folds=2, out=tmp_path, **options)
    assert "The only configuration tried was" in (tmp_path / "report.html").read_text()


def test_combine_gives_the_means_of_the_predictions(repeats):
    folders, _ = repeats
    lines = fer("combine", *folders[::-1], "--where", "Pose=Frontal").stdout.splitlines()
    cells = {line.split(" | ")[0].removeprefix("| "): line.split(" | ")[1:] for line in lines}
    frontal = [[row for row in read_csv(f / "predictions.csv") if row["pose"] == "frontal"] for f in folders]
    order, direct = (
        [fmean(row[f"prediction_{role}"] == row["label"] for row in rows) for rows in frontal]
        for role in ("order:second>first", "direct")
    )
    assert cells["Model"][:3] == ["Seed 1", "Seed 2", "Mean"]
    assert cells["second > first"][:3] == [f"{score:.1%}" for score in (*order, fmean(order))]
    assert cells["second > first"][4].startswith(f"{100 * (fmean(order) - fmean(direct)):+z.1f} (")


def test_combine_refuses_what_isnt_a_repeat(repeats, finished, tmp_path):
    (first, second), _ = repeats
    edited = shutil.copytree(second, tmp_path / "edited") / "predictions.csv"
    edited.write_text("".join(edited.read_text().splitlines(keepends=True)[:-1]))
    semicolons = shutil.copytree(second, tmp_path / "semicolons") / "predictions.csv"
    semicolons.write_text(semicolons.read_text().replace(",", ";"))
    other_source = shutil.copytree(second, tmp_path / "other source") / "sweep.json"
    other_source.write_text(other_source.read_text().replace('"drawn_from": "', '"drawn_from": "0'))
    for arguments, cause in {
        (first, semicolons.parent): "was edited",
        (first, other_source.parent): "more than their seed: sources",
        (first,): "two or more",
        (first, first): "both have seed 1",
        (first, finished.folder): "differ in more than their seed",
        (first, edited.parent): "was edited",
        (first, second, "--where", "pose=upside-down"): "Choose from: frontal",
    }.items():
        assert cause in fer("combine", *arguments, fails=True).stderr
