"""A table, written once and shown as HTML, Markdown, CSV and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fer_core.files import write_bytes, write_csv
from fer_core.report.wording import markdown_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    shades: Sequence[Sequence[float]] = field(default_factory=list)  # 0 to 1, for each cell after a row's first

    def is_numeric(self, column: int) -> bool:
        return column > 0 and all(re.fullmatch(r"([-+]?\d.*)?|pruned", str(row[column])) for row in self.rows)

    def markdown(self) -> str:
        header, *rows = (
            [markdown_text(str(cell)).replace("|", r"\|") for cell in row] for row in (self.header, *self.rows)
        )
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        if self.note:
            lines += ["", markdown_text(self.note)]
        return "\n".join(lines) + "\n"

    def export(self, stem: Path) -> None:
        write_csv(stem.with_suffix(".csv"), [self.header, *self.rows])
        columns = "".join("r" if self.is_numeric(column) else "l" for column in range(len(self.header)))
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        comment = "% " + " ".join(f"{self.title}. {self.note} Needs booktabs.".split())
        write_bytes(
            stem.with_suffix(".tex"), "\n".join([comment, *lines, r"\end{tabular}", ""]).encode(errors="replace")
        )


def _latex(cell: object) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(str(cell).split()))
