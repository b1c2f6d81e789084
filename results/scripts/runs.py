"""Running the sweeps behind a table, and keeping their commands for the page."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fer_core.cli.sweep import sweep_command
from fer_core.driver.header import folder_of, header_of
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.driver.sweep import sweep_named
from fer_core.records.ledger import Ledger

RESULTS = Path(__file__).resolve().parent.parent


@dataclass
class Runs:
    data: Path  # what $DATA stands for
    commands: list[str] = field(default_factory=list)

    def ledger(self, line: str) -> Ledger:
        """Run or resume `fer sweep LINE`."""
        self.commands.append(f"fer sweep {line}")
        return Ledger(self._folder_after(line))

    def summary(self, line: str) -> dict[str, Any]:
        return self.ledger(line).finals[-1].summary.plain()

    def folders(self, line: str, seeds: Sequence[int]) -> list[Path]:
        """The same for each seed."""
        self.commands.append(f"fer sweep {line} --seed {seeds[0]}  # and {', '.join(map(str, seeds[1:]))}")
        return [self._folder_after(f"{line} --seed {seed}") for seed in seeds]

    def _folder_after(self, line: str) -> Path:
        words = [word.replace("$DATA", str(self.data)) for word in shlex.split(line.replace("\\\n", ""))]
        if code := subprocess.call([Path(sys.executable).with_name("fer"), "sweep", *words]):
            sys.exit(code)
        options = sweep_command.make_context("sweep", words).params
        plan = make_plan(sweep_named(options.pop("name")), Options(**options))
        return folder_of(header_of(plan), plan.options.out)
