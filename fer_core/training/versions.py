"""The code that each kind of step runs. The driver reads it once, and workers take its word."""

from dataclasses import dataclass

from fer_core.store.source import Version, version_of


@dataclass(frozen=True)
class StepVersions:
    pixels: Version
    activations: Version
    pooling: Version
    training: Version
    scores: Version

    @classmethod
    def of_package(cls) -> "StepVersions":
        faces = ("faces/detector.py", "faces/crop.py")
        # The trainer is handed these, and calls their methods without naming their classes.
        passed_in = [f"training/{name}.py" for name in ("job", "fit", "images", "views")]
        passed_in += ["settings/recipe.py", "settings/parts.py:OwnPart", "backbones/backbone.py:Backbone"]
        return cls(
            pixels=version_of("faces/prepare.py:crop_shard", *faces),
            activations=version_of("training/activations.py", "training/views.py:View"),
            pooling=version_of("training/head.py:Pool"),
            training=version_of("training/trainer.py", *passed_in),
            scores=version_of("evaluation/classifier.py:Classifier"),
        )
