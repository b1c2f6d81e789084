"""What the final stage retrains and tests: each search's winner, which may be an ensemble, and its baselines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from fer_core.console import say
from fer_core.driver.plan import Plan
from fer_core.evaluation.spec import Blend
from fer_core.records.events import Fold
from fer_core.records.ledger import Ledger, Trial, trial_id
from fer_core.report.wording import role_name
from fer_core.search.budget import SINGLE, fixed_baselines
from fer_core.search.ensemble import choose_ensemble
from fer_core.search.timetable import Timetable
from fer_core.settings.recipe import Recipe
from fer_core.training.calibration import Calibration
from fer_core.training.fit import History


@dataclass(eq=False)
class Network:
    """One configuration, retrained on one outer split's non-test images."""

    recipe: Recipe
    outer: int | None  # None trains on every split's images, and is never tested
    folds: list[Fold]
    failure: str = ""  # why it has no model
    model: Any = None  # a reference to a `Trained`
    key: str = ""
    classes: list[str] = field(default_factory=list)
    history: History = field(default_factory=History)
    logits: np.ndarray = field(default_factory=lambda: np.zeros(0))  # test images x classes


@dataclass(frozen=True)
class Contender:
    networks: tuple[Network, ...]  # the one that validated best comes first
    blend: Blend
    validation_accuracy: float

    @classmethod
    def of(cls, network: Network) -> "Contender":
        return cls((network,), Blend(), fmean([fold.accuracy for fold in network.folds] or [0]))

    @property
    def first(self) -> Network:
        return self.networks[0]

    def probabilities(self) -> np.ndarray:
        return self.blend.probabilities([network.logits for network in self.networks])


def contenders(plan: Plan, ledger: Ledger, timetable: Timetable | None) -> dict[str, list[Contender]]:
    """By role, one for each outer split. Schedules meet at equal budgets: after a search each, or all at the recipe."""
    by_split = [_of_split(plan, ledger, outer, timetable) for outer in range(len(plan.splits))]
    roles = {role: [own[role] for own in by_split] for role in by_split[0] if all(role in own for own in by_split)}
    if roles[SINGLE] == roles["winner"]:
        del roles[SINGLE]
    return roles


def delivered_of(winners: Sequence[Contender], most: int) -> Contender:
    """With several splits, the configurations that won most, to be retrained on the images of all of them."""
    if len(winners) == 1:
        return winners[0]
    shares: Counter[Recipe] = Counter()
    folds: dict[Recipe, list[Fold]] = {}
    for winner in winners:
        for network, share in zip(winner.networks, winner.blend.shares, strict=True):
            shares[network.recipe] += share  # type: ignore[assignment]
            folds.setdefault(network.recipe, []).extend(network.folds)
    merit = {recipe: fmean(fold.merit for fold in own) for recipe, own in folds.items()}
    kept = sorted(shares, key=lambda recipe: (-shares[recipe], -merit[recipe], recipe.key))[:most]
    kept.sort(key=lambda recipe: -merit[recipe])
    total = sum(shares[recipe] for recipe in kept)
    scales = [winner.blend.calibration.scale for winner in winners if len(winner.networks) > 1 and len(kept) > 1]
    blend = Blend(tuple(shares[recipe] / total for recipe in kept), Calibration(fmean(scales or [1])))
    return Contender(tuple(Network(recipe, None, folds[recipe]) for recipe in kept), blend, np.nan)


def _of_split(plan: Plan, ledger: Ledger, outer: int, timetable: Timetable | None) -> dict[str, Contender]:
    networks: dict[Recipe, Network] = {}

    def network_of(trial: Trial) -> Network:
        # Where source stages can have no effect, a schedule is direct tuning, and is reported as the same model.
        recipe = plan.space.branches[trial.recipe.backbone].canonical(trial.recipe)
        failure = "" if trial.status == "complete" else trial.cause.strip().splitlines()[-1]
        return networks.setdefault(recipe, Network(recipe, outer, trial.folds, failure))

    first = next(search for search in plan.searches if search.name in ("all", plan.space.main.base.schedule))
    fixed = fixed_baselines(first.space, plan.options.compare)
    trials = dict.fromkeys(("winner", SINGLE), ledger.ranked(outer)[0])
    for role, recipe in fixed.items():
        if (trial := ledger.trials.get(trial_id(outer, recipe))) and (trial.status == "complete" or trial.cause):
            trials[role] = trial
        else:
            say(f"There was no time for {role_name(role, ledger.header, plan.options.compare)}, a baseline.")
    if len(plan.searches) > 1:
        trials |= {search.name: best for search in plan.searches for best in ledger.ranked(outer, search.name)[:1]}
    roles = {role: Contender.of(network_of(trial)) for role, trial in trials.items()}

    def fits(members: list[Recipe]) -> bool:
        return timetable is None or timetable.final.seconds({*members, *networks}) <= timetable.left()

    if ensemble := choose_ensemble(ledger, outer, plan.ensemble, plan.metric, fits):
        blend = Blend(tuple(ensemble.shares.values()), ensemble.judgement.calibration)
        roles["winner"] = Contender(tuple(map(network_of, ensemble.shares)), blend, ensemble.judgement.accuracy)
    return roles
