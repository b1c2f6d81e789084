"""The final stage: retrain each search's winner and its baselines, test them, and save the model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fer_core.console import Progress, say
from fer_core.data.splits import Rows
from fer_core.driver import tasks
from fer_core.driver.contenders import Contender, Network, contenders, delivered_of
from fer_core.driver.plan import Plan
from fer_core.driver.subset import Subset
from fer_core.errors import UserError
from fer_core.evaluation.model_files import save_model
from fer_core.evaluation.spec import Member, ModelSpec
from fer_core.faces.corruptions import Corruption, suite
from fer_core.faces.crop import CropShapes
from fer_core.faces.prepare import SHARD_IMAGES, shards_of
from fer_core.records.ledger import Ledger
from fer_core.report.wording import stages
from fer_core.runtime.resources import Request
from fer_core.runtime.workers import ClusterMap, Context, fetched, shared
from fer_core.search.budget import SINGLE
from fer_core.search.timetable import CLOSING_SECONDS, Timetable
from fer_core.store.user_code import Shipped
from fer_core.training.calibration import Calibration
from fer_core.training.fit import Diverged, Replay
from fer_core.training.images import Part

CORRUPTED_SHARD_IMAGES = 8
NETWORKS_PER_PASS = 8  # are tested together, and share their frozen blocks' work
# By default the robustness stage may take this share of the search's worker time, or else these seconds or images.
ROBUSTNESS_SHARE, ROBUSTNESS_SECONDS, ROBUSTNESS_IMAGES = 0.25, 60, 32
LEAST_TIMED_IMAGES = 8
SECONDS_PER_CORRUPTION = 0.0006


@dataclass(frozen=True)
class Outcome:
    roles: dict[str, list[Contender]]  # winner, single, recipe, each schedule and each order: one per outer split
    delivered: Contender
    seconds_per_image: dict[str, float]  # of the first split's winner, and of its best single network
    corruptions: list[Corruption]
    robustness_rows: list[Rows]  # by outer split
    corrupted: list[np.ndarray]  # by outer split: the winner's predictions, as images x corruptions


def final_stage(plan: Plan, ledger: Ledger, context: Context, timetable: Timetable | None) -> Outcome:
    roles, runner = contenders(plan, ledger, timetable), _Runner(plan, context)
    winners, delivered = roles["winner"], delivered_of(roles["winner"], plan.ensemble)
    networks = _networks_of([delivered, *(contender for row in roles.values() for contender in row)])
    runner.retrain([network for network in networks if not network.failure])
    for network in (network for network in networks if network.failure):
        if network in _networks_of([delivered, *winners]):
            raise UserError(f"The winner couldn't be retrained: {network.failure}")
        say(f"A baseline ({stages(network.recipe)}) is left out of the comparison: {network.failure}")
    roles = {role: row for role, row in roles.items() if all(network.model for network in _networks_of(row))}
    runner.test_clean([network for network in networks if network.model])
    seconds = runner.time({role: roles[role][0] for role in (SINGLE, "winner") if role in roles})

    corruptions, rows, corrupted = suite(plan.options.robustness), [], []
    each = len(corruptions) * (seconds["winner"] + SECONDS_PER_CORRUPTION)
    if corruptions and not (images := plan.options.robustness_limit or _affordable(ledger, each, timetable)):
        say("There is no time to measure robustness.")
        corruptions = []
    if corruptions:
        # Rows are in the order of their content's hash, so the first ones are a random draw.
        rows = [split.test[: math.ceil(images / len(winners))] for split in plan.splits]
        tests = [(winner.networks, own) for winner, own in zip(winners, rows, strict=True)]
        for winner, logits in zip(winners, runner.test("Testing on corrupted images", tests, corruptions), strict=True):
            corrupted.append(np.array(winner.first.classes)[winner.blend.probabilities(list(logits)).argmax(-1)])
    runner.save(delivered, ledger)
    return Outcome(roles, delivered, seconds, corruptions, rows, corrupted)


def _networks_of(contenders: Sequence[Contender]) -> list[Network]:
    return list(dict.fromkeys(network for contender in contenders for network in contender.networks))


def _affordable(ledger: Ledger, seconds_each: float, timetable: Timetable | None) -> int:
    """How many test images to corrupt by default."""
    searched = sum(fold.cost.own for trial in ledger.trials.values() for fold in trial.folds)
    searched += ledger.step_counts().get("activations", {}).get("milliseconds", 0) / 1000
    usual = max(ROBUSTNESS_IMAGES, int(max(ROBUSTNESS_SHARE * searched, ROBUSTNESS_SECONDS) / seconds_each))
    if timetable is None:
        return usual
    in_time = int((timetable.left() - CLOSING_SECONDS) * timetable.final.slots / seconds_each)
    return min(usual, in_time) if in_time >= LEAST_TIMED_IMAGES else 0


class _Runner:
    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan, self._context, self._shared = plan, context, shared(context)

    def retrain(self, networks: Sequence[Network]) -> None:
        target = self._plan.target
        work = [
            (self._shared, n.recipe, target.part(self._pool(n)), Replay.median_of([fold.history for fold in n.folds]))
            for n in networks
        ]
        for position, fit in self._each("Retraining", tasks.retrain, work):  # singly, as many may not fit in memory
            network = networks[position]
            if isinstance(fit, Diverged):
                network.failure = str(fit)
                continue
            # A bias is kept only from folds with this model's classes, which another split's may not be.
            folds = [fold for fold in network.folds if fold.classes == fit.classes]
            calibration = Calibration.mean_of([fold.calibration for fold in folds] or [Calibration()])
            head = {"head.weight": np.float32(calibration.scale) * fit.weights["head.weight"]}
            head["head.bias"] = calibration(fit.weights["head.bias"])
            member = Member.of(
                self._context.job.backbones[network.recipe.backbone], network.recipe, target.dataset.grey
            )
            network.key, network.classes, network.history = fit.key, fit.classes, fit.history
            network.model = shared(tasks.Trained(fit.key, calibration, network.recipe, member, fit.weights | head))

    def test_clean(self, networks: Sequence[Network]) -> None:
        """With outer folds, the store already holds the test images' activations, as other folds train on them."""
        target, splits = self._plan.target, self._plan.splits
        is_stored = self._context.job.precision == "fp32" and all(np.isin(s.test, target.rows).all() for s in splits)
        most, tests = 1 if is_stored else NETWORKS_PER_PASS, []
        for outer, split in enumerate(splits):
            own = [network for network in networks if network.outer == outer]
            tests += [(tuple(own[start : start + most]), split.test) for start in range(0, len(own), most)]
        results = self._test_stored(tests) if is_stored else self.test("Testing", tests, [])
        for (tested, _), logits in zip(tests, results, strict=True):
            for network, own_logits in zip(tested, logits, strict=True):
                network.logits = own_logits[:, 0]

    def test(
        self, title: str, tests: Sequence[tuple[tuple[Network, ...], Rows]], corruptions: list[Corruption]
    ) -> list[np.ndarray]:
        """For each test, logits as networks x images x corruptions x classes. No label goes to the workers."""
        dataset, faces = self._plan.target.dataset, self._plan.target.relatives.faces
        per_task = sum(len(rows) for _, rows in tests) // (4 * max(1, self._context.request.slots()))
        # A small sample is cut finely, so that every slot has work until the end.
        most = min(CORRUPTED_SHARD_IMAGES, max(1, per_task)) if corruptions else SHARD_IMAGES
        shards = [(n, rows) for n, (_, test) in enumerate(tests) for rows in shards_of(dataset, test, most)]

        def work() -> Iterator[tuple[Any, ...]]:
            for number, rows in shards:
                photos = [(dataset.records[row].photo(), faces[row], int(dataset.ids[row])) for row in rows]
                yield self._shared, photos, corruptions, *(network.model for network in tests[number][0])

        results = {}
        with Progress(title, sum(len(rows) for _, rows in shards)) as progress:
            for position, logits in ClusterMap(self._context.request, gpu_bundle=32)(tasks.test, work()):
                results[position] = logits
                progress.advance(logits.shape[1])
        return [
            np.concatenate([results[p] for p, (n, _) in enumerate(shards) if n == number], 1)
            for number in range(len(tests))
        ]

    def time(self, roles: dict[str, Contender]) -> dict[str, float]:
        work = [(self._shared, *(network.model for network in own.networks)) for own in roles.values()]
        results = dict(ClusterMap(self._context.request)(tasks.seconds_per_image, work))
        return {role: results[position] for position, role in enumerate(roles)}

    def save(self, delivered: Contender, ledger: Ledger) -> None:
        plan, dataset = self._plan, self._plan.target.dataset
        ((_, weights),) = ClusterMap(Request(1, 0))(tasks.detector_weights, [()])
        models: list[tasks.Trained] = [fetched(network.model) for network in delivered.networks]
        backbones = dict.fromkeys(plan.pretrained[model.recipe.backbone] for model in models)
        sources: dict[str, Subset] = {}
        parts: dict[str, Shipped] = {}
        for model in models:
            recipe = model.recipe
            weights |= model.member.stored(plan.weights[plan.pretrained[recipe.backbone].key], model.weights)
            names = plan.sources if recipe.schedule in ("tl", "ptl") else recipe.stages
            sources |= {name: plan.sources[name].subset for name in names}
            parts |= {f"{p.kind} {p.name}": p.code for p in self._context.job.own_parts.used_by(recipe).values()}
        if plan.metric_name in plan.metric_code:
            parts[f"metric {plan.metric_name}"] = plan.metric_code[plan.metric_name]
        trained_on = [plan.target.relatives.footprint(self._pool(delivered.first))]
        trained_on += [source.relatives.footprint(source.rows) for source in sources.values()]
        trained_on += [footprint for backbone in backbones for footprint in backbone.trained_on]
        crops = [(s.width, s.height) for r, s in zip(dataset.records, dataset.scans, strict=True) if r.cropped]
        members, classes = tuple(model.member for model in models), tuple(delivered.first.classes)
        spec = ModelSpec(members, delivered.blend, CropShapes.covering(crops), classes)
        save_model(ledger.folder / "model", spec, weights, trained_on, parts)

    def _test_stored(self, tests: Sequence[tuple[tuple[Network, ...], Rows]]) -> list[np.ndarray]:
        target = self._plan.target
        images = replace(target.images, labels=target.images.labels[:0], votes=None)
        work = [(self._shared, network.model, Part(images, target.part(rows).rows)) for (network,), rows in tests]
        results = dict(self._each("Testing", tasks.test_stored, work))
        return [results[position] for position in range(len(work))]

    def _pool(self, network: Network) -> Rows:
        return self._plan.target.rows if network.outer is None else self._plan.splits[network.outer].pool

    def _each(self, title: str, task: Callable[..., Any], work: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        with Progress(title, len(work)) as progress:
            for result in ClusterMap(self._context.request)(task, work):
                yield result
                progress.advance()
