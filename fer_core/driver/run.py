"""The course of one run of a sweep."""

import contextlib
import importlib.metadata
import os
import platform
import shlex
import signal
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fer_core.cluster.runtime import ray_session
from fer_core.console import say
from fer_core.driver import messages
from fer_core.driver.options import Options, Sweep
from fer_core.driver.plan import Plan, make_plan
from fer_core.errors import UserError
from fer_core.files import write_json
from fer_core.models.weights import read_weights
from fer_core.search.ledger import Ledger
from fer_core.search.study import Search
from fer_core.store.base import Arrays
from fer_core.store.disk import DiskCache
from fer_core.store.keys import code_version, digest
from fer_core.tracking.handle import mirroring

if TYPE_CHECKING:
    from fer_core.driver.prepare import Prepared

LIBRARIES = (
    "fer-sweep",
    "torch",
    "torchvision",
    "timm",
    "facenet-pytorch",
    "ray",
    "optuna",
    "mlflow",
    "numpy",
    "pillow",
)
OUTPUTS = ("summary.json", "predictions.csv", "model/model.json", "model/weights.safetensors")


def run_sweep(sweep: Sweep, options: Options) -> None:
    """Start the sweep, or resume or extend the one in its folder."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `ray job stop` is treated as Ctrl-C is
    plan = make_plan(sweep, options)
    messages.announce(plan)
    if options.dry_run:
        messages.dry_run(plan)
        return
    weights = _load_weights(plan)
    with Ledger.writing(plan.folder, plan.header) as ledger, mirroring(plan.folder) as mirror:
        searches = [
            Search(ledger, outer, name, space, plan.budgets[name], options.search, options.prune)
            for outer in range(len(plan.splits))
            for name, space in plan.searches.items()
        ]
        has_trials = any(search.has_budget() or search.unfinished() for search in searches)
        if has_trials or (options.final and not _has_results(plan, ledger)):
            if os.environ.get("MLFLOW_TRACKING_URI"):
                mirror.require_connection()
            _work(plan, ledger, searches, weights)
        else:
            _require_winners(ledger)
            say("This sweep has already finished. A larger --trials extends it.")
        if ledger.status != "finished" or not (plan.folder / "report.html").exists():
            from fer_core.report.page import write_report

            write_report(ledger)
            ledger.append("stop", status="finished")
        messages.leaderboard(ledger)
        fault = mirror.finish()
        messages.next_steps(ledger, mirror.page, fault)


def _work(plan: Plan, ledger: Ledger, searches: list[Search], weights: dict[str, Arrays]) -> None:
    options = plan.options
    search = {"budgets": plan.budgets, "search": options.search, "prune": options.prune}
    ledger.append("run", command=shlex.join(sys.argv), versions=_versions(), **search)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(ray_session(options.address, options.cpus))
            prepared = _search(plan, ledger, searches, weights)
            if options.final:
                _test(plan, ledger, prepared)
        except BaseException as error:
            # Said before Ray shuts down, since `ray job stop` allows only three seconds.
            say(f"\nStopped. Every finished fold is saved in {plan.folder}.\nRun the same command again to resume.")
            with contextlib.suppress(OSError):
                ledger.append("stop", status="interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            raise


def _search(plan: Plan, ledger: Ledger, searches: list[Search], weights: dict[str, Arrays]) -> "Prepared":
    from fer_core.driver.prepare import prepare
    from fer_core.search.dispatch import Dispatcher
    from fer_core.search.tuner import FoldRunner, run_trials

    chosen = None if plan.options.precision == "auto" else plan.options.precision
    prepared = prepare(plan, weights, ledger.work[0]["precision"] if ledger.work else chosen)
    _record_work(ledger, prepared)
    messages.hardware(prepared.context.request, prepared.device, prepared.context.job.precision)
    request = run_trials(Dispatcher(searches), FoldRunner(prepared.context, plan.folds))
    _record_work(ledger, prepared)
    _require_winners(ledger)
    return replace(prepared, context=replace(prepared.context, request=request))


def _test(plan: Plan, ledger: Ledger, prepared: "Prepared") -> None:
    from fer_core.driver.final import final_stage
    from fer_core.driver.results import Results

    results = Results(plan, ledger, final_stage(plan, ledger, prepared))
    _record_work(ledger, prepared)
    summary = results.summary(prepared.no_face)
    results.write_predictions()
    write_json(plan.folder / "summary.json", summary)
    ledger.append("final", settings=_final_settings(plan), summary=summary)


def _require_winners(ledger: Ledger) -> None:
    for outer in range(len(ledger.header["splits"])):
        if not ledger.ranked(outer):
            cause = next(trial.cause for trial in ledger.trials.values() if trial.outer == outer and trial.cause)
            raise UserError(f"No trial finished, so there is no winner. The first failure was: {cause}")


def _load_weights(plan: Plan) -> dict[str, Arrays]:
    """Each backbone's weights by key. A file that doesn't fit is refused here, before the sweep has a folder."""
    cache, job = DiskCache(limit=None if plan.options.cache else 0), plan.job("fp32")
    return {
        key: cache.once(key, partial(read_weights, job.backbones[name], plan.weights[name][0]))
        for name, key in job.weights.items()
    }


def _record_work(ledger: Ledger, prepared: "Prepared") -> None:
    context = prepared.context
    ledger.append("work", precision=context.job.precision, device=prepared.device, steps=context.store.take_counters())


def _has_results(plan: Plan, ledger: Ledger) -> bool:
    is_current = ledger.final is not None and ledger.final["settings"] == _final_settings(plan)
    return is_current and all((plan.folder / name).exists() for name in OUTPUTS)


def _final_settings(plan: Plan) -> dict[str, Any]:
    """What the final stage's outputs depend on, beyond the sweep's identity and its trials."""
    settings = {name: getattr(plan.options, name) for name in ("compare", "robustness", "robustness_limit")}
    return settings | {"rows": digest([(record.path, record.columns) for record in plan.target.dataset.records])}


def _versions() -> dict[str, str]:
    found = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in LIBRARIES}
    libraries = {name: distribution.version for name, distribution in found.items() if distribution}
    return {"code": code_version("**/*.py"), "python": platform.python_version(), **libraries}
