"""The final stage: retrain each search's winner and its baselines, test them, and save the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import ray

from fer_core.cluster.resources import Request
from fer_core.console import Progress, say
from fer_core.data.splits import Rows
from fer_core.driver import tasks
from fer_core.driver.plan import Plan
from fer_core.driver.prepare import Prepared
from fer_core.errors import UserError
from fer_core.evaluation.model_files import ModelSpec, save_model
from fer_core.faces.corruptions import Corruption, suite
from fer_core.faces.crop import CropShapes
from fer_core.faces.prepare import SHARD_IMAGES, shards_of
from fer_core.report.wording import ORDER, stages
from fer_core.search.ledger import Ledger
from fer_core.search.workers import ClusterMap
from fer_core.store.base import unpack
from fer_core.training.job import Part, Replay
from fer_core.training.recipe import Recipe

CORRUPTED_SHARD_IMAGES = 16


@dataclass(eq=False)
class Entry:
    """One configuration, retrained on one outer split's non-test images."""

    recipe: Recipe
    outer: int | None  # None is the model that trains on every split's images, and is never tested
    folds: list[Any]  # each fold's result, or a string that says why training failed
    info: dict[str, Any] = field(default_factory=dict)  # the retraining's classes and curves
    model: Any = None  # a reference to a `Trained`; None if it diverged
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def predictions(self, probabilities: np.ndarray | None = None) -> np.ndarray:
        return np.array(self.info["classes"])[
            (self.probabilities if probabilities is None else probabilities).argmax(-1)
        ]


@dataclass(frozen=True)
class Outcome:
    roles: dict[str, list[Entry]]  # winner, recipe, each schedule and each order: an entry for each outer split
    delivered: Entry
    corruptions: list[Corruption]
    robustness_rows: list[Rows]  # by outer split
    corrupted: list[np.ndarray]  # by outer split: the winner's predictions, as images x corruptions


def final_stage(plan: Plan, ledger: Ledger, prepared: Prepared) -> Outcome:
    roles = _contenders(plan, ledger)
    winners = roles["winner"]
    delivered = winners[0] if len(winners) == 1 else _most_frequent(winners)
    entries = list(dict.fromkeys([delivered, *(entry for row in roles.values() for entry in row)]))
    runner = _Runner(plan, prepared)
    runner.retrain(entries, essential=[delivered, *winners])
    roles = {role: row for role, row in roles.items() if all(entry.model for entry in row)}

    tested = [(entry, plan.splits[entry.outer].test) for entry in entries if entry.model and entry.outer is not None]
    for (entry, _), probabilities in zip(tested, runner.test_clean(tested), strict=True):
        entry.probabilities = probabilities[:, 0]
    corruptions, limit = suite(plan.options.robustness), plan.options.robustness_limit
    # Rows are in the order of their content's hash, so the first ones are a random draw.
    rows = [split.test[: limit and -(-limit // len(winners))] for split in plan.splits] if corruptions else []
    scores = runner.test("Testing on corrupted images", list(zip(winners, rows, strict=False)), corruptions)
    runner.save(delivered)
    return Outcome(
        roles, delivered, corruptions, rows, [e.predictions(s) for e, s in zip(winners, scores, strict=False)]
    )


def _contenders(plan: Plan, ledger: Ledger) -> dict[str, list[Entry]]:
    """Schedules meet at equal budgets: each one's own winner after its own search, or else all at the recipe."""
    roles: dict[str, list[Entry]] = {}
    schedules = plan.space.main.schedules if plan.options.compare != "none" else ()
    folds = plan.protocol.folds
    for outer in range(len(plan.splits)):
        ranked = ledger.ranked(outer)
        recipes = {"winner": ranked[0].recipe} | ({"recipe": plan.space.first} if schedules else {})
        for schedule in schedules if len(schedules) > 1 else ():
            if plan.options.compare != "tuned":
                recipes[schedule] = plan.space.only(schedule).first
            elif own := ledger.ranked(outer, schedule):
                recipes[schedule] = own[0].recipe
        recipes |= {ORDER + recipe.order: recipe for recipe in plan.compared_orders}
        # Where source stages can have no effect, a schedule is direct tuning, and is reported as the same model.
        recipes |= {
            role: plan.space.branches[r.backbone].canonical(r) for role, r in recipes.items() if role != "winner"
        }
        trials = [trial for trial in ledger.trials.values() if trial.outer == outer]
        scored: dict[Recipe, list[Any]] = {trial.recipe: trial.folds for trial in trials}
        scored |= {trial.recipe: [trial.cause.strip().splitlines()[-1]] * folds for trial in trials if trial.cause}
        entries = {recipe: Entry(recipe, outer, scored.get(recipe, [])) for recipe in recipes.values()}
        for role, recipe in recipes.items():
            roles.setdefault(role, []).append(entries[recipe])
    return {role: row for role, row in roles.items() if len(row) == len(plan.splits)}


def _most_frequent(winners: Sequence[Entry]) -> Entry:
    """Ties go to the better validation score."""
    wins = Counter(entry.recipe for entry in winners)
    folds = {recipe: [fold for e in winners if e.recipe == recipe for fold in e.folds] for recipe in wins}
    recipe = min(wins, key=lambda r: (-wins[r], -sum(fold["accuracy"] for fold in folds[r]), r.key))
    return Entry(recipe, None, folds[recipe])


def _in_order(results: Iterator[tuple[int, Any]]) -> list[Any]:
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


class _Runner:
    def __init__(self, plan: Plan, prepared: Prepared) -> None:
        self._plan, self._faces, self._context = plan, prepared.faces, prepared.context
        self._shared = ray.put(prepared.context)
        dataset = plan.target.dataset
        crops = [(s.width, s.height) for r, s in zip(dataset.records, dataset.scans, strict=True) if r.cropped]
        self._crop_shapes = CropShapes.covering(crops)

    def retrain(self, entries: Sequence[Entry], essential: Sequence[Entry]) -> None:
        """A baseline that was no trial runs its folds first, to learn how long to train."""
        plan = self._plan
        folds = [(e, *fold) for e in entries if e.outer is not None for fold in plan.folds[e.outer][len(e.folds) :]]
        for (entry, _, _), result in zip(folds, _in_order(self._train("Validating baselines", folds)), strict=True):
            entry.folds = [*entry.folds, result]
        pools = {None: plan.target.rows} | {outer: split.pool for outer, split in enumerate(plan.splits)}
        sound = [entry for entry in entries if not any(isinstance(fold, str) for fold in entry.folds)]
        models = [(entry, plan.target.part(pools[entry.outer]), Replay.median_of(entry.folds)) for entry in sound]
        for position, weights in self._train("Retraining", models):  # one at a time, as many may not fit in memory
            entry = sound[position]
            if isinstance(weights, str):
                entry.folds = [*entry.folds, weights]
            else:
                entry.info = unpack(weights.pop("info"))
                backbone, grey = self._context.job.backbones[entry.recipe.backbone], plan.target.dataset.grey
                spec = ModelSpec.of(backbone, entry.recipe, grey, self._crop_shapes, entry.info["classes"])
                entry.model = ray.put(tasks.Trained(entry.info["key"], spec, weights))
        for entry in (entry for entry in entries if not entry.model):
            cause = next(fold for fold in entry.folds if isinstance(fold, str))
            if entry in essential:
                raise UserError(f"The winner couldn't be retrained: {cause}")
            say(f"A baseline ({stages(entry.recipe)}) is left out of the comparison: {cause}")

    def _train(self, title: str, jobs: Sequence[tuple[Entry, Part, Part | Replay]]) -> Iterator[tuple[int, Any]]:
        work = [(self._shared, entry.recipe, part, validation) for entry, part, validation in jobs]
        return self._each(title, tasks.train, work)

    def _each(self, title: str, task: Callable[..., Any], work: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        with Progress(title, len(work)) as progress:
            for result in ClusterMap(self._context.request)(task, work):
                yield result
                progress.advance()

    def test_clean(self, tests: list[tuple[Entry, Rows]]) -> list[np.ndarray]:
        """With outer folds, the store already holds the test images' activations, as other folds train on them."""
        target = self._plan.target
        if self._context.job.precision != "fp32" or not all(np.isin(rows, target.rows).all() for _, rows in tests):
            return self.test("Testing", tests, [])
        images = replace(target.images, labels=target.images.labels[:0])
        work = [(self._shared, e.model, e.recipe, Part(images, target.part(rows).rows)) for e, rows in tests]
        return _in_order(self._each("Testing", tasks.test_stored, work))

    def test(self, title: str, tests: list[tuple[Entry, Rows]], corruptions: list[Corruption]) -> list[np.ndarray]:
        """Each entry's probabilities on its rows. No label goes to the workers."""
        dataset, most = self._plan.target.dataset, CORRUPTED_SHARD_IMAGES if corruptions else SHARD_IMAGES
        shards = [(n, rows) for n, (_, test) in enumerate(tests) for rows in shards_of(dataset, test, most)]

        def work() -> Iterator[tuple[Any, ...]]:
            for number, rows in shards:
                photos = [(dataset.records[row].photo(), self._faces[row], int(dataset.ids[row])) for row in rows]
                yield self._shared, tests[number][0].model, photos, corruptions

        results = {}
        with Progress(title, sum(len(rows) for _, rows in shards)) as progress:
            for position, probabilities in ClusterMap(self._context.request, gpu_bundle=32)(tasks.test, work()):
                results[position] = probabilities
                progress.advance(len(probabilities))
        return [
            np.concatenate([results[p] for p, (n, _) in enumerate(shards) if n == number])
            for number in range(len(tests))
        ]

    def save(self, entry: Entry) -> None:
        model: tasks.Trained = ray.get(entry.model)
        (pretrained,) = self._context.store.fetch([self._context.job.weights[entry.recipe.backbone]])
        ((_, detector),) = ClusterMap(Request(1, 0))(tasks.detector_weights, [()])
        save_model(self._plan.folder / "model", model.spec, model.spec.state(pretrained, model.weights) | detector)
