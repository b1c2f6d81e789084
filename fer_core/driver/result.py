"""A sweep's folder, for Python."""

import html
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fer_core.errors import UserError, not_one_of
from fer_core.files import read_csv
from fer_core.records.ledger import Ledger, Trial
from fer_core.records.logits import IMAGES, Logits
from fer_core.report.wording import answer

if TYPE_CHECKING:
    from fer_core.evaluation.predictor import Predictor


class SweepResult:
    def __init__(self, folder: Path, trust_code: bool = False) -> None:
        self.folder, self._ledger, self._trust_code = folder, Ledger(folder), trust_code

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        self._require_test()
        return self._ledger.finals[-1].summary.plain()

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row per trial, the best of each outer split first, with a column per setting.

        Scores are means over the validation folds, and are missing unless the trial finished them all.
        """
        trials = sorted(self._ledger.trials.values(), key=lambda t: (t.outer, t.status != "complete", t.rank()))
        return pd.DataFrame(map(_trial_row, trials), index=pd.Index([trial.id for trial in trials], name="trial"))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per test image, as in predictions.csv. Labels and the data's own columns stay text."""
        self._require_test()
        rows = pd.DataFrame(read_csv(self.folder / "predictions.csv"))
        return rows.astype({"outer_fold": int, "probability": float, "group": int})

    @cached_property
    def model(self) -> "Predictor":
        from fer_core.evaluation.predictor import Predictor

        return Predictor(self.folder / "model", self._trust_code)

    def validation(self, trial: str) -> pd.DataFrame:
        """A row per validation image of a trial's folds, with its logit for each class. `trials` lists their ids."""
        if trial not in self._ledger.trials:
            raise not_one_of("The trial", trial, list(self._ledger.trials)[:30])
        frames = []
        for number, fold in enumerate(self._ledger.trials[trial].folds, 1):
            own = Logits.read(self.folder, trial, number)
            columns = {"path": [self._paths[id_] for id_ in own.ids.tolist()], "fold": number}
            columns["label"] = np.array(fold.classes)[own.labels]
            frames.append(
                pd.DataFrame(columns | {f"logit_{name}": own.logits[:, n] for n, name in enumerate(fold.classes)})
            )
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["path", "fold", "label"])

    def __repr__(self) -> str:
        return f"<SweepResult {self.folder}: {' '.join(answer(self._ledger))}>"

    def _repr_html_(self) -> str:
        """The report, in a frame that keeps its styles apart from the notebook's."""
        from fer_core.report.page import render_report

        page = html.escape(render_report(self._ledger))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 48rem; border: 0"></iframe>'

    @cached_property
    def _paths(self) -> dict[int, str]:
        return {int(row["id"]): row["path"] for row in read_csv(self.folder / IMAGES)}

    def _require_test(self) -> None:
        if not self._ledger.finals:
            raise UserError(f"The sweep in {self.folder} has no test score yet. Run it to its end, with a final stage.")


def _trial_row(trial: Trial) -> dict[str, Any]:
    facts = {"number": trial.number, "outer_fold": trial.outer, "status": trial.status, "folds": len(trial.folds)}
    scores = (trial.score(), trial.accuracy, trial.loss) if trial.status == "complete" else (np.nan,) * 3
    named = dict(zip(("cv_score", "cv_accuracy", "cv_loss"), scores, strict=True))
    return {**facts, **named, "seconds": sum(fold.seconds for fold in trial.folds), **trial.recipe.values}
