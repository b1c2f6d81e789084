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
