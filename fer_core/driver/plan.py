"""Everything about a sweep that can be settled, or refused, before Ray starts."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fer_core.cluster.environment import is_job_copy
from fer_core.console import say
from fer_core.data.dataset import Dataset, Selection, load
from fer_core.data.demo import is_demo
from fer_core.data.splits import Fold, OuterSplit, Protocol, Rows, draw, outer_splits, source_split
from fer_core.driver.inputs import SourceInput, search_space, source_inputs, target_selection
from fer_core.driver.options import Options, Sweep
from fer_core.errors import UserError
from fer_core.faces.prepare import map_on_cores, shards_of
from fer_core.faces.relatives import Relatives, find_relatives
from fer_core.files import absolute, home
from fer_core.models.catalog import Precision
from fer_core.models.weights import find_weights
from fer_core.search.ledger import Ledger
from fer_core.search.space import SearchSpace
from fer_core.store.keys import code_version, digest, seed_for, step_key
from fer_core.training.job import ImageSet, Job, Part
from fer_core.training.recipe import Recipe

MAX_TRIALS = 100_000
DEMO_TRIALS = 7
MAX_COMPARED_ORDERS = 500
# The settings that decide which pixels and activations a trial reads.
FEEDING = {
    "input",
    "size",
    "freeze",
    "last_block",
    "pooling",
    "optimizer",
    "shift",
    "flip",
    "views",
    "damaged_views",
    "flip_average",
}


@dataclass(frozen=True, eq=False)
class Material:
    """The rows of a data set that some model trains or validates on."""

    dataset: Dataset
    rows: Rows

    @cached_property
    def shards(self) -> list[list[int]]:
        return shards_of(self.dataset, self.rows)

    @cached_property
    def images(self) -> ImageSet:
        return ImageSet(self.dataset.ids[self.rows], self.dataset.labels[self.rows], tuple(map(len, self.shards)))

    def part(self, rows: Rows) -> Part:
        return Part(self.images, np.searchsorted(self.rows, rows))


@dataclass(frozen=True, eq=False)
class Source:
    material: Material
    split: Fold
    left_out: int  # images that the target has too
    drawn_from: str  # the fingerprint before any limit, which is the same for every seed


@dataclass(frozen=True, eq=False)
class Plan:
    sweep: Sweep
    options: Options
    selection: Selection
    protocol: Protocol
    target: Material
    splits: list[OuterSplit]
    sources: dict[str, Source]
    space: SearchSpace
    weights: dict[str, tuple[Path, str]]  # each backbone's file and its hash
    relatives: Relatives

    @cached_property
    def searches(self) -> dict[str, SearchSpace]:
        """What each outer split searches: the whole space, or to compare them at equal budgets, each schedule's."""
        if self.options.compare == "tuned":
            return {schedule: self.space.only(schedule) for schedule in self.space.main.schedules}
        return {"all": self.space}

    @cached_property
    def budgets(self) -> dict[str, int]:
        usual = self.sweep.trials if self.options.data else min(self.sweep.trials, DEMO_TRIALS)
        wanted = self.options.trials or (MAX_TRIALS + 1 if self.options.search == "grid" else usual)
        budgets = {name: space.size(at_most=wanted) for name, space in self.searches.items()}
        if max(budgets.values()) > MAX_TRIALS:
            raise UserError(f"A search may have at most {MAX_TRIALS:,} trials. Narrow the space, or set --trials.")
        least = min(budgets, key=budgets.__getitem__)
        if budgets[least] < max(budgets.values()) and (self.options.trials or self.options.search == "grid"):
            raise UserError(
                f"--compare tuned needs equal budgets, and {least} has only {budgets[least]:,} configurations. "
                f"Use a TPE or random search with at most that many --trials."
            )
        return dict.fromkeys(budgets, budgets[least])

    @cached_property
    def compared_orders(self) -> list[Recipe]:
        """With `--compare orders`, the starting recipe under each stage order."""
        if self.options.compare != "orders":
            return []
        branch = self.space.main
        if "msptl" not in branch.schedules:
            raise UserError("--compare orders needs a --source, and msptl among the schedules.")
        orders = list(itertools.islice(branch.every_order(), MAX_COMPARED_ORDERS + 1))
        if len(orders) > MAX_COMPARED_ORDERS:
            raise UserError(f"--compare orders tests at most {MAX_COMPARED_ORDERS}. List some with --set order=...")
        return [replace(branch.base, order=order) for order in orders]

    @cached_property
    def folds(self) -> list[list[tuple[Part, Part]]]:
        return [[(self.target.part(train), self.target.part(held)) for train, held in s.folds] for s in self.splits]

    @cached_property
    def folder(self) -> Path:
        if self.options.out is None:
            name = re.sub(r"[^\w.+-]+", "-", f"{self.sweep.name}-{self.target.dataset.name}")[:80]
            return home() / "sweeps" / f"{name}-{digest(self.header['identity'])[:8]}"
        folder = absolute(self.options.out)
        if is_job_copy(folder):  # Ray deletes that copy when it needs the room
            return home().joinpath("sweeps", *folder.parts[folder.parts.index("working_dir_files") + 2 :])
        return folder

    def possible_recipes(self) -> Iterator[Recipe]:
        """The trials where they are known in advance, and otherwise a recipe for each way of feeding the network."""
        if (self.folder / "sweep.json").exists():  # earlier runs may have had a larger budget
            yield from (trial.recipe for trial in Ledger(self.folder).trials.values())
        for name, space in self.searches.items():
            if self.options.search == "grid" or self.budgets[name] == 1:
                yield from itertools.islice(space.grid(), self.budgets[name])
                continue
            for branch in space.branches.values():
                axes = {axis: values for axis, values in branch.axes.items() if axis in FEEDING}
                for values in itertools.product(*axes.values()):
                    yield replace(branch.base, **dict(zip(axes, values, strict=True)))

    def job(self, precision: Precision) -> Job:
        branches = self.space.branches
        version = code_version("models/*.py")
        return Job(
            self.protocol.seed,
            precision,
            {name: branch.backbone for name, branch in branches.items()},
            {name: step_key("weights", self.weights[name][1], b.backbone, version) for name, b in branches.items()},
            {name: branch.base for name, branch in branches.items()},
            {name: (s.material.part(s.split[0]), s.material.part(s.split[1])) for name, s in self.sources.items()},
        )

    @cached_property
    def header(self) -> dict[str, Any]:
        """The start of sweep.json. A folder holds one `identity` for life."""
        dataset = self.target.dataset
        identity = {
            "data": dataset.fingerprint,
            "sources": [f"{name} {source.material.dataset.fingerprint}" for name, source in self.sources.items()],
            "protocol": asdict(self.protocol),
            "splits": digest([(split.test, split.folds) for split in self.splits]),
            "space": self.space.describe(),
            "searches": list(self.searches),
            "weights": {name: sha256 for name, (_, sha256) in self.weights.items()},
            "precision": self.options.precision,
        }
        return {
            "name": self.sweep.name,
            "identity": identity,
            "synthetic": is_demo(self.selection.path),
            "searched": self.space.searched(),
            "recipe_title": self.space.main.title,
            "licences": {
                name: "the user's own file, on its own terms" if self.options.weights else branch.backbone.licence
                for name, branch in self.space.branches.items()
            },
            "data": _facts(dataset)
            | {
                "path": str(self.selection.path),
                "cropped": self.selection.cropped,
                "declares_test": _declares(dataset, "test"),
            },
            "sources": {
                n: _facts(s.material.dataset) | {"left_out": s.left_out, "drawn_from": s.drawn_from}
                for n, s in self.sources.items()
            },
            "splits": [
                {
                    "test": len(s.test),
                    "pool": len(s.pool),
                    "validation": [len(v) for _, v in s.folds],
                    "left_out": s.left_out,
                }
                for s in self.splits
            ],
        }


def make_plan(sweep: Sweep, options: Options) -> Plan:
    selection, inputs = target_selection(sweep, options), source_inputs(sweep, options)
    space = search_space(sweep, options, list(inputs))
    for path in (selection.path, *(source.selection.path for source in inputs.values())):
        if not path.exists():
            hint = " A job's upload leaves out ignored files, so give the data's absolute path." * is_job_copy(path)
            raise UserError(f"There is no file or folder at {path}.{hint}")
    dataset = _read(selection)
    folds = options.folds or (1 if _declares(dataset, "validation") and not options.train_limit else 3)
    protocol = Protocol(folds, options.outer_folds, options.seed, options.limit, options.train_limit, options.split_by)
    relatives = find_relatives(dataset, selection.group_by, map_on_cores)
    splits = outer_splits(dataset, relatives.groups(protocol.split_by), protocol)
    target = Material(dataset, np.unique(np.concatenate([split.pool for split in splits])))
    footprint = relatives.footprint(np.arange(len(dataset)))
    sources = {name: _source(name, source, selection, dataset, footprint, options) for name, source in inputs.items()}
    own_file = absolute(options.weights) if options.weights else None
    weights = {name: find_weights(branch.backbone, own_file) for name, branch in space.branches.items()}
    return Plan(sweep, options, selection, protocol, target, splits, sources, space, weights, relatives)


def _read(selection: Selection) -> Dataset:
    dataset = load(selection)
    dataset.require_readable()
    if dataset.unreadable:
        say(f"Left out of {dataset.name}, as unreadable:\n{dataset.unreadable_list()}")
    return dataset


def _source(
    name: str, source: SourceInput, selection: Selection, target: Dataset, footprint: dict[str, Any], options: Options
) -> Source:
    whole = replace(_read(source.selection), name=name)
    is_same_set = source.selection.place == selection.place or whole.layout == target.layout in ("JAFFE", "CK+", "KDEF")
    relatives = find_relatives(whole, source.selection.group_by, map_on_cores)
    rows = np.flatnonzero(~relatives.related_to(footprint, options.same_people or is_same_set))
    if len(set(whole.labels[rows].tolist())) < 2:
        raise UserError(
            f"The source {name} has fewer than two classes once the target's images and people are left out."
        )
    drawn = draw(rows, whole.labels[rows], source.limit, seed_for(options.seed, "source limit"))
    dataset = whole.take(drawn)
    split = source_split(dataset, relatives.groups(options.split_by)[drawn], options.seed)
    return Source(
        Material(dataset, np.arange(len(dataset))), split, len(whole) - len(rows), whole.take(rows).fingerprint
    )


def _declares(dataset: Dataset, role: str) -> bool:
    return any(record.split == role for record in dataset.records)


def _facts(dataset: Dataset) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "layout": dataset.layout,
        "images": len(dataset),
        "classes": dataset.class_counts(),
        "subjects": len(dataset.subjects()),
        "unreadable": dataset.unreadable,
    }
