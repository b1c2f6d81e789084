"""One sweep, run with several seeds: its models' mean test scores, and their paired leads."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fer_core.data.dataset import rows_where
from fer_core.data.labels import fold
from fer_core.errors import UserError
from fer_core.evaluation.statistics import accuracy_over_seeds, lead_over_seeds
from fer_core.files import read_csv
from fer_core.records.header import differences
from fer_core.records.ledger import Ledger
from fer_core.records.summary import Lead
from fer_core.report.table import Table
from fer_core.report.wording import points, role_name, span


class Repeats:
    """`where` holds conditions on the test images, each COLUMN=VALUE[,VALUE...]."""

    def __init__(self, folders: Sequence[Path], where: Sequence[str] = ()) -> None:
        ledgers = sorted(map(Ledger, folders), key=_seed)
        _require_repeats(ledgers)
        self.header, self.summaries = ledgers[0].header, [ledger.finals[-1].summary for ledger in ledgers]
        self.seeds = [_seed(ledger) for ledger in ledgers]
        self.roles = ["winner", *(r for r in self.summaries[0].baselines if self._all_tested(r))]
        tested = [_test_rows(ledger, where) for ledger in ledgers]
        rows = [row for own in tested for row in own]
        self.row_seeds = np.repeat(self.seeds, list(map(len, tested)))
        self.groups = np.array([row["group"] for row in rows])
        columns = {role: "prediction" if role == "winner" else f"prediction_{role}" for role in self.roles}
        self.correct = {r: np.array([row[c] == row["label"] for row in rows], float) for r, c in columns.items()}

    def by_seed(self, role: str) -> list[float]:
        return [float(self.correct[role][self.row_seeds == seed].mean()) for seed in self.seeds]

    def accuracy(self, role: str) -> tuple[float, list[float]]:
        mean, interval = accuracy_over_seeds(self.correct[role], self.groups, self.row_seeds)
        return mean, list(interval)

    def lead(self, role: str, rival: str) -> Lead:
        difference, interval = lead_over_seeds(self.correct[role], self.correct[rival], self.groups, self.row_seeds)
        return Lead(difference=difference, interval=interval)

    def table(self) -> Table:
        names = {role: role_name(role, self.header, self.summaries[0].compare) for role in self.roles}
        rivals = [role for role in ("direct", "msptl") if role in names] or self.roles[1:2]
        rows = []
        for role, name in names.items():
            mean, interval = self.accuracy(role)
            leads = ["" if rival == role else points(self.lead(role, rival)) for rival in rivals]
            rows.append([name, *(f"{score:.1%}" for score in (*self.by_seed(role), mean)), span(interval), *leads])
        header = ["Model", *(f"Seed {seed}" for seed in self.seeds), "Mean", "95% interval"]
        note = "Intervals cover the luck of the test images, of training and of tuning."
        if rivals:
            note = f"Leads are in points. {note}"
        if self.header.synthetic:
            note = f"The data is synthetic. {note}"
        return Table("Test accuracy over seeds", [*header, *(f"Lead over {names[r]}" for r in rivals)], rows, note)

    def _all_tested(self, role: str) -> bool:
        return all(role in summary.baselines for summary in self.summaries)


def _seed(ledger: Ledger) -> int:
    return ledger.header.identity.protocol.seed


def _require_repeats(ledgers: Sequence[Ledger]) -> None:
    if len(ledgers) < 2:
        raise UserError("Give two or more folders of one sweep, each run with another --seed.")
    for ledger in ledgers:
        if ledger.final is None:
            raise UserError(f"The sweep in {ledger.folder} has no test score yet. Run it to its end.")
    first = ledgers[0]
    for before, ledger in itertools.pairwise(ledgers):
        if changes := list(differences("", _apart_from_seed(first), _apart_from_seed(ledger))):
            raise UserError(f"{first.folder} and {ledger.folder} differ in more than their seed: {changes[0]}.")
        if _seed(before) == _seed(ledger):
            raise UserError(f"{before.folder} and {ledger.folder} both have seed {_seed(ledger)}. Give each seed once.")


def _apart_from_seed(ledger: Ledger) -> dict[str, Any]:
    """The seed picks the splits, and the images of a source that has a limit."""
    header, final = ledger.header, ledger.finals[-1]
    identity = {name: value for name, value in header.identity.plain().items() if name not in ("splits", "sources")}
    return identity | {
        "protocol": identity["protocol"] | {"seed": None},
        "sources": [(name, facts.images, facts.drawn_from) for name, facts in header.sources.items()],
        "trials": None if ledger.runs[-1].minutes else final.summary.trials_finished,
        "minutes": ledger.runs[-1].minutes,
        "search": ledger.runs[-1].search,
        "prune": ledger.runs[-1].prune,
        "ensemble": final.settings.get("ensemble"),
        "compare": final.summary.compare,
    }


def _test_rows(ledger: Ledger, where: Sequence[str]) -> list[dict[str, str]]:
    rows = read_csv(ledger.folder / "predictions.csv")
    summary = ledger.finals[-1].summary
    needed = {"label", "prediction", "group", *(f"prediction_{role}" for role in summary.baselines)}
    names = summary.columns or {}  # a condition means the data's own column, where we have one of the same name
    if len(rows) != summary.test_images or not needed | set(names.values()) <= set(rows[0]):
        raise UserError(f"predictions.csv in {ledger.folder} was edited. Delete it and run the sweep again.")
    for condition in where:
        cells = [row | {own: row[name] for own, name in names.items()} for row in rows]
        column = fold(condition.partition("=")[0])
        if summary.columns is None and column in summary.slices and column in list(rows[0])[:7]:
            raise UserError(f"{ledger.folder} has an earlier format, which didn't keep the data's own {column} column.")
        rows = [rows[number] for number in rows_where(cells, condition, ledger.folder.name)]
    return rows
