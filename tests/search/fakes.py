"""Searches on a real ledger, with no data behind them."""

import numpy as np

from fer_core.backbones.catalog import BACKBONES
from fer_core.data.protocol import Protocol
from fer_core.evaluation.metrics import Metric, accuracy
from fer_core.records.header import Header, Identity, TargetFacts
from fer_core.records.logits import Logits
from fer_core.search.axes import Vocabulary
from fer_core.search.branch import Branch
from fer_core.search.budget import plan_searches
from fer_core.search.dispatch import Dispatcher, Success
from fer_core.search.space import SearchSpace
from fer_core.search.study import Search
from fer_core.settings.parts import OwnParts
from fer_core.settings.recipe import Recipe
from fer_core.settings.tuning import Tuning
from fer_core.training.fit import Cost, Fit, History

IMAGES = 1000  # in a made-up fold
BY_ACCURACY = Metric("accuracy", accuracy)  # with no stand-in, so that a test can script the ranking


def branch_of(backbone, tuning, axes, sources=()):
    return Branch.of(Vocabulary(backbone, tuple(sources), OwnParts()), tuning, axes)


def space_of(sources=(), recipe=None, **axes):
    return SearchSpace({"onet": branch_of(BACKBONES["onet"], Tuning(recipe or Recipe()), axes, sources)})


def header(folds=3, seed=0):
    protocol = Protocol(folds=folds, seed=seed)
    identity = Identity(
        data="", sources=[], protocol=protocol, splits="", space={}, searches=["all"], weights={}, precision="fp32"
    )
    data = TargetFacts(
        name="", layout="", images=0, classes={}, subjects=0, unreadable={}, path="", declares_test=False
    )
    empty = {"searched": [], "recipe_title": "", "licences": {}, "sources": {}, "splits": []}
    return Header(name="fake", identity=identity, synthetic=True, data=data, **empty)


def dispatcher_of(ledger, space, budget, method, prune, metric=BY_ACCURACY, timetable=None):
    (plan,) = plan_searches(space, "none", budget, is_exact=True)
    return Dispatcher([Search(ledger, 0, plan, method, prune)], metric, timetable)


def success(accuracy, seconds=0):
    """A fold that always answers the first class, which is right for this share of its images."""
    labels = (np.arange(IMAGES) >= round(accuracy * IMAGES)).astype(np.int64)
    return success_with(np.tile(np.float32([1, 0]), (IMAGES, 1)), labels, seconds)


def success_with(logits, labels, seconds=0):
    history = History({"val_accuracy": [0.5], "val_loss": [0.5]}, best=1)
    fit = Fit("fold-fake", list("abcdefg"[: logits.shape[1]]), history, Cost(seconds, 0, 0), logits, {})
    return Success(fit, Logits(np.arange(len(labels), dtype=np.uint64), labels, logits), seconds, "127.0.0.1")
