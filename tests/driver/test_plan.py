import shutil
from dataclasses import asdict, replace
from unittest import mock

import pytest

from fer_core import run_sweep
from fer_core.cli.sweep import sweep_command
from fer_core.driver import run
from fer_core.driver.header import folder_of, header_of
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.driver.precompute import crops_for, possible_recipes
from fer_core.driver.sweep import sweep_named
from fer_core.errors import UserError
from fer_core.records.events import TrialStarted
from fer_core.records.ledger import Ledger
from fer_core.report.wording import source_label


def plan_of(data, **options):
    return make_plan(sweep_named("msptl"), Options(data, backbone="onet", **options))


def test_the_command_line_has_the_options_own_defaults():
    assert sweep_command.make_context("sweep", ["msptl"]).params == {"name": "msptl"} | asdict(Options())


def test_a_set_that_is_its_own_source_keeps_the_targets_people_out_of_it(faces):
    target = faces / "target"
    both = {"source": (target / "manifest.csv",), "source_where": ("intensity=strong",)}
    plan = plan_of(target, where=("subject=s00,s01,s02,s03,s04,s05", "pose=frontal"), **both)
    source = plan.sources["target"].subset
    assert source.dataset.take(source.rows).subjects() == {f"s{number:02}" for number in range(6, 12)}
    assert source_label("target", header_of(plan)) == "target as a source"


def test_tuned_schedules_get_equal_budgets_or_a_refusal(faces):
    settings = ("lr_scale=1,2,4", "freeze=none", "head_lr_mult=1", "lr_decay=1", "weight_decay=0.1")
    options = {"source": (faces / "first", faces / "second"), "compare": "tuned", "set": settings}
    budgets = {search.name: search.budget for search in plan_of(faces / "target", **options).searches}
    assert budgets == dict.fromkeys(["msptl", "direct", "tl", "ptl"], 3)
    with pytest.raises(UserError, match="direct has only 3"):
        plan_of(faces / "target", **options, search="grid")


@pytest.mark.parametrize("demo", [[], ["smiles"]])
def test_a_sweep_file_with_a_wrong_demo_is_refused_with_the_choices(demo):
    with pytest.raises(UserError, match=r"Choose from: .*demo-smiles"):
        run_sweep(replace(sweep_named("msptl"), demo=demo), dry_run=True)


def test_comparing_orders_needs_some(faces):
    with pytest.raises(UserError, match="needs a --source"):
        plan_of(faces / "target", compare="orders")


def test_a_smaller_budget_still_prepares_what_earlier_trials_need(faces, tmp_path):
    plan = plan_of(faces / "target", set=("input=aligned,grey",), trials=1, out=tmp_path)
    grey, job = replace(plan.space.first, input="grey"), plan.job("fp32")
    with (
        Ledger.writing(tmp_path, header_of(plan)) as ledger,
        mock.patch("fer_core.driver.prepare.connect", side_effect=InterruptedError) as prepare,
    ):
        ledger.append(TrialStarted(trial="0-grey", number=2, outer=0, search="all", recipe=grey))
        with pytest.raises(InterruptedError):
            run._search(plan, ledger, [], began=0)
    crops, (_, prepared, _) = (job.pixel_step(grey), plan.target), prepare.call_args.args
    assert crops in crops_for(plan, job, prepared)
    assert crops not in crops_for(plan, job, possible_recipes(plan))


def test_an_edited_column_keeps_the_trials_and_outdates_the_results(faces, tmp_path):
    data = shutil.copytree(faces / "target", tmp_path / "data")
    before = plan_of(data)
    (data / "manifest.csv").write_text((data / "manifest.csv").read_text().replace(",no\n", ",yes\n"))
    assert folder_of(header_of(plan_of(data)), None) == folder_of(header_of(before), None)
    assert run.final_settings(plan_of(data)) != run.final_settings(before)
