"""The cache on disk: one checksummed safetensors file per step, within a size limit."""

import contextlib
import math
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from fer_core.errors import UserError
from fer_core.files import home, replacing
from fer_core.store.base import Arrays

DEFAULT_LIMIT_GB = 20
STALE_SCRATCH_SECONDS = 3600


def cache_folder() -> Path:
    return home() / "cache"


def limit_bytes() -> int:
    given = os.environ.get("FER_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with contextlib.suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return int(float(given) * 1e9)
    raise UserError(f"FER_CACHE_GB must be a number of gigabytes, such as 20, not {given!r}.")


class DiskCache:
    """Several processes may share one. The entries that were used longest ago go first."""

    def __init__(self, folder: Path | None = None, limit: int | None = None) -> None:
        self.folder = (folder or cache_folder()) / "steps"
        self.limit = limit_bytes() if limit is None else limit
        self._room = 0  # what may be written before the folder is measured again

    def __contains__(self, key: str) -> bool:
        return (self.folder / key).exists()

    def get(self, key: str) -> Arrays | None:
        """The entry, or None when it is missing or damaged."""
        path = self.folder / key
        try:
            arrays = safetensors.numpy.load_file(path)
            os.utime(path)
            if np.array_equal(arrays.pop("checksum", []), _checksum(key, arrays)):
                return arrays
        except FileNotFoundError:
            return None
        except safetensors.SafetensorError:
            pass
        path.unlink(missing_ok=True)
        return None

    def peek(self, key: str, name: str) -> np.ndarray:
        """One array of an entry, unchecked and without reading the others; empty when it is missing or damaged."""
        try:
            with safetensors.safe_open(self.folder / key, "numpy") as file:
                return file.get_tensor(name)
        except (FileNotFoundError, safetensors.SafetensorError):
            return np.zeros(0)

    def put(self, key: str, arrays: Arrays) -> None:
        size = size_of(arrays)
        if size > self.limit:
            return
        if size > self._room:
            self._make_room(size)
        self._room -= size
        arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        with replacing(self.folder / key) as scratch:
            try:
                safetensors.numpy.save_file({**arrays, "checksum": _checksum(key, arrays)}, scratch)
            except safetensors.SafetensorError as error:
                number = re.search(r"os error (\d+)", str(error))
                raise OSError(int(number[1]) if number else None, f"can't write to {self.folder}: {error}") from None

    def once(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        arrays = self.get(key)
        if arrays is None:
            arrays = compute()
            self.put(key, arrays)
        return arrays

    def entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                yield path, path.stat()

    def _make_room(self, size: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        entries = sorted(self.entries(), key=lambda entry: entry[1].st_mtime)
        used = sum(stat.st_size for _, stat in entries)
        limit = min(self.limit, (used + shutil.disk_usage(self.folder).free) // 2)
        for path, stat in entries:
            is_scratch = path.suffix == ".part"
            if time.time() - stat.st_mtime > STALE_SCRATCH_SECONDS if is_scratch else used + size > 0.9 * limit:
                path.unlink(missing_ok=True)
                used -= stat.st_size
        self._room = min(limit - used, size + limit // 20)


def size_of(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def _checksum(key: str, arrays: Arrays) -> np.ndarray:
    total = zlib.crc32(key.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), total))
    return np.array([total], np.uint32)
