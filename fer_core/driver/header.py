"""From a plan to its sweep.json, and to the folder that holds it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fer_core.data.dataset import Dataset
from fer_core.data.demo import is_demo
from fer_core.driver.plan import Plan, Source, declares
from fer_core.faces.relatives import Relatives
from fer_core.files import absolute, home
from fer_core.records.header import Header, Identity, SourceFacts, SplitFacts, TargetFacts
from fer_core.runtime.environment import is_job_copy
from fer_core.store.keys import digest
from fer_core.store.user_code import version_of_object
from fer_core.training.versions import StepVersions


def header_of(plan: Plan) -> Header:
    dataset, relatives, selection = plan.target.dataset, plan.target.relatives, plan.selection
    sources = {name: _source_facts(source) for name, source in plan.sources.items()}
    identity = Identity(
        data=dataset.fingerprint,
        sources=[f"{name} {_drawn(source).fingerprint}" for name, source in plan.sources.items()],
        protocol=plan.protocol,
        splits=digest([(s.test, s.folds) for s in plan.splits], [source.split for source in plan.sources.values()]),
        space=plan.space.describe(),
        searches=[search.name for search in plan.searches],
        weights={name: own.sha256 for name, own in plan.pretrained.items()},
        precision=plan.options.precision,
        metric=plan.metric_name,
        code=_code(plan),
    )
    facts = _facts(dataset, relatives)
    if plan.seen_before:
        note = "images are, or are related to, the earlier model's training images. None of them is a test image."
        facts["notes"] += (f"{plan.seen_before:,} {note}",)
    return Header(
        name=plan.sweep.name,
        identity=identity,
        synthetic=is_demo(selection.path),
        searched=plan.space.searched(),
        recipe_title=plan.space.main.title,
        licences={
            name: "the user's own file, on its own terms" if plan.options.weights else own.backbone.licence
            for name, own in plan.pretrained.items()
        },
        data=TargetFacts(
            **facts,
            path=str(selection.path),
            declares_test=declares(dataset, "test"),
            groups=len(np.unique(relatives.groups(plan.protocol.split_by))),
            cropped=selection.cropped,
            columns=selection.columns,
            levels=selection.levels,
            kept_classes=selection.classes,
            where=selection.where,
        ),
        sources=sources,
        splits=[
            SplitFacts(test=len(s.test), pool=len(s.pool), validation=[len(v) for _, v in s.folds], left_out=s.left_out)
            for s in plan.splits
        ],
    )


def folder_of(header: Header, out: Path | None) -> Path:
    if out is None:
        name = re.sub(r"[^\w.+-]+", "-", f"{header.name}-{header.data.name}")[:80]
        return home() / "sweeps" / f"{name}-{digest(header.identity.plain())[:8]}"
    folder = absolute(out)
    if is_job_copy(folder):  # Ray deletes that copy when it needs the room
        return home().joinpath("sweeps", *folder.parts[folder.parts.index("working_dir_files") + 2 :])
    return folder


def _code(plan: Plan) -> dict[str, str]:
    """Without the libraries' versions, so that a sweep resumes after a routine upgrade."""
    steps = StepVersions.of_package()
    code = {
        "training": digest([step.code for step in (steps.pixels, steps.activations, steps.pooling, steps.training)])
    }
    for name, own in plan.pretrained.items():
        code[f"the backbone {name}"] = digest(own.version.code, own.backbone.size, own.backbone.mean, own.backbone.std)
    for part in plan.space.main.vocabulary.own_parts.parts:
        if any(part.name in b.axes.get(part.kind, [b.base.values[part.kind]]) for b in plan.space.branches.values()):
            code[f"the {part.kind} {part.name}"] = part.code.version.code
    code[f"the metric {plan.metric_name}"] = version_of_object(plan.metric).code
    return code


def _drawn(source: Source) -> Dataset:
    return source.subset.dataset.take(source.subset.rows)


def _source_facts(source: Source) -> SourceFacts:
    facts = _facts(_drawn(source), source.subset.relatives)
    return SourceFacts(**facts, left_out=source.left_out, drawn_from=source.subset.dataset.fingerprint)


def _facts(dataset: Dataset, relatives: Relatives) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "layout": dataset.layout,
        "images": len(dataset),
        "classes": dataset.class_counts(),
        "subjects": len(dataset.subjects()),
        "unreadable": dataset.unreadable,
        "notes": (*dataset.notes, *relatives.notes),
    }
