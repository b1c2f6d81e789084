"""A plan against the clock: how long it would take, and what of it fits in `--minutes`."""

import math
from collections.abc import Sequence
from typing import NoReturn

from fer_core.console import duration, say
from fer_core.driver.plan import Plan
from fer_core.driver.precompute import activations_for, crops_for, possible_recipes
from fer_core.driver.subset import Subset
from fer_core.errors import UserError
from fer_core.records.ledger import Ledger
from fer_core.search.budget import fixed_baselines
from fer_core.search.estimates import PER_CROP, Estimates
from fer_core.search.timetable import MARGIN, ROBUSTNESS_SHARE, WORKER_SECONDS, FinalStage, Timetable
from fer_core.settings.recipe import Recipe
from fer_core.store.base import MemoryStore
from fer_core.store.disk import DiskCache
from fer_core.store.shards import count_cached
from fer_core.training.hardware import Hardware
from fer_core.training.job import Job

STARTING_SECONDS = 8  # for Ray


class Schedule:
    def __init__(self, plan: Plan, job: Job, hardware: Hardware, slots: int, recipes: Sequence[Recipe]) -> None:
        """`recipes` stand for all that the search may try."""
        self._plan, self._job, self._slots, self._recipes = plan, job, max(1, slots), recipes
        self._estimates = Estimates(job, hardware, plan.folds)
        tested = sum(len(split.test) for split in plan.splits) if plan.options.final else 0
        self._final = FinalStage(self._estimates, [len(split.pool) for split in plan.splits], tested, self._slots)

    def whole_seconds(self) -> float:
        """For every trial, with none pruned, and for the default sample of corrupted images."""
        plan, search = self._plan, 0.0
        for own in plan.searches:
            first = [self._estimates.trial(recipe, 0) for recipe in own.space.starts[: own.budget]]
            typical = sum(self._estimates.trial(recipe, 0) for recipe in self._recipes) / len(self._recipes)
            search += len(plan.splits) * (sum(first) + typical * (own.budget - len(first))) / self._slots
        search += self._preparation(list(plan.pretrained))
        robustness = search / 4 if plan.options.final and plan.options.robustness != "none" else 0
        return (
            STARTING_SECONDS
            + 2 * WORKER_SECONDS
            + search
            + robustness
            + self._final.seconds(plan.searches[0].baselines)
        )

    def least_minutes(self, spent: float) -> float:
        """That would end with a tested model, given the seconds that have gone already."""
        seconds = spent + min(self._one_trial_of([name]) for name in self._plan.pretrained)
        return math.ceil(2 * MARGIN * seconds / 60 / (1 - ROBUSTNESS_SHARE)) / 2

    def timetable(self, ledger: Ledger, minutes: float, deadline: float) -> Timetable:
        """It admits each backbone, in the sweep's order, whose frozen layers and first trial there is time for."""
        plan, options = self._plan, self._plan.options
        spare = ROBUSTNESS_SHARE * 60 * minutes if options.final and options.robustness != "none" else 0
        compared = set(fixed_baselines(plan.searches[0].space, options.compare).values())
        timetable = Timetable(ledger, self._final, deadline, spare, plan.ensemble, compared)
        tried = {trial.recipe.backbone for trial in ledger.trials.values() if trial.status == "complete"}
        admitted = [name for name in plan.pretrained if name in tried]
        for name in (name for name in plan.pretrained if name not in tried):
            if (needed := self._one_trial_of([*admitted, name])) <= timetable.left():
                admitted.append(name)
            elif len(plan.pretrained) > 1 and minutes:
                say(f"No time for {name}, which needs {duration(needed)}.")
        if not admitted:
            self.refuse(minutes, 60 * minutes - timetable.left())
        timetable.backbones = admitted
        return timetable

    def refuse(self, minutes: float, spent: float) -> NoReturn:
        raise UserError(
            f"--minutes {minutes:g} is too short for one trial and its test. The least that would do is about "
            f"--minutes {self.least_minutes(spent):g}; --train-limit, --folds 1 or a smaller backbone need less."
        )

    def _one_trial_of(self, backbones: list[str]) -> float:
        """To prepare all of these, and then to try and deliver the starting recipe of the last."""
        branch = self._plan.space.branches[backbones[-1]]
        recipe, rounds = branch.canonical(branch.base), math.ceil(len(self._plan.splits) / self._slots)
        work = self._preparation(backbones) + rounds * self._estimates.trial(recipe, 0)
        loading = WORKER_SECONDS + self._estimates.hardware.loading_seconds[recipe.backbone]
        return MARGIN * work + loading + self._final.seconds([recipe])

    def _preparation(self, backbones: list[str]) -> float:
        """To crop and to run frozen layers on the images that the cache lacks."""
        plan, job, cache = self._plan, self._job, DiskCache()
        recipes = [recipe for recipe in self._recipes if recipe.backbone in backbones]

        def lacking(step: str, subset: Subset) -> int:
            return len(subset.rows) - sum(count_cached(cache, step, chunk) for chunk in subset.chunks)

        passes: dict[tuple[object, ...], float] = {
            own: PER_CROP * lacking(*own) for own in crops_for(plan, job, recipes)
        }
        for own in activations_for(plan, job, recipes):
            depth = job.backbones[own.network.backbone].blocks.index(own.cut.block) + 1
            for subset, view in own.readers:
                images = lacking(job.activation_step(own.network, view, own.cut), subset)
                seconds = images * self._estimates.frozen_pass(own.network, depth)
                passes[own.network, subset, view] = max(seconds, passes.get((own.network, subset, view), 0))
        return sum(passes.values()) / self._slots


def local_schedule(plan: Plan) -> tuple[Schedule, int]:
    """For this machine's CPUs, without Ray. Also gives the number of trials that would run at once."""
    import joblib
    import torch

    from fer_core.training.timing import inspect
    from fer_core.training.trainer import Trainer

    options, recipes, store, threads = plan.options, possible_recipes(plan), MemoryStore(), torch.get_num_threads()
    store.values |= plan.weights
    job = plan.job("fp32")
    networks = sorted({(recipe.backbone, job.size(recipe)) for recipe in recipes})
    torch.set_num_threads(options.cpus_per_trial)
    try:
        hardware = inspect(
            Trainer(job, store), networks, None if options.precision == "auto" else options.precision, True
        )
    finally:
        torch.set_num_threads(threads)
    slots = max(1, (options.cpus or joblib.cpu_count()) // options.cpus_per_trial)
    return Schedule(plan, plan.job(hardware.precision), hardware, slots, recipes), slots
