"""The saved model gives predictions.csv's answers through every interface."""

import base64
import csv
import io
import json
import urllib.request
from pathlib import Path

import pytest
from PIL import Image

from fer_core import load_model
from fer_core.errors import UserError
from fer_core.files import read_csv
from tests.support import fer, free_port, serving


@pytest.fixture
def expected(finished):
    return {
        row["path"]: (row["prediction"], float(row["probability"]))
        for row in read_csv(finished.folder / "predictions.csv")
    }


def test_the_python_api_by_folder_and_by_registry(finished, expected):
    for model in (load_model(finished.folder), load_model("models:/msptl-target/1")):
        assert {
            path: (face.label, round(face.probability, 6)) for path in expected for face in model.predict(path)
        } == expected


def test_the_command_labels_every_face_and_keeps_a_row_for_none(finished, expected, portrait, tmp_path):
    two = Image.new("RGB", (900, 600))
    two.paste(portrait.resize((256, 300)), (0, 100))
    two.paste(portrait, (350, 0))
    two.save(tmp_path / "two.jpg")
    Image.new("RGB", (300, 300)).save(tmp_path / "=blank().png")
    (tmp_path / "broken.jpg").write_text("no")
    done = fer("predict", finished.folder, ".", *expected, "--annotate", tmp_path / "copies", cwd=tmp_path, fails=True)
    header, blank, broken, first, second, *rows = csv.reader(io.StringIO(done.stdout))
    assert header == ["path", "face", "prediction", "probability"]
    assert (blank, broken) == (["'=blank().png", "", "", ""], ["broken.jpg", "", "", ""])
    assert (first[:2], second[:2]) == (["two.jpg", "0"], ["two.jpg", "1"])
    assert {path: (label, float(probability)) for path, _, label, probability in rows} == expected
    assert "Can't read broken.jpg" in done.stderr
    assert len(list((tmp_path / "copies").rglob("*.annotated.jpg"))) == len(expected) + 2


def test_mlflow_serves_the_registered_model(finished, expected, fer_home, tmp_path):
    from mlflow import MlflowClient

    url, uri = f"http://127.0.0.1:{free_port()}", f"sqlite:///{fer_home}/mlflow.db"
    assert "doesn't reveal what a person feels" in MlflowClient(uri).get_model_version("msptl-target", "1").description
    command = [
        "models",
        "serve",
        "-m",
        "models:/msptl-target/1",
        "--env-manager",
        "local",
        "--port",
        url.rpartition(":")[2],
    ]
    photos = [*(Path(path).read_bytes() for path in expected), b"no photo"]
    body = json.dumps({"dataframe_records": [{"image": base64.b64encode(photo).decode()} for photo in photos]})
    with serving(f"{url}/ping", *command, program="mlflow", env={"MLFLOW_TRACKING_URI": uri}, cwd=tmp_path):
        request = urllib.request.Request(f"{url}/invocations", body.encode(), {"Content-Type": "application/json"})
        *rows, last = json.load(urllib.request.urlopen(request))["predictions"]
    assert [(row["prediction"], round(row["probability"], 6)) for row in rows] == list(expected.values())
    assert (last["prediction"], last["error"]) == ("", "not an image in a known format")


def test_explain_draws_a_figure(finished, expected, tmp_path):
    fer("explain", finished.folder, next(iter(expected)), "--out", tmp_path / "figure.svg")
    assert all(
        text in (tmp_path / "figure.svg").read_text() for text in ("conv1", "dense5", "blur 10", "mouth hidden 64")
    )


def test_a_folder_without_a_model_is_a_clear_error(faces, tmp_path):
    assert "no model in" in fer("predict", tmp_path, faces / "first", fails=True).stderr
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(UserError, match="wasn't saved by a sweep"):
        load_model(tmp_path)
