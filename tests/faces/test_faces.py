import json

import numpy as np
import pytest
from PIL import Image

from fer_core.data.dataset import Selection, load
from fer_core.faces.crop import CropShapes, Face, Framing, crop_face
from fer_core.faces.detector import Detector
from fer_core.faces.prepare import locate_faces, map_on_cores
from tests.support import fer

detector = Detector()


def crop(image, **framing):
    image = np.asarray(image)
    return crop_face(image, detector.dominant(image), Framing(**framing))


@pytest.fixture(scope="module")
def pair(portrait):
    canvas = Image.new("RGB", (900, 600), "grey")
    canvas.paste(portrait.resize((256, 300)), (0, 100))
    canvas.paste(portrait, (350, 0))
    return np.asarray(canvas)


@pytest.mark.parametrize("degrees", [0, 20, -20])
def test_aligned_eyes_land_level_at_a_standard_place(portrait, degrees):
    left, right = detector.dominant(crop(portrait.rotate(degrees))).landmarks[:2]
    assert [*left, *right] == pytest.approx([88, 102, 168, 102], abs=8)


def test_the_other_inputs(portrait):
    left, right = detector.dominant(crop(portrait.rotate(20), aligned=False)).landmarks[:2]
    assert left[1] - right[1] > 15
    grey = crop(portrait, grey=True)
    assert np.array_equal(grey[..., 0], grey[..., 2])


def test_a_huge_photo_is_cropped_from_the_original(portrait):
    huge = portrait.resize((4096, 4800), Image.BICUBIC)
    assert np.abs(crop(huge).astype(int) - crop(portrait)).mean() < 15


def test_the_dominant_face_or_the_given_one_is_taken(pair):
    assert detector.dominant(pair).box[0] > 350
    given = detector.dominant(pair, box=(80, 150, 180, 270))
    assert (given.found, given.box[2] < 256) == ("detected", True)
    assert detector.dominant(pair, box=(260, 450, 340, 550)) == Face("given", (260, 450, 340, 550))
    assert [face.box[0] > 350 for face in detector.every_face(pair)] == [True, False]


def test_a_tight_crop_is_framed_at_a_detected_faces_scale(portrait):
    left, right = np.array(detector.dominant(np.asarray(portrait)).landmarks[:2])
    side = np.linalg.norm(right - left) / 0.374  # FER2013's eye gap
    x, y = (left + right) / 2 - (0.5 * side, 0.393 * side)
    tight = np.asarray(portrait.crop((x, y, x + side, y + side)).resize((48, 48)))
    framed = crop_face(tight, Face("cropped", (0, 0, 48, 48)), Framing())
    assert detector.dominant(framed).size == pytest.approx(detector.dominant(crop(portrait)).size, rel=0.12)


def test_a_model_takes_as_crops_only_images_shaped_like_its_own():
    tall, large = CropShapes.covering([(90, 128), (100, 130)]), CropShapes.covering([(640, 640), (300, 310)])
    assert (tall.include(90, 128), large.include(500, 500), large.include(640, 480)) == (True, True, False)


def test_awkward_images_are_each_counted_and_keep_their_labels(portrait, pair, tmp_path):
    images = {
        "one": portrait,
        "two": Image.fromarray(pair),
        "blank": Image.new("RGB", (200, 200)),
        "strip": portrait.crop((0, 0, 500, 10)),
        "dot": Image.new("L", (1, 1)),
        "tiny": portrait.resize((48, 48)),
    }
    for label, image in images.items():
        (tmp_path / "set" / label).mkdir(parents=True)
        image.save(tmp_path / "set" / label / "a.png")
    (tmp_path / "set" / "one" / "broken.jpg").write_text("no")
    dataset = load(Selection(tmp_path / "set"))
    found = {
        dataset.records[row].label: face.found for row, face in locate_faces(dataset, range(6), map_on_cores).items()
    }
    assert found == {"one": "detected", "two": "detected", "tiny": "cropped"} | dict.fromkeys(
        ["blank", "strip", "dot"], "none"
    )
    # The tiny portrait is a resized copy, and so is the blank of the dot.
    facts = json.loads(fer("data", tmp_path / "set", "--json", "--sheet", tmp_path / "sheet.jpg").stdout)
    assert (facts["images"], facts["no_face"], facts["unreadable"], facts["duplicates"]) == (6, 3, 1, 2)
    assert Image.open(tmp_path / "sheet.jpg").height > 7 * 96
    assert "broken.jpg: not an image" in fer("data", tmp_path / "set").stdout
