"""The smile paper's figures for one face: feature maps, the last hidden layer, and the corruptions."""

import math
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure, SubFigure

from fer_core.data.images import UnreadableImage, decode
from fer_core.data.scan import read_file
from fer_core.errors import UserError
from fer_core.evaluation.predictor import Predictor
from fer_core.faces.corruptions import corrupted, suite
from fer_core.faces.crop import Framing, crop_face
from fer_core.report.figures import BLUE, ORANGE

ACROSS = 10


def draw_explanation(predictor: Predictor, photo: Path, out: Path) -> None:
    try:
        image = decode(read_file(str(photo)))
    except UnreadableImage as error:
        raise UserError(f"Can't read {photo}: {error}") from None
    if not (faces := predictor.faces(image)):
        raise UserError(f"No face was found in {photo}.")
    crop = crop_face(image, faces[0], predictor.spec.members[0].framing)
    outputs = predictor.classifier.block_outputs(crop)
    maps = {name: grid for name, output in outputs.items() if (grid := _as_maps(output)) is not None}
    corruptions = suite("all")

    def versions(framing: Framing) -> list[np.ndarray]:
        clean = crop_face(image, faces[0], framing)
        return [clean, *corrupted(clean, corruptions, seed=0)]

    crops, probabilities = versions(predictor.spec.members[0].framing), predictor.probabilities(versions)
    answers = [(predictor.classes[row.argmax()], row.max()) for row in probabilities]
    with matplotlib.rc_context({"font.size": 7, "text.parse_math": False}):
        heights = [len(maps) + 0.3, 1.8, 1.3 * math.ceil(len(corruptions) / ACROSS) + 0.3]
        figure = Figure(figsize=(ACROSS, sum(heights) + 0.4), layout="constrained")
        figure.suptitle(f"{photo.name}: {answers[0][0]} ({answers[0][1]:.0%})", size=13, weight="bold")
        top, middle, bottom = figure.subfigures(3, height_ratios=heights)  # type: ignore[misc]
        _feature_maps(top, maps)
        name, last = next(reversed(outputs.items()))
        middle.suptitle(f"What the head reads: the output of {name}", size=10)
        axes = middle.subplots()
        axes.plot(last.ravel(), color=BLUE, lw=0.6)
        axes.set(xlabel="Feature", ylabel="Value", xlim=(0, last.size - 1))
        bottom.suptitle("Under each corruption; a changed answer is in orange", size=10)
        for n, ((kind, level), (label, probability)) in enumerate(zip(corruptions, answers[1:], strict=True), 1):
            axes = bottom.add_subplot(math.ceil(len(corruptions) / ACROSS), ACROSS, n, xticks=[], yticks=[])
            axes.imshow(crops[n])
            axes.set_title(
                f"{kind} {level:g}\n{label} {probability:.0%}",
                size=7,
                color="black" if label == answers[0][0] else ORANGE,
            )
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out, dpi=130)


def _feature_maps(panel: SubFigure, maps: dict[str, np.ndarray]) -> None:
    panel.suptitle("Feature maps by block: the channels that vary most", size=10)
    for row, (name, channels) in enumerate(maps.items()):
        for column, channel in enumerate(np.argsort(-channels.std((1, 2)))[:ACROSS]):
            axes = panel.add_subplot(len(maps), ACROSS, row * ACROSS + column + 1, xticks=[], yticks=[])
            axes.imshow(channels[channel], cmap="magma")
            axes.set_ylabel("" if column else name)


def _as_maps(output: np.ndarray) -> np.ndarray | None:
    """Channels x height x width. A transformer's patch tokens are laid out on their grid."""
    if output.ndim == 2:
        side = math.isqrt(len(output))
        return output[-side * side :].T.reshape(-1, side, side)
    return output if output.ndim == 3 else None
