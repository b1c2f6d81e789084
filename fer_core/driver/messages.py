"""What a sweep tells its user, before and after the work."""

import itertools
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fer_core.console import counted, duration, say
from fer_core.driver.plan import Plan
from fer_core.driver.precompute import activations_for, crops_for, possible_recipes
from fer_core.driver.schedule import STARTING_SECONDS, local_schedule
from fer_core.driver.subset import Subset
from fer_core.evaluation.metrics import score_text, title_of
from fer_core.files import home
from fer_core.records.header import DataFacts, Header, require_same_sweep
from fer_core.records.ledger import Ledger
from fer_core.report.wording import answer, configuration, ranking, split_rule, trial_name
from fer_core.runtime.environment import UI_ADDRESS
from fer_core.search.budget import MAX_TRIALS
from fer_core.search.ranges import Range
from fer_core.settings.spelling import value_text
from fer_core.store.disk import DiskCache
from fer_core.store.shards import count_cached
from fer_core.tracking.location import tracking_uri

if TYPE_CHECKING:
    from fer_core.runtime.resources import Request

LEADERS, CLASSES_SHOWN = 5, 30


def announce(plan: Plan, header: Header, folder: Path) -> None:
    if header.synthetic:
        say("This is the demo, on SYNTHETIC faces drawn by code. Give --data to use your own.")
    _describe("Data", header.data)
    if left_out := max(split.left_out for split in header.splits):
        say(f"         Left out {counted(left_out, 'image')} related to the other side of the declared test split.")
    for source in header.sources.values():
        _describe("Source", source)
        if source.left_out:
            say(f"         Left out {counted(source.left_out, 'image')} of the target's photos or people.")
    say(f"Splits:  {split_rule(header)}")
    budget = " + ".join(counted(search.budget, "trial") for search in plan.searches)
    if plan.options.minutes is not None and not plan.options.trials:
        budget = f"as many trials as fit in {duration(60 * plan.options.minutes)}"
    scope = " per outer split" if len(plan.splits) > 1 else ""
    say(f"Search:  {budget} ({plan.options.search}){scope}, by {plan.metric.title}")
    if plan.ensemble > 1:
        say(f"  the winner may be an ensemble of up to {plan.ensemble} of them")
    if (baselines := len(plan.searches[0].baselines)) > 1:
        say(f"  the first {baselines:,} are the baselines, which always run and can win")
    for name, branch in plan.space.branches.items():
        say(f"  {name}, starting from {branch.title}")
        axes = {"schedule": branch.schedules, "order": branch.orders or ["any subset, in any order"], **branch.axes}
        for axis in filter(axes.__contains__, header.searched):
            values = axes[axis]
            say(f"    {axis}: {values if isinstance(values, Range) else ', '.join(map(value_text, values))}")
        if branch.ignored:
            say(f"    NO EFFECT on any of its configurations, and so left out: {', '.join(branch.ignored)}")
    say(f"Folder:  {folder}")


def _describe(role: str, facts: DataFacts) -> None:
    subjects = f", {counted(facts.subjects, 'subject')}" if facts.subjects else ""
    say(f"{role + ':':9}{facts.name} ({facts.layout}), {facts.images:,} images, {len(facts.classes)} classes{subjects}")
    counts = [f"{name} {count:,}" for name, count in itertools.islice(facts.classes.items(), CLASSES_SHOWN)]
    say(f"         {', '.join(counts)}{', ...' if len(facts.classes) > CLASSES_SHOWN else ''}")
    for note in facts.notes:
        say(f"         {note}")


def upgrades(ledger: Ledger, versions: Mapping[str, str]) -> None:
    before = ledger.runs[-1].versions if ledger.runs else {}
    changed = [f"{n} {before[n]} to {v}" for n, v in versions.items() if n != "code" and before.get(n, v) != v]
    if changed:
        say(f"Changed since the last run, which may move new trials' scores a little: {', '.join(changed)}.")


def hardware(request: "Request", device: str, precision: str) -> None:
    each = f"{request.gpus:g} GPU" if device == "cuda" else f"{request.cpus} CPU"
    say(f"Room for {counted(request.slots(), 'trial')} at once, each on {each}, in {precision}")


def dry_run(plan: Plan, header: Header, folder: Path) -> None:
    require_same_sweep(folder, header)
    for number, split in enumerate(plan.splits, 1):
        folds = ", ".join(f"{len(train):,}/{len(held):,}" for train, held in split.folds)
        say(f"Split {number}: {len(split.test):,} test images; training/validation images by fold: {folds}")
    size = plan.space.size(MAX_TRIALS + 1)
    say(f"Space:   {f'more than {MAX_TRIALS:,}' if size > MAX_TRIALS else f'{size:,}'} distinct configurations")
    trials = list(Ledger(folder).trials.values()) if (folder / "sweep.json").exists() else []
    recipes, jobs = possible_recipes(plan, (trial.recipe for trial in trials)), [plan.job("fp32"), plan.job("bf16")]
    say("Cached:  crops, {:,} of {:,}".format(*_cached(crops_for(plan, jobs[0], recipes))))
    pooled = [own for own in activations_for(plan, jobs[0], recipes, pooled=True) if own.cut.pooling]
    for own in activations_for(plan, jobs[0], recipes) + pooled:
        found, total = max(
            _cached((job.activation_step(own.network, view, own.cut), subset) for subset, view in own.readers)
            for job in jobs
        )
        if found or own not in pooled:
            say(f"         {own.cut} outputs, {found:,} of {total:,}")
    if trials:
        settled, scored = sum(trial.status != "running" for trial in trials), sum(len(trial.folds) for trial in trials)
        say(f"Done:    {counted(settled, 'trial')}, {counted(scored, 'fold')}")


def estimate(plan: Plan, spent: float) -> None:
    """From a moment's timing of each network on this machine."""
    schedule, slots = local_schedule(plan)
    least = f"--minutes would need at least {schedule.least_minutes(spent + STARTING_SECONDS):g}"
    whole = (
        f"about {duration(spent + schedule.whole_seconds())} if no trial is pruned; "
        if plan.options.minutes is None
        else ""
    )
    say(f"Time:    {whole}{least}. Estimated for {counted(slots, 'trial')} at once on this machine's CPUs.")


def stopped(ledger: Ledger) -> None:
    say(f"\nStopped. Every finished fold is saved in {ledger.folder}.\nRun the same command again to resume.")
    if len(ledger.leaders()) == len(ledger.header.splits):
        say("Or give it --minutes 0, to test the best trial so far and finish.")


def _cached(wanted: Iterable[tuple[str, Subset]]) -> tuple[int, int]:
    """How many images the cache has for these steps, and how many there are."""
    cache, chunks = DiskCache(), [(step, chunk) for step, subset in wanted for chunk in subset.chunks]
    return sum(count_cached(cache, *own) for own in chunks), sum(len(chunk.ids) for _, chunk in chunks)


def leaderboard(ledger: Ledger) -> None:
    header, metric = ledger.header, ledger.header.identity.metric
    synthetic = " (synthetic data)" if header.synthetic else ""
    say(f"\nBest by {ranking(header)}{synthetic}:\n  {title_of(metric):>8}   loss")
    for outer in range(len(header.splits)):
        for trial in ledger.ranked(outer)[: LEADERS if len(header.splits) == 1 else 1]:
            name, settings = trial_name(trial, header), configuration(trial.recipe, header)
            say(f"  {score_text(trial.score(), metric):>8} {trial.loss:6.3f}  {name:10} {settings}")
    say("\n" + "\n".join(answer(ledger)))
    if errors := sum(trial.status == "error" for trial in ledger.trials.values()):
        say(f"{counted(errors, 'trial')} ended in an error. The same command retries what failed.")


def next_steps(ledger: Ledger, page: str, tracking_fault: str | None) -> None:
    folder = shlex.quote(str(ledger.folder))
    names = [name for name in ("FER_HOME", "MLFLOW_TRACKING_URI") if os.environ.get(name)]
    values = {"FER_HOME": str(home()), "MLFLOW_TRACKING_URI": tracking_uri()}
    uri = values["MLFLOW_TRACKING_URI"]
    server = uri if uri.startswith("http") else os.environ.get(UI_ADDRESS)
    command = "".join(f"{name}={shlex.quote(values[name])} " for name in names) + "fer ui"
    browse = f"{server.rstrip('/')}/{page}" if server else f"{command}\n         then http://127.0.0.1:5000/{page}"
    say(f"\nReport:  {ledger.folder / 'report.html'}")
    say(f"Runs:    {browse}")
    if ledger.final:
        trust = " --trust-code" if any(ledger.folder.glob("model/code/backbone*")) else ""
        say(f"Model:   fer predict {folder} PHOTO...{trust}")
    elif ledger.finals:
        say("summary.json, predictions.csv and the model are from before the latest trials, until a final stage runs.")
    if tracking_fault:
        say(f"MLflow's records are behind: {tracking_fault}\nNothing is lost: the same command updates them.")
