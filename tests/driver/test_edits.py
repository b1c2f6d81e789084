"""A checkout that is edited while its sweep runs."""

import shutil

from tests.support import ROOT, events, fer, finish, start, summary, wait_for


def test_an_edit_spares_the_running_sweep_and_starts_a_new_one_afterwards(faces, tmp_path):
    for name in ("fer_core", "sweeps"):
        shutil.copytree(ROOT / name, tmp_path / name)
    settings = ["learner=ridge", "last_block=conv3", "views=1"]
    command = ["sweep", "vgg_face", "--data", faces / "target", "--backbone", "onet", "--folds", 1]
    command += ["--robustness", "none", *(f"--set={setting}" for setting in settings)]
    here, folder = {"cwd": tmp_path, "env": {"PYTHONPATH": tmp_path, "FER_HOME": tmp_path / "home"}}, tmp_path / "sweep"
    default_folder = fer(*command, "--dry-run", **here).stderr.partition("Folder:")[2].split()[0]

    running = start(*command, "--out", folder, **here)
    wait_for(lambda: events(folder, "run"))
    ridge = tmp_path / "fer_core" / "training" / "ridge.py"
    ridge.write_text(ridge.read_text().replace("penalty * x.shape[1]", "penalty / 0"))
    finish(running)
    assert summary(folder)["accuracy"] > 0.5

    assert "ran other code (training)" in fer(*command, "--out", folder, fails=True, **here).stderr
    assert default_folder not in fer(*command, "--dry-run", **here).stderr
