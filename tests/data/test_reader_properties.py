"""Whatever the nesting, names and litter, the reader returns the true labels or refuses."""

import csv
import itertools
import json
import tempfile
from pathlib import Path

from hypothesis import event, given, settings
from hypothesis import strategies as st

from fer_core.data.dataset import Selection, load
from fer_core.errors import UserError
from tests.data.trees import draw, write

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
CLASSES = st.sampled_from(
    [
        {"Happiness": "happy", "sad": "sad"},
        {"smile": "smile", "!smile": "!smile"},
        {"cat": "cat", "Dog": "dog", "copying": "copying"},
        {"0": "0", "1": "1", "-1": "-1"},
        {"c": "c", "c++": "c++"},
        {"生气": "生气", "zoë": "zoë"},
    ]
)
OTHER_LEVELS = {
    "split": [("train", "test"), ("Train_Set", "val-data"), ("training", "holdout")],
    "subject": [("s01", "s02"), ("Actor 1", "Actor 2")],
    "people": [("anna", "bob"), ("001", "002"), ("7", "8")],
    "shard": [("00000", "01000"), ("part1", "part2")],
    "wrapper": [("images",), ("my set",)],
}
LITTER = st.lists(
    st.sampled_from([".DS_Store", "Thumbs.db", "README", "notes.txt", "x.jpg:Zone.Identifier", "x.tem", "a.json"]),
    max_size=3,
)


@st.composite
def nestings(choose):
    """Folder levels by role, in any order."""
    roles = choose(st.lists(st.sampled_from(sorted(OTHER_LEVELS)), unique=True, max_size=3))
    return {role: choose(st.sampled_from(OTHER_LEVELS[role])) for role in roles}


def plant(root, levels, litter):
    """Each image's path, with its folders' names by role."""
    images = {}
    for names in itertools.product(*levels.values()):
        for file in draw(root, ["/".join((*names, f"i{len(images) + n}.png")) for n in range(2)]):
            images[file] = dict(zip(levels, names, strict=True))
    for name, file in zip(litter, images, strict=False):
        write((root / file).with_name(name), "litter")
    return images


def assert_true(root, labels, images, levels, /, may_refuse, **options):
    try:
        dataset = load(Selection(root, **options))
    except UserError as error:
        event("refused")
        assert may_refuse and ("--levels" in str(error) or "--columns" in str(error))
        return
    records = {Path(record.path).relative_to(root).as_posix(): record for record in dataset.records}
    assert {file: record.label for file, record in records.items()} == labels
    for file, record in records.items():
        if "split" in levels:
            assert record.split == ("train", "test")[levels["split"].index(images[file]["split"])]
        if "subject" in levels:
            assert record.subject == images[file]["subject"].lower()
    assert not dataset.unreadable
    assert not any(str(root) in note for note in dataset.notes)


@QUICK
@given(CLASSES, nestings(), st.integers(0, 3), LITTER, st.booleans())
def test_trees(classes, others, place, litter, has_stray_table):
    order = list(others.items())
    order.insert(place, ("label", tuple(classes)))
    levels = dict(order)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        images = plant(root, levels, litter)
        labels = {file: classes[names["label"]] for file, names in images.items()}
        if has_stray_table:
            write(root / "errors.csv", "file,label", *(f"{file},{labels[file]}" for file in list(labels)[::3]))
        assert_true(root, labels, images, levels, may_refuse="people" in levels)
        assert_true(root, labels, images, levels, may_refuse=False, levels="/".join(levels))


@QUICK
@given(
    CLASSES,
    nestings(),
    LITTER,
    st.sampled_from(["path", "File Name", "img", "Bild"]),
    st.sampled_from(["label", "Emotion", "class_name", "mood"]),
    st.sampled_from([",", ";", "\t", "jsonl"]),
    st.randoms(use_true_random=False),
)
def test_tables(classes, levels, litter, path, label, form, random):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        images = plant(root, levels, litter)
        spellings = dict(zip(images, itertools.cycle(list(classes)[:2])))
        columns = random.sample([path, label, "group", "probability"], 4)
        rows = [{path: file, label: own, "group": 'a,"b"', "probability": "0.5"} for file, own in spellings.items()]
        random.shuffle(rows)
        if form == "jsonl":
            write(root / "sheet.jsonl", *map(json.dumps, rows))
        else:
            with (root / "sheet.csv").open("w", newline="") as file:
                csv.writer(file, delimiter=form).writerows([columns, *([row[c] for c in columns] for row in rows)])
        labels = {file: classes[own] for file, own in spellings.items()}
        assert_true(root, labels, images, levels, may_refuse=label == "mood")
        assert_true(root, labels, images, levels, may_refuse=False, columns=f"label={label}")
