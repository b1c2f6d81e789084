#!/usr/bin/env python3
"""Run a sweep from Python, and use what it found. In a notebook, `result` shows its report."""

from fer_core import open_sweep, run_sweep

# With no `data=`, this runs on synthetic faces.
result = run_sweep("vgg_face", trials=3, set={"freeze": ["conv2", "conv3"]}, robustness="none", out="smiles")

print(f"Test accuracy: {result.summary['accuracy']:.1%}")
print(result.trials[["status", "cv_accuracy", "freeze", "lr_scale"]])
print(result.validation(result.trials.index[0]).head())  # the winner's out-of-fold logits

predictions = open_sweep("smiles").predictions  # as any later program would get them
print((predictions.label == predictions.prediction).groupby(predictions.pose).mean())

for face in result.model.predict(predictions.path[0]):
    print(face.label, f"{face.probability:.0%}")
