"""Messy downloads: each is read rightly, or refused with the option that settles it."""

import json

import pytest

from tests.data.trees import draw, notes, offers, seen, write


@pytest.mark.parametrize(
    "names",
    ["Trainingsdaten Testdaten", "обучение тест", "学習 テスト", "학습 검증", "data_latih data_uji", "eğitim test"],
)
def test_splits_in_other_languages(tmp_path, names):
    train, test = names.split()
    draw(tmp_path, [f"{train}/happy", f"{train}/sad", f"{test}/sad"])
    assert seen(tmp_path, "split", "label") == {"train happy", "train sad", "test sad"}


@pytest.mark.parametrize(
    "folders",
    ["s1_happy s2_happy s1_sad", "happy happy_aug sad", "al_joy bo_joy cy_joy al_sad bo_sad cy_sad"],
)
def test_pieces_of_a_class_are_classes_only_on_request(tmp_path, folders):
    draw(tmp_path, folders)
    (option,) = offers(tmp_path, "Several folders .* are named happy")
    assert seen(tmp_path, "label", **option) == set(folders.split())


@pytest.mark.parametrize(
    "folders", ["fake_smile real_smile", "happy not_happy sad", "sadly_angry sadly_surprised happily_surprised"]
)
def test_classes_may_share_an_expression(tmp_path, folders):
    draw(tmp_path, folders)
    assert seen(tmp_path, "label") == set(folders.split())


@pytest.mark.parametrize("odd", ["unlabeled", "images", "test"])
def test_a_folder_among_expressions_may_be_no_class(tmp_path, odd):
    draw(tmp_path, f"happy sad {odd}")
    assert seen(tmp_path, "label") == {"happy", "sad"}
    assert "Left out 2 images in a folder that names no class (--levels label makes it one)" in notes(tmp_path)
    assert odd in seen(tmp_path, "label", levels="label")


def test_pictures_beside_the_data_give_no_class_and_cost_no_split(tmp_path):
    draw(tmp_path, "a/data/cat a/data/dog a/docs/plot.png b/train/happy b/train/sad b/test/sad b/samples/plot.png")
    assert seen(tmp_path / "a", "label", **offers(tmp_path / "a", "More than one")[1]) == {"cat", "dog"}
    assert seen(tmp_path / "b", "split", "label") == {"train happy", "train sad", "test sad"}


def table(root, header, *rows):
    files = draw(root, [f"{n}.png" for n in range(len(rows))])
    write(root / "t.csv", f"path,{header}", *(f"{file},{row}" for file, row in zip(files, rows, strict=True)))
    return root


@pytest.mark.parametrize(("name", "one", "other"), [("category", "in", "out"), ("label", "train", "test")])
def test_a_column_of_expressions_rivals_a_doubtful_label(tmp_path, name, one, other):
    table(tmp_path, f"{name},mood", f"{one},happy", f"{one},sad", f"{other},happy", f"{other},sad")
    assert offers(tmp_path, "could each be the label") == [{"columns": f"label={name}"}, {"columns": "label=mood"}]


def test_a_column_for_each_class(tmp_path):
    assert seen(table(tmp_path, "happy,sad,glasses", "1,0,1", "0,1,1"), "label") == {"happy", "sad"}
    offers(table(tmp_path, "happy,sad", "1,1", "0,1"), "no column that is known to be the label")


@pytest.mark.parametrize(
    ("header", "rows", "field", "expected"),
    [
        ("valid", ("1", "1", "0"), "split", {""}),
        ("is_valid", ("0", "0", "1"), "split", {"train", "test"}),
        ("train,test", ("1,0", "0,1"), "split", {"train", "test"}),
        ("x1,y1,x2,y2,x3,y3", ("1,1,5,5,3,3",), "box", {"None"}),
        ("subject", ("7", "7.0", "007"), "subject", {"7", "007"}),
    ],
)
def test_odd_columns(tmp_path, header, rows, field, expected):
    assert seen(table(tmp_path, f"label,{header}", *(f"a,{row}" for row in rows)), field) == expected


def test_a_split_column_with_an_unknown_name_in_it_is_not_ignored(tmp_path):
    offers(table(tmp_path, "label,subset", "a,fit", "a,test"), "--columns split=")


@pytest.mark.parametrize(
    "whole",
    [
        {"version": 1, "data": [{"file": "al/1.png", "label": "x"}, {"file": "bo/1.png", "label": "y"}]},
        {"file": {"0": "al/1.png", "1": "bo/1.png"}, "label": {"0": "x", "1": "y"}},
        {"file": ["al/1.png", "bo/1.png"], "label": ["x", "y"]},
    ],
)
def test_json_in_other_shapes(tmp_path, whole):
    draw(tmp_path, "al/1.png bo/1.png")
    write(tmp_path / "t.json", json.dumps(whole))
    assert seen(tmp_path, "label") == {"x", "y"}


def test_json_gives_a_split_or_is_passed_over(tmp_path):
    files = draw(tmp_path, "happy sad")
    write(tmp_path / "t.json", json.dumps({"train": files[::2], "test": files[1::2]}))
    write(tmp_path / "deep.json", "[" * 100_000)
    assert seen(tmp_path, "split") == {"train", "test"}


@pytest.mark.parametrize(
    "lists",
    [
        {"meta/train.txt": "happy/a sad/c", "meta/test.txt": "happy/b"},
        {"test_list.txt": "happy/b.png"},
        {"test.csv": "path,label happy/b.png,happy"},
        {"train_labels.csv": "path,label happy/a.png,happy sad/c.png,sad", "test.tsv": "path,label happy/b.png,happy"},
    ],
)
def test_lists_give_the_split(tmp_path, lists):
    draw(tmp_path, "happy/a.png happy/b.png sad/c.png")
    for name, lines in lists.items():
        write(tmp_path / name, *lines.split())
    assert seen(tmp_path, "split", "label") == {"train happy", "train sad", "test happy"}


def test_a_list_of_errors_gives_no_split(tmp_path):
    write(tmp_path / "test_errors.txt", draw(tmp_path, "happy sad")[0])
    assert seen(tmp_path, "split") == {""}


def test_a_table_with_a_row_for_each_folder(tmp_path):
    draw(tmp_path, "0 1 2")
    write(tmp_path / "t.csv", "id,label", "0,happy", "1,sad", "2,fear")
    assert seen(tmp_path, "label") == {"0", "1", "2"}
    write(tmp_path / "t.csv", "who,diagnosis", "0,pain", "1,none", "2,pain")
    offers(tmp_path, r"has labels \(none, pain\)")


def test_a_persons_folders_are_one_subject(tmp_path):
    draw(tmp_path, "happy/s1 sad/S01 sad/s01_day2 sad/s10")
    assert seen(tmp_path, "subject") == {"s1", "s10"}
    assert len(seen(tmp_path, "subject", levels="label/subject")) == 4
    assert "is the subject, of which there are 2" in notes(tmp_path)


@pytest.mark.parametrize("names", ["id_1_17 id_1_18 id_2_17", "s1_p01 s1_p02 s2_p03"])
def test_a_site_or_a_session_is_no_person(tmp_path, names):
    draw(tmp_path, [f"{name}/{label}" for name in names.split() for label in ("happy", "sad")])
    assert seen(tmp_path, "subject") == set(names.split())


def test_a_roboflow_export_in_coco_format(tmp_path):
    for split, names in {
        "train": ["a_jpg.rf.0123abcd.png", "a_jpg.rf.4567abcd.png"],
        "valid": ["b_jpg.rf.89abcdef.png"],
    }.items():
        whole = {
            "images": [{"id": n, "file_name": name} for n, name in enumerate(draw(tmp_path / split, names))],
            "categories": [{"id": 0, "name": "faces"}, {"id": 1, "name": "sad"}],
            "annotations": [{"image_id": n, "category_id": 1, "bbox": [1, 1, 4, 5]} for n in range(len(names))],
        }
        write(tmp_path / split / "_annotations.coco.json", json.dumps(whole))
    assert seen(tmp_path, "split", "label", "sequence") == {"train sad a_jpg", "test sad b_jpg"}
    assert seen(tmp_path, "box") == {"(1.0, 1.0, 5.0, 6.0)"}
