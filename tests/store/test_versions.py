"""Which edits change a step's key, and which don't."""

import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch

from fer_core.backbones.catalog import CLIP_B32, ONET
from fer_core.driver.pretrained import Pretrained
from fer_core.driver.sweep import sweep_named
from fer_core.errors import UserError
from fer_core.settings.recipe import Recipe
from fer_core.store import source
from fer_core.store.shards import Chunk
from fer_core.store.user_code import Shipped
from fer_core.training.images import ImageSet, Part
from fer_core.training.job import Cut, Job
from fer_core.training.versions import StepVersions
from fer_core.training.views import View

EVERYTHING = {"crops", "onet", "clip", "pooled", "fold"}
NEW_BACKBONE = b'\nMINE = Backbone(name="mine", architecture="mine", build=_alexnet, size=32)\nBACKBONES = {'


def keys():
    for cached in (source.version_of, source._module, source._read):
        cached.cache_clear()
    backbones = {"onet": ONET, "clip": CLIP_B32}
    weights = {name: Pretrained(backbone, {}).key for name, backbone in backbones.items()}
    job = Job(0, "fp32", StepVersions.of_package(), backbones, weights, {})
    onet, part = Recipe("onet"), Part(ImageSet((Chunk(np.arange(2), ()),), np.array(["a", "b"])), np.arange(2))
    return {
        "crops": job.pixel_step(onet),
        "onet": job.activation_step(onet, View(), Cut("conv1")),
        "clip": job.activation_step(Recipe("clip"), View(), Cut("block9")),
        "pooled": job.activation_step(onet, View(), Cut("conv1", "grid")),
        "fold": job.target_stage(onet, part, part).key,
    }


@pytest.fixture
def changed_by(monkeypatch):
    before = keys()

    def changed_by(name, value):
        monkeypatch.setattr(source, name, value)
        return {step for step, key in keys().items() if key != before[step]}

    yield changed_by
    monkeypatch.undo()
    assert keys() == before


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("faces/crop.py", b"def resize_crop(", b"# A comment.\n\n\ndef resize_crop(", set()),
        ("faces/crop.py", b'"""The face at a standard', b'"""A face at a standard', set()),
        ("backbones/network.py", b"def as_tensors(arrays: Mapping", b"def as_tensors(arrays: dict", set()),
        ("backbones/published.py", b"it has no {source}", b"it lacks {source}", set()),
        ("backbones/catalog.py", b"\nBACKBONES = {", NEW_BACKBONE, set()),
        ("backbones/catalog.py", b"nn.Linear(9216, 4096)", b"nn.Linear(9216, 2048)", set()),  # AlexNet's
        ("settings/recipe.py", b"the base learning rate", b"the rate", set()),
        ("faces/survey.py", b"TILE, TILES_ACROSS", b"OTHER = 1\nTILE, TILES_ACROSS", set()),
        ("report/wording.py", b"The winner scores", b"It scores", set()),
        ("training/optimizers.py", b"WARM_UP_SHARE = 0.25", b"WARM_UP_SHARE = 0.3", {"fold"}),
        ("training/job.py", b"seed_for(self.seed, kind,", b"seed_for(self.seed + 1, kind,", {"fold"}),
        ("training/fit.py", b"median_high(fold.best", b"max(fold.best", {"fold"}),
        ("training/learners.py", b"fit_ridge}", b"fit_ridge}\nLEARNERS.update(ridge=None)", {"fold"}),
        ("backbones/backbone.py", b"frozen = kept if", b"frozen = kept - 1 if", {"fold"}),
        ("settings/recipe.py", b'setting(32, "images', b'setting(8, "images', {"fold"}),
        ("training/ridge.py", b"= 30, 10", b"= 20, 10", {"fold"}),
        ("training/head.py", b"GRID_SIDE = 3", b"GRID_SIDE = 4", {"pooled", "fold"}),
        ("backbones/catalog.py", b"nn.PReLU(256)", b"nn.ReLU()", {"onet", "pooled", "fold"}),
        ("backbones/chains.py", b"getattr(self.model, self.method)(x)", b"x", {"clip"}),
        ("training/cpu/winograd.py", b"side * side >= 256", b"side * side >= 64", EVERYTHING - {"crops"}),
        ("training/augment.py", b"GREY = 128", b"GREY = 0", EVERYTHING - {"crops"}),
        ("faces/crop.py", b"width: float = 1.28", b"width: float = 1.3", EVERYTHING),
        ("faces/detector.py", b"SMALLEST_FACE = 20", b"SMALLEST_FACE = 24", EVERYTHING),
    ],
)
def test_an_edit_changes_the_keys_of_the_steps_that_run_it(changed_by, file, old, new, changed):
    files = source.package_files()
    assert old in files[file]
    assert changed_by("package_files", lambda: files | {file: files[file].replace(old, new)}) == changed


@pytest.mark.parametrize(
    ("library", "changed"), [("timm", {"clip"}), ("cv2", EVERYTHING), ("torch", EVERYTHING), ("matplotlib", set())]
)
def test_an_upgrade_changes_the_keys_of_the_steps_that_use_it(changed_by, library, changed):
    real = source._library
    assert real(library).partition(" ")[2][0].isdigit()
    assert changed_by("_library", lambda name: real(name) + ("1" if name == library else "")) == changed


OWN = """
import functools
import numpy as np
import helpers
from random import uniform
from numpy.random import rand

SCALE, UNUSED, TABLE = 2, 5, np.arange(3)

class Margin:
    '''A docstring.'''
    def of(self, x):
        return x in {"a", "b", "c"} or helpers.shift(x) * SCALE + TABLE[1]

def loss(x, *, gamma=1.0):
    # a comment
    return [Margin().of(y) * gamma * one() for y in x]

@functools.lru_cache
def one():
    return 1 + uniform(0, 0) * rand()
"""


def shipped(folder, text=OWN, helpers="def shift(x):\n    return x + 1\n"):
    """From a process of its own, as each run of a sweep is."""
    (folder / "helpers.py").write_text(helpers)
    ship = "import pickle, sys\nfrom fer_core.store.user_code import Shipped\n"
    (folder / "own.py").write_text(text + ship + "sys.stdout.buffer.write(pickle.dumps(Shipped.of(loss, 'It')))")
    return pickle.loads(subprocess.check_output([sys.executable, "-B", folder / "own.py"]))


def test_a_users_code_travels_whole_and_its_version_follows_what_it_runs(tmp_path):
    first = shipped(tmp_path)
    harmless = OWN.replace("a comment", "another\n").replace("A docstring", "Other").replace("2, 5", "2, 6")
    assert shipped(tmp_path, "\n\n" + harmless).version == first.version
    edits = [("2, 5", "3, 5"), ("gamma=1.0", "gamma=2.0"), ("* SCALE", "+ SCALE"), ("arange(3)", "arange(4)")]
    versions = [shipped(tmp_path, OWN.replace(*edit)).version for edit in edits]
    versions.append(shipped(tmp_path, helpers="def shift(x):\n    return x - 1\n").version)
    assert len({first.version, *versions}) == 6
    assert "helpers" not in sys.modules and first.load()([3]) == [9]
    assert "def loss" in first.source and "def shift" in first.source


def test_code_that_cant_travel_is_refused_with_the_cause():
    names = {"__name__": "__main__"}
    code = "import threading\nLOCK = threading.Lock()\ndef locked(): return LOCK\ndef late():\n    import my_helpers"
    exec(textwrap.dedent(code), names)
    with pytest.raises(UserError, match=r"The loss uses something that can't be saved.*lock"):
        Shipped.of(names["locked"], "The loss")
    with pytest.raises(UserError, match="late imports my_helpers when it runs"):
        Shipped.of(names["late"], "The loss")


def test_a_decorated_methods_version_includes_its_object():
    class Noise:
        def __init__(self, level):
            self.level = level

        @torch.no_grad()
        def apply(self, image):
            return image + self.level

    assert Shipped.of(Noise(1).apply, "It").version == Shipped.of(Noise(1).apply, "It").version
    assert Shipped.of(Noise(1).apply, "It").version != Shipped.of(Noise(2).apply, "It").version


def test_each_sweep_file_gets_the_helpers_that_lie_beside_it(tmp_path):
    losses = []
    for number in range(2):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "my_parts.py").write_text(f"def loss(logits, labels): return {number}")
        sweep = "Sweep('s', 'onet', losses={'mine': lambda x, y: my_parts.loss(x, y)})"
        (folder / "sweep.py").write_text(f"import my_parts\nfrom fer_core.api import Sweep\nSWEEP = {sweep}")
        losses += sweep_named(str(folder / "sweep.py")).own_parts().parts
    assert [part.code.load()(0, 0) for part in losses] == [0, 1]
