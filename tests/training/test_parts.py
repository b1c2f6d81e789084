"""Losses, augmentation and weight decay, built in or a sweep file's own."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fer_core.errors import UserError
from fer_core.settings.parts import OwnPart, OwnParts
from fer_core.settings.recipe import Recipe
from fer_core.training.augment import augmented, draws
from fer_core.training.fit import Replay
from fer_core.training.images import Part
from fer_core.training.job import Cut
from fer_core.training.losses import focal_loss, loss_of
from fer_core.training.views import Augmentation, scoring_views
from tests.training.rig import Rig, cache_activations

RECIPE = Recipe("onet", freeze="conv2", epochs=2, views=3, batch_size=10)
LOGITS, LABELS = torch.randn(9, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([0] * 6 + [1, 1, 2])


def test_focal_loss_is_the_papers():
    right = LOGITS.softmax(1)[range(9), LABELS]
    assert focal_loss(LOGITS, LABELS, 2, torch.ones(3), 0) == pytest.approx(-((1 - right) ** 2 * right.log()).mean())
    shares = LOGITS.flip(0).softmax(1)
    plain = cross_entropy(LOGITS, shares, label_smoothing=0.1)
    assert focal_loss(LOGITS, shares, 0, torch.ones(3), 0.1) == pytest.approx(plain)


def test_class_weights_give_each_class_an_equal_share_of_the_loss():
    rig = Rig(RECIPE)
    stage = replace(rig.job.target_stage(RECIPE.but(class_weights=True), rig.train, rig.validation), classes=[*"abc"])
    by_class = [cross_entropy(LOGITS[label == LABELS], LABELS[label == LABELS]) for label in range(3)]
    assert loss_of(stage, LABELS.numpy(), torch.device("cpu"))(LOGITS, LABELS) == pytest.approx(sum(by_class) / 3)


@pytest.mark.parametrize("learner", ["descent", "ridge"])
def test_soft_labels_train_on_the_votes(learner):
    """The votes contradict the labels, so a model that follows them gets every label wrong."""
    recipe = RECIPE.but(learner=learner, epochs=6, penalties=1)
    rig = Rig(recipe)
    for_b = np.where(rig.train.images.labels == "a", 0.9, 0.1)
    images = replace(rig.train.images, votes={"a": 1 - for_b, "b": for_b})
    rig.train, rig.validation = Part(images, rig.train.rows), Part(images, rig.validation.rows)
    last = [rig.fold(recipe.but(soft_labels=soft))["curves"]["val_accuracy"][-1] for soft in (False, True)]
    assert last == [1, 0]


def test_only_decay_norms_lets_weight_decay_reach_biases():
    rig, still = Rig(RECIPE), RECIPE.but(optimizer="sgd", momentum=0, lr=1e-9, weight_decay=1e7, lr_schedule="constant")
    before = rig.store.values["weights"]
    for decay_norms, bias_share in ((True, 0.99**5), (False, 1)):
        after = rig.trainer.fit(still.but(decay_norms=decay_norms), rig.train, Replay(1)).weights
        assert after["conv3.0.weight"] == pytest.approx(0.99**5 * before["conv3.0.weight"], abs=1e-6)
        assert after["conv3.0.bias"] == pytest.approx(bias_share * before["conv3.0.bias"], abs=1e-6)


def test_each_augmentation_does_what_its_setting_says():
    pixels = torch.randint(0, 100, (200, 9, 9, 1), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    windows, seeds, middle = torch.arange(1, 8).expand(200, 2, 7), np.arange(200, dtype=np.uint64), pixels[:, 1:8, 1:8]

    def view(*strengths):
        drawn = draws(Augmentation(*strengths), seeds, 7)
        return drawn, augmented(pixels, windows, torch.from_numpy(drawn))

    assert torch.equal(view(0, 0, 0, 0)[1], middle)
    cos, sin = view(20, 0.1, 0, 0)[0].T[:2]
    assert 19 < np.abs(np.degrees(np.arctan2(sin, cos))).max() <= 20
    assert np.abs(1 / np.hypot(cos, sin) - 1).max() == pytest.approx(0.1, abs=0.005)
    ratios = view(0, 0, 0.3, 0)[1].sum((1, 2, 3)) / middle.sum((1, 2, 3))
    assert (ratios.min(), ratios.max()) == pytest.approx((0.7, 1.3), abs=0.02)
    assert (view(0, 0, 0, 0.25)[1] == 128).flatten(1).any(1).float().mean() == pytest.approx(0.25, abs=0.07)
    quarter_turn = torch.tensor([0.0, 1, 1, 0, 0, 0, 0]).expand(200, -1)
    assert torch.equal(augmented(pixels, windows, quarter_turn), middle.rot90(1, (1, 2)))


def test_augmented_views_are_the_same_from_the_cache_and_on_the_way():
    def speckle(image, *, dots: int = 20):
        image.view(-1)[torch.randint(image.numel(), (dots,))] = random.randrange(128) + np.random.randint(128)
        return image

    recipe = RECIPE.but(rotation=10, scale=0.1, brightness=0.2, erasing=0.5, augmentation="speckle", dots=300)
    cached, plain = Rig(recipe), Rig(recipe)
    for rig in (cached, plain):
        rig.trainer.job = replace(rig.job, own_parts=OwnParts((OwnPart.of("augmentation", "speckle", speckle),)))
    for view in {*cached.trainer.job.training_views(recipe), *scoring_views(recipe)}:
        cache_activations(cached.trainer, recipe, cached.train.images, view, [Cut("conv2")])
    assert cached.trainer.loader(recipe, [cached.train], cached.trainer.job.training_views(recipe)).normalise is None
    assert cached.fold(recipe) == plain.fold(recipe)
    assert cached.fold(recipe.but(dots=1))["curves"] != cached.fold(recipe)["curves"]


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("focal", lambda logits, labels: 0, "needs another name"),
        ("mine", lambda logits, labels, *, lr=1.0: 0, "lr, which is built in"),
        ("mine", lambda logits, labels, *, weights=None: 0, "default must be a number"),
        ("mine", "hinge", "must be a function"),
    ],
)
def test_a_mistake_in_an_own_part_is_named(name, function, message):
    with pytest.raises(UserError, match=message):
        OwnParts((OwnPart.of("loss", name, function),)).settings()


def test_a_loss_with_parameters_learns_them():
    class Offset(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = torch.nn.Parameter(torch.ones(()))

        def forward(self, logits, labels):
            return 0 * logits.sum() + self.offset**2

    rig = Rig(recipe := RECIPE.but(loss="offset", lr=0.1))
    rig.trainer.job = replace(rig.job, own_parts=OwnParts((OwnPart.of("loss", "offset", Offset()),)))
    assert rig.fold(recipe)["curves"]["train_loss"][-1] < 0.5


def test_an_augmentation_with_a_generator_of_its_own_is_refused():
    generator = np.random.default_rng(0)
    with pytest.raises(UserError, match="Draw from the global ones"):
        OwnPart.of("augmentation", "mine", lambda image: image + generator.integers(9))
