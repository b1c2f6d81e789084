"""Searches on a real ledger, with no data behind them."""

from fer_core.backbones.catalog import BACKBONES
from fer_core.search.settings import Tuning
from fer_core.search.space import Branch, SearchSpace
from fer_core.settings.recipe import Recipe


def space_of(sources=(), recipe=None, **axes):
    return SearchSpace({"onet": Branch.of(BACKBONES["onet"], Tuning(recipe or Recipe()), axes, sources)})


def header(folds=3, seed=0):
    return {"identity": {"protocol": {"folds": folds, "seed": seed}}}
