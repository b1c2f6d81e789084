"""Face preparation for a whole data set, in shards that any machine can work on."""

import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fer_core.console import Progress
from fer_core.data.images import Photo, decode
from fer_core.data.record import Box
from fer_core.faces.corruptions import damaged_for_training
from fer_core.faces.crop import Face, Framing, crop_face, is_face_crop, resize_crop
from fer_core.faces.likeness import SIDE
from fer_core.faces.patches import PATCHES, patches_of
from fer_core.store import memo
from fer_core.store.base import Arrays
from fer_core.store.keys import code_version

if TYPE_CHECKING:
    from fer_core.data.dataset import Dataset
    from fer_core.faces.detector import Detector

SHARD_IMAGES = 128
SHARD_BYTES = 64_000_000
CALLS_WORTH_PROCESSES, MAX_PROCESSES = 8, 16

# Calls a function on each tuple of arguments, here or on a cluster, and yields (position, result) in any order.
Mapper = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[tuple[int, Any]]]


def shards_of(dataset: "Dataset", rows: Iterable[int], most: int = SHARD_IMAGES) -> list[list[int]]:
    shards: list[list[int]] = []
    size = 0
    for row in rows:
        if not shards or len(shards[-1]) == most or size > SHARD_BYTES:
            shards.append([])
            size = 0
        shards[-1].append(int(row))
        size += dataset.scans[row].file_bytes
    return shards


def locate_faces(dataset: "Dataset", rows: Iterable[int], mapper: Mapper) -> dict[int, Face]:
    """A face for every row. Only images that no earlier run has seen go to the detector."""
    faces, keys = {}, {}
    for row in map(int, rows):
        scan, record = dataset.scans[row], dataset.records[row]
        if record.cropped or (record.box is None and is_face_crop(scan.width, scan.height)):
            faces[row] = Face("cropped", (0, 0, scan.width, scan.height))
        else:
            keys[row] = _face_key(dataset, row)
    known = memo.recall(keys.values())
    faces |= {row: Face.from_plain(json.loads(known[key])) for row, key in keys.items() if key in known}
    new = _examine(dataset, {row: None for row in keys if row not in faces}, mapper)
    return faces | {row: face for row, face, _ in new}


def gather_patches(dataset: "Dataset", faces: Mapping[int, Face], mapper: Mapper) -> np.ndarray:
    """Every row's `PATCHES`. A photo's were remembered when its face was found, and a crop's are drawn here."""
    patches, missing = np.empty(len(dataset), PATCHES), {}
    items = patches.view(f"V{PATCHES.itemsize}")
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        for shard in shards_of(dataset, range(len(dataset)), 16 * SHARD_IMAGES):
            keys = {row: _patches_key(dataset, row) for row in shard if faces[row].found != "cropped"}
            known = memo.recall(keys.values())
            crops = [row for row in shard if row not in keys]
            each = threads.map if any(dataset.records[row].pixels is None for row in crops) else map
            items[crops] = list(each(lambda row: patches_of(decode(dataset.records[row].photo()), faces[row]), crops))
            for row, key in keys.items():
                if key in known:
                    items[row] = known[key]
                else:
                    missing[row] = faces[row]
    for row, _, item in _examine(dataset, missing, mapper):
        items[row] = item
    return patches


def examine_shard(photos: Sequence[tuple[Photo, Box | None, Face | None]]) -> list[tuple[Face, bytes]]:
    """Each photo's face, unless that is known, and its patches, from one decoding."""
    results = []
    for photo, box, known in photos:
        image = decode(photo)
        face = known or _detector().dominant(image, box)
        results.append((face, patches_of(image, face)))
    return results


def crop_shard(
    photos: Sequence[tuple[Photo, Face]], framing: Framing, side: int, damage_seeds: Sequence[int] = ()
) -> Arrays:
    """The crops at a backbone's size, as images x side x side x channels. A grey shard keeps one channel."""
    crops = (crop_face(decode(photo), face, framing) for photo, face in photos)
    versions = map(damaged_for_training, crops, damage_seeds) if damage_seeds else crops
    pixels = np.stack([resize_crop(crop, side) for crop in versions])
    is_grey = all(np.array_equal(pixels[..., 0], pixels[..., channel]) for channel in (1, 2))
    return {"rows": np.ascontiguousarray(pixels[..., :1]) if is_grey else pixels}


def map_on_cores(function: Callable[..., Any], work: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
    """A `Mapper` on this machine, in order. Work too small to repay starting processes is done in this one."""
    import joblib

    work = iter(work)
    first = list(itertools.islice(work, CALLS_WORTH_PROCESSES))
    jobs = min(joblib.cpu_count(), MAX_PROCESSES) if len(first) == CALLS_WORTH_PROCESSES else 1
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        calls = (joblib.delayed(function)(*arguments) for arguments in itertools.chain(first, work))
        yield from enumerate(joblib.Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None)(calls))


def _examine(dataset: "Dataset", faces: Mapping[int, Face | None], mapper: Mapper) -> Iterator[tuple[int, Face, bytes]]:
    if not faces:  # calling a cluster's mapper starts Ray
        return
    records, shards = dataset.records, shards_of(dataset, faces, SHARD_IMAGES // 4)
    work = (([(records[row].photo(), records[row].box, faces[row]) for row in shard],) for shard in shards)
    with Progress(f"Finding faces in {dataset.name}", len(faces)) as progress:
        for position, results in mapper(examine_shard, work):
            facts = {}
            for row, (face, patches) in zip(shards[position], results, strict=True):
                facts[_face_key(dataset, row)] = json.dumps(asdict(face)).encode()
                facts[_patches_key(dataset, row)] = patches
                yield row, face, patches
            memo.remember(facts)
            progress.advance(len(results))


def _face_key(dataset: "Dataset", row: int) -> str:
    version = code_version("data/images.py", "faces/detector.py")
    return f"face-{version}-{dataset.scans[row].digest.hex()}-{dataset.records[row].box}"


def _patches_key(dataset: "Dataset", row: int) -> str:
    return f"patches-{SIDE}-{code_version('faces/crop.py', 'faces/patches.py')}-{_face_key(dataset, row)}"


@cache
def _detector() -> "Detector":
    from fer_core.faces.detector import Detector  # brings in PyTorch

    return Detector()
