"""The code of the model that MLflow serves: photos in, and a row for each face out."""

from pathlib import Path
from typing import Any

import mlflow.models
import pandas as pd
from mlflow.pyfunc.model import PythonModel


class FaceModel(PythonModel):
    def load_context(self, context: Any) -> None:
        from fer_core.evaluation.predictor import Predictor

        # Whoever serves a model through MLflow already runs its code, of which this file is a part.
        self._predictor = Predictor(Path(context.artifacts["model"]), trust_code=True)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A photo without a result gets one row, whose `error` says why. MLflow would hide an exception's message."""
        from fer_core.data.images import UnreadableImage

        rows = []
        for number, photo in enumerate(model_input["image"]):
            try:
                faces, error = self._predictor.predict(bytes(photo)), "no face"
            except UnreadableImage as cause:
                faces, error = [], str(cause)
            rows += [(number, f.face, f.label, f.probability, "") for f in faces] or [(number, -1, "", 0.0, error)]
        return pd.DataFrame(rows, columns=["image", "face", "prediction", "probability", "error"])


mlflow.models.set_model(FaceModel())
