"""The tables of results/expressions.md."""

from statistics import fmean

from runs import Runs

from fer_core.evaluation.statistics import lead_over_seeds
from fer_core.records.summary import Lead
from fer_core.report.seeds import Repeats
from fer_core.report.table import Table
from fer_core.report.wording import points, span


def _on_fer2013(runs: Runs, sweep: str, settings: str) -> list[Table]:
    line = f"{sweep} --data $DATA/fer2013 --backbone clip-b32 --folds 1 --compare none --robustness none"
    result = runs.summary(f"{line} \\\n  {settings}")
    validation = result["outer_splits"][0]["validation_accuracy"]
    ours = [f"{validation:.1%}", f"{result['accuracy']:.1%}", span(result["accuracy_interval"])]
    rows = [["ours", *ours], ["ResMaskingNet, one model", "", "74.14%", ""]]
    return [Table("", ["", "PublicTest (validation)", "PrivateTest", "95% interval"], rows)]


def fer2013(runs: Runs) -> list[Table]:
    space = "--set last_block=block8,block9,block10,block11 --set pooling=grid --set flip=false --set epochs=8"
    return _on_fer2013(runs, "backbones", space)


def fer2013_tuned(runs: Runs) -> list[Table]:
    blocks = "--set freeze=block7 --set last_block=block10 --set flip=false --set epochs=3 --set batch_size=64"
    rates = "--set lr_scale=1,3 --set head_lr_mult=5 --set lr_decay=1 --set weight_decay=0.1"
    return _on_fer2013(runs, "vgg_face", f"{blocks} \\\n  {rates} --set label_smoothing=0.1 --set monitor=accuracy")


def split_rule(runs: Runs) -> list[Table]:
    line = "vgg_face --data $DATA/muxspace --backbone onet --set input=grey --outer-folds 4 --folds 1 --trials 1 \\\n "
    by = {
        rule: Repeats(runs.folders(f"{line} --robustness none --split-by {rule}", [1, 2, 3, 4, 5]))
        for rule in ("subject", "image")
    }
    rows = []
    for rule, repeats in by.items():
        mean, interval = repeats.accuracy("winner")
        balanced = fmean(summary.balanced_accuracy for summary in repeats.summaries)
        rows.append([rule, f"{mean:.1%}", span(interval), f"{balanced:.1%}"])
    # Outer folds test every image once, so the two rules' rows are the same images in the same order.
    image, subject = by["image"], by["subject"]
    difference, ends = lead_over_seeds(
        image.correct["winner"], subject.correct["winner"], subject.groups, subject.row_seeds
    )
    note = f"Splitting by image changes the accuracy by {points(Lead(difference=difference, interval=ends))} points."
    return [Table("", ["Split by", "Accuracy", "95% interval", "Balanced accuracy"], rows, note)]


TABLES = {"fer2013": fer2013, "fer2013-tuned": fer2013_tuned, "split-rule": split_rule}
