"""What still fits in a sweep's `--minutes`, with time kept back for its final stage."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fer_core.records.ledger import Ledger, Trial
from fer_core.search.estimates import Estimates
from fer_core.settings.recipe import Recipe

CLOSING_SECONDS = 8  # to save the model, write the report and bring MLflow up to date
WORKER_SECONDS = 4  # for a new worker to import PyTorch
ROBUSTNESS_SHARE = 0.05  # of the whole time is kept back for it. It may also use what the other stages leave
MARGIN = 1.15  # on estimates


@dataclass(frozen=True)
class FinalStage:
    """Its size, from which its length follows."""

    estimates: Estimates
    pools: Sequence[int]  # images, by outer split
    test_images: int
    slots: int

    def seconds(self, recipes: Collection[Recipe]) -> float:
        """To retrain and test these in every split, and to end the sweep."""
        if not self.test_images:
            return CLOSING_SECONDS / 2
        pools = [*self.pools, *self.pools[1:2]]  # with several splits, the saved model is one more
        jobs = [self.estimates.retraining(recipe, pool) for recipe in recipes for pool in pools]
        testing = self.estimates.prediction(recipes) * self.test_images / self.slots
        loading = sum(self.estimates.hardware.loading_seconds[name] for name in {r.backbone for r in recipes})
        work = max([*jobs, sum(jobs) / self.slots]) + testing
        return MARGIN * work + WORKER_SECONDS + loading + CLOSING_SECONDS


class Timetable:
    def __init__(
        self,
        ledger: Ledger,
        final: FinalStage,
        deadline: float,
        spare: float,
        members: int,
        compared: Collection[Recipe],
    ) -> None:
        """`deadline` is on the monotonic clock, `spare` seconds are for robustness, and `compared` are baselines."""
        self._ledger, self.final, self._deadline, self._spare = ledger, final, deadline, spare
        self._members, self._compared = members, compared
        self.backbones: Collection[str] = ()  # those whose frozen layers there was time to run
        self._kept_back: set[Recipe] = set()
        for trial in ledger.trials.values():
            if trial.folds and any(name == trial.recipe.backbone for name, _ in final.estimates.hardware.blocks):
                final.estimates.learn_from(trial)
        self._choose_finalists()

    def left(self) -> float:
        return self._deadline - time.monotonic()

    def admits(self, recipe: Recipe, outer: int, folds_done: int = 0) -> bool:
        """Whether there is time to finish this trial, and then to deliver it should it win."""
        if recipe.backbone not in self.backbones:
            return False
        needed = MARGIN * self.final.estimates.trial(recipe, outer, folds_done)
        compared = self._kept_back & set(self._compared)
        ending = max(self.final.seconds(self._kept_back), self.final.seconds({recipe, *compared}))
        return needed + ending + self._spare <= self.left()

    def is_up(self) -> bool:
        """Whether the final stage must start now, even if that cuts trials short."""
        return self.final.seconds(self._kept_back) + self._spare / 2 > self.left()

    def learn_from(self, trial: Trial) -> None:
        self.final.estimates.learn_from(trial)
        if trial.status == "complete":
            self._choose_finalists()

    def _choose_finalists(self) -> None:
        """The baselines, and a guess at the ensemble: the best trial of each backbone and learner, then runners-up."""
        ranked = [trial.recipe for trial in self._ledger.ranked(0)]
        best_of_kinds = {(recipe.backbone, recipe.learner): recipe for recipe in reversed(ranked)}.values()
        members = dict.fromkeys([*sorted(best_of_kinds, key=ranked.index), *ranked[:2]])
        self._kept_back = {*list(members)[: self._members], *(set(ranked) & set(self._compared))}
