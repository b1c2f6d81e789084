"""What the first sentences say beside the score."""

import numpy as np
import pytest

from fer_core.evaluation.statistics import accuracy_interval, class_scores
from fer_core.records.ledger import Ledger
from fer_core.report.wording import answer


@pytest.mark.parametrize(
    ("labels", "predictions", "near", "expected"),
    [
        (
            "a" * 98 + "bb",
            "a" * 100,
            None,
            ["It answers a for every image, so it is no better than always answering a"],
        ),
        ("a" * 98 + "bb", "a" * 96 + "bbba", None, ["97.0%, is no better than always answering a, the majority class"]),
        ("a" * 98 + "bb", "a" * 99 + "b", None, ["99.0%, is within noise of always answering a"]),
        ("a" * 50 + "c" * 50, "a" * 50 + "c" * 50, None, ["There was no test image of b"]),
        ("a" * 50 + "b" * 50, "a" * 50 + "b" * 50, 0.4, ["40% of the test images have a near neighbour"]),
        ("a" * 50 + "b" * 50, "a" * 50 + "b" * 50, None, []),
    ],
)
def test_a_score_that_could_mislead_comes_with_the_reason(finished, labels, predictions, near, expected):
    labels, predictions, ledger = np.array([*labels]), np.array([*predictions]), Ledger(finished.folder)
    correct, data = labels == predictions, ledger.header.data.model_copy(update={"classes": {"a": 9, "b": 9}})
    scores = {"accuracy": correct.mean(), "accuracy_interval": accuracy_interval(correct, np.arange(100))}
    scores |= class_scores(labels, predictions)._asdict() | {"near_warning": near, "baselines": {}}
    ledger.header = ledger.header.model_copy(update={"data": data})
    ledger.finals[-1] = ledger.final.model_copy(update={"summary": ledger.final.summary.model_copy(update=scores)})
    _, *cautions = answer(ledger)
    assert len(cautions) == len(expected) and all(text in own for text, own in zip(expected, cautions, strict=True))
