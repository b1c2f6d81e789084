"""The tables and the figure of results/smile.md."""

from collections import defaultdict
from functools import partial
from itertools import product
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from runs import RESULTS, Runs

from fer_core.faces.corruptions import PAPER_GRID
from fer_core.files import write_bytes
from fer_core.report.figures import COLOURS, GREY, accuracy_axis, svg_of
from fer_core.report.seeds import Repeats
from fer_core.report.table import Table
from fer_core.report.wording import span
from fer_core.settings.spelling import value_text

GENKI = "--data $DATA/genki4k --outer-folds 4"
CLIP = f"backbones {GENKI} --backbone clip-b32 --compare none"
BLOCK8 = "--set last_block=block8 --set pooling=flatten"
CORRUPTED = f"{CLIP} --seed 5 --robustness paper --robustness-limit 1000 \\\n  {BLOCK8}"
UNTUNED = "--compare none --trials 1 --seed 5 --robustness paper"
ONET = f"backbones {GENKI} --backbone onet --folds 1 {UNTUNED}"
PAPER = {
    "aligned": [0.950, 0.955, 0.957, 0.953],
    "unaligned": [0.948, 0.952, 0.951, 0.941],
    "grey": [0.944, 0.951, 0.949, 0.950],
}
FOLDS = ["Fold 1", "Fold 2", "Fold 3", "Fold 4", "Mean", "95% interval"]


def headline(runs: Runs) -> list[Table]:
    repeats = Repeats(runs.folders(f"{CLIP} --robustness none", [2, 3, 4]))
    rows = [
        [f"seed {seed}", *_ours(result.plain())] for seed, result in zip(repeats.seeds, repeats.summaries, strict=True)
    ]
    mean, interval = repeats.accuracy("winner")
    rows.append(["all three", "", "", "", "", f"{mean:.2%}", span(interval)])
    rows += [["Guo et al., VGG-face", *_published("aligned")], ["SmileNet", "", "", "", "", "95.76%", ""]]
    return [Table("", ["", *FOLDS], rows)]


def inputs(runs: Runs) -> list[Table]:
    rows = []
    for name in PAPER:
        result = runs.summary(f"{CLIP} --seed 6 --folds 1 --robustness none \\\n  {BLOCK8} --set input={name}")
        rows += [[name, "ours", *_ours(result)], [name, "Guo et al.", *_published(name)]]
    return [Table("", ["Input", "", *FOLDS], rows)]


def settings(runs: Runs) -> list[Table]:
    """Each setting's values, by the mean validation accuracy of a grid's trials that had them."""
    grids = {
        "clip-b32": "--set last_block=block9 --set pooling=mean,grid,flatten --set flip=false,true",
        "onet": "--set lr_scale=1 --set label_smoothing=0,0.1",
    }
    rows = []
    for backbone, grid in grids.items():
        line = f"backbones {GENKI} --folds 1 --no-final --search grid --no-prune --backbone {backbone} \\\n  {grid}"
        ledger = runs.ledger(f"{line} --set flip_average=false,true")
        for name in ledger.header.searched:
            scores = defaultdict(list)
            for trial in ledger.trials.values():
                scores[value_text(getattr(trial.recipe, name))].append(trial.accuracy)
            rows.append([backbone, name, ", ".join(f"{value} {fmean(own):.1%}" for value, own in scores.items())])
    return [Table("", ["Backbone", "Setting", "Validation accuracy by value"], rows)]


def vgg16(runs: Runs) -> list[Table]:
    line = f"vgg_face {GENKI} --backbone vgg16 --folds 1 --trials 1 --robustness none --set views=4"
    rows = [["ours, vgg16", *_ours(runs.summary(line))], ["Guo et al., VGG-face", *_published("aligned")]]
    return [Table("", ["Aligned input", *FOLDS], rows)]


def robustness(runs: Runs) -> list[Table]:
    small = f"{CLIP} --seed 2 --robustness paper --robustness-limit 500 \\\n "
    drawn = {
        "resnet18, layer1": runs.summary(f"backbones {GENKI} --backbone timm/resnet18.a1_in1k {UNTUNED}"),
        "CLIP block 8": runs.summary(CORRUPTED),
    }
    others = {
        "CLIP block 7": runs.summary(f"{small} --set last_block=block7 --set pooling=flatten"),
        "CLIP block 9, grid": runs.summary(f"{small} --set last_block=block9 --set pooling=grid"),
        "onet": runs.summary(ONET),
    }
    write_bytes(RESULTS / "genki-robustness.svg", svg_of(partial(_draw, drawn), synthetic=False))
    return [_corrupted(drawn | others)]


def damaged(runs: Runs) -> list[Table]:
    lines = {
        "CLIP block 8, 2 damaged views of 4": f"{CORRUPTED} --set damaged_views=2 --folds 1",
        "onet, 12 damaged views of 24": f"{ONET} \\\n  --set damaged_views=12",
    }
    return [_corrupted({name: runs.summary(line) for name, line in lines.items()})]


def _curve(result: dict[str, Any], kind: str) -> list[float]:
    """Accuracy from sigma 0."""
    return [result["robustness"]["clean"], *result["robustness"]["curves"][kind]["accuracy"]]


def _corrupted(results: dict[str, Any]) -> Table:
    rows = []
    for (name, result), kind in product(results.items(), PAPER_GRID):
        tested, curve = result["robustness"], _curve(result, kind)
        scores = [f"{score:.1%}" for score in (*curve[::2], min(curve))]
        rows.append([name, kind, "yes" if kind in tested["trained_on"] else "no", f"{tested['images']:,}", *scores])
    rows.append(["Guo et al., VGG-face", "both", "no", *[""] * 7, "above 80%"])
    whole = "; ".join(f"{name}, {result['accuracy']:.2%}" for name, result in results.items())
    header = ["Model", "Corruption", "Trained on it", "Images", "Sigma 0", "2", "4", "6", "8", "10", "Worst"]
    return Table("", header, rows, f"On all the clean test images: {whole}.")


def _draw(results: dict[str, Any], axes: Axes) -> None:
    for (name, result), colour in zip(results.items(), COLOURS, strict=False):
        for kind, style in zip(PAPER_GRID, ("--", "o-"), strict=True):
            axes.plot(_curve(result, kind), style, color=colour, label=f"{kind}: {name}")
    axes.axhline(0.8, color=GREY, ls=":", label="the paper stays above this")
    accuracy_axis(axes, "Sigma, in grey levels of noise or pixels of blur", "Test accuracy on GENKI-4K")
    axes.legend(title="Trained on clean images")


def _ours(result: dict[str, Any]) -> list[str]:
    return [*_folds([split["accuracy"] for split in result["outer_splits"]]), span(result["accuracy_interval"])]


def _published(input_variant: str) -> list[str]:
    return [*_folds(PAPER[input_variant]), ""]


def _folds(scores: list[float]) -> list[str]:
    return [*(f"{score:.1%}" for score in scores), f"{fmean(scores):.2%}"]


TABLES = {f"smile-{table.__name__}": table for table in (headline, inputs, robustness, damaged, settings, vgg16)}
