"""Each fold's validation logits, in the sweep's `folds/`, from which any metric or ensemble can be computed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from fer_core.errors import UserError
from fer_core.files import write_bytes

IMAGES = "folds/images.csv"  # each validation image's id and path


@dataclass(frozen=True, eq=False)
class Logits:
    """A row for each validation image. Columns and labels follow the fold's `classes`."""

    ids: np.ndarray
    labels: np.ndarray
    logits: np.ndarray

    def save(self, folder: Path, trial: str, number: int) -> None:
        write_bytes(_path(folder, trial, number), safetensors.numpy.save(vars(self)))

    @classmethod
    def read(cls, folder: Path, trial: str, number: int) -> "Logits":
        path = _path(folder, trial, number)
        try:
            return cls(**safetensors.numpy.load_file(path))
        except FileNotFoundError:
            raise UserError(f"{path} is missing. Sweeps keep their folds' logits from format version 3 on.") from None
        except safetensors.SafetensorError:
            raise UserError(f"{path} is damaged.") from None


def _path(folder: Path, trial: str, number: int) -> Path:
    return folder / "folds" / f"{trial}-{number}.safetensors"
