"""The device-resident path, on the CPU always and on CUDA where there is one. Needs only PyTorch, NumPy and pytest."""

from dataclasses import replace

import pytest
import torch

from fer_core.backbones.network import best_precision
from fer_core.settings.recipe import Recipe
from fer_core.training.descent import _Descent
from fer_core.training.job import Cut
from fer_core.training.views import training_views
from tests.training.rig import Rig

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RECIPE = Recipe("onet", freeze="conv1", epochs=5, batch_size=8, schedule="msptl", order="one")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
def test_resident_and_cached_data_give_the_same_fold(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    precision = best_precision(torch.device(device))
    rigs = [
        Rig(RECIPE, None, precision, device, room, cuts=cuts)
        for room, cuts in [(0, []), (10**9, []), (10**9, [Cut("conv1")])]
    ]
    first, *others = (rig.fold(RECIPE) for rig in rigs)
    assert first["accuracy"] > 0.9
    assert others == [first, first]


@cuda
def test_a_step_never_waits_for_the_host(monkeypatch):
    recipe = replace(RECIPE, schedule="direct", order="", epochs=1)
    rig, step, steps = Rig(recipe, device="cuda", device_bytes=10**9), _Descent._take_step, []

    def watched(*arguments):
        loss = step(*arguments)
        steps.append(1)
        torch.cuda.set_sync_debug_mode("error" if len(steps) < 6 else "default")
        return loss

    monkeypatch.setattr(_Descent, "_take_step", watched)
    try:
        rig.fold(recipe)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(steps) == 6
    assert rig.trainer.loader(recipe, [rig.train], training_views(recipe)).stored.device.type == "cuda"
