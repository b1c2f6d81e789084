import random
from dataclasses import fields, replace

import pytest

from fer_core.backbones.catalog import BACKBONES, backbone_named
from fer_core.driver.sweep import sweep_named
from fer_core.errors import UserError
from fer_core.search.axes import parse_overrides
from fer_core.search.space import SearchSpace
from fer_core.settings.recipe import Recipe
from tests.search.fakes import branch_of, space_of


def test_every_setting_can_be_searched():
    assert set(space_of().main.vocabulary.settings) == {field.name for field in fields(Recipe)} - {"backbone", "own"}


def test_three_sources_give_16_ordered_subsets_and_two_baselines():
    grid = list(space_of("abc").grid())
    assert (grid[0].schedule, grid[0].order) == ("msptl", "a>b>c")
    assert len({(recipe.schedule, recipe.order) for recipe in grid}) == len(grid) == 16 + 2


def test_settings_without_effect_make_no_new_configuration():
    assert space_of("a", source_lr_scale=[1, 2]).size(99) == 2 + 1 + 1
    assert space_of(freeze=["conv4", "dense5"], lr_decay=[0.5, 1]).size(99) == 2
    assert space_of("ab", freeze=["dense5"]).size(99) == 2  # with only a head to train: direct and TL
    assert space_of(learner=["ridge"], steps=[100, 200], min_steps=[0, 9]).size(99) == 1


def test_ridge_can_still_be_written_as_an_optimiser_whose_epochs_are_penalties():
    expected = list(space_of(learner=["ridge"], penalties=[3]).grid())
    assert [(recipe.learner, recipe.penalties) for recipe in expected] == [("ridge", 3)]
    assert list(space_of(**parse_overrides(["optimizer=ridge", "epochs=3"])).grid()) == expected
    assert space_of(recipe=Recipe(optimizer="ridge", epochs=3)).first.of_learner() == expected[0].of_learner()
    both = space_of(**parse_overrides(["optimizer=sgd,ridge", "epochs=3"])).grid()
    descent, ridge = sorted(both, key=lambda recipe: recipe.learner)
    assert (descent.optimizer, descent.epochs, ridge.learner, ridge.penalties) == ("sgd", 3, "ridge", 3)


@pytest.mark.parametrize(
    "axes", [{}, {"order": ["b>a", "c"]}, {"schedule": ["ptl", "msptl"], "last_block": ["conv2", "all"]}]
)
def test_walking_reaches_exactly_the_grid_and_can_be_retraced(axes):
    space, draws = space_of("abc", freeze=["none", "conv2", "dense5"], source_lr_scale=[1, 2], **axes), random.Random(0)
    walked = {space.walk(lambda _, options: draws.choice(options)) for _ in range(6000)}
    assert walked == set(space.grid())
    assert all(space.walk(lambda name, _, recipe=recipe: space.picks(recipe)[name]) == recipe for recipe in walked)


def test_each_backbones_recipe_comes_before_any_other_trial():
    branches = {n: branch_of(BACKBONES[n], BACKBONES[n].tuning, {}, []) for n in ("alexnet", "onet")}
    assert list(SearchSpace(branches).grid())[:2] == [branch.base for branch in branches.values()]


def test_many_sources_cost_nothing_up_front():
    assert space_of([f"s{n}" for n in range(30)]).size(at_most=50) == 50


def test_an_override_moves_the_starting_recipe_and_says_so():
    space = space_of(lr_scale=["10", "3"])
    assert (space.first.lr_scale, space.main.title) == (3, "the default recipe with lr_scale=3")


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"freeze": ["fc6"]}, "freeze for onet can't be 'fc6'.*none, conv1, conv2, conv3, conv4, dense5"),
        ({"lr_scal": [1]}, "Did you mean lr_scale"),
        ({"lr_scale": ["nan"], "epochs": ["2.5"]}, "lr_scale must be above 0, not nan.\nepochs must be a whole number"),
        ({"optimizer": ["adam"]}, "sgd, adamw"),
        ({"order": ["a>z"]}, "can't be 'z'.*a, b"),
        ({"order": ["a>a"]}, "repeats a source"),
        ({"size": [96]}, "only takes size=48"),
        ({"freeze": "conv1"}, "needs a list"),
        ({"epochs": [3], "steps": [10]}, "no effect"),
    ],
)
def test_a_bad_setting_is_refused_with_the_choices(axes, message):
    with pytest.raises(UserError, match=message):
        space_of("ab", **axes)


@pytest.mark.parametrize("name", [*BACKBONES, "timm/resnet18.a1_in1k", "timm/vit_tiny_patch16_224", "timm/densenet121"])
@pytest.mark.parametrize("sweep", ["msptl", "vgg_face", "backbones"])
def test_every_backbone_starts_from_its_own_recipe_in_every_sweep(sweep, name):
    backbone = backbone_named(name)
    tuning = sweep_named(sweep).tunings.get(name) or backbone.tuning
    assert branch_of(backbone, tuning, {}, ["a"]).title == tuning.title


def test_default_recipes_have_a_floor_on_steps_unless_epochs_are_asked_for():
    def branch(space=None, **overrides):
        tuning = BACKBONES["onet"].tuning
        return branch_of(BACKBONES["onet"], replace(tuning, space=space or {}), overrides, [])

    assert branch(epochs=[6, 12]).title == "onet's default recipe with min_steps=0"
    branches = [branch(), branch(epochs=[2]), branch({"epochs": [6, 8]}), branch(epochs=[2], min_steps=[7])]
    assert [own.base.min_steps for own in branches] == [64, 0, 0, 7]


def test_a_setting_that_has_no_effect_is_named_and_stays_out_of_the_title():
    branch = space_of(learner=["ridge"], loss=["focal", "cross-entropy"], class_weights=[True], balance=[True]).main
    assert (branch.ignored, branch.axes) == (("loss", "class_weights"), {})
    assert branch.title == "the default recipe with learner=ridge, balance=true"
    assert space_of(learner=["ridge", "descent"], loss=["focal"]).main.ignored == ()


def test_a_recipes_own_schedule_and_order_start_the_search():
    firsts = [space_of("ab", Recipe(**stated)).first for stated in ({}, {"schedule": "direct"}, {"order": "b"})]
    assert [(first.schedule, first.order) for first in firsts] == [("msptl", "a>b"), ("direct", ""), ("msptl", "b")]
    with pytest.raises(UserError, match="order has no effect"):
        space_of("ab", Recipe(schedule="tl", order="b"))


def test_epochs_and_penalties_stand_for_each_other_when_ridge_is_named_as_an_optimiser():
    assert space_of(recipe=Recipe(optimizer="ridge", epochs=3), optimizer=["adamw"]).first.epochs == 3
    assert space_of(recipe=Recipe(epochs=3), optimizer=["ridge"]).first.penalties == 3
