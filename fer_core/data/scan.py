"""Looking at every image once: is it readable, and what does it show?"""

import hashlib
import os
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fer_core.data.images import Photo, UnreadableImage, decode
from fer_core.data.record import Record
from fer_core.store import memo
from fer_core.store.keys import code_version

THUMBNAIL_SIDE = 24
GREY_LEVELS = 3  # between the channels of a grey image, after compression
MAX_FILE_BYTES = 1_000_000_000
_LAYOUT = struct.Struct(f"16sIIQ?{THUMBNAIL_SIDE**2}s")


class Scan(NamedTuple):
    digest: bytes  # of the decoded pixels, so the file's name and format don't matter
    width: int
    height: int
    file_bytes: int
    is_grey: bool
    thumbnail: bytes  # grey
    file_digest: str  # empty for an image that a table holds as numbers


def scan(records: Sequence[Record]) -> list[Scan | UnreadableImage]:
    """Each record's scan, or why it has none. A file whose bytes were seen before isn't decoded again."""
    version = code_version("data/images.py", "data/scan.py")
    files = {record.path: record for record in records if record.pixels is None}
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        hashes = dict(zip(files, threads.map(_hash, files.values()), strict=True))
        keys = {path: f"scan-{version}-{hashes[path]}" for path in files}
        known = memo.recall(keys.values())
        found: dict[str, bytes | UnreadableImage] = {path: known[key] for path, key in keys.items() if key in known}
        new = [path for path in files if path not in found]
        found.update(zip(new, threads.map(_scan_file, map(files.__getitem__, new)), strict=True))
    memo.remember({keys[path]: packed for path in new if isinstance(packed := found[path], bytes)})
    results = [found[record.path] if record.pixels is None else _scan(record.pixels) for record in records]
    return [
        Scan._make((*_LAYOUT.unpack(result), hashes.get(record.path, ""))) if isinstance(result, bytes) else result
        for record, result in zip(records, results, strict=True)
    ]


def _hash(record: Record) -> str:
    try:
        return hashlib.sha256(_content(record)).hexdigest()[:32]
    except UnreadableImage:
        return "unreadable"


def _content(record: Record) -> bytes:
    return read_file(record.path) if record.embedded is None else record.embedded


def read_file(path: str) -> bytes:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise UnreadableImage(f"over the limit of {MAX_FILE_BYTES // 10**9} GB for one file")
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise UnreadableImage(str(getattr(error, "strerror", error)).lower()) from None


def _scan_file(record: Record) -> bytes | UnreadableImage:
    try:
        return _scan(_content(record))
    except UnreadableImage as error:
        return UnreadableImage(str(error))  # without the traceback, which would keep the file's bytes alive


def _scan(photo: Photo) -> bytes:
    pixels = np.ascontiguousarray(decode(photo))
    height, width = pixels.shape[:2]
    digest = hashlib.sha256(f"{width}x{height}".encode())
    digest.update(pixels.data)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    is_grey = getattr(photo, "ndim", 3) == 2 or _is_grey(pixels)
    return _LAYOUT.pack(digest.digest()[:16], width, height, len(photo), is_grey, thumbnail.tobytes())


def _is_grey(pixels: np.ndarray) -> bool:
    sample = cv2.resize(pixels, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_NEAREST)
    return bool(np.ptp(sample, axis=2).max() <= GREY_LEVELS)
