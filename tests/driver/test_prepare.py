import re

from fer_core import run_sweep
from fer_core.records.ledger import Ledger
from fer_core.runtime.session import ray_session
from tests.support import fold_scores


def test_a_small_cache_keeps_pooled_features_and_changes_no_score(faces, tmp_path, monkeypatch, capfd):
    settings = ("learner=ridge", "last_block=conv1", "pooling=grid,flatten", "shift=false", "penalties=3")
    options = {"data": faces / "target", "backbone": "onet", "set": settings, "folds": 1, "final": False}
    monkeypatch.setenv("FER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FER_CACHE_GB", "0.01")
    with ray_session():
        run_sweep("vgg_face", **options, out=tmp_path / "small")
        run_sweep("vgg_face", **options, out=tmp_path / "none", cache=False)
    log = capfd.readouterr().err
    assert re.search(r"The outputs of conv1 \([\d.]+ GB\)", log) and "The outputs of conv1 (grid" not in log
    assert Ledger(tmp_path / "small").step_counts()["activations"]["computed"] == 2
    assert len(fold_scores(tmp_path / "small")) == 2
    assert fold_scores(tmp_path / "small") == fold_scores(tmp_path / "none")
