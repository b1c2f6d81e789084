"""How a sweep divides its images."""

from dataclasses import dataclass
from typing import Literal

SplitBy = Literal["subject", "sequence", "image"]


@dataclass(frozen=True)
class Protocol:
    folds: int = 3
    outer_folds: int = 1
    seed: int = 0
    limit: int | None = None
    train_limit: int | None = None
    split_by: SplitBy = "subject"
