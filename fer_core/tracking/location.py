"""Which MLflow store is meant."""

import os
from typing import TYPE_CHECKING

import filelock

from fer_core.errors import UserError
from fer_core.files import absolute, home

if TYPE_CHECKING:
    from mlflow import MlflowClient


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"
    if uri.startswith("sqlite:///"):
        return f"sqlite:///{absolute(uri.removeprefix('sqlite:///'))}"
    if uri.startswith(("file:", "/", ".", "~")) or (":" not in uri and uri != "databricks"):
        raise UserError(
            f"MLFLOW_TRACKING_URI is {uri!r}. MLflow needs a server, or a database as in sqlite:////path.db"
        )
    return uri


def artifact_root() -> str | None:
    """Where artifacts go when no server decides that. MLflow's own default is the current folder."""
    return None if tracking_uri().startswith(("http", "databricks")) else (home() / "artifacts").as_uri()


def connect() -> "MlflowClient":
    """A client that fails fast. Only one process at a time creates a new database's tables."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # a blind retry could create a run twice
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    import mlflow
    import mlflow.store.db.utils

    mlflow.store.db.utils.MAX_RETRY_COUNT = 1  # it would back off for minutes on a database that is down
    mlflow.set_tracking_uri(tracking_uri())
    home().mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(home() / ".mlflow.lock"):
        return mlflow.MlflowClient()
