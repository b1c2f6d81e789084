"""The course of one run of a sweep."""

import contextlib
import importlib.metadata
import os
import platform
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fer_core.console import say
from fer_core.driver import messages
from fer_core.driver.header import folder_of, header_of
from fer_core.driver.options import Options
from fer_core.driver.plan import Plan, make_plan
from fer_core.driver.precompute import possible_recipes
from fer_core.driver.schedule import Schedule
from fer_core.driver.sweep import Sweep
from fer_core.errors import UserError
from fer_core.faces.prepare import map_on_cores
from fer_core.files import write_csv, write_json
from fer_core.records.events import Final, Started, Stopped, Work
from fer_core.records.ledger import Ledger
from fer_core.records.logits import IMAGES
from fer_core.runtime.session import ray_session
from fer_core.search.study import Search
from fer_core.search.timetable import Timetable
from fer_core.store.keys import digest
from fer_core.store.source import package_files, version_of
from fer_core.tracking.process import mirroring

if TYPE_CHECKING:
    from fer_core.runtime.workers import Context

LIBRARIES = (
    *("fer-sweep", "torch", "torchvision", "timm", "transformers", "facenet-pytorch"),
    *("ray", "optuna", "mlflow", "numpy", "pillow", "opencv-python-headless"),
)
OUTPUTS = ("summary.json", "predictions.csv", "model/model.json", "model/weights.safetensors")


def run_sweep(sweep: Sweep, options: Options, command: str = "") -> Path | None:
    """Start the sweep, or resume or extend the one in its folder. Returns the folder, unless this is a dry run."""
    began = time.monotonic()
    with contextlib.ExitStack() as ray:
        start_ray = cache(lambda: ray.enter_context(ray_session(options.address, options.cpus)))
        plan = make_plan(sweep, options, map_on_cores if options.dry_run else partial(_map, start_ray, options))
        header = header_of(plan)
        folder = folder_of(header, options.out)
        messages.announce(plan, header, folder)
        if options.dry_run:
            messages.dry_run(plan, header, folder)
            messages.estimate(plan, time.monotonic() - began)
            return None
        with Ledger.writing(folder, header) as ledger, mirroring(folder) as mirror:
            searches = [
                Search(ledger, outer, search, options.search, options.prune)
                for outer in range(len(plan.splits))
                for search in plan.searches
            ]
            has_trials = any(search.has_budget() or search.unfinished() for search in searches)
            if (has_trials and not _has_had_its_time(ledger, options.minutes)) or (
                options.final and not _has_results(plan, ledger)
            ):
                if os.environ.get("MLFLOW_TRACKING_URI"):
                    mirror.require_connection()
                _work(plan, ledger, searches, start_ray, command, began)
            else:
                _require_winners(ledger)
                say("This sweep has already finished. A larger --trials or --minutes extends it.")
            ray.close()
            _report(ledger)
            fault = mirror.finish()
            messages.next_steps(ledger, mirror.page, fault)
    return folder


def _map(
    start_ray: Callable[[], None], options: Options, function: Callable[..., Any], work: Iterable[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """A `Mapper` on the cluster's CPUs, which starts Ray when it is first needed."""
    start_ray()
    from fer_core.runtime.resources import choose_request
    from fer_core.runtime.workers import ClusterMap

    return ClusterMap(choose_request(1, 0, 0, options.wait_for_nodes))(function, work)


def _has_had_its_time(ledger: Ledger, minutes: float | None) -> bool:
    if minutes is None or ledger.status != "finished":
        return False
    return minutes <= max(ledger.seconds_spent / 60, ledger.runs[-1].minutes or 0)


def _work(
    plan: Plan, ledger: Ledger, searches: list[Search], start_ray: Callable[[], None], command: str, began: float
) -> None:
    options, versions, dataset = plan.options, _versions(), plan.target.dataset
    messages.upgrades(ledger, versions)
    started = Started(
        command=command or f"run_sweep({plan.sweep.name!r}, {options.keywords()})",
        versions=versions,
        budgets={search.name: search.budget for search in plan.searches},
        search=options.search,
        prune=options.prune,
        minutes=options.minutes,
        planning_seconds=time.monotonic() - began,
    )
    ledger.append(started)
    try:
        images = [(dataset.ids[row], dataset.records[row].path) for row in plan.target.rows.tolist()]
        write_csv(ledger.folder / IMAGES, [("id", "path"), *images])
        start_ray()
        context, timetable = _search(plan, ledger, searches, began - ledger.seconds_spent)
        if options.final:
            _test(plan, ledger, context, timetable)
    except BaseException as error:
        if ledger.trials or not isinstance(error, UserError):
            messages.stopped(ledger)  # before Ray shuts down, since `ray job stop` allows only three seconds
        with contextlib.suppress(OSError):
            ledger.append(Stopped(status="interrupted" if isinstance(error, KeyboardInterrupt) else "failed"))
        raise


def _search(plan: Plan, ledger: Ledger, searches: list[Search], began: float) -> tuple["Context", Timetable | None]:
    """`began` is when the sweep would have started, had all of its runs been one."""
    from fer_core.driver.prepare import connect, prepare
    from fer_core.runtime.tuner import FoldRunner, run_trials
    from fer_core.search.dispatch import Dispatcher

    chosen = None if plan.options.precision == "auto" else plan.options.precision
    recipes, timetable = possible_recipes(plan, (trial.recipe for trial in ledger.trials.values())), None
    context, hardware = connect(plan, recipes, ledger.work[0].precision if ledger.work else chosen)
    messages.hardware(context.request, hardware.device, hardware.precision)
    if (minutes := plan.options.minutes) is not None:
        schedule = Schedule(plan, context.job, hardware, context.request.slots(), recipes)
        timetable = schedule.timetable(ledger, minutes, began + 60 * minutes)
        recipes = [recipe for recipe in recipes if recipe.backbone in timetable.backbones]
    context = prepare(plan, recipes, context, hardware)
    ledger.append(Work(precision=hardware.precision, device=hardware.device, steps=context.store.take_counters()))
    request = run_trials(Dispatcher(searches, plan.metric, timetable), FoldRunner(context, plan.folds))
    _record_work(ledger, context)
    _require_winners(ledger)
    return replace(context, request=request), timetable


def _test(plan: Plan, ledger: Ledger, context: "Context", timetable: Timetable | None) -> None:
    from fer_core.driver.final import final_stage
    from fer_core.driver.summarise import Scorer

    scorer = Scorer(plan, ledger, final_stage(plan, ledger, context, timetable))
    _record_work(ledger, context)
    summary = scorer.summary()
    write_csv(ledger.folder / "predictions.csv", scorer.prediction_rows())
    write_json(ledger.folder / "summary.json", summary.plain())
    ledger.append(Final(settings=final_settings(plan), summary=summary))


def _report(ledger: Ledger) -> None:
    if ledger.status != "finished" or not (ledger.folder / "report.html").exists():
        from fer_core.report.page import write_report

        write_report(ledger)
        ledger.append(Stopped(status="finished"))
    messages.leaderboard(ledger)


def _require_winners(ledger: Ledger) -> None:
    for outer in range(len(ledger.header.splits)):
        if not ledger.ranked(outer):
            cause = next(trial.cause for trial in ledger.trials.values() if trial.outer == outer and trial.cause)
            raise UserError(f"No trial finished, so there is no winner. The first failure was: {cause}")


def _record_work(ledger: Ledger, context: "Context") -> None:
    ledger.append(
        Work(precision=context.job.precision, device=ledger.work[-1].device, steps=context.store.take_counters())
    )


def _has_results(plan: Plan, ledger: Ledger) -> bool:
    is_current = ledger.final is not None and ledger.final.settings == final_settings(plan)
    return is_current and all((ledger.folder / name).exists() for name in OUTPUTS)


def final_settings(plan: Plan) -> dict[str, Any]:
    """What the final stage's outputs depend on, beyond the sweep's identity and its trials."""
    settings = {name: getattr(plan.options, name) for name in ("compare", "robustness", "robustness_limit")}
    metrics = {name: own.version.code for name, own in plan.metric_code.items()}
    settings["code"] = digest(version_of("evaluation/classifier.py:Classifier").code, metrics)
    return settings | {
        "ensemble": plan.ensemble,
        "rows": digest([(record.path, record.columns) for record in plan.target.dataset.records]),
    }


def _versions() -> dict[str, str]:
    found = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in LIBRARIES}
    libraries = {name: distribution.version for name, distribution in found.items() if distribution}
    code = digest([content.decode() for content in package_files().values()])
    return {"code": code, "python": platform.python_version(), **libraries}
