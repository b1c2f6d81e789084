"""Keys and seeds: stable hashes of exactly what a step depends on."""

import dataclasses
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

PACKAGE = Path(__file__).resolve().parent.parent


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()[:32]


def step_key(kind: str, *parts: object) -> str:
    return f"{kind}-{digest(*parts)}"


def kind_of(key: str) -> str:
    return key.partition("-")[0]


def seed_for(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


@cache
def code_version(*patterns: str) -> str:
    """A hash of the source files that match `patterns`, so that an edit outdates the steps that ran the old code."""
    return digest([path.read_text("utf-8") for pattern in patterns for path in sorted(PACKAGE.glob(pattern))])


def faces_version() -> str:
    return code_version("data/images.py", "faces/*.py")


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.kind == "U" else hashlib.sha256(value.tobytes()).hexdigest()
    return dataclasses.asdict(value)
