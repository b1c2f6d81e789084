import random
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fer_core.data.dataset import Dataset, Selection, load
from fer_core.data.record import Record
from fer_core.data.scan import scan
from fer_core.data.splits import Protocol, deal, draw, outer_splits, source_split
from fer_core.errors import UserError
from fer_core.faces.relatives import find_relatives
from fer_core.files import read_csv

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def dataset_of(rows):
    """Each row is (photo number, label, subject, sequence, split)."""
    records = [
        Record(f"#{n}", *facts, pixels=np.random.default_rng(photo).integers(0, 256, (24, 24), np.uint8))
        for n, (photo, *facts) in enumerate(rows)
    ]
    return Dataset("set", "test", records, scan(records))


def relatives_of(dataset):
    return find_relatives(dataset, "none", mapper=None)


def splits_of(dataset, protocol):
    return outer_splits(dataset, relatives_of(dataset).groups(protocol.split_by), protocol)


def messy_rows(seed):
    rng = random.Random(seed)
    subjects = ["", *map(str, range(rng.randint(60, 90)))]
    return [
        (rng.randrange(3000), "abc"[n % 3], rng.choice(subjects), rng.choice(["", "", str(n // 4)])) for n in range(200)
    ]


def shared(rows, first, second, key):
    return ({key(rows[n]) for n in first} & {key(rows[n]) for n in second}) - {""}


@quick
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 4), st.sampled_from(["subject", "sequence", "image"]))
def test_splits_are_disjoint_by_group_and_cover_every_image(seed, folds, outer_folds, split_by):
    rows = messy_rows(seed)
    splits = splits_of(dataset_of(rows), Protocol(folds, outer_folds, seed, split_by=split_by))
    for split in splits:
        assert sorted([*split.test, *split.pool]) == list(range(len(rows)))
        for first, second in [(split.pool, split.test), *split.folds]:
            assert not shared(rows, first, second, lambda row: row[0])
            assert split_by == "image" or not shared(rows, first, second, lambda row: row[3] and row[2:4])
            assert split_by != "subject" or not shared(rows, first, second, lambda row: row[2])
        assert all(sorted([*train, *held]) == split.pool.tolist() for train, held in split.folds)
        assert folds == 1 or sorted(np.concatenate([held for _, held in split.folds])) == split.pool.tolist()
    assert outer_folds == 1 or sorted(np.concatenate([split.test for split in splits])) == list(range(len(rows)))


@pytest.mark.parametrize("seed", range(3))
def test_splits_depend_on_neither_file_order_nor_file_names(faces, tmp_path, seed):
    rows = read_csv(faces / "target" / "manifest.csv")
    random.Random(seed).shuffle(rows)
    for number, row in enumerate(rows):
        shutil.copy(faces / "target" / row["path"], tmp_path / f"{number}.png")
    lines = [f"{number}.png,{row['label']},{row['subject']}\n" for number, row in enumerate(rows)]
    (tmp_path / "manifest.csv").write_text("path,label,subject\n" + "".join(lines))
    datasets = [load(Selection(path)) for path in (faces / "target", tmp_path)]
    protocol = Protocol(2, 3, seed, limit=120)
    held = [[d.ids[rows].tolist() for s in splits_of(d, protocol) for rows in (s.test, *s.folds[0])] for d in datasets]
    assert held[0] == held[1]
    assert datasets[0].fingerprint == datasets[1].fingerprint


@quick
@given(st.integers(0, 10**6), st.integers(2, 6))
def test_free_images_are_dealt_evenly_within_each_class(seed, parts):
    labels = random.Random(seed).choices("abc", [10, 3, 1], k=300)
    dealt = deal(labels, range(300), [1 / parts] * parts, seed)
    for label in set(labels):
        counts = np.bincount(dealt[np.array(labels) == label], minlength=parts)
        assert counts.max() - counts.min() <= 1


def test_a_draw_keeps_each_class_its_share():
    labels = np.array(["a"] * 600 + ["b"] * 300 + ["c"] * 100)
    assert Counter(labels[draw(np.arange(1000), labels, 50, seed=1)]) == {"a": 30, "b": 15, "c": 5}


def test_a_train_limit_keeps_the_whole_test_set():
    dataset = dataset_of([(n, "ab"[n % 2]) for n in range(200)])
    (whole,), (limited,) = (splits_of(dataset, Protocol(train_limit=limit)) for limit in (None, 30))
    assert (limited.test.tolist(), len(whole.test), len(limited.pool)) == (whole.test.tolist(), 40, 30)


def test_a_declared_test_split_stays_whole_and_its_copies_leave_training():
    roles = ["train"] * 20 + ["validation"] * 6 + ["test"] * 6
    rows = [(n, "ab"[n % 2], "", "", role) for n, role in enumerate(roles)]
    dataset = dataset_of([*rows, (30, "a", "", "", "train"), (21, "b", "", "", "train")])
    (split,) = splits_of(dataset, Protocol(folds=1))
    assert (split.test.tolist(), split.left_out) == (list(range(26, 32)), 1)
    assert [rows.tolist() for rows in split.folds[0]] == [list(range(20)), list(range(20, 26))]
    with pytest.raises(UserError, match="declares its own test split"):
        splits_of(dataset, Protocol(outer_folds=4))


def test_a_source_loses_the_targets_images_and_on_request_its_people():
    target = dataset_of([(1, "a", "ann"), (2, "b", "bob")])
    source = dataset_of([(1, "a", "x"), (3, "a", "ANN"), (4, "b", "y"), (5, "b", "x")])
    footprint = relatives_of(target).footprint(np.arange(2))
    assert relatives_of(source).related_to(footprint, same_people=False).tolist() == [True, False, False, True]
    assert relatives_of(source).related_to(footprint, same_people=True).tolist() == [True, True, False, True]


def test_a_source_is_split_90_to_10():
    train, held = source_split(dataset_of([(n, "ab"[n % 2]) for n in range(200)]), np.arange(200), 0)
    assert (len(train), len(held)) == (180, 20)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(n, "ab"[n % 2], str(n % 3)) for n in range(60)], "too few subjects.*2 where 3 are needed.*--group-by"),
        (
            [(n, "ab"[n % 2]) if n > 4 else (0, "rare") for n in range(60)],
            "5 images of 'rare' make 1 group.*--group-by",
        ),
        ([(n, "ab"[n % 2] if n else "rare") for n in range(60)], "too few examples or subjects of 'rare'"),
        ([(n, "a") for n in range(60)], "one class"),
    ],
)
def test_too_little_data_is_a_clear_error(rows, message):
    with pytest.raises(UserError, match=message):
        splits_of(dataset_of(rows), Protocol())
