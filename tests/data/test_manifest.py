import pytest

from fer_core.data.dataset import Selection, load
from fer_core.errors import UserError
from tests.support import picture

CLEAN = "path,label,subject,yaw\nimages/a.png,happy,NA,2.5\nimages/b.png,sad,007,40\nimages/é.png,happy,7,-20\n"
EXPECTED = [
    ("a.png", "happy", "na", "frontal"),
    ("b.png", "sad", "007", "non-frontal"),
    ("é.png", "happy", "7", "non-frontal"),
]
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("2.5", "2,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("path,label,subject", " Path,LABEL ,Subject"),
    "other column names": CLEAN.replace("path,label,subject", "filename,emotion,person"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "backslashes": CLEAN.replace("/", "\\"),
    "spaces": CLEAN.replace(",", ", "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "title": "My faces\nsep=,\n" + CLEAN,
    "repeated header": CLEAN.replace("images/b", "path,label,subject,yaw\nimages/b"),
    "synonyms": CLEAN.replace("happy,NA", "Happiness ,NA").replace("happy", "HA").replace("sad", "SADNESS"),
    "punctuation and full-width letters": CLEAN.replace("sad", "\uff53ad").replace("happy,7", "happy.,7"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


@pytest.fixture
def read(tmp_path):
    for seed, name in enumerate(["a", "b", "é"]):
        picture(tmp_path / "images" / f"{name}.png", seed)

    def read(text, **selection):
        (tmp_path / "manifest.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(Selection(tmp_path, **selection))

    return read


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_manifest_as_people_save_it_reads_as_the_clean_one(read, text):
    rows = [(r.path.rpartition("/")[2], r.label, r.subject, r.columns["pose"]) for r in read(text).records]
    assert sorted(rows) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("sad", ""), "manifest.csv, row 3: the label is empty"),
        (CLEAN.replace("007", ""), "row 3: the subject is empty, though other rows have one"),
        (CLEAN.replace("40", "left"), "row 3: yaw must be a number, not 'left'"),
        (CLEAN.replace("2.5", "2,5"), "row 2: more cells than columns"),
        (CLEAN.replace("label", "mood"), "--columns label=mood$"),
        ("a,b\n1,2\n", "needs a header with the columns path and label"),
        (CLEAN.replace("yaw", "label"), "two columns stand for 'label'"),
        (CLEAN.replace("yaw", "split"), "row 2: split can't be '2.5'"),
        (CLEAN.replace("yaw", "box"), "a face box needs four columns"),
        (CLEAN.replace("007", '"007'), "row 3.*quote"),
        (CLEAN.encode("utf-16"), "isn't UTF-8"),
        (CLEAN.encode("cp1252"), "isn't UTF-8"),
        ("path,label\n", "no rows"),
        ("path,label,x,y,width,height\nimages/a.png,sad,0.1,0.1,0.5,0.5\n", "in pixels"),
    ],
)
def test_a_faulty_manifest_gets_a_message_with_the_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_both_forms_of_a_box_agree(read):
    corners = read("path,label,left,top,right,bottom\nimages/a.png,sad,2,4,22,34\n")
    extent = read("path,label,x,y,w,h\nimages/a.png,sad,2,4,20,30\n")
    assert corners.records[0].box == extent.records[0].box == (2, 4, 22, 34)


def test_rows_can_be_kept_by_class_and_by_column(read):
    assert read(CLEAN, classes=("Happiness",)).class_counts() == {"happy": 2}
    assert read(CLEAN.replace("sad", "neutral"), classes=("basic",)).class_counts() == {"happy": 2}
    assert read(CLEAN, where=("Pose=Non-frontal",)).subjects() == {"007", "7"}
    with pytest.raises(UserError, match="Did you mean frontal"):
        read(CLEAN, where=("pose=frontl",))


def test_unreadable_files_are_named_and_too_many_stop_a_sweep(read, tmp_path):
    (tmp_path / "images" / "b.png").write_bytes(b"<html>")
    dataset = read(CLEAN + "images/gone.png,sad,1,0\n")
    assert len(dataset) == 2
    with pytest.raises(UserError, match=r"(?s)2 of 4 files.*b.png: not an image.*gone.png: no such file"):
        dataset.require_readable()
