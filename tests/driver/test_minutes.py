import re
import signal

from tests.support import assert_mirrored, events, fer, finish, start, summary, wait_for


def test_a_timed_sweep_is_refused_interrupted_and_finished_with_what_it_has(faces, tmp_path, fer_home):
    command = ["sweep", "vgg_face", "--data", faces / "target", "--backbone", "onet", "--folds", 2, "--out", tmp_path]
    refusal = fer(*command, "--minutes", 0.05, fails=True).stderr
    assert float(re.search(r"would do is about --minutes ([\d.]+)", refusal)[1]) > 0.05 and "Stopped" not in refusal

    running = start(*command, "--minutes", 60)
    wait_for(lambda: any(fold["status"] == "complete" for fold in events(tmp_path, "fold")))
    running.send_signal(signal.SIGINT)
    assert "give it --minutes 0" in finish(running, fails=True).stderr
    folds = events(tmp_path, "fold")

    assert "The winner scores" in fer(*command, "--minutes", 0).stderr
    assert events(tmp_path, "fold") == folds and summary(tmp_path)["robustness"] is None
    assert_mirrored(tmp_path, f"sqlite:///{fer_home}/mlflow.db")
    assert "already finished" in fer(*command, "--minutes", 0).stderr
