"""report.html, with its tables and figures as files beside it. A sweep's folder is all that it takes."""

import base64
import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jinja2

from fer_core.console import duration
from fer_core.evaluation.metrics import score_text, title_of
from fer_core.files import write_bytes, write_csv
from fer_core.records.ledger import Ledger
from fer_core.report import wording
from fer_core.report.card import model_card
from fer_core.report.figures import draw_figures
from fer_core.report.table import Table
from fer_core.report.tables import curve_rows, search_tables, test_tables

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters |= {
    "base64": lambda content: base64.b64encode(content).decode(),
    "share": "{:.1%}".format,
    "score": score_text,
    "span": wording.span,
    "duration": duration,
}


def write_report(ledger: Ledger, faces: Sequence[tuple[bytes, str]] = ()) -> Path:
    """`faces` are JPEG images with captions. A page that shows them gets a name of its own, and isn't logged."""
    folder, tables, figures = ledger.folder, _tables(ledger), draw_figures(ledger)
    for stale in (*folder.glob("tables/*"), *folder.glob("figures/*")):
        if stale.suffix in (".csv", ".tex", ".svg") and stale.stem not in tables | figures:
            stale.unlink()
    for name, table in tables.items():
        table.export(folder / "tables" / name)
    for name, svg in figures.items():
        write_bytes(folder / "figures" / f"{name}.svg", svg)
    write_csv(folder / "curves.csv", curve_rows(ledger))
    if ledger.final:
        write_bytes(folder / "model" / "README.md", model_card(ledger, ledger.final.summary).encode(errors="replace"))
    path = folder / ("report-with-faces.html" if faces else "report.html")
    write_bytes(path, _page(ledger, tables, figures, faces).encode(errors="replace"))
    return path


def render_report(ledger: Ledger) -> str:
    """The page as the ledger stands. Nothing is written."""
    return _page(ledger, _tables(ledger), draw_figures(ledger), ())


def _tables(ledger: Ledger) -> dict[str, Table]:
    tables = search_tables(ledger) | (test_tables(ledger, ledger.final.summary) if ledger.final else {})
    if ledger.header.synthetic:
        return {name: replace(table, title=f"{table.title} (synthetic data)") for name, table in tables.items()}
    return tables


def _page(ledger: Ledger, tables: dict[str, Table], figures: dict[str, bytes], faces: Sequence[object]) -> str:
    header = ledger.header
    return _TEMPLATES.get_template("page.html").render(
        header=header,
        summary=ledger.final.summary if ledger.final else None,
        answer=wording.answer(ledger),
        metric=title_of(header.identity.metric),
        ranking=wording.ranking(header),
        split_rule=wording.split_rule(header),
        grouping=wording.grouping(header),
        tables=tables,
        figures=figures,
        faces=faces,
        cost=_cost(ledger),
        looks=len({tuple(split.trial for split in final.summary.outer_splits) for final in ledger.finals}),
        versions=ledger.runs[-1].versions if ledger.runs else {},
        work=ledger.work[-1] if ledger.work else None,
        date=datetime.datetime.fromtimestamp(ledger.updated, datetime.UTC).date(),
    )


def _cost(ledger: Ledger) -> dict[str, float]:
    """The search's worker seconds, and an estimate of them if each trial had run its own frozen layers and sources."""
    trials = [trial for trial in ledger.trials.values() if trial.folds]
    own = sum(fold.cost.own for trial in trials for fold in trial.folds)
    frozen = sum(fold.cost.frozen for trial in trials for fold in trial.folds)
    counts = ledger.step_counts()
    shared = sum(counts[kind]["milliseconds"] for kind in ("activations", "source") if kind in counts) / 1000
    return {"spent": own + shared, "unshared": own + frozen + sum(t.folds[0].cost.sources for t in trials)}
