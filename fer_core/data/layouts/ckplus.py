"""CK+: sequences that run from neutral to a peak, some with an emotion file. The last three frames are used."""

from collections import defaultdict
from pathlib import Path

from fer_core.data.hints import Hints
from fer_core.data.reading import Reading
from fer_core.data.record import Record
from fer_core.data.tree import Tree, lines_of
from fer_core.errors import UserError

NAME = "CK+"
PATTERN = r"(S\d{3})_(\d{3})_\d{8}"
CLASSES = ("neutral", "angry", "contempt", "disgust", "fear", "happy", "sad", "surprise")
PEAK_FRAMES = 3


def read(tree: Tree, hints: Hints) -> Reading | None:
    frames = defaultdict(list)
    for path, match in tree.mostly_named(PATTERN):
        frames[match[1].upper(), match[2]].append(path)
    emotions = {(path.name[:4].upper(), path.name[5:8]): path for path in tree.named(PATTERN + r"_emotion\.txt")}
    if frames and not emotions and all(paths[0].parent.name == key[1] for key, paths in frames.items()):
        raise UserError(f"{tree.root} holds CK+ frames but no labels. Give the folder that also holds Emotion/.")
    if not frames or not emotions:
        return None
    records = [
        Record(str(path), _label(file), subject=subject, sequence=sequence)
        for (subject, sequence), file in emotions.items()
        for path in sorted(frames[subject, sequence], key=lambda path: path.name)[-PEAK_FRAMES:]
    ]
    note = "CK+'s emotion files give the labels, and its file names the subject and the sequence."
    reading = Reading(NAME, records, [note], list(emotions.values()))
    unlabelled = [path for key, paths in frames.items() if key not in emotions for path in paths]
    reading.leave_out(tree, unlabelled, "in sequences that have no emotion file")
    early = {str(path) for key in emotions for path in frames[key]} - {record.path for record in records}
    reading.leave_out(tree, early, f"before the last {PEAK_FRAMES} frames of a sequence")
    return reading


def _label(file: Path) -> str:
    try:
        return dict(enumerate(CLASSES))[int(float(lines_of(file)[0][1][0]))]
    except (LookupError, ValueError):
        raise UserError(f"{file} should hold one number from 0 to 7.") from None
