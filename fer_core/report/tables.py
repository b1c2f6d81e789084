"""The report's tables."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fer_core.console import counted
from fer_core.evaluation.metrics import METRICS, score_text, title_of
from fer_core.faces.corruptions import UNITS
from fer_core.records.ledger import Ledger, Trial
from fer_core.records.summary import Summary, Winner
from fer_core.report.table import Table
from fer_core.report.wording import (
    configuration,
    points,
    ranking,
    role_name,
    source_label,
    span,
    stages,
    trial_name,
    verdict,
)
from fer_core.search.budget import ORDER, SINGLE
from fer_core.settings.spelling import value_text


def search_tables(ledger: Ledger) -> dict[str, Table]:
    header, trials = ledger.header, list(ledger.trials.values())
    ranked = sorted(trials, key=lambda t: (t.outer, t.status != "complete", t.rank()))
    rows = [
        [
            trial_name(t, header),
            configuration(t.recipe, header),
            t.status,
            len(t.folds),
            _score(t.score() if t.folds else None, ledger),
            f"{t.loss:.3f}" if t.folds else "",
        ]
        for t in ranked
    ]
    note = f"Ranked by {ranking(header)}. "
    note += "Only trials that finished every fold can win. A pruned trial's score covers the folds that it ran."
    tables = {
        "trials": Table("Every trial", ["Trial", "Settings", "Status", "Folds", "Validation", "Loss"], rows, note)
    }
    if {"lr_scale", "freeze"} <= set(header.searched) and "backbone" not in header.searched and trials:
        (axes,) = header.identity.space.values()
        if len(axes["lr_scale"]) > 1:  # a range is one entry
            tables["rate-by-freeze"] = _rate_by_freeze(ledger)
    if {"schedule", "order"} & set(header.searched) and trials:
        tables["orders"] = _orders(ledger)
    facts = [("Target", header.data), *(("Source", source) for source in header.sources.values())]
    no_face = ledger.final.summary.no_face if ledger.final else {}
    left_out = max(split.left_out for split in header.splits)
    tables["data"] = Table(
        "Data",
        ["Set", "Role", "Images", "Classes", "Subjects", "No face", "Unreadable", "Left out"],
        [
            [
                f.name,
                role,
                f.images,
                len(f.classes),
                f.subjects or "",
                no_face.get(f.name if role == "Target" else source_label(f.name, header), ""),
                len(f.unreadable),
                getattr(f, "left_out", left_out),
            ]
            for role, f in facts
        ],
        "An image with no face found is centre-cropped and kept. Left out are training images that are related to a "
        "declared test split, and source images that show the target's photos or people.",
    )
    return tables


def test_tables(ledger: Ledger, summary: Summary) -> dict[str, Table]:
    classes = summary.per_class
    rows = [[name, c.images, _share(c.recall), _share(c.precision), _share(c.f1)] for name, c in classes.items()]
    tables = {
        "classes": Table("Scores by class", ["Class", "Images", "Recall", "Precision", "F1"], rows),
        "confusion": Table(
            "Confusion matrix",
            ["Label", *classes],
            [[name, *row] for name, row in zip(classes, summary.confusion, strict=True)],
            "Rows are labels, and columns are predictions.",
            [[count / max(1, sum(row)) for count in row] for row in summary.confusion],
        ),
        "winners": Table(
            "The winner of each search" if len(summary.outer_splits) > 1 else "The winner",
            ["Split", "Settings", "Trained for", "Validation accuracy", "Test accuracy"],
            [
                [
                    n,
                    f"an ensemble of {len(s.members)}" if s.members[1:] else configuration(s.best, ledger.header),
                    "" if s.members[1:] else _length(s),
                    _share(s.validation_accuracy),
                    _share(s.accuracy),
                ]
                for n, s in enumerate(summary.outer_splits, 1)
            ],
        ),
    }
    if summary.members[1:]:
        rows = [
            [trial_name(ledger.trials[m.trial], ledger.header), configuration(m.recipe, ledger.header), _share(m.share)]
            for m in summary.members
        ]
        note = (
            "Its members and their shares were chosen on out-of-fold predictions, so its validation score flatters it."
        )
        tables["members"] = Table("The saved ensemble", ["Trial", "Settings", "Share"], rows, note)
    if summary.baselines:
        tables |= _comparisons(ledger, summary)
    if summary.slices:
        rows = [
            [column, value, score.images, _share(score.accuracy), span(score.interval)]
            for column, slices in summary.slices.items()
            for value, score in slices.items()
        ]
        tables["slices"] = Table("Accuracy by column", ["Column", "Value", "Images", "Accuracy", "95% interval"], rows)
    if robustness := summary.robustness:
        rows = [
            [kind, UNITS[kind], level, _share(accuracy), "yes" if kind in robustness.trained_on else "no"]
            for kind, curve in robustness.curves.items()
            for level, accuracy in zip(curve.levels, curve.accuracy, strict=True)
        ]
        tables["robustness"] = Table(
            "Accuracy on corrupted images", ["Corruption", "Unit", "Level", "Accuracy", "Trained on this kind"], rows
        )
    return tables


def curve_rows(ledger: Ledger) -> Iterator[list[object]]:
    """A ridge head has a row for each penalty, numbered under `epoch`, and no `lr`."""
    names = ["train_loss", "val_loss", "val_accuracy", "lr", "penalty"]
    yield ["trial", "fold", "epoch", *names]
    for trial in ledger.trials.values():
        for number, fold in enumerate(trial.folds, 1):
            curves = (fold.curves.get(name, ()) for name in names)
            for epoch, values in enumerate(itertools.zip_longest(*curves, fillvalue=""), 1):
                yield [trial_name(trial, ledger.header), number, epoch, *values]


def _comparisons(ledger: Ledger, summary: Summary) -> dict[str, Table]:
    baselines, title = summary.baselines, ledger.header.recipe_title
    is_tuned = summary.compare == "tuned"
    names = {role: role_name(role, ledger.header, summary.compare) for role in ("winner", *baselines)}
    orders = [role for role in baselines if role.startswith(ORDER)]
    models = [role for role in baselines if role not in orders]
    unit = "subjects" if ledger.header.data.subjects else "images"
    scale = f"points of {title_of(summary.metric)}" if summary.metric in METRICS else summary.metric
    paired = f"Leads are in {scale}, with a paired 95% interval that resamples test {unit}."
    paired += " It leaves out the luck of training."

    def table(heading: str, leader: str, name: str, score: float, trials: int, roles: list[str], note: str) -> Table:
        leads = {role: baselines[role].lead(leader) for role in roles}
        rows = [
            [names[r], baselines[r].trials, _score(baselines[r].score, ledger), points(x, summary.metric), verdict(x)]
            for r, x in leads.items()
        ]
        columns = ["Model", "Trials", "Test", f"Lead of {name}", f"{name[0].upper()}{name[1:]} is"]
        return Table(
            heading, columns, [[names[leader], trials, _score(score, ledger), "", ""], *rows], f"{note} {paired}"
        )

    trials = summary.trials_finished // len(summary.outer_splits)
    note = "Each was retrained and scored on the same test images. The winner's lead includes what its search gained."
    tables = {
        "baselines": table(
            "The winner and its baselines", "winner", "the winner", summary.score.value, trials, models, note
        )
    }
    if own := baselines.get("msptl"):
        others = [role for role in models if role not in (SINGLE, "recipe", "msptl")]
        note = (
            "Each schedule had a search of its own."
            if is_tuned
            else f"All use {title}; --compare tuned gives each a search."
        )
        tables["schedules"] = table("Schedules at equal budgets", "msptl", "MSPTL", own.score, own.trials, others, note)
    if orders:
        orders.sort(key=lambda role: -baselines[role].validation_accuracy)
        note = f"All use {title}, and are listed by validation accuracy. Picking one by its test score flatters it."
        tables["orders-tested"] = table(
            "Stage orders on the test images", "winner", "the winner", summary.score.value, trials, orders, note
        )
    return tables


def _rate_by_freeze(ledger: Ledger) -> Table:
    (axes,) = ledger.header.identity.space.values()
    cells: dict[tuple[str, float], list[Trial]] = defaultdict(list)
    for trial in ledger.trials.values():
        cells[trial.recipe.freeze, trial.recipe.lr_scale].append(trial)
    best = {cell: score for cell, trials in cells.items() if (score := _best(trials)) is not None}
    low, high = min(best.values(), default=0), max(best.values(), default=1)
    grid = [[(freeze, scale) for scale in axes["lr_scale"]] for freeze in axes["freeze"]]
    return Table(
        "Rate against freeze depth",
        ["Frozen through", *(f"rate × {value_text(scale)}" for scale in axes["lr_scale"])],  # noqa: RUF001
        [
            [
                row[0][0],
                *(_score(best[c], ledger) if c in best else cells[c][0].status if c in cells else "" for c in row),
            ]
            for row in grid
        ],
        "The best validation score in each cell. Empty cells weren't tried.",
        [[0.1 + 0.9 * (best[c] - low) / (high - low or 1) if c in best else 0 for c in row] for row in grid],
    )


def _orders(ledger: Ledger) -> Table:
    by_order = defaultdict(list)
    for trial in ledger.trials.values():
        by_order[stages(trial.recipe)].append(trial)
    ranked = sorted(
        by_order.items(), key=lambda pair: -math.inf if (best := _best(pair[1])) is None else best, reverse=True
    )
    rows = [[name, len(own), _score(_best(own), ledger) or own[0].status] for name, own in ranked]
    note = "By validation score. An order with more trials had more chances."
    return Table("Stage orders, ranked", ["Stages before the target", "Trials", "Best"], rows, note)


def _best(trials: Sequence[Trial]) -> float | None:
    return max((trial.score() for trial in trials if trial.status == "complete"), default=None)


def _length(winner: Winner) -> str:
    return f"penalty {winner.epochs}" if winner.best.learner == "ridge" else counted(winner.epochs, "epoch")


def _score(value: float | None, ledger: Ledger) -> str:
    return "" if value is None else score_text(value, ledger.header.identity.metric)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"
