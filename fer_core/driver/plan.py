"""Everything about a sweep that is settled, or refused, before any training."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fer_core.backbones.backbone import Precision
from fer_core.console import say
from fer_core.data.dataset import Dataset, Selection, load
from fer_core.data.protocol import Protocol
from fer_core.data.splits import Fold, OuterSplit, draw, outer_splits, source_split
from fer_core.driver.inputs import SourceInput, search_space, source_inputs, target_selection
from fer_core.driver.options import Options
from fer_core.driver.pretrained import Pretrained, pretrained_of
from fer_core.driver.subset import Subset
from fer_core.driver.sweep import Sweep
from fer_core.errors import UserError, not_one_of
from fer_core.evaluation.metrics import Metric
from fer_core.faces.prepare import Mapper, map_on_cores
from fer_core.faces.relatives import find_relatives
from fer_core.runtime.environment import is_job_copy
from fer_core.search.budget import SearchPlan, plan_searches
from fer_core.search.space import SearchSpace
from fer_core.store.base import Arrays
from fer_core.store.disk import DiskCache
from fer_core.store.keys import seed_for
from fer_core.store.user_code import Shipped
from fer_core.training.images import Part
from fer_core.training.job import Job
from fer_core.training.versions import StepVersions

DEMO_TRIALS = 7
TIMED_TRIALS = 2000  # the most with --minutes, unless --trials says otherwise


@dataclass(frozen=True, eq=False)
class Source:
    subset: Subset
    split: Fold
    left_out: int  # images that are related to the target's


@dataclass(frozen=True, eq=False)
class Plan:
    sweep: Sweep
    options: Options
    selection: Selection
    protocol: Protocol
    target: Subset
    splits: list[OuterSplit]
    seen_before: int  # target images that a model in --backbone trained on, or that are related to those
    sources: dict[str, Source]
    pretrained: dict[str, Pretrained]
    weights: dict[str, Arrays]  # by key
    space: SearchSpace
    searches: list[SearchPlan]  # of each outer split
    metric_name: str
    metric_code: dict[str, Shipped]  # of the sweep file's own metrics

    @property
    def metric(self) -> Metric:
        return self.sweep.every_metric()[self.metric_name]

    @property
    def ensemble(self) -> int:
        """The most members that the winner may have."""
        return self.options.ensemble or self.sweep.ensemble

    @cached_property
    def folds(self) -> list[list[tuple[Part, Part]]]:
        return [[(self.target.part(train), self.target.part(held)) for train, held in s.folds] for s in self.splits]

    def job(self, precision: Precision) -> Job:
        return Job(
            self.protocol.seed,
            precision,
            StepVersions.of_package(),
            {name: own.backbone for name, own in self.pretrained.items()},
            {name: own.key for name, own in self.pretrained.items()},
            {name: branch.base for name, branch in self.space.branches.items()},
            self.space.main.vocabulary.own_parts,
            {name: (s.subset.part(s.split[0]), s.subset.part(s.split[1])) for name, s in self.sources.items()},
        )


def make_plan(sweep: Sweep, options: Options, mapper: Mapper = map_on_cores) -> Plan:
    """`mapper` finds any faces that no earlier run has. The quick checks come before that."""
    selection, inputs = target_selection(sweep, options), source_inputs(sweep, options)
    pretrained = pretrained_of(sweep, options)
    space = search_space(sweep, options, [own.backbone for own in pretrained.values()], list(inputs))
    searches = _searches(sweep, options, space)
    if (metric := options.metric or sweep.metric) not in sweep.every_metric():
        raise not_one_of("The metric", metric, sweep.every_metric())
    metric_code = sweep.metric_code()
    for path in (selection.path, *(source.selection.path for source in inputs.values())):
        if not path.exists():
            hint = " A job's upload leaves out ignored files, so give the data's absolute path."
            raise UserError(f"There is no file or folder at {path}.{hint if is_job_copy(path) else ''}")
    dataset, wholes = _read(selection), {name: _read(source.selection) for name, source in inputs.items()}
    _require_votes(dataset, space)
    by_key = {own.key: own for own in pretrained.values()}  # which finds, or downloads, each file

    relatives = find_relatives(dataset, selection.group_by, mapper)
    seen = np.zeros(len(dataset), bool)
    for footprint in (footprint for own in pretrained.values() for footprint in own.trained_on):
        seen |= relatives.related_to(footprint, options.same_people)
    folds = options.folds or (1 if declares(dataset, "validation") and not options.train_limit else 3)
    protocol = Protocol(folds, options.outer_folds, options.seed, options.limit, options.train_limit, options.split_by)
    splits = outer_splits(dataset, relatives.groups(protocol.split_by), protocol, seen)
    target = Subset(dataset, relatives, np.unique(np.concatenate([split.pool for split in splits])))
    sources = {
        name: _source(replace(wholes[name], name=name), source, selection, target, options, mapper)
        for name, source in inputs.items()
    }
    weights = {key: own.weights(DiskCache(limit=None if options.cache else 0)) for key, own in by_key.items()}
    data = (selection, protocol, target, splits, int(seen.sum()), sources)
    return Plan(sweep, options, *data, pretrained, weights, space, searches, metric, metric_code)


def declares(dataset: Dataset, role: str) -> bool:
    return any(record.split == role for record in dataset.records)


def _searches(sweep: Sweep, options: Options, space: SearchSpace) -> list[SearchPlan]:
    if options.search == "grid" and space.ranges():
        raise UserError(f"A grid needs a list of values for {space.ranges()[0]}, and not a range.")
    if options.trials or options.search == "grid":
        return plan_searches(space, options.compare, options.trials, is_exact=True)
    if options.minutes is not None:
        return plan_searches(space, options.compare, TIMED_TRIALS, is_exact=False)
    usual = sweep.trials if options.data else min(sweep.trials, DEMO_TRIALS)
    return plan_searches(space, options.compare, usual, is_exact=False)


def _read(selection: Selection) -> Dataset:
    dataset = load(selection)
    dataset.require_readable()
    if dataset.unreadable:
        say(f"Left out of {dataset.name}, as unreadable:\n{dataset.unreadable_list()}")
    return dataset


def _require_votes(dataset: Dataset, space: SearchSpace) -> None:
    is_wanted = any(b.base.soft_labels or "soft_labels" in b.axes for b in space.branches.values())
    if is_wanted and not any(record.votes for record in dataset.records):
        raise UserError(f"soft_labels needs votes for each image, as FER+ has, and {dataset.name} has none.")


def _source(
    whole: Dataset, source: SourceInput, selection: Selection, target: Subset, options: Options, mapper: Mapper
) -> Source:
    is_same_set = source.selection.place == selection.place
    is_same_set |= whole.layout == target.dataset.layout in ("JAFFE", "CK+", "KDEF")
    relatives = find_relatives(whole, source.selection.group_by, mapper)
    footprint = target.relatives.footprint(np.arange(len(target.dataset)))
    apart = np.flatnonzero(~relatives.related_to(footprint, options.same_people or is_same_set))
    if len(set(whole.labels[apart].tolist())) < 2:
        raise UserError(
            f"{len(whole) - len(apart):,} of the {len(whole):,} images of the source {whole.name} show the target's "
            "photos or people. They are left out, as they would flatter the test, and fewer than two classes remain."
        )
    rows = draw(apart, whole.labels[apart], source.limit, seed_for(options.seed, "source limit"))
    train, held = source_split(whole.take(rows), relatives.groups(options.split_by)[rows], options.seed)
    return Source(Subset(whole, relatives, rows), (rows[train], rows[held]), len(whole) - len(apart))
