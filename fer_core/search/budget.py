"""What each outer split searches, with how many trials, and which configurations it must validate in full."""

import itertools
from dataclasses import dataclass
from typing import Literal

from fer_core.errors import UserError
from fer_core.search.space import SearchSpace
from fer_core.settings.recipe import Recipe

Comparison = Literal["recipe", "tuned", "orders", "none"]
ORDER = "order:"  # starts the role of a stage order, in summary.json and predictions.csv
SINGLE = "single"  # the role of the best single trial, beside an ensemble
MAX_TRIALS = 100_000
MAX_COMPARED_ORDERS = 500


@dataclass(frozen=True)
class SearchPlan:
    name: str  # `all`, or the one schedule that it searches
    space: SearchSpace
    budget: int  # of trials
    baselines: tuple[Recipe, ...]  # its first trials. They run whatever the budget, are never pruned, and can win


def plan_searches(space: SearchSpace, compare: Comparison, trials: int | None, is_exact: bool) -> list[SearchPlan]:
    """The whole space, or to compare schedules at equal budgets, each one's.

    With no `trials`, every configuration is tried. Unless `is_exact`, budgets may be lowered to make them equal.
    """
    spaces = (
        {schedule: space.only(schedule) for schedule in space.main.schedules} if compare == "tuned" else {"all": space}
    )
    budgets = {name: own.size(at_most=trials or MAX_TRIALS + 1) for name, own in spaces.items()}
    if max(budgets.values()) > MAX_TRIALS:
        raise UserError(f"A search may have at most {MAX_TRIALS:,} trials. Narrow the space, or set --trials.")
    least = min(budgets, key=budgets.__getitem__)
    if budgets[least] < max(budgets.values()) and is_exact:
        raise UserError(
            f"--compare tuned needs equal budgets, and {least} has only {budgets[least]:,} configurations. "
            f"Use a TPE or random search with at most that many --trials."
        )
    plans = []
    for name, own in spaces.items():
        baselines = tuple(dict.fromkeys([own.first, *fixed_baselines(own, compare).values()]))
        plans.append(SearchPlan(name, own, max(budgets[least], len(baselines)), baselines))
    return plans


def fixed_baselines(space: SearchSpace, compare: Comparison) -> dict[str, Recipe]:
    """By role, what is tested beside the winner without a search of its own."""
    if compare == "none":
        return {}
    roles, branch = {"recipe": space.first}, space.main
    if compare != "tuned" and len(branch.schedules) > 1:
        roles |= {schedule: space.at_schedule(schedule) for schedule in branch.schedules}
    if compare == "orders":
        if "msptl" not in branch.schedules:
            raise UserError("--compare orders needs a --source, and msptl among the schedules.")
        orders = list(itertools.islice(branch.every_order(), MAX_COMPARED_ORDERS + 1))
        if len(orders) > MAX_COMPARED_ORDERS:
            raise UserError(f"--compare orders tests at most {MAX_COMPARED_ORDERS}. List some with --set order=...")
        roles |= {ORDER + order: branch.canonical(branch.base.but(schedule="msptl", order=order)) for order in orders}
    return roles
