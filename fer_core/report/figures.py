"""The report's figures, as SVG."""

import io
import itertools
import warnings
from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from fer_core.evaluation.metrics import METRICS, title_of
from fer_core.faces.corruptions import HARD_SET, PAPER_GRID, UNITS
from fer_core.records.ledger import Ledger, Trial
from fer_core.records.summary import Calibration, Robustness
from fer_core.report.wording import stages

BLUE, ORANGE, GREY = "#1f5fa8", "#d55e00", "#8a929c"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")  # distinct to colour-blind readers
TRIALS_FOR_IMPORTANCE = 8
STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 3.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "fer",
    "text.parse_math": False,
}


def draw_figures(ledger: Ledger) -> dict[str, bytes]:
    plots: dict[str, Callable[[Axes], None]] = {}
    if any(ledger.ranked(outer) for outer in range(len(ledger.header.splits))):
        plots |= {"progress": lambda axes: _progress(axes, ledger), "learning": lambda axes: _learning(axes, ledger)}
    if importance := _importance(ledger):
        plots["importance"] = lambda axes: _bars(axes, importance)
    if ledger.final:
        summary = ledger.final.summary
        plots["calibration"] = lambda axes: _calibration(axes, summary.calibration)
        if robustness := summary.robustness:
            plots["paper-grid"] = lambda axes: _paper_grid(axes, robustness)
        if robustness and robustness.hard_set_mean is not None:
            plots["hard-set"] = lambda axes: _hard_set(axes, robustness, summary.majority_class_accuracy)
    return {name: svg_of(plot, ledger.header.synthetic) for name, plot in plots.items()}


def svg_of(plot: Callable[[Axes], None], synthetic: bool) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure(figsize=(4.6, 3.2), layout="constrained")
        axes = figure.subplots()
        plot(axes)
        if synthetic:
            axes.set_title("synthetic data", loc="right", color=GREY, fontsize=8)
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def accuracy_axis(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _progress(axes: Axes, ledger: Ledger) -> None:
    trials = [trial for trial in ledger.trials.values() if trial.folds]
    for status, style in {"complete": {"color": BLUE}, "pruned": {"color": GREY, "mfc": "none"}}.items():
        if own := [trial for trial in trials if trial.status == status]:
            axes.plot([t.number for t in own], [t.score() for t in own], "o", label=status, **style)  # type: ignore[arg-type]
    for outer in range(len(ledger.header.splits)):
        done = sorted(ledger.ranked(outer), key=lambda trial: trial.number)
        best = [leader.score() for leader in itertools.accumulate(done, lambda *pair: min(pair, key=Trial.rank))]
        axes.step(
            [t.number for t in done], best, where="post", color=ORANGE, lw=1.2, label=None if outer else "leader so far"
        )
    metric = ledger.header.identity.metric
    accuracy_axis(axes, "Trial", f"Validation {title_of(metric)}")
    if metric not in METRICS:
        axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.legend()


def _learning(axes: Axes, ledger: Ledger) -> None:
    folds = [fold for trial in ledger.leaders() for fold in trial.folds]
    for number, fold in enumerate(folds):
        for name, label, colour in (("train_loss", "training", GREY), ("val_loss", "validation", BLUE)):
            curve = fold.curves[name]
            axes.plot(range(1, len(curve) + 1), curve, color=colour, lw=1.2, label=None if number else label)
        axes.plot(
            fold.best, fold.curves["val_loss"][fold.best - 1], "o", color=ORANGE, label=None if number else "picked"
        )
    steps = {"descent": "Epoch", "ridge": "Penalty, strongest first"}
    axes.set(xlabel=" or ".join(sorted({steps[t.recipe.learner] for t in ledger.leaders()})), ylabel="Loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()


def _importance(ledger: Ledger) -> dict[str, float]:
    """Each setting's share in a forest that predicts the first fold's score, which pruned trials have too."""
    trials = [trial for trial in ledger.trials.values() if trial.folds]
    names = list(dict.fromkeys("stages" if n in ("schedule", "order") else n for n in ledger.header.searched))
    if len(trials) < TRIALS_FOR_IMPORTANCE or len(names) < 2:
        return {}
    from sklearn.ensemble import ExtraTreesRegressor

    scores, outers = np.array([t.merit(1) for t in trials]), np.array([t.outer for t in trials])
    scores -= np.array([scores[outers == outer].mean() for outer in outers])
    columns = [[stages(t.recipe) if name == "stages" else t.recipe.values[name] for t in trials] for name in names]
    features = np.stack([np.unique(column, return_inverse=True)[1] for column in columns], 1)
    # Each split is on a setting drawn at random, so settings that changed together share the credit.
    forest = ExtraTreesRegressor(200, max_features=1, min_samples_leaf=2, random_state=0)
    shares = forest.fit(features, scores).feature_importances_
    return dict(sorted(zip(names, shares.tolist(), strict=True), key=lambda pair: pair[1]))


def _bars(axes: Axes, shares: dict[str, float]) -> None:
    axes.barh(list(shares), list(shares.values()), color=BLUE, height=0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("Share of the explained variance")
    axes.grid(axis="y", visible=False)


def _calibration(axes: Axes, calibration: Calibration) -> None:
    confidence, accuracy, images = (
        np.array([getattr(b, name) for b in calibration.bins]) for name in ("confidence", "accuracy", "images")
    )
    low = max(0, confidence.min() - 0.1)
    axes.plot([low, 1], [low, 1], "--", color=GREY, lw=1, label="perfectly calibrated")
    axes.plot(confidence, accuracy, color=BLUE, lw=1.2)
    axes.scatter(confidence, accuracy, 8 + 140 * images / images.max(), BLUE, label="area shows images")
    axes.set(xlabel="Confidence", ylabel="Accuracy")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()


def _paper_grid(axes: Axes, robustness: Robustness) -> None:
    for kind, colour in zip(PAPER_GRID, COLOURS, strict=False):
        curve = robustness.curves[kind]
        label = f"{kind} ({UNITS[kind].partition(', ')[2]})"
        axes.plot([0, *curve.levels], [robustness.clean, *curve.accuracy], "o-", color=colour, label=label)
    accuracy_axis(axes, "Sigma", "Test accuracy")
    axes.legend()


def _hard_set(axes: Axes, robustness: Robustness, floor: float) -> None:
    for kind, colour, marker in zip(HARD_SET, COLOURS, "os^vDPX", strict=True):
        accuracies = [robustness.clean, *robustness.curves[kind].accuracy]
        axes.plot(accuracies, marker=marker, color=colour, lw=1.2, label=kind)
    axes.axhline(floor, ls="--", color=GREY, lw=1, label="majority class")
    accuracy_axis(axes, "Severity", "Test accuracy")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.5)
