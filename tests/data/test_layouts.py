"""Each layout on a generated tree with the real names, inside an extra parent folder, among an archive's litter."""

import bz2
import gzip
import itertools
import zipfile

import numpy as np
import pytest

from fer_core.data.dataset import Selection, load
from fer_core.errors import UserError
from tests.support import picture

seeds = itertools.count()


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "download" / "unzipped"
    for name in (".DS_Store", "Thumbs.db", "README", "readme.txt", "../__MACOSX/unzipped/._x.jpg"):
        write(folder / name, "litter")
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def pictures(root, *names):
    for name in names:
        write(picture(root / name, next(seeds)).with_name(f"._{name.rpartition('/')[2]}"), "litter")


def read(path, *fields):
    dataset = load(Selection(path))
    assert not dataset.unreadable
    rows = {
        r.path.rpartition("/")[2]: tuple(r.columns.get(f) or getattr(r, f) for f in fields) for r in dataset.records
    }
    return dataset.layout, rows


def test_genki(root):
    pictures(root, "files/file0001.jpg", "files/file0002.jpg")
    write(root / "labels.txt", "1 0.1 0 0\r\n0 -0.5 0 0\r\n\r\n")
    expected = {"file0001.jpg": ("smile", "frontal"), "file0002.jpg": ("non-smile", "non-frontal")}
    assert read(root.parent, "label", "pose") == ("GENKI-4K", expected)


def test_a_missing_genki_file_shifts_no_label(root):
    pictures(root, "files/file0001.jpg", "files/file0003.jpg")
    write(root / "labels.txt", "1 0 0 0\n1 0 0 0\n0 0 0 0\n")
    dataset = load(Selection(root))
    assert {r.path[-8:]: r.label for r in dataset.records} == {"0001.jpg": "smile", "0003.jpg": "non-smile"}
    assert [path[-8:] for path in dataset.unreadable] == ["0002.jpg"]


def test_the_larger_genki_release(root):
    pictures(root, *(f"files/file00000000000000{n}.jpg" for n in (11, 22, 33)))
    write(root / "Subsets/GENKI-4K/GENKI-4K_Images.txt", "file0000000000000033.jpg\nfile0000000000000011.jpg\n")
    write(root / "Subsets/GENKI-4K/GENKI-4K_Labels.txt", "1 0 0 0\n0 0 0 0\n")
    assert read(root, "label")[1] == {
        "file0000000000000033.jpg": ("smile",),
        "file0000000000000011.jpg": ("non-smile",),
    }


def test_jaffe(root):
    pictures(root, "KA.AN1.39.tiff", "NA.HA2.203.tiff", "YM.NE3.51.jpg")
    expected = {
        "KA.AN1.39.tiff": ("angry", "KA"),
        "NA.HA2.203.tiff": ("happy", "NA"),
        "YM.NE3.51.jpg": ("neutral", "YM"),
    }
    assert read(root.parent, "label", "subject") == ("JAFFE", expected)


def test_the_users_own_folders_come_before_jaffes_names(root):
    pictures(root / "a", "train/good/KA.HA1.1.png", "train/bad/KA.SA1.3.png", "test/bad/YM.SA1.2.png")
    pictures(root / "b", "train/KA.HA1.1.png", "test/YM.HA1.2.png")
    found = [sorted(read(root / name, "label", "subject", "split")[1].values()) for name in "ab"]
    assert found == [
        [("bad", "KA", "train"), ("bad", "YM", "test"), ("good", "KA", "train")],
        [("happy", "KA", "train"), ("happy", "YM", "test")],
    ]


def test_ckplus_takes_the_last_three_frames_of_labelled_sequences(root):
    frames = "extended-cohn-kanade-images/cohn-kanade-images"
    pictures(root, *(f"{frames}/S005/00{s}/S005_00{s}_{n:08}.png" for s in (1, 2) for n in range(8, 12)))
    with pytest.raises(UserError, match="no labels"):
        load(Selection(root))
    write(root / "Emotion_labels/Emotion/S005/001/S005_001_00000011_emotion.txt", "   3.0000000e+00\n")
    (root / "Emotion_labels/Emotion/S005/002").mkdir()
    expected = {f"S005_001_{n:08}.png": ("disgust", "S005", "001") for n in (9, 10, 11)}
    assert read(root.parent, "label", "subject", "sequence") == ("CK+", expected)


def test_the_ck48_repack_keeps_its_subjects(root):
    pictures(root, "anger/S010_004_00000017.png", "sadness/S011_002_00000020.png")
    expected = {"S010_004_00000017.png": ("angry", "S010"), "S011_002_00000020.png": ("sad", "S011")}
    assert read(root.parent, "label", "subject")[1] == expected


def test_300w_needs_a_manifest_and_its_points_choose_the_face(root):
    pictures(root, "01_Indoor/indoor_001.png", "02_Outdoor/outdoor_001.png")
    points = "".join(f"{10 + n % 21}.0 {16 + n % 17}.0\n" for n in range(68))
    write(root / "01_Indoor/indoor_001.pts", f"version: 1\nn_points: 68\n{{\n{points}}}\n")
    with pytest.raises(UserError, match=r"300W.*manifest"):
        load(Selection(root))
    write(root / "labels.csv", "path,label\n01_Indoor/indoor_001.png,fear\n02_Outdoor/outdoor_001.png,sad\n")
    assert read(root.parent, "box")[1] == {"indoor_001.png": ((10, 12, 30, 32),), "outdoor_001.png": (None,)}


FER_ROWS = [(0, "Training"), (3, "Training"), (3, "PublicTest"), (0, "PrivateTest")]


def fer_table(header="emotion,pixels,Usage", row="{0},{1},{2}", rows=FER_ROWS):
    pixels = np.random.default_rng(0).integers(0, 256, (len(rows), 2304))
    lines = [row.format(code, " ".join(map(str, pixels[n])), usage) for n, (code, usage) in enumerate(rows)]
    return "\n".join([header, *lines]).encode(), pixels


@pytest.mark.parametrize(
    "name", ["fer2013.csv", "fer2013.csv.bz2", "fer2013.csv.gz", "fer2013.csv.zip", "icml_face_data.csv"]
)
def test_fer2013(root, name):
    table, pixels = fer_table("emotion, Usage, pixels", "{0}, {2}, {1}") if "icml" in name else fer_table()
    (root / name).write_bytes({"bz2": bz2.compress, ".gz": gzip.compress}.get(name[-3:], bytes)(table))
    if name.endswith("zip"):
        with zipfile.ZipFile(root / name, "w") as archive:
            archive.writestr("fer2013.csv", table)
    rows = [("angry", "train"), ("happy", "train"), ("happy", "validation"), ("angry", "test")]
    expected = {f"{name}#{number}": row for number, row in enumerate(rows)}
    assert read(root.parent, "label", "split") == read(root / name, "label", "split") == ("FER2013", expected)
    record = next(record for record in load(Selection(root)).records if record.path.endswith("#1"))
    assert record.cropped
    assert record.pixels.ravel().tolist() == pixels[1].tolist()


def test_a_short_fer2013_row_is_named(root):
    (root / "fer2013.csv").write_bytes(fer_table()[0] + b"\n2,1 2 3,Training")
    with pytest.raises(UserError, match="row 6: pixels must be 2304"):
        load(Selection(root))


def test_ferplus_joins_by_position_and_needs_a_majority_of_the_votes_that_are_not_lone(root):
    votes = [
        "1,0,0,0,0,0,0,9,0,0",
        "0,0,0,0,0,0,0,0,0,10",  # not a face
        "5,5,0,0,0,0,0,0,0,0",  # a tie
        "4,3,3,0,0,0,0,0,0,0",  # the most votes, but no majority
        "1,4,1,2,1,1,0,0,0,0",  # 4 of 10, but 4 of the 6 that count
        "0,6,2,0,0,0,0,0,2,0",
    ]
    (root / "fer2013.csv").write_bytes(fer_table(rows=[(0, "Training")] * len(votes))[0])
    header = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF\n"
    write(root / "fer2013new.csv", header + "".join(f"Training,fer0000002.png,{row}\n" for row in votes))
    dataset = load(Selection(root / "fer2013new.csv"))
    assert {r.path[-2:]: (r.label, {name: s for name, s in r.votes.items() if s}) for r in dataset.records} == {
        "#0": ("contempt", {"contempt": 1}),
        "#4": ("happy", {"happy": 4 / 6, "sad": 2 / 6}),
        "#5": ("happy", {"happy": 0.75, "surprise": 0.25}),
    }
    assert "Left out 3 rows: 2 without a majority, and 1 voted unknown or not a face." in dataset.notes
    kept = load(Selection(root / "fer2013new.csv", classes=("happy",)))
    assert [record.votes for record in kept.records] == [{"happy": 1}] * 2
    plain = load(Selection(root))
    assert (plain.layout, plain.records[0].votes) == ("FER2013", None)
    assert "Passed over fer2013new.csv: give its own path for the FER+ labels." in plain.notes


def test_the_fer2013_folder_repack(root):
    pictures(root, "train/disgusted/Training_1.jpg", "test/disgust/PublicTest_2.jpg", "test/disgust/PrivateTest_3.jpg")
    assert sorted(read(root.parent, "label", "split")[1].values()) == [
        ("disgust", "test"),
        ("disgust", "train"),
        ("disgust", "validation"),
    ]


def test_kdef_knows_one_person_across_sessions(root):
    pictures(root, "AF01/AF01AFFL.JPG", "BF01/BF01HAS.JPG", "AM01/AM01SUHR.JPG", "AF31/AF31V.JPG")
    assert read(root.parent, "label", "subject", "pose")[1] == {
        "AF01AFFL.JPG": ("fear", "F01", "non-frontal"),
        "BF01HAS.JPG": ("happy", "F01", "frontal"),
        "AM01SUHR.JPG": ("surprise", "M01", "non-frontal"),
    }
    assert "AF31V.JPG" in " ".join(load(Selection(root)).notes)


def test_rafdb(root):
    pictures(
        root, "Image/original/train_00001.jpg", "Image/original/test_0001.jpg", "Image/aligned/test_0001_aligned.jpg"
    )
    write(root / "EmoLabel/list_patition_label.txt", "train_00001.jpg 6\ntest_0001.jpg 6\n")
    expected = {"train_00001.jpg": ("angry", "train", False), "test_0001_aligned.jpg": ("angry", "test", True)}
    assert read(root.parent, "label", "split", "cropped") == ("RAF-DB", expected)


def test_the_rafdb_repack_keeps_a_validation_folder_carved_from_training(root):
    names = ["train/4/train_00001", "train/7/train_00002", "val/4/train_00003", "test/7/test_0001"]
    pictures(root, *(f"{name}_aligned.jpg" for name in names))
    expected = [("happy", "train"), ("happy", "validation"), ("neutral", "test"), ("neutral", "train")]
    assert sorted(read(root, "label", "split")[1].values()) == expected
    write(root / "train_labels.csv", "image,label\n" + "".join(f"{n[-11:]}_aligned.jpg,{n[-13]}\n" for n in names[:3]))
    write(root / "test_labels.csv", "image,label\ntest_0001_aligned.jpg,7\n")
    assert sorted(read(root, "label", "split")[1].values()) == expected


def test_class_folders_take_any_labels_and_any_file_names(root):
    pictures(root, "Wink /zoë 日本.png", "wink/no-extension", "NE/deeper/a.JPG")
    (root / "NE/deeper/loop").symlink_to(root)
    assert read(root.parent, "label")[1] == {"zoë 日本.png": ("wink",), "no-extension": ("wink",), "a.JPG": ("ne",)}


def test_a_lone_validation_folder_is_the_test_set(root):
    pictures(root, "Train/happy/a.png", "val/happy/b.png")
    assert read(root, "split")[1] == {"a.png": ("train",), "b.png": ("test",)}


def test_an_unknown_layout_names_the_known_ones(root):
    pictures(root, "a.png", "b.png")
    with pytest.raises(UserError, match=r"one subfolder per class.*JAFFE"):
        load(Selection(root))


def test_kdef_as_downloaded_with_its_averages_and_maps(root):
    pictures(root, "KDEF/AF01/AF01ANS.JPG", "KDEF/BM02/BM02HAS.JPG", "AKDEF/FANS.JPG", "KDEFmap/AF01.JPG")
    assert read(root, "label", "subject") == (
        "KDEF",
        {"AF01ANS.JPG": ("angry", "F01"), "BM02HAS.JPG": ("happy", "M02")},
    )


def test_affectnet(root):
    for name, code in {"train_set/0": "1", "train_set/1": "6", "train_set/2": "9", "val_set/3": "6"}.items():
        split, number = name.split("/")
        pictures(root, f"{split}/images/{number}.jpg")
        (root / split / "annotations").mkdir(exist_ok=True)
        np.save(root / split / "annotations" / f"{number}_exp.npy", np.array(code))
        np.save(root / split / "annotations" / f"{number}_val.npy", np.array("0.5"))
    expected = {"0.jpg": ("happy", "train"), "1.jpg": ("angry", "train"), "3.jpg": ("angry", "test")}
    assert read(root.parent, "label", "split") == ("AffectNet", expected)


def test_the_older_affectnet(root):
    pictures(root / "Manually_Annotated/Manually_Annotated_Images", "1/a.jpg", "2/b.jpg", "2/c.jpg", "1/d.jpg")
    header = "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,expression,valence\n"
    lists = root / "Manually_Annotated_file_lists"
    rows = "1/a.jpg,2,4,20,30,1;2,1,0.5\n2/b.jpg,NULL,NULL,NULL,NULL,NULL,2,0\n2/c.jpg,1,1,9,9,1;2,10,-2\n"
    write(lists / "training.csv", header + rows)
    write(lists / "validation.csv", header + "1/d.jpg,0,0,9,9,1;2,2,0\n")
    expected = {
        "a.jpg": ("happy", "train", (2, 4, 22, 34)),
        "b.jpg": ("sad", "train", None),
        "d.jpg": ("sad", "test", (0, 0, 9, 9)),
    }
    assert read(root, "label", "split", "box") == ("AffectNet", expected)
    assert read(lists / "training.csv", "label")[1] == {"a.jpg": ("happy",), "b.jpg": ("sad",)}


def test_the_affectnet_repack_asks_which_labels_are_meant(root):
    pictures(root, "anger/a.jpg", "anger/b.jpg", "happy/c.jpg")
    write(root / "labels.csv", ",pth,label,relFCs\n0,anger/a.jpg,surprise,0.8\n1,anger/b.jpg,anger,0.7\n")
    with pytest.raises(UserError, match=r"(?s)anger/a.jpg is .*--columns table=labels.csv.*--levels label"):
        load(Selection(root))
    assert load(Selection(root, columns="table=labels.csv")).class_counts() == {"angry": 1, "surprise": 1}
    assert load(Selection(root, levels="label")).class_counts() == {"angry": 2, "happy": 1}


@pytest.mark.parametrize("is_repack", [False, True])
def test_celeba(root, is_repack):
    pictures(root, *(f"Img/{folder}/00000{n}.jpg" for n in (1, 2, 3) for folder in ("img_align_celeba", "img_celeba")))
    tables = {
        "Anno/list_attr_celeba": ("3\nEyeglasses Smiling \n", "image_id,Eyeglasses,Smiling\n", ["-1 1", "1 -1", "1 1"]),
        "Anno/identity_CelebA": ("", "image_id,identity\n", ["28", "28", "9"]),
        "Eval/list_eval_partition": ("", "image_id,partition\n", ["0", "0", "2"]),
    }
    for name, (text_header, csv_header, rows) in tables.items():
        body = "".join(f"00000{n}.jpg {row}\n" for n, row in enumerate(rows, 1))
        if is_repack:
            write(root / f"{name}.csv", csv_header + body.replace(" ", ","))
        else:
            write(root / f"{name}.txt", text_header + body.replace(" 1", "  1"))
    expected = {
        "000001.jpg": ("smile", "28", "train", "-1"),
        "000002.jpg": ("non-smile", "28", "train", "1"),
        "000003.jpg": ("smile", "9", "test", "1"),
    }
    assert read(root, "label", "subject", "split", "eyeglasses") == ("CelebA", expected)
    assert "Smiling as the label" in load(Selection(root)).notes[0]
    dataset = load(Selection(root, columns="label=Eyeglasses"))
    assert dataset.class_counts() == {"eyeglasses": 2, "not eyeglasses": 1}
    assert all("img_align_celeba" in record.path for record in dataset.records)
