import shutil
from dataclasses import asdict, replace

import pytest

from fer_core.cli.sweep import sweep_command, sweep_named
from fer_core.driver.precompute import pixels_needed
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.driver.run import _final_settings
from fer_core.errors import UserError
from fer_core.report.wording import source_label
from fer_core.records.ledger import Ledger


def plan_of(data, **options):
    return make_plan(sweep_named("msptl"), Options(data, backbone="onet", **options))


def test_the_command_line_has_the_options_own_defaults():
    assert sweep_command.make_context("sweep", ["msptl"]).params == {"name": "msptl"} | asdict(Options())


def test_a_set_that_is_its_own_source_keeps_the_targets_people_out_of_it(faces):
    target = faces / "target"
    both = {"source": (target / "manifest.csv",), "source_where": ("intensity=strong",)}
    plan = plan_of(target, where=("subject=s00,s01,s02,s03,s04,s05", "pose=frontal"), **both)
    assert plan.sources["target"].material.dataset.subjects() == {f"s{number:02}" for number in range(6, 12)}
    assert source_label("target", plan.header) == "target as a source"


def test_tuned_schedules_get_equal_budgets_or_a_refusal(faces):
    settings = ("lr_scale=1,2,4", "freeze=none", "head_lr_mult=1", "lr_decay=1", "weight_decay=0.1")
    options = {"source": (faces / "first", faces / "second"), "compare": "tuned", "set": settings}
    assert plan_of(faces / "target", **options).budgets == dict.fromkeys(["msptl", "direct", "tl", "ptl"], 3)
    with pytest.raises(UserError, match="direct has only 3"):
        _ = plan_of(faces / "target", **options, search="grid").budgets


@pytest.mark.parametrize("demo", [[], ["smiles"]])
def test_a_sweep_file_with_a_wrong_demo_is_refused_with_the_choices(demo):
    with pytest.raises(UserError, match=r"Choose from: .*demo-smiles"):
        make_plan(replace(sweep_named("msptl"), demo=demo), Options())


def test_comparing_orders_needs_some(faces):
    with pytest.raises(UserError, match="needs a --source"):
        _ = plan_of(faces / "target", compare="orders").compared_orders


def test_a_smaller_budget_still_prepares_what_earlier_trials_need(faces, tmp_path):
    plan = plan_of(faces / "target", set=("input=aligned,grey",), trials=1, out=tmp_path)
    grey, job = replace(plan.space.first, input="grey"), plan.job("fp32")
    with Ledger.writing(tmp_path, plan.header) as ledger:
        ledger.append("trial", trial="0-grey", number=2, outer=0, search="all", recipe=asdict(grey))
    assert set(job.pixel_keys(plan.target.images, grey)) <= set(pixels_needed(plan, job))


def test_an_edited_column_keeps_the_trials_and_outdates_the_results(faces, tmp_path):
    data = shutil.copytree(faces / "target", tmp_path / "data")
    before = plan_of(data)
    (data / "manifest.csv").write_text((data / "manifest.csv").read_text().replace(",no\n", ",yes\n"))
    assert plan_of(data).folder == before.folder
    assert _final_settings(plan_of(data)) != _final_settings(before)
