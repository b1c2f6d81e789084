"""Keys and seeds: stable hashes of exactly what a step depends on."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np

from fer_core.store.source import version_of


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()[:32]


def step_key(kind: str, *parts: object) -> str:
    return f"{kind}-{digest(*parts)}"


def kind_of(key: str) -> str:
    return key.partition("-")[0]


def seed_for(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def code_version(*entries: str) -> str:
    """A hash of the code and the libraries that `entries` can run. Each is FILE or FILE:NAME, within the package."""
    return digest(version_of(*entries))


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.kind in "UOT" else hashlib.sha256(value.tobytes()).hexdigest()
    return dataclasses.asdict(value)
