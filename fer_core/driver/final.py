"""The final stage: retrain each search's winner and its baselines, test them, and save the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fer_core.console import Progress, say
from fer_core.data.splits import Rows
from fer_core.driver import tasks
from fer_core.driver.plan import Plan
from fer_core.errors import UserError
from fer_core.evaluation.model_files import ModelSpec, save_model
from fer_core.faces.corruptions import Corruption, suite
from fer_core.faces.crop import CropShapes
from fer_core.faces.prepare import SHARD_IMAGES, shards_of
from fer_core.records.events import Fold
from fer_core.records.ledger import Ledger, Trial, trial_id
from fer_core.report.wording import stages
from fer_core.runtime.resources import Request
from fer_core.runtime.workers import ClusterMap, Context, fetched, shared
from fer_core.search.budget import fixed_baselines
from fer_core.settings.recipe import Recipe
from fer_core.training.fit import Diverged, History, Replay
from fer_core.training.images import Part

CORRUPTED_SHARD_IMAGES = 16


@dataclass(eq=False)
class Entry:
    """One configuration, retrained on one outer split's non-test images."""

    recipe: Recipe
    outer: int | None  # None is the model that trains on every split's images, and is never tested
    folds: list[Fold]
    failure: str = ""  # why it has no model
    model: Any = None  # a reference to a `Trained`
    key: str = ""
    classes: list[str] = field(default_factory=list)
    history: History = field(default_factory=History)
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros(0))  # test images x classes


@dataclass(frozen=True)
class Outcome:
    roles: dict[str, list[Entry]]  # winner, recipe, each schedule and each order: an entry for each outer split
    delivered: Entry
    corruptions: list[Corruption]
    robustness_rows: list[Rows]  # by outer split
    corrupted: list[np.ndarray]  # by outer split: the winner's predictions, as images x corruptions


def final_stage(plan: Plan, ledger: Ledger, context: Context) -> Outcome:
    roles = _contenders(plan, ledger)
    winners = roles["winner"]
    delivered = winners[0] if len(winners) == 1 else _most_frequent(winners)
    entries = list(dict.fromkeys([delivered, *(entry for row in roles.values() for entry in row)]))
    runner = _Runner(plan, context)
    runner.retrain([entry for entry in entries if not entry.failure])
    for entry in (entry for entry in entries if entry.failure):
        if entry in (delivered, *winners):
            raise UserError(f"The winner couldn't be retrained: {entry.failure}")
        say(f"A baseline ({stages(entry.recipe)}) is left out of the comparison: {entry.failure}")
    roles = {role: row for role, row in roles.items() if all(entry.model for entry in row)}

    tested = [(entry, plan.splits[entry.outer].test) for entry in entries if entry.model and entry.outer is not None]
    for (entry, _), probabilities in zip(tested, runner.test_clean(tested), strict=True):
        entry.probabilities = probabilities[:, 0]
    corruptions, limit = suite(plan.options.robustness), plan.options.robustness_limit
    # Rows are in the order of their content's hash, so the first ones are a random draw.
    rows = [split.test[: limit and -(-limit // len(winners))] for split in plan.splits] if corruptions else []
    scores = runner.test("Testing on corrupted images", list(zip(winners, rows, strict=False)), corruptions)
    runner.save(delivered, ledger)
    corrupted = [np.array(entry.classes)[own.argmax(-1)] for entry, own in zip(winners, scores, strict=False)]
    return Outcome(roles, delivered, corruptions, rows, corrupted)


def _contenders(plan: Plan, ledger: Ledger) -> dict[str, list[Entry]]:
    """Every one is a trial. Schedules meet at equal budgets: each after its own search, or else all at the recipe."""
    roles: dict[str, list[Entry]] = {}
    first = next(search for search in plan.searches if search.name in ("all", plan.space.main.base.schedule))
    fixed = fixed_baselines(first.space, plan.options.compare)
    for outer in range(len(plan.splits)):
        trials = {"winner": ledger.ranked(outer)[0]} | {r: ledger.trials[trial_id(outer, fixed[r])] for r in fixed}
        if len(plan.searches) > 1:
            trials |= {s.name: best for s in plan.searches for best in ledger.ranked(outer, s.name)[:1]}
        entries: dict[Recipe, Entry] = {}
        for role, trial in trials.items():
            # Where source stages can have no effect, a schedule is direct tuning, and is reported as the same model.
            recipe = plan.space.branches[trial.recipe.backbone].canonical(trial.recipe)
            entry = entries.setdefault(recipe, Entry(recipe, outer, trial.folds, _failure(trial)))
            roles.setdefault(role, []).append(entry)
    return {role: row for role, row in roles.items() if len(row) == len(plan.splits)}


def _failure(trial: Trial) -> str:
    return "" if trial.status == "complete" else trial.cause.strip().splitlines()[-1]


def _most_frequent(winners: Sequence[Entry]) -> Entry:
    """Ties go to the better validation score."""
    wins = Counter(entry.recipe for entry in winners)
    folds = {recipe: [fold for e in winners if e.recipe == recipe for fold in e.folds] for recipe in wins}
    recipe = min(wins, key=lambda r: (-wins[r], -sum(fold.score for fold in folds[r]), r.key))
    return Entry(recipe, None, folds[recipe])


class _Runner:
    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan, self._context, self._shared = plan, context, shared(context)
        dataset = plan.target.dataset
        crops = [(s.width, s.height) for r, s in zip(dataset.records, dataset.scans, strict=True) if r.cropped]
        self._crop_shapes = CropShapes.covering(crops)

    def retrain(self, entries: Sequence[Entry]) -> None:
        target = self._plan.target
        work = [
            (self._shared, e.recipe, target.part(self._pool(e)), Replay.median_of([fold.history for fold in e.folds]))
            for e in entries
        ]
        for position, fit in self._each("Retraining", tasks.retrain, work):  # singly, as many may not fit in memory
            entry = entries[position]
            if isinstance(fit, Diverged):
                entry.failure = str(fit)
                continue
            backbone = self._context.job.backbones[entry.recipe.backbone]
            spec = ModelSpec.of(backbone, entry.recipe, target.dataset.grey, self._crop_shapes, fit.classes)
            entry.key, entry.classes, entry.history = fit.key, fit.classes, fit.history
            entry.model = shared(tasks.Trained(fit.key, entry.recipe, spec, fit.weights))

    def test_clean(self, tests: list[tuple[Entry, Rows]]) -> list[np.ndarray]:
        """With outer folds, the store already holds the test images' activations, as other folds train on them."""
        target = self._plan.target
        if self._context.job.precision != "fp32" or not all(np.isin(rows, target.rows).all() for _, rows in tests):
            return self.test("Testing", tests, [])
        images = replace(target.images, labels=target.images.labels[:0], votes=None)
        work = [(self._shared, entry.model, Part(images, target.part(rows).rows)) for entry, rows in tests]
        results = dict(self._each("Testing", tasks.test_stored, work))
        return [results[position] for position in range(len(work))]

    def test(self, title: str, tests: list[tuple[Entry, Rows]], corruptions: list[Corruption]) -> list[np.ndarray]:
        """Each entry's probabilities on its rows. No label goes to the workers."""
        dataset, faces = self._plan.target.dataset, self._plan.target.relatives.faces
        most = CORRUPTED_SHARD_IMAGES if corruptions else SHARD_IMAGES
        shards = [(n, rows) for n, (_, test) in enumerate(tests) for rows in shards_of(dataset, test, most)]

        def work() -> Iterator[tuple[Any, ...]]:
            for number, rows in shards:
                photos = [(dataset.records[row].photo(), faces[row], int(dataset.ids[row])) for row in rows]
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

    def save(self, entry: Entry, ledger: Ledger) -> None:
        plan, recipe = self._plan, entry.recipe
        model: tasks.Trained = fetched(entry.model)
        pretrained = plan.pretrained[recipe.backbone]
        ((_, detector),) = ClusterMap(Request(1, 0))(tasks.detector_weights, [()])
        weights = model.spec.state(plan.weights[pretrained.key], model.weights) | detector
        sources = [
            plan.sources[name].subset for name in (plan.sources if recipe.schedule in ("tl", "ptl") else recipe.stages)
        ]
        trained_on = [plan.target.relatives.footprint(self._pool(entry)), *pretrained.trained_on]
        trained_on += [source.relatives.footprint(source.rows) for source in sources]
        parts = {kind: part.code for kind, part in self._context.job.own_parts.used_by(recipe).items()}
        if plan.metric_name in plan.metric_code:
            parts["metric"] = plan.metric_code[plan.metric_name]
        save_model(ledger.folder / "model", model.spec, weights, trained_on, parts)

    def _pool(self, entry: Entry) -> Rows:
        return self._plan.target.rows if entry.outer is None else self._plan.splits[entry.outer].pool

    def _each(self, title: str, task: Callable[..., Any], work: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        with Progress(title, len(work)) as progress:
            for result in ClusterMap(self._context.request)(task, work):
                yield result
                progress.advance()
