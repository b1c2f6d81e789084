import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from fer_core.backbones.catalog import backbone_named
from fer_core.settings.recipe import Recipe
from fer_core.store.keys import kind_of
from fer_core.training.cpu import dense
from fer_core.training.descent import epoch_order
from fer_core.training.fit import Diverged, History, Replay
from fer_core.training.head import pool
from fer_core.training.images import Part
from fer_core.training.job import Cut
from fer_core.training.ridge import _lower_gram
from fer_core.training.views import training_views, view_numbers
from tests.training.rig import Rig

ONET = Recipe("onet", epochs=2, views=3, batch_size=10, source_epochs=1)
RESNET = replace(ONET, backbone="timm/resnet10t", size=32, freeze="layer2")


@pytest.mark.parametrize(
    ("recipe", "precision", "cuts"),
    [
        (replace(ONET, freeze="conv3", schedule="msptl", order="two>one"), "fp32", ["conv1", "conv3"]),
        (replace(ONET, freeze="conv3", schedule="tl", flip_average=True, damaged_views=2), "fp32", ["conv2"]),
        (replace(ONET, freeze="dense5", shift=False), "fp32", ["dense5"]),
        (replace(ONET, freeze="conv3", epochs=1, views=1), "bf16", ["conv2"]),
        (replace(ONET, learner="ridge", last_block="conv3", pooling="flatten"), "fp32", ["conv3"]),
        (replace(ONET, learner="ridge", last_block="conv2", pooling="grid"), "fp32", ["conv2/mean", "conv2/grid"]),
        (replace(ONET, freeze="conv3", last_block="conv3"), "bf16", ["conv1", "conv3", "conv3/mean"]),
        (RESNET, "fp32", ["layer2"]),
    ],
)
def test_a_fold_gives_the_same_result_with_the_cache_on_and_off(recipe, precision, cuts):
    cuts = [Cut(*cut.split("/")) for cut in cuts]
    cached, plain = (Rig(recipe, backbone_named(recipe.backbone), precision, cuts=cuts) for cuts in (cuts, ()))
    assert cached.trainer.loader(recipe, [cached.train], training_views(recipe)).normalise is None
    assert cached.fold(recipe) == plain.fold(recipe)


def test_a_folds_result_doesnt_depend_on_what_ran_before_it():
    used = Rig(ONET)
    used.fold(replace(ONET, lr_scale=3, schedule="ptl"))
    assert used.fold(ONET) == Rig(ONET).fold(ONET)


def test_frozen_weights_and_buffers_stay_bit_identical():
    rig = Rig(RESNET, backbone_named(RESNET.backbone))
    before = copy.deepcopy(rig.store.values["weights"])
    trained = rig.trainer.fit(replace(RESNET, schedule="msptl", order="one"), rig.train, Replay(2)).weights
    after = rig.trainer.pretrained(RESNET.backbone).state_dict()
    assert any("layer1" in name and "running_mean" in name for name in after)
    assert all(np.array_equal(before[name], value) for name, value in after.items())
    assert {name.partition(".")[0] for name in trained} == {"layer3", "layer4", "head"}
    assert not any(np.array_equal(before[name], value) for name, value in trained.items() if name in before)


@pytest.mark.parametrize(("optimizer", "large_layer"), [("sgd", False), ("sgd", True), ("adamw", False)])
def test_the_recipes_steps_match_a_plain_pytorch_loop(optimizer, large_layer, monkeypatch):
    if large_layer:
        monkeypatch.setattr(dense, "LARGE_LAYER_WEIGHTS", 200_000)  # dense5 then takes fc6's path
    recipe = replace(ONET, freeze="conv2", optimizer=optimizer, lr=0.02 if optimizer == "sgd" else 1e-4, lr_scale=0.5)
    recipe = replace(
        recipe, head_lr_mult=20, lr_decay=0.5, weight_decay=5e-2, lr_schedule="plateau", label_smoothing=0.1
    )
    rig = Rig(recipe, cuts=[Cut("conv2")])
    replay = Replay(best=3, decays=(2,))
    ours = rig.trainer.fit(recipe, rig.train, replay).weights

    seed = rig.job.target_stage(recipe, rig.train, replay).seed
    model = copy.deepcopy(rig.trainer.pretrained("onet"))
    model.add_module("head", nn.Linear(256, 2))
    torch.manual_seed(seed)
    nn.init.normal_(model.head.weight, std=1e-4**0.5)
    nn.init.zeros_(model.head.bias)
    rate = recipe.lr * 0.5
    rates = {"conv3": rate / 4, "conv4": rate / 2, "dense5": rate, "head": 20 * rate}
    groups = [
        {"params": model.get_submodule(name).requires_grad_().parameters(), "lr": lr} for name, lr in rates.items()
    ]
    plain = (
        torch.optim.SGD(groups, momentum=0.9, weight_decay=5e-2)
        if optimizer == "sgd"
        else torch.optim.AdamW(groups, weight_decay=5e-2)
    )
    schedule = torch.optim.lr_scheduler.MultiStepLR(plain, [2], 0.1)
    random, views, ids = np.random.default_rng(seed), training_views(recipe), rig.train.ids
    for epoch in range(3):
        for rows in torch.from_numpy(random.permutation(len(ids))).split(10):
            crops = []
            for row in rows.tolist():
                view = views[view_numbers(ids, 0, epoch, 3)[row]]
                top, left = view.offsets(ids, 6)[row]
                crop = rig.pixels[rig.train.images][row, top : top + 48, left : left + 48]
                crops.append(crop[:, ::-1] if view.mirrored else crop)
            x = (torch.tensor(np.stack(crops)).permute(0, 3, 1, 2) - 127.5) / 128
            plain.zero_grad()
            nn.functional.cross_entropy(model(x), rows % 2, label_smoothing=0.1).backward()
            plain.step()
        schedule.step()
    for name, value in model.state_dict().items():
        if name.startswith(tuple(rates)):
            torch.testing.assert_close(torch.from_numpy(ours[name]), value, rtol=1e-3, atol=2e-5)


def test_trials_share_source_stages_unless_the_source_rate_or_depth_differs():
    recipe = replace(ONET, freeze="conv3", schedule="msptl", order="one>two", epochs=1)
    rig = Rig(recipe)

    def stages_after(**changes):
        rig.fold(replace(recipe, **changes))
        return sum(kind_of(key) == "source" for key in rig.store.values)

    assert (
        stages_after() == stages_after(lr_scale=4, weight_decay=0.5, head_lr_mult=3) == stages_after(order="one") == 2
    )
    assert [stages_after(order="two>one"), stages_after(source_lr_scale=2), stages_after(freeze="conv4")] == [4, 6, 8]


def test_the_baseline_schedules_pool_as_the_paper_does():
    rig = Rig(ONET)
    tl, ptl = (rig.job.target_stage(replace(ONET, schedule=name), rig.train, rig.validation) for name in ("tl", "ptl"))
    assert (tl.previous, tl.classes, tl.validation) == (None, list("abcxyz"), (rig.validation,))
    assert sum(len(part.rows) for part in tl.train) == 48 + 30 + 30
    assert (ptl.classes, ptl.previous.classes, ptl.previous.previous) == (list("ab"), list("bcxyz"), None)
    model = rig.trainer.fit(replace(ONET, schedule="tl", freeze="conv3"), rig.train, Replay(1))
    assert (len(model.weights["head.bias"]), model.classes) == (2, ["a", "b"])


def test_the_loop_learns_stops_early_and_lowers_the_rate(monkeypatch):
    assert Rig(ONET).fold(replace(ONET, epochs=4))["accuracy"] == 1

    def logits_with(loss, right):
        """For the 12 validation images, whose classes alternate. Only the wrong answers add to the loss."""
        margins = torch.tensor([50.0] * right + [-loss * 12 / (12 - right)] * (12 - right))
        return torch.eye(2).repeat(6, 1) * margins[:, None]

    def curves(**changes):
        scores = iter([(5, 6), (3, 8), (4, 8), (4, 7), (2, 11), (3, 10), (3, 10), (3, 10)])
        monkeypatch.setattr("fer_core.training.descent.logits_of", lambda *_: logits_with(*next(scores)))
        return Rig(ONET).fold(replace(ONET, **{"epochs": 8, "freeze": "dense5"} | changes))

    stopped = curves(patience=1)
    assert (stopped["best"], stopped["accuracy"], len(stopped["curves"]["lr"])) == (2, 8 / 12, 3)
    stalled = curves(lr_schedule="plateau", monitor="accuracy")
    assert (stalled["best"], stalled["decays"]) == (5, [4, 7])
    assert stalled["curves"]["lr"] == pytest.approx([1e-3] * 4 + [1e-4] * 3 + [1e-5])
    assert curves(steps=7)["images_drawn"] == 48 + 20 + 2 * 12
    assert [len(curves(epochs=2, min_steps=floor)["curves"]["lr"]) for floor in (3, 11)] == [2, 3]  # 5 steps each


@pytest.mark.parametrize(
    ("pooling", "balance"), [("mean", False), ("grid", False), ("flatten", False), ("flatten", True)]
)
def test_the_ridge_head_is_scikit_learns(pooling, balance):
    from sklearn.linear_model import Ridge
    from sklearn.utils.class_weight import compute_sample_weight

    recipe = replace(ONET, learner="ridge", last_block="conv3", pooling=pooling, shift=False, balance=balance)
    rig = Rig(recipe)
    train = Part(rig.train.images, np.delete(rig.train.rows, range(0, 20, 2)))
    head = rig.trainer.fit(recipe, train, Replay(5)).weights
    loader = rig.trainer.loader(recipe, [train], training_views(recipe))
    x = torch.cat([pool(batch, pooling) for view in (0, 1) for batch in loader.in_order(view, 64)]).double().numpy()
    y = np.tile(train.labels == "b", 2)
    weights = compute_sample_weight("balanced" if balance else None, y)
    spread = np.sqrt(((x - np.average(x, 0, weights)) ** 2).mean(0))
    scaled = x / (spread + 0.01 * spread.mean())
    expected = Ridge(0.3 * x.shape[1]).fit(scaled, 2.0 * y - 1, weights).predict(scaled)
    margin = np.diff(x @ head["head.weight"].T + head["head.bias"])[:, 0]
    assert margin / np.abs(margin).max() == pytest.approx(expected / np.abs(expected).max(), abs=2e-3)
    assert rig.fold(replace(recipe, penalties=6))["accuracy"] == 1


def test_ridge_refuses_in_a_fold_what_would_not_fit_when_retrained_on_every_image(monkeypatch):
    monkeypatch.setattr("fer_core.training.ridge.MAX_SYSTEM_SIDE", 50)
    recipe = replace(ONET, learner="ridge", views=1)
    rig = Rig(recipe)
    with pytest.raises(Diverged, match="can't fit 60 rows"):
        rig.trainer.fit(recipe, Part(rig.train.images, rig.train.rows[:20]), rig.validation)


def test_grid_pooling_keeps_the_class_token_and_averages_cells():
    tokens = torch.cat([torch.tensor([-1.0]), torch.arange(36.0)]).view(1, 37, 1)
    cells = torch.arange(36.0).view(3, 2, 3, 2).mean((1, 3)).flatten().tolist()
    assert pool(tokens, "grid").tolist() == [[-1, *cells]]
    assert pool(torch.arange(36.0).view(1, 1, 6, 6), "grid").tolist() == [cells]


def test_the_gram_matrix_is_whole_below_its_diagonal():
    x = torch.randn(23, 5, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(_lower_gram(x, band=4).tril(), (x @ x.T).tril(), atol=1e-5)


def test_a_replay_takes_the_folds_medians():
    folds = [History(best=9, decays=[3, 6]), History(best=7, decays=[5]), History(best=2, decays=[4])]
    assert Replay.median_of(folds) == Replay(7, (4,))


def test_a_replay_that_is_shorter_than_its_recipe_still_ends_its_cycle():
    rig = Rig(ONET)
    model = rig.trainer.fit(replace(ONET, freeze="dense5", epochs=10), rig.train, Replay(3))
    assert model.history.curves["lr"][-1] < 0.01 * ONET.lr


def test_divergence_is_reported():
    with pytest.raises(Diverged, match="diverged: train_loss was nan in epoch 1"):
        Rig(ONET).fold(replace(ONET, optimizer="sgd", lr=1e12))


def test_balancing_draws_each_class_equally():
    labels = np.array([0] * 90 + [1] * 10)
    assert np.bincount(labels[epoch_order(labels, True, np.random.default_rng(0))]).tolist() == [50, 50]
