#!/usr/bin/env python3
"""Time everything else that users wait for, and how time and memory grow. Prints JSON last."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import fer, hardware, parser, sets

from fer_core.data.dataset import Selection, load
from fer_core.data.images import decode
from fer_core.records.ledger import Ledger


def commands(data, home):
    sweep = ["sweep", "vgg_face", "--data", data / "genki4k", "--backbone", "onet", "--train-limit", 300, "--trials", 2]
    sweep += ["--folds", 1, "--out", home / "sweep"]
    result = {"help": fer("--help"), "refusal": fer(*sweep, "--set", "freeze=fc6", fails=True)}
    result |= {f"data_{name}": fer("data", data / name) for name in ("posed", "fer2013", "genki4k")}
    fer(*sweep, "--robustness", "none")
    plain = fer(*sweep, "--robustness", "none", "--robustness-limit", 1)  # the final stage again, from the cache
    return result | {
        "robustness_800_images": fer(*sweep) - plain,
        "finished_sweep_again": fer(*sweep),
        "report": fer("report", home / "sweep"),
        "predict_1": fer("predict", home / "sweep", data / "genki4k" / "files" / "file0001.jpg"),
        "predict_1515": fer("predict", home / "sweep", data / "muxspace"),
    }


def faces(data, home):
    """Per image on one core, against MTCNN as it comes. Two boxes are the same face when they mostly overlap."""
    import cv2
    import torch
    from facenet_pytorch import MTCNN

    from fer_core.faces.detector import Detector, _overlap

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    result, stock, ours = {}, MTCNN(), Detector()
    for name, count in (("genki4k", 500), ("muxspace", 200), ("posed", 50)):
        images = [decode(record.photo()) for record in load(Selection(data / name)).records[-count:]]
        started = time.perf_counter()
        theirs = [stock.detect(image, landmarks=True)[0] for image in images]
        middle = time.perf_counter()
        found = [ours.dominant(image) for image in images]
        same = [
            any(_overlap(tuple(box), f.box) > 0.5 for box in boxes[:1])
            for boxes, f in zip(theirs, found, strict=True)
            if boxes is not None
        ]
        result[name] = {
            "ratio": (middle - started) / (time.perf_counter() - middle),
            "stock_found": len(same),
            "same_face": sum(same),
            "ours_found": sum(face.found == "detected" for face in found),
        }
    return result


def overhead(data, home):
    """500 trials that train a head for one step, one at a time, with TPE and MLflow."""
    rates = ",".join(map(str, range(1, 41)))
    options = [
        *sets(freeze="dense5", epochs=1, views=1, lr_scale=rates, head_lr_mult=rates),
        "--search",
        "tpe",
        "--cpus",
        1,
    ]
    seconds = fer(
        "sweep",
        "vgg_face",
        *options,
        "--limit",
        40,
        "--folds",
        1,
        "--trials",
        500,
        "--no-final",
        "--out",
        home / "many",
    )
    ends = sorted(trial.updated for trial in Ledger(home / "many").trials.values())
    per_trial = np.diff([ends[n] for n in (0, 100, 200, 300, 400, 499)]) / 100
    return {
        "whole_command_per_trial": seconds / 500,
        "by_hundred": per_trial.round(3).tolist(),
        "report": fer("report", home / "many"),
    }


def growth(data, home):
    """Ten times the rows of FER2013. The second run's crops and activations are its own."""
    fer("data", data / "fer2013")
    result = {}
    for rows in (3500, 35_000):
        options = [
            *sets(freeze="conv2", epochs=2, views=2, lr_scale="1,2"),
            "--limit",
            rows,
            "--robustness-limit",
            rows // 100,
        ]
        command = [
            Path(sys.executable).with_name("fer"),
            "sweep",
            "msptl",
            "--data",
            data / "fer2013",
            "--backbone",
            "onet",
        ]
        started, private = time.perf_counter(), {"driver": 0.0, "worker": 0.0}
        process = subprocess.Popen(map(str, [*command, *options]), stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                    role, memory = "driver" if member.pid == process.pid else "worker", member.memory_info()
                    private[role] = max(private[role], (memory.rss - memory.shared) / 1e9)
            time.sleep(0.5)
        assert process.returncode == 0
        result[rows] = {"seconds": time.perf_counter() - started, "private_gigabytes": private}
    return result


def main():
    parts = {part.__name__: part for part in (commands, faces, overhead, growth)}
    command_line = parser(__doc__)
    command_line.add_argument("part", choices=parts)
    options = command_line.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["FER_HOME"] = home
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        print(json.dumps({"hardware": hardware()} | parts[options.part](options.data.resolve(), Path(home))))


if __name__ == "__main__":
    main()
