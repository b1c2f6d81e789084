"""From options to the data sets and the search space that they ask for. Every check here is quick."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fer_core.backbones.backbone import Backbone
from fer_core.backbones.catalog import BACKBONES, backbone_named
from fer_core.data.dataset import Selection
from fer_core.data.demo import SETS, demo_folder
from fer_core.driver.options import Options
from fer_core.driver.sweep import Sweep
from fer_core.errors import UserError, not_one_of
from fer_core.files import absolute
from fer_core.search.axes import Vocabulary, parse_overrides
from fer_core.search.branch import Branch
from fer_core.search.space import SearchSpace


@dataclass(frozen=True)
class SourceInput:
    selection: Selection
    limit: int | None


def target_selection(sweep: Sweep, options: Options) -> Selection:
    if options.data is None and options.source:
        raise UserError("--source needs --data, the target that the sources lead to.")
    for name in () if options.data else sweep.demo or [""]:
        if name not in SETS:
            raise not_one_of("Without --data, a set in the sweep's `demo`", name, SETS)
    path = absolute(options.data) if options.data else demo_folder(sweep.demo[-1])
    how = {name: getattr(options, name) for name in ("cropped", "columns", "levels", "group_by")}
    return Selection(path, split_list(options.classes), options.where, **how)


def source_inputs(sweep: Sweep, options: Options) -> dict[str, SourceInput]:
    """The sources by the names that orders use."""
    paths = [absolute(path) for path in options.source] if options.data else list(map(demo_folder, sweep.demo[:-1]))
    if len(set(paths)) < len(paths):
        raise UserError("The same --source is given twice.")
    names: list[str] = []
    for path in paths:
        name = re.sub(r"[>,=:]", "_", Selection(path).name).strip()
        names.append(f"{name}-{len(names) + 1}" if name in names else name)
    classes = _per_source("--source-classes", options.source_classes, names)
    where = _per_source("--source-where", options.source_where, names)
    columns = _per_source("--source-columns", options.source_columns, names)
    levels = _per_source("--source-levels", options.source_levels, names)
    limits = _per_source("--source-limit", options.source_limit, names)
    for option, chosen in (("--source-grey", options.source_grey), ("--source-cropped", options.source_cropped)):
        if unknown := set(chosen) - set(names):
            raise not_one_of(option, min(unknown), names)
    return {
        name: SourceInput(
            Selection(
                path,
                split_list(classes[name][-1]) if classes[name] else (),
                tuple(where[name]),
                name in options.source_grey,
                name in options.source_cropped,
                columns[name][-1] if columns[name] else "",
                levels[name][-1] if levels[name] else "",
            ),
            _limit(limits[name][-1]) if limits[name] else None,
        )
        for name, path in zip(names, paths, strict=True)
    }


def search_space(sweep: Sweep, options: Options, backbones: Sequence[Backbone], sources: Sequence[str]) -> SearchSpace:
    given, own_parts = parse_overrides(options.set), sweep.own_parts()
    if not sources and (idle := [name for name in given if name.startswith("source_")]):
        raise UserError(f"{idle[0]} has no effect without a --source.")
    if options.compare == "tuned" and not sources:
        raise UserError("--compare tuned compares schedules, so it needs a --source.")
    _check_tunings(sweep, backbones)
    return SearchSpace(
        {
            b.name: Branch.of(
                Vocabulary(b, tuple(sources), own_parts), sweep.tunings.get(b.name, b.tuning), {**sweep.space, **given}
            )
            for b in backbones
        }
    )


def _check_tunings(sweep: Sweep, backbones: Sequence[Backbone]) -> None:
    """A tuning for a backbone that isn't in use is fine, but not one for a backbone that doesn't exist."""
    known = [*BACKBONES, *sweep.backbones, *(backbone.name for backbone in backbones)]
    untuned = {backbone.name.partition("/")[0] for backbone in backbones if backbone.name not in sweep.tunings}
    for name in (name for name in sweep.tunings if name not in known):
        if not name.startswith(("timm/", "hf/")):
            raise not_one_of("A key of the sweep's tunings", name, [*dict.fromkeys(known), "timm/<model>"])
        if name.partition("/")[0] in untuned:  # asking the library is slow, so only where this may be the one meant
            backbone_named(name)


def split_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def _per_source(option: str, values: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    """Read values of the form [SOURCE:]VALUE. Those for every source come first, so a named one can replace them."""
    if values and not names:
        raise UserError(f"{option} has no effect without a --source.")
    by_name = {name: [value for value in values if ":" not in value] for name in names}
    for name, colon, value in (value.partition(":") for value in values):
        if colon and name not in names:
            raise not_one_of(f"The source in {option}", name, names)
        if colon:
            by_name[name].append(value)
    return by_name


def _limit(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise UserError(f"--source-limit takes a number of images, as 4000 or SOURCE:4000, not {text!r}.")
    return int(text)
