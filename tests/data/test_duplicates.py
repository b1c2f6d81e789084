import numpy as np
import pytest
from PIL import Image

from fer_core.data import demo
from fer_core.data.dataset import Selection, load
from fer_core.data.duplicates import copy_groups


def groups(folder):
    dataset = load(Selection(folder))
    return {
        record.path.rpartition("/")[2]: group
        for record, group in zip(dataset.records, copy_groups(dataset.scans), strict=True)
    }


@pytest.mark.parametrize("side", [48, 256, 512])
def test_copies_are_found_however_they_were_saved(portrait, tmp_path, side):
    for label in "ab":
        (tmp_path / label).mkdir()
    face = portrait.crop((130, 60, 400, 330)).resize((side, side))
    face.save(tmp_path / "a" / "original.png")
    face.save(tmp_path / "b" / "same.bmp")
    face.save(tmp_path / "b" / "again.jpg", quality=70)
    face.resize((side * 3 // 2, side * 3 // 2)).save(tmp_path / "b" / "larger.jpg", quality=90)
    portrait.resize((side, side)).save(tmp_path / "a" / "other.png")
    found = groups(tmp_path)
    assert found.pop("other.png") not in found.values()
    assert len(set(found.values())) == 1


def test_one_person_in_one_place_with_another_expression_is_another_photo(tmp_path):
    """Harder than JAFFE: the head, light and background are the same to the pixel."""
    for name, action in demo.EXPRESSIONS.items():
        (tmp_path / name).mkdir()
        drawn = demo._draw(1, 0.7 * np.array(action), 0, np.random.default_rng(0))
        Image.fromarray(drawn).convert("L").resize((256, 256)).save(tmp_path / name / f"{name}.tiff")
    assert len(set(groups(tmp_path).values())) == len(demo.EXPRESSIONS)
