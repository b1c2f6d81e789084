"""Every folder level is used for what it is, or named in a refusal whose option settles it."""

import shutil

import pytest

from fer_core.data.dataset import Selection, load
from fer_core.data.labels import canonical
from fer_core.errors import UserError
from tests.data.trees import draw, notes, offers, seen, write
from tests.support import fer


@pytest.mark.parametrize(
    "names",
    [
        *("0 1 2 3 4 5 6", "-1 1", "20 30 40", "cat dog", "smile !smile", "c c++", "copying license readme"),
        *("class_01 class_02", "type1 type2", "0_angry 1_happy", "calm test_anxiety", "joy_ann bob"),
    ],
)
def test_plain_class_folders_need_no_option(tmp_path, names):
    draw(tmp_path / "unzipped", names)
    assert seen(tmp_path, "label") == set(names.split())


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_set", "val_set"),
        ("Training Data", "Testing Data"),
        ("trainset", "testset"),
        ("fer-train-2", "fer-holdout"),
        ("TrainImages", "EvalImages"),
        ("1_train", "2_test"),
        ("tr", "te"),
        ("entraînement", "test"),
    ],
)
@pytest.mark.parametrize("form", ["{split}/{label}", "{label}/{split}", "{split}/images/{label}"])
def test_split_folders_in_any_spelling_and_place(tmp_path, train, test, form):
    draw(tmp_path, [form.format(split=s, label=c) for s, c in [(train, "cat"), (train, "dog"), (test, "cat")]])
    assert seen(tmp_path, "split", "label") == {"train cat", "train dog", "test cat"}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("s01/Happiness s01/Anger s02/Anger", {"happy s01", "angry s01", "angry s02"}),
        ("cat/Actor_1 dog/Actor_1 dog/Actor_2", {"cat actor_1", "dog actor_1", "dog actor_2"}),
        ("a/clip01 a/clip02 b/clip03", {"a  clip01", "a  clip02", "b  clip03"}),
        ("anna/happy anna/sad bob/sad", {"happy   anna", "sad   anna", "sad   bob"}),
        ("000/cat 000/dog 001/cat", {"cat   000", "dog   000", "cat   001"}),
        ("Dark/P001/Fear Weak/P001/Fear Weak/P002/Anger", {"fear p001  dark", "fear p001  weak", "angry p002  weak"}),
        ("happy/happy sad/sad", {"happy", "sad"}),
        ("train/train/happy train/train/sad test/sad", {"happy", "sad"}),
    ],
)
def test_other_levels_are_people_clips_or_columns(tmp_path, folders, expected):
    draw(tmp_path, folders)
    assert seen(tmp_path, "label", "subject", "sequence", "folder1") == expected


@pytest.mark.parametrize(
    "folders",
    [
        "s01 s02",
        "00000 01000",
        "shard_0 shard_1",
        "vp01 vp02",
        "F01 M01",
        "subject_ann subject_bo",
        "part-a part-b",
        "raw aligned",
    ],
)
def test_people_and_shards_become_classes_only_on_request(tmp_path, folders):
    draw(tmp_path, folders)
    (option,) = offers(tmp_path, "No labels were found")
    assert seen(tmp_path, "label", **option) == set(folders.lower().split())


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train/images test/images", "No labels were found"),
        ("train test", "No labels were found"),
        ("1/Anger.png 1/Happy.png 2/Anger.png 2/Happy.png", r"file names .* hold expressions \(anger, happy\)"),
        ("old/happy old/sad extra/old/happy extra/old/sad", "nest unevenly.*extra/old/happy"),
        ("train/happy train/sad extra/sad", "extra lies beside the split folders"),
        ("train/happy train/surprise test/suprise", r"test split .* 'suprise' \(is it 'surprise'\?\)"),
        ("train/cat train/dog val/bird test/cat", "validation split .* 'bird'"),
    ],
)
def test_a_tree_that_would_give_wrong_labels_is_refused(tmp_path, folders, message):
    draw(tmp_path, folders)
    offers(tmp_path, message)


def test_a_class_that_training_lacks_can_be_filtered_out(tmp_path):
    draw(tmp_path, "train/happy train/sad test/sad test/fear")
    assert seen(tmp_path, "label", classes=("happy", "sad")) == {"happy", "sad"}
    assert "Left out 2 images of classes that weren't asked for (fear)." in notes(tmp_path, classes=("happy", "sad"))


def test_two_levels_that_could_be_the_classes_are_both_offered(tmp_path):
    draw(tmp_path, "anna/cat anna/dog bob/cat bob/dog")
    options = offers(tmp_path, "More than one folder level")
    assert [seen(tmp_path, "label", **option) for option in options] == [{"anna", "bob"}, {"cat", "dog"}]


def test_levels_can_be_named(tmp_path):
    draw(tmp_path, "all/dark/anna/cat/x all/dark/bob/dog/y all/lit/bob/cat/x")
    for levels in ("light/subject/label/ignore", "ignore/light/subject/label/ignore"):
        assert seen(tmp_path, "light", "subject", "label", levels=levels, where=("light=dark",)) == {
            "dark anna cat",
            "dark bob dog",
        }
    for levels, message in {
        "label/label": "twice",
        "split/label": "isn't named train",
        "subject": "name a level",
    }.items():
        with pytest.raises(UserError, match=message):
            load(Selection(tmp_path, levels=levels))


@pytest.mark.parametrize("copy", ["extra/set", "set/set"])
def test_a_nested_copy_is_left_out_and_named(tmp_path, copy):
    draw(tmp_path / "set", "train/happy train/sad test/sad")
    shutil.copytree(shutil.copytree(tmp_path / "set", tmp_path / ".copy"), tmp_path / copy)
    assert len(load(Selection(tmp_path))) == 6
    assert f"Left out 6 images in a second, nested copy of the same folders: {copy}/" in notes(tmp_path)


def test_side_files_are_skipped_and_a_damaged_image_is_unreadable(tmp_path):
    for name in draw(tmp_path, "happy sad"):
        write(tmp_path / f"{name}:Zone.Identifier", "[ZoneTransfer]")
        write((tmp_path / name).with_suffix(".tem"), "1", "0 0")
    write(tmp_path / "sad" / "cut.jpg", "<html>")
    dataset = load(Selection(tmp_path))
    assert len(dataset) == 4
    assert dataset.notes[1:] == (
        "Skipped 8 files other than images (.identifier 4, .tem 4).",
        "Left out 1 image as unreadable (not an image in a known format): sad/cut.jpg.",
    )


def test_a_sweeps_folder_is_no_data(tmp_path):
    files = draw(tmp_path, "happy sad out/figures")
    write(tmp_path / "out" / "predictions.csv", "path,label", f"{tmp_path / files[0]},sad")
    for name in ("sweep.json", "ledger.jsonl"):
        write(tmp_path / "out" / name, "{}")
    offers(tmp_path / "out", "a sweep's folder")
    assert seen(tmp_path, "label") == {"happy", "sad"}
    assert "Passed over out: a sweep's results." in notes(tmp_path)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_to_be_unpacked(tmp_path, kind):
    write(tmp_path / "set" / "labels.csv", "path,label", *(f"{name},sad" for name in draw(tmp_path / "set", "a")))
    (tmp_path / "downloads").mkdir()
    archive = tmp_path / shutil.make_archive(str(tmp_path / "downloads" / "set"), kind, tmp_path / "set")
    offers(archive, "archive. Unpack it")
    offers(archive.parent, "archive.*Unpack it")


def test_only_harmless_differences_between_labels_merge():
    classes = [["0", "0.0"], ["1", "01", "+1", "1.00"], ["-1", "\N{MINUS SIGN}1"], ["10"], ["c", " C"], ["c++"], ["c#"]]
    classes += [["smile", "Smiling"], ["!smile"], ["-smile"], ["smile?"], ["non-smile", "not_smiling", "No Smile"]]
    classes += [["half open", "half_open"], ["1-2"], ["1 2"], ["happy", "happy\u200b"], ["happy+"]]
    assert canonical(label for own in classes for label in own) == {label: own[0] for own in classes for label in own}


def test_predict_skips_files_that_are_not_images(tmp_path, finished):
    draw(tmp_path, "a.png")
    write(tmp_path / "a.png:Zone.Identifier", "[ZoneTransfer]")
    result = fer("predict", finished.folder, tmp_path)
    assert "Skipped 1 file other than images" in result.stderr
    assert [line.partition(",")[0] for line in result.stdout.splitlines()] == ["path", str(tmp_path / "a.png")]


@pytest.mark.parametrize("file", ["{}/{}.txt", "{}/{}.png.txt", "labels/{}/{}.txt"])
@pytest.mark.parametrize(
    "texts", [("happy", "sad"), ("0", "1"), ("0 0.5 0.5 0.2 0.2", "1 0.5 0.5 0.2 0.2"), ("label: up", "label: down")]
)
def test_people_are_no_classes_where_each_image_has_a_label_file(tmp_path, file, texts):
    for person in ("anna", "bob"):
        for number in range(4):
            draw(tmp_path, [f"{person}/{number}.png"])
            write(tmp_path / file.format(person, number), texts[number % 2])
    (option,) = offers(tmp_path, "have label files such as")
    assert seen(tmp_path, "label", **option) == {"anna", "bob"}


@pytest.mark.parametrize("text", ["{folder}", "{code} 0.5 0.5 0.2 0.2", "a photo of a happy {folder}", "{n} 4 30 30"])
def test_side_files_without_other_labels_leave_the_classes(tmp_path, text):
    for code, folder in enumerate(["cat", "dog"]):
        for number in range(4):
            draw(tmp_path, [f"{folder}/{number}.png"])
            write(tmp_path / folder / f"{number}.txt", text.format(folder=folder, code=code, n=number))
    assert seen(tmp_path, "label") == {"cat", "dog"}


@pytest.mark.parametrize("names", ["HA1 SA1 HA2", "x_an_1 x_ne_2", "1_HAP_XX 1_ANG_XX 1_SAD_XX"])
def test_people_are_no_classes_where_the_names_hold_expression_codes(tmp_path, names):
    draw(tmp_path, [f"{person}/{name}.png" for person in ("anna", "bob") for name in names.split()])
    (option,) = offers(tmp_path, "codes for expressions")
    assert seen(tmp_path, "label", **option) == {"anna", "bob"}


def test_folders_may_gather_expression_codes(tmp_path):
    draw(tmp_path, "good/HA1.png good/SU1.png bad/SA1.png bad/AN1.png")
    assert seen(tmp_path, "label") == {"good", "bad"}
