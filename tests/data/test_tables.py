"""Label tables in every format, their columns, and how they combine with folders and with each other."""

import json
import time

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fer_core.data.dataset import Selection, load
from fer_core.data.images import decode
from fer_core.errors import UserError
from tests.data.trees import draw, notes, offers, seen, write

ROWS = [{"Image": "a.png", "Class": 0, "Subject No.": 7}, {"Image": "b.png", "Class": 1, "Subject No.": 8}]


@pytest.fixture
def flat(tmp_path):
    draw(tmp_path, "a.png b.png c.png")
    return tmp_path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save(path)


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "json", "parquet", "txt"])
def test_each_format_reads_alike(flat, suffix):
    file = flat / f"labels.{suffix}"
    if suffix == "xlsx":
        workbook(file, About=[["Rated in May"]], Faces=[["My faces"], [], ROWS[0], *(row.values() for row in ROWS)])
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), file)
    elif suffix == "txt":
        write(file, "image class subject", "a.png 0 7", "b.png 1 8")
    else:
        write(file, *map(json.dumps, ROWS if suffix == "jsonl" else [ROWS]))
    assert seen(flat, "label", "subject") == seen(file, "label", "subject") == {"0 7", "1 8"}
    assert f"Left out 1 image with no label in labels.{suffix}" in notes(flat)


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "parquet"])
def test_a_damaged_table_is_named(flat, suffix):
    write(flat / f"labels.{suffix}", "{oops")
    offers(flat, rf"labels\.{suffix}")


def test_sheets_are_splits_or_a_choice(flat):
    first, second = [("path", "label"), ("a.png", "x"), ("b.png", "y")], [("path", "label"), ("c.png", "y")]
    workbook(flat / "labels.xlsx", Train=first, Test=second)
    assert seen(flat / "labels.xlsx", "split", "label") == {"train x", "train y", "test y"}
    workbook(flat / "labels.xlsx", Anna=first, Bob=[("path", "label"), ("a.png", "z")])
    for path in (flat, flat / "labels.xlsx"):
        assert [seen(path, "label", **option) for option in offers(path, "disagree")] == [{"x", "y"}, {"z"}]


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
def test_a_hugging_face_image_folder_with_a_table_for_each_split(tmp_path, name):
    for split, labels in {"train": ["sad", "happy"], "test": ["happy"]}.items():
        rows = [{"file_name": f"{n}.png", "label": label} for n, label in enumerate(labels)]
        draw(tmp_path / split, [row["file_name"] for row in rows])
        lines = ["file_name,label", *(",".join(row.values()) for row in rows)]
        write(tmp_path / split / name, *(lines if name.endswith("csv") else map(json.dumps, rows)))
    assert seen(tmp_path, "split", "label") == {"train sad", "train happy", "test happy"}


def test_hugging_face_parquet_with_embedded_images(flat, tmp_path_factory):
    root, files = tmp_path_factory.mktemp("parquet"), [(flat / f"{name}.png").read_bytes() for name in "abc"]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["Sadness", "joy"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    shards = {"train-00000-of-00002": (0, 0), "train-00001-of-00002": (1, 1), "validation-00000-of-00001": (2, 1)}
    for name, (file, label) in (shards | {"test-00000-of-00001": (2, -1)}).items():
        rows = [{"image": {"bytes": files[file], "path": None}, "label": label}]
        pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), root / f"{name}.parquet")
    dataset = load(Selection(root))
    found = {(files.index(record.photo()), record.label, record.split) for record in dataset.records}
    assert found == {(0, "sad", "train"), (1, "happy", "train"), (2, "happy", "test")}
    assert decode(dataset.records[0].photo()).shape == (8, 8, 3)
    assert "Left out 1 row of test-00000-of-00001.parquet: a split without labels." in dataset.notes


@pytest.mark.parametrize(
    ("column", "role"),
    [(name, "subject") for name in ("participant_id", "Subject No.", "actor", "PersonID", "speaker name")]
    + [(name, "sequence") for name in ("video_id", "Clip", "seq")],
)
def test_a_role_is_known_by_many_names_and_filters_by_either(flat, column, role):
    write(flat / "labels.csv", f"path,label,{column}", "a.png,x,P1", "b.png,y,P2")
    assert seen(flat, role) == {"p1", "p2"}
    assert seen(flat, "label", where=(f"{column}=P2",)) == seen(flat, "label", where=(f"{role}=p2",)) == {"y"}


@pytest.mark.parametrize(
    ("column", "train", "test"), [("subset", "train", "test"), ("is_test", 0, 1), ("q", "Trn", "dev")]
)
def test_a_split_column_is_known_by_its_values(flat, column, train, test):
    write(flat / "labels.csv", f"path,label,{column}", f"a.png,0,{train}", f"b.png,1,{train}", f"c.png,1.0,{test}")
    assert seen(flat, "split", "label") == {"train 0", "train 1", "test 1"}
    assert "Spellings: read '1', '1.0' as 1." in notes(flat)
    assert seen(flat, "split", columns="split=") == {""}


def test_no_column_is_dropped_or_shadowed(flat):
    names = "group,label2,probability,pose,yaw,emotion,width,x,folder1"
    draw(flat, "u/a.png v/a.png v/b.png")
    rows = ("u/a.png,x", "v/a.png,x", "v/b.png,y")
    write(flat / "manifest.csv", f"path,label,{names}", *(f"{row},1,2,3,left,0,6,7,8,9" for row in rows))
    expected = dict(zip(names.split(","), ["1", "2", "3", "left", "0", "6", "7", "8", "9"], strict=True))
    columns = [record.columns for record in load(Selection(flat)).records]
    assert sorted(own.pop("folder1_") for own in columns) == ["u", "v", "v"]
    assert columns == [expected] * 3


def test_columns_can_be_named(flat):
    write(flat / "t.csv", "Bild,label,Mood,Wer,junk", "a.png,1,sad,anna,0", "b.png,1,happy,bob,0")
    (record,) = load(Selection(flat, ("sad",), columns="path=Bild,label=Mood,subject=Wer,ignore=junk")).records
    assert (record.label, record.subject, record.columns) == ("sad", "anna", {"label": "1"})
    for columns, message in {
        "label=mod": "Did you mean mood",
        "labl=mood": "Did you mean label",
        "x": "looks",
    }.items():
        with pytest.raises(UserError, match=message):
            load(Selection(flat, columns=columns))


def test_two_columns_for_one_role_must_agree(flat):
    write(flat / "t.csv", "file,class,emotion", "a.png,0,sad", "b.png,1,happy", "c.png,0,sad")
    assert seen(flat, "label", "class") == {"sad 0", "happy 1"}
    write(flat / "t.csv", "file,class,emotion", "a.png,0,sad", "b.png,1,happy", "c.png,1,sad")
    options = offers(flat, "could each be the label")
    assert [seen(flat, "label", **option) for option in options] == [{"0", "1"}, {"sad", "happy"}]


def test_each_face_of_a_photo_keeps_its_box(flat):
    write(flat / "t.csv", "path,face_x,face_y,face_width,face_height,label", "a.png,0,0,3,4,x", "a.png,4,0,3,4,y")
    dataset = load(Selection(flat))
    assert [(r.label, r.box) for r in dataset.records] == [("x", (0, 0, 3, 4)), ("y", (4, 0, 7, 4))]
    assert len(set(dataset.ids)) == 2


@pytest.mark.parametrize("cells", [("a.png", "b.png"), ("a", "b"), (r"C:\me\images\a.png", r"C:\me\images\b.png")])
def test_names_are_looked_for_when_no_path_leads_to_a_file(tmp_path, cells):
    draw(tmp_path, "images/a.png images/b.png")
    write(tmp_path / "t.csv", "image_id,label", f"{cells[0]},x", f"{cells[1]},y")
    assert seen(tmp_path, "label", "path") == {f"x {tmp_path}/images/a.png", f"y {tmp_path}/images/b.png"}


@pytest.mark.parametrize(("folders", "expected"), [("s01 s02", "subject"), ("anna bob", "folder1"), ("1 2", "folder1")])
def test_a_table_gives_the_labels_where_folders_are_something_else(tmp_path, folders, expected):
    files = draw(tmp_path, folders)
    write(
        tmp_path / "labels.csv", "image_name,emotion", *(f"{f},{('happy', 'sad')[n % 2]}" for n, f in enumerate(files))
    )
    assert seen(tmp_path, "label", expected) == {f"{c} {f}" for c in ("happy", "sad") for f in folders.split()}


@pytest.mark.parametrize("classes", ["happy sad", "cat dog"])
def test_a_stray_table_never_replaces_the_folders(tmp_path, classes):
    files, (first, second) = draw(tmp_path, classes), classes.split()
    write(tmp_path / "errors.csv", "file,label", f"{files[0]},{first}")
    assert len(load(Selection(tmp_path))) == 4
    assert "errors.csv" in notes(tmp_path)
    write(tmp_path / "errors.csv", "file,label", f"{files[0]},{second}")
    options = offers(tmp_path, "disagree on 1 label")
    assert [seen(tmp_path, "label", **option) for option in options] == [{second}, {first, second}]


@pytest.mark.parametrize("header", [["datei;stimmung"], []])
def test_a_table_with_unknown_columns_is_not_passed_over(tmp_path, header):
    files = draw(tmp_path, "anna bob")
    write(tmp_path / "notes.csv", *header, *(f"{file};{'xy'[n % 2]}" for n, file in enumerate(files)))
    options = offers(tmp_path, "more than one way")
    assert [seen(tmp_path, "label", **option) for option in options] == [{"anna", "bob"}, {"x", "y"}]


def test_a_table_without_labels_adds_its_subjects_to_class_folders(tmp_path):
    files = draw(tmp_path, "happy sad")
    write(tmp_path / "people.csv", "file,participant", *(f"{file},{n % 2}" for n, file in enumerate(files)))
    write(tmp_path / "budget.csv", "item,cost", "camera,100")
    assert seen(tmp_path, "label", "subject") == {"happy 0", "happy 1", "sad 0", "sad 1"}
    assert "Passed over budget.csv: no column names images that are here." in notes(tmp_path)


def test_a_manifest_is_the_users_word_but_the_folders_are_still_accounted_for(tmp_path):
    files = draw(tmp_path, "happy sad")
    write(tmp_path / "manifest.csv", "path,label", *(f"{file},{'xy'[n % 2]}" for n, file in enumerate(files)))
    assert seen(tmp_path, "label", "folder1") == {"x happy", "y happy", "x sad", "y sad"}
    assert seen(tmp_path, "label", levels="label") == seen(tmp_path, "label", columns="none") == {"happy", "sad"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"a.png,{'x' * 20_000}\n", "20,000 characters, and the limit is 255"),
        ("a.png,x\n" * 2_100_000, "2,000,000 rows"),
    ],
    ids=["label", "rows"],
)
def test_a_table_over_a_limit_is_refused_quickly(flat, rows, message):
    write(flat / "manifest.csv", "path,label", rows)
    start = time.process_time()
    offers(flat, message)
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    "lines",
    [("name,label", "anna,calm", "bob,tense"), ("file,label", "gone.png,x"), ("file,mood", "a.png,sad", "b.png,joy")],
)
def test_people_do_not_become_classes_beside_a_table_that_cannot_be_used(tmp_path, lines):
    draw(tmp_path, "anna/a.png bob/b.png")
    write(tmp_path / "info.csv", *lines)
    assert seen(tmp_path, "label", **offers(tmp_path, "info.csv")[0]) == {"anna", "bob"}


def test_each_persons_table_names_that_persons_images(tmp_path):
    for person, label in {"s1": "x", "s2": "y"}.items():
        draw(tmp_path / person, "frames/1.png")
        write(tmp_path / person / "labels.csv", "file,label", f"1.jpg,{label}")
    assert seen(tmp_path, "subject", "label") == {"s1 x", "s2 y"}


def labelled(root, labels, column="note", values=("",)):
    files = draw(root, [f"{number}.png" for number in range(len(labels))])
    rows = [f'{file},"{labels[n]}",{values[n % len(values)]}' for n, file in enumerate(files)]
    write(root / "labels.csv", f"path,label,{column}", *rows)


@pytest.mark.parametrize("column", ["subset", "partition", "set", "data_split", "split_id", "train_test", "is_test"])
@pytest.mark.parametrize("values", ["0 1 2", "gallery probe"])
def test_a_column_named_like_a_split_is_never_passed_over(tmp_path, column, values):
    labelled(tmp_path, ["happy", "sad"] * 3, column, values.split())
    assert {"columns": "split="} in offers(tmp_path, f"row \\d: .* the column {column} is no split")
    assert seen(tmp_path, column, columns="split=") == set(values.split())


@pytest.mark.parametrize(
    ("column", "values"), [("dataset", "ck jaffe"), ("phase", "onset apex"), ("subset", "posed"), ("offset", "0 1")]
)
def test_a_column_that_is_no_split_stays_a_column(tmp_path, column, values):
    labelled(tmp_path, ["happy", "sad"] * 3, column, values.split())
    assert seen(tmp_path, column) == set(values.split())


@pytest.mark.parametrize("odd", ["?", "-", "None", "TBD", "happy;sad", "Happy, fear", "sad|happy", "happy/sad"])
def test_a_label_that_is_no_class_is_refused_unless_the_classes_are_named(tmp_path, odd):
    labelled(tmp_path, ["happy", "sad", odd, "sad"])
    with pytest.raises(UserError, match=r"labels.csv, row 4: the label .* --classes happy,sad "):
        load(Selection(tmp_path))
    assert seen(tmp_path, "label", classes=("happy", "sad")) == {"happy", "sad"}
    assert seen(tmp_path, "label", classes=("happy", odd)) == {"happy", odd.lower()}


@pytest.mark.parametrize("labels", [["0.13", "-0.57", "1e-3", "0.9"], [str(n / 2) for n in range(30)] * 2])
def test_measurements_are_no_classes(tmp_path, labels):
    labelled(tmp_path, labels)
    with pytest.raises(UserError, match=r"row 2: .* continuous scale.*--columns label="):
        load(Selection(tmp_path))


@pytest.mark.parametrize(
    "labels",
    ["none mild strong", "None Happy Sad", "+ - 0", ":) :(", "1 1.5 2", "0.1 0.2 0.3", "anger/disgust happy unknown"],
)
def test_odd_classes_are_classes(tmp_path, labels):
    labelled(tmp_path, labels.split() * 2)
    assert seen(tmp_path, "label") == set(labels.lower().split())
