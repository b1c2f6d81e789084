"""Roboflow's exports name each augmented version of `photo.jpg` as `photo_jpg.rf.HASH.jpg`."""

import re
from collections import Counter

from fer_core.data.reading import Reading

_NAME = re.compile(r"([^/\\]+?)\.rf\.[\da-f]{8,}[^/\\]*$")


def keep_versions_together(reading: Reading) -> None:
    """Likeness misses versions with patches cut out, so a photo's versions are declared as a sequence."""
    records = [record for record in reading.records if ".rf." in record.path]
    originals = {record.path: match[1] for record in records if (match := _NAME.search(record.path))}
    counts = Counter(originals.values())
    if len(counts) < len(originals) and not any(record.sequence for record in reading.records):
        for record in records:
            record.sequence = originals.get(record.path, "")
        reading.notes.append(
            f"{len(originals):,} file names are Roboflow's, for {len(counts):,} photos. Each photo is a sequence."
        )
