"""Which MLflow store is meant."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from fer_core.errors import UserError
from fer_core.files import absolute, home, replacing

if TYPE_CHECKING:
    from mlflow import MlflowClient

UI_HINT = "To list the runs, choose Model training at the top left."


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"
    if uri.startswith("sqlite:///"):
        return f"sqlite:///{absolute(uri.removeprefix('sqlite:///'))}"
    if uri.startswith(("file:", "/", ".", "~")) or (":" not in uri and uri != "databricks"):
        raise UserError(
            f"MLFLOW_TRACKING_URI is {uri!r}. MLflow needs a server, or a database as in sqlite:////path.db"
        )
    return uri


def ui_page(path: str = "") -> str:
    """The end of a link into the UI. Without the query, MLflow opens its GenAI view, in which a sweep looks empty."""
    return f"#/experiments{path}?workflowType=machine_learning"


def artifact_root() -> str | None:
    """Where artifacts go when no server decides that. MLflow's own default is the current folder."""
    return None if tracking_uri().startswith(("http", "databricks")) else (home() / "artifacts").as_uri()


def connect() -> "MlflowClient":
    """A client that fails fast."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # a blind retry could create a run twice
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    import mlflow
    import mlflow.store.db.utils

    mlflow.store.db.utils.MAX_RETRY_COUNT = 1  # it would back off for minutes on a database that is down
    mlflow.set_tracking_uri(tracking_uri())
    if tracking_uri().startswith("sqlite:///"):
        _create_if_new(Path(tracking_uri().removeprefix("sqlite:///")))
    return mlflow.MlflowClient()


def _create_if_new(database: Path) -> None:
    """MLflow can't open a store whose creation raced or was cut short, so it is made aside and moved into place."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    database.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(database.with_name(f".{database.name}.lock")):
        if not database.exists():
            with replacing(database) as scratch:
                SqlAlchemyStore(f"sqlite:///{scratch}", (home() / "artifacts").as_uri()).engine.dispose()
