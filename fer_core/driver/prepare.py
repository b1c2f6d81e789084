"""The steps that many trials need, computed across the cluster before the trials start."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fer_core.backbones.backbone import Precision, stored_side
from fer_core.console import Progress, say
from fer_core.driver import tasks
from fer_core.driver.plan import Plan
from fer_core.driver.precompute import Activations, activations_for, crops_for
from fer_core.faces.crop import Framing
from fer_core.runtime.cache import ClusterStore
from fer_core.runtime.resources import Request, choose_request, live_nodes
from fer_core.runtime.workers import ClusterMap, Context, shared
from fer_core.settings.recipe import Recipe
from fer_core.store.disk import DiskCache, limit_bytes, size_of
from fer_core.store.keys import seed_for
from fer_core.store.shards import Chunk
from fer_core.training.hardware import Hardware
from fer_core.training.job import Cut, Job
from fer_core.training.views import View

PINNED_SHARE, RECENT_SHARE = 0.75, 0.1  # of the object store
SMALL_WEIGHTS_BYTES = 120_000_000  # four such trials share a GPU by default, and two of anything larger


def connect(plan: Plan, recipes: Sequence[Recipe], precision: Precision | None) -> tuple[Context, Hardware]:
    """Start the cache, and look at a worker. With no `precision`, its hardware chooses one."""
    options = plan.options
    share = 0.25 if max(map(size_of, plan.weights.values())) < SMALL_WEIGHTS_BYTES else 0.5
    request = choose_request(options.cpus_per_trial, options.gpus_per_trial, share, options.wait_for_nodes)
    if not request.slots():
        say("Waiting for a node that can run a trial.")
    store = ClusterStore.start(DiskCache() if options.cache else None, int(RECENT_SHARE * _memory()))
    for key, weights in plan.weights.items():
        store.hold(key, weights)
    job, timed = plan.job("fp32"), options.minutes is not None
    networks = sorted({(recipe.backbone, job.size(recipe)) for recipe in recipes if timed or job.cuts(recipe)})
    work = [(Context(job, store, request), networks, precision, timed)]
    ((_, hardware),) = ClusterMap(request)(tasks.inspect_hardware, work)
    if request.gpus and hardware.device != "cuda":
        say("Ray granted a GPU, but PyTorch on that worker can't use one, so trials run on its CPUs.")
    return Context(replace(job, precision=hardware.precision), store, request), hardware


def prepare(plan: Plan, recipes: Sequence[Recipe], context: Context, hardware: Hardware) -> Context:
    """Get ready to train `recipes`."""
    job, store = context.job, context.store
    _store_crops(plan, job, store, recipes)
    wanted = activations_for(plan, job, recipes) if plan.options.cache else []
    room = min(0.75 * limit_bytes(), PINNED_SHARE * _memory()) - store.pinned_bytes()
    # Whole outputs come first, as any pooling can use them.
    if wanted and sum(_bytes(own, job, hardware) for own in wanted) > room:
        wanted = activations_for(plan, job, recipes, pooled=True)
    cached = _store_activations(context, list(_within(room, wanted, job, hardware)))
    return replace(context, job=replace(job, cached=cached))


def _memory() -> float:
    return min(node.get("object_store_memory", 0) for node in live_nodes())


def _store_crops(plan: Plan, job: Job, store: ClusterStore, recipes: Sequence[Recipe]) -> None:
    wanted = [
        (step, crops, chunk)
        for (step, _), crops in crops_for(plan, job, recipes).items()
        for chunk in crops.subset.chunks
    ]
    lacking = store.find_rows([(step, chunk) for step, _, chunk in wanted])
    todo = [
        (*own, own[1].subset.chunks[own[2]][places]) for own, places in zip(wanted, lacking, strict=True) if len(places)
    ]

    def work() -> Iterator[tuple[object, ...]]:
        for step, (subset, recipe, damage), chunk, rows in todo:
            dataset, ids = subset.dataset, subset.dataset.ids[rows]
            photos = [(dataset.records[row].photo(), subset.relatives.faces[row]) for row in rows.tolist()]
            seeds = [] if damage is None else [seed_for(damage, id_) for id_ in ids.tolist()]
            framing, side = Framing.of(recipe.input, dataset.grey), stored_side(job.size(recipe))
            yield store, step, chunk, ids, photos, framing, side, seeds

    with Progress("Cropping", sum(len(rows) for *_, rows in todo)) as progress:
        for position, _ in ClusterMap(Request(1, 0))(tasks.store_crops, work()):
            progress.advance(len(todo[position][-1]))


def _bytes(wanted: Activations, job: Job, hardware: Hardware) -> int:
    name, cut = wanted.network.backbone, wanted.cut
    block = hardware.blocks[name, job.size(wanted.network)][job.backbones[name].blocks.index(cut.block)]
    values = block.values[cut.pooling or "flatten"]
    return values * (2 if job.precision == "bf16" else 4) * sum(len(subset.rows) for subset, _ in wanted.readers)


def _within(room: float, wanted: list[Activations], job: Job, hardware: Hardware) -> Iterator[Activations]:
    """Those that fit, in order. Trials compute the others on the way, with the same result."""
    for own in wanted:
        if (size := _bytes(own, job, hardware)) <= room:
            room -= size
            yield own
        else:
            say(f"The outputs of {own.cut} ({size / 1e9:.1f} GB) don't fit in the cache, so trials compute them.")


def _store_activations(context: Context, wanted: Sequence[Activations]) -> frozenset[tuple[str, str]]:
    """Returns what `Job.cached` holds. All cuts of one network, view and chunk come from one pass."""
    job, cached = context.job, set()
    pieces: dict[tuple[str, Chunk], tuple[Recipe, View, Cut]] = {}
    makers: dict[tuple[Recipe, View], Recipe] = {}
    for own in wanted:
        for (subset, view), recipe in own.readers.items():
            step, maker = job.activation_step(recipe, view, own.cut), makers.setdefault((own.network, view), recipe)
            cached.add((step, subset.images.key))
            pieces |= {(step, chunk): (maker, view, own.cut) for chunk in subset.chunks}
    passes: dict[tuple[Recipe, View, Chunk], dict[Cut, np.ndarray]] = defaultdict(dict)
    for ((_, chunk), (recipe, view, cut)), places in zip(
        pieces.items(), context.store.find_rows(list(pieces)), strict=True
    ):
        if len(places):
            passes[recipe, view, chunk][cut] = places
    reference = shared(context)
    work = [(reference, *own, np.unique(np.concatenate([*cuts.values()])), list(cuts)) for own, cuts in passes.items()]
    with Progress("Running frozen layers", sum(len(arguments[-2]) for arguments in work)) as progress:
        for position, _ in ClusterMap(context.request, gpu_bundle=128)(tasks.store_activations, work):
            progress.advance(len(work[position][-2]))
    return frozenset(cached)
