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
