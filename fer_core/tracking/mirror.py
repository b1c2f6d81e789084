"""Copies a ledger to MLflow, as a process of its own: `python -m fer_core.tracking.mirror FOLDER`.

Training never waits for it, and it outlives a killed driver for long enough to mark the runs. It finds runs by a
deterministic tag and logs points with their own times, so writing anything twice changes nothing.
"""

import contextlib
import re
import select
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from fer_core.console import redact
from fer_core.records.events import TrialEvent
from fer_core.records.ledger import Ledger, Trial
from fer_core.store.keys import digest
from fer_core.tracking.location import UI_HINT, artifact_root, connect, ui_page
from fer_core.tracking.registry import register_model
from fer_core.tracking.runs import STATUSES, Run, runs_of

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development", "mlflow.note.content": UI_HINT}
POLL_SECONDS = 1
PATIENCE_SECONDS = 20  # with an outage, once the driver is done


class Mirror:
    def __init__(self, ledger: Ledger, client: "MlflowClient") -> None:
        self._ledger, self._client = ledger, client
        self._experiment = self._find_experiment(ledger.header.name)
        self._ids: dict[str, str] = {}  # MLflow's id for each of ours
        self._written: dict[str, tuple[str, str]] = {}  # each run's revision and status there
        token, query = None, f"tags.`fer.sweep` = '{ledger.header.id}'"
        while token != "":
            page = client.search_runs([self._experiment], query, run_view_type=3, page_token=token)  # deleted ones too
            for run in page:
                is_deleted = run.info.lifecycle_stage == "deleted"
                self._ids[id_ := run.data.tags["fer.run"]] = run.info.run_id
                self._written[id_] = "deleted" if is_deleted else run.data.tags.get("fer.revision", ""), run.info.status
            token = page.token or ""

    def copy(self, trials: Iterable[Trial], driver_alive: bool) -> None:
        for run in runs_of(self._ledger, trials, driver_alive, self.page_of):
            state = digest(run), STATUSES[run.status]
            written = self._written.get(run.id, ("", "RUNNING"))
            if state != written and written[0] != "deleted":
                self._write(run, state[0], set_status=state[1] != written[1] or state[1] != "RUNNING")
                self._written[run.id] = state

    def page_of(self, id_: str) -> str:
        return ui_page(f"/{self._experiment}/runs/{self._ids.get(id_, '')}")

    def _write(self, run: Run, revision: str, set_status: bool) -> None:
        from mlflow.entities import Metric, Param, RunTag

        client, header = self._client, self._ledger.header
        if run.id not in self._ids:
            tags = {"fer.sweep": header.id, "fer.run": run.id, "fer.level": run.level}
            tags |= {"mlflow.parentRunId": self._ids[run.parent]} if run.parent else {}
            tags |= {"fer.synthetic": "true"} if header.synthetic else {}
            self._ids[run.id] = client.create_run(self._experiment, _ms(run.started), tags, run.name[:250]).info.run_id
        id_ = self._ids[run.id]
        for path in (self._ledger.folder / name for name in run.files):
            if path.exists():
                client.log_artifact(id_, str(path))
        if run.has_model:
            register_model(client, id_, self._ledger)
        # The revision goes last, so that a run which was written in part is written again.
        points = [Metric(_key(name), value, _ms(when), step) for name, value, step, when in run.points]
        for start in range(500, len(points), 500):
            client.log_batch(id_, points[start : start + 500])
        tags = run.tags | {"mlflow.runName": run.name[:250], "fer.status": run.status, "fer.revision": revision}
        params = [Param(_key(name), str(value)) for name, value in run.params.items()]
        client.log_batch(id_, points[:500], params, [RunTag(name, value[:7000]) for name, value in tags.items()])
        if set_status:
            client.set_terminated(id_, STATUSES[run.status], _ms(run.ended) or None)

    def _find_experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        if self._client.get_experiment_by_name(name) is None:
            with contextlib.suppress(MlflowException):  # another sweep may get there first
                self._client.create_experiment(name, artifact_root(), EXPERIMENT_TAGS)
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            raise MlflowException(f"the experiment {name!r} can't be created")
        if experiment.lifecycle_stage == "deleted":
            return self._find_experiment(f"{name}+")
        return str(experiment.experiment_id)


def main(folder: Path) -> int:
    """Runs until standard input closes. Each change in health is a line on standard output: `ok`, or the fault.

    After a clean end, the last line is the sweep's page in the UI.
    """
    ledger, mirror, health, deadline, ledger_status = Ledger(folder), None, "", None, ""
    while True:
        if deadline is None and select.select([sys.stdin], [], [], POLL_SECONDS if health else 0)[0]:
            deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            events = ledger.read_new()
            everything = mirror is None or deadline is not None or ledger.status != ledger_status
            mirror, ledger_status = mirror or Mirror(ledger, connect()), ledger.status
            health = health or _tell("ok", health)
            changed = dict.fromkeys(event.trial for event in events if isinstance(event, TrialEvent))
            if everything or events:
                mirror.copy(
                    [ledger.trials[id_] for id_ in (ledger.trials if everything else changed)], deadline is None
                )
            health = _tell("ok", health)
            if deadline is not None:
                _tell(mirror.page_of("sweep"), health)
                return 0
        except Exception as error:
            mirror, health = None, _tell(_cause(error), health)
            if deadline is not None and time.monotonic() > deadline:
                return 1
            time.sleep(POLL_SECONDS)


def _tell(health: str, before: str) -> str:
    if health != before:
        with contextlib.suppress(BrokenPipeError):
            print(health, flush=True)
    return health


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())
    if "error code 403" in text:
        return "the server answers 403 Forbidden. Check your credentials, and the server's --allowed-hosts."
    if "error code 401" in text:
        return "the server answers 401. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or a token."
    return "the connection is refused. Is the server up?" if "refused" in text else redact(text)[:400]


def _key(name: str) -> str:
    """MLflow refuses other characters, which the name of a sweep file's own metric or backbone may have."""
    return re.sub(r"[^\w ./-]", "_", name)


def _ms(seconds: float) -> int:
    return int(1000 * seconds)


if __name__ == "__main__":
    with filelock.FileLock(Path(sys.argv[1]) / ".mirror.lock"):  # a killed driver's mirror may still be at work
        sys.exit(main(Path(sys.argv[1])))
