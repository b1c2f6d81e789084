"""A sweep's model in MLflow's registry, and back."""

import contextlib
import importlib.metadata
import json
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from fer_core.errors import UserError
from fer_core.files import absolute
from fer_core.store.source import PACKAGE
from fer_core.tracking.location import connect

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from fer_core.records.ledger import Ledger

SERVING_PACKAGES = (
    *("mlflow", "torch", "torchvision", "timm", "facenet-pytorch", "opencv-python-headless"),
    *("pillow", "pillow-heif", "numpy", "safetensors", "platformdirs", "cloudpickle", "pydantic", "rich"),
)


def model_name(ledger: "Ledger") -> str:
    return re.sub(r"[^A-Za-z0-9_+-]+", "-", f"{ledger.header.name}-{ledger.header.data.name}")[:200]


def register_model(client: "MlflowClient", run_id: str, ledger: "Ledger") -> None:
    """Log the model under a run, and make it a version in the registry, unless that has been done."""
    import mlflow.pyfunc
    from mlflow.exceptions import MlflowException
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    name, folder = model_name(ledger), ledger.folder / "model"
    if not (folder / "model.json").exists() or client.search_model_versions(f"run_id = '{run_id}'"):
        return
    is_hf = any(
        m["backbone"]["architecture"] == "hf" for m in json.loads((folder / "model.json").read_bytes())["members"]
    )
    packages = [*SERVING_PACKAGES, "transformers"] if is_hf else SERVING_PACKAGES
    outputs = {"image": "long", "face": "long", "prediction": "string", "probability": "double", "error": "string"}
    with tempfile.TemporaryDirectory() as scratch:
        mlflow.pyfunc.save_model(
            Path(scratch) / "model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(folder)},
            code_paths=[str(PACKAGE)],
            signature=ModelSignature(
                Schema([ColSpec("binary", "image")]),
                Schema([ColSpec(kind, column) for column, kind in outputs.items()]),
            ),
            pip_requirements=[f"{p}=={importlib.metadata.version(p).partition('+')[0]}" for p in packages],
        )
        client.log_artifact(run_id, str(Path(scratch) / "model"))
    with contextlib.suppress(MlflowException):  # it exists already
        client.create_registered_model(name)
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    card = (folder / "README.md").read_text("utf-8")
    client.create_model_version(name, source, run_id, description=card[:5000])


def model_folder(where: str) -> Path:
    """The folder that holds model.json, for a sweep's folder, a model's own, or an MLflow model URI."""
    if not re.match(r"[a-z][a-z0-9+-]+:/", where):
        folder = absolute(where)
    else:
        connect()
        from mlflow.artifacts import download_artifacts
        from mlflow.exceptions import MlflowException

        try:
            folder = Path(download_artifacts(where))
        except (MlflowException, OSError) as error:
            raise UserError(f"There is no model at {where}: {error}") from None
    return next((path for path in (folder / "model", folder / "artifacts" / "model") if path.is_dir()), folder)
