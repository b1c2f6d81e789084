"""A light MLflow server on our store, on loopback."""

import sys

from fer_core.files import home
from fer_core.runtime.node import require_free
from fer_core.tracking.location import connect, tracking_uri, ui_page


def server_command(port: int, option: str = "--port") -> tuple[list[str], dict[str, str]]:
    """The command, and the variables to add. The URI is among those, since it may hold a password."""
    require_free(port, f"Give another with {option}")
    connect()  # so that the server never creates the store
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    return command, {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_ARTIFACTS_DESTINATION": str(home() / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB
    }


def recent_pages() -> dict[str, str]:
    """The UI's pages for the latest sweeps."""
    client = connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    sweeps = [run.info for run in client.search_runs(experiments, "tags.`fer.level` = 'sweep'", max_results=5)]
    return {run.run_name: ui_page(f"/{run.experiment_id}/runs/{run.run_id}") for run in sweeps}
