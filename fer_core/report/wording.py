"""The sentences and names that the terminal, the report, MLflow and the model card share."""

import re
from collections.abc import Iterator, Sequence

from fer_core.console import counted
from fer_core.evaluation.metrics import METRICS, score_text, title_of
from fer_core.records.header import Header
from fer_core.records.ledger import Ledger, Trial
from fer_core.records.summary import Lead, Summary
from fer_core.search.budget import ORDER, SINGLE
from fer_core.settings.recipe import Recipe, Stages
from fer_core.settings.spelling import settings_text

SCHEDULES = {"direct": "direct", "tl": "TL", "ptl": "PTL", "msptl": "MSPTL"}


def stages(recipe: Recipe) -> str:
    return " > ".join(recipe.stages) or SCHEDULES[recipe.schedule]


def configuration(recipe: Recipe, header: Header) -> str:
    """The settings in which this sweep's trials differ."""
    hidden = ("schedule", "order") if recipe.schedule in ("ptl", "msptl") else vars(Stages())
    values = recipe.of_learner()
    rest = settings_text({name: values[name] for name in header.searched if name in values and name not in hidden})
    staged = stages(recipe) if {"schedule", "order"} & set(header.searched) else ""
    return ", ".join(filter(None, [staged, rest])) or header.recipe_title


def role_name(role: str, header: Header, compare: str) -> str:
    """What a tested model is called."""
    if role in SCHEDULES:
        return f"{SCHEDULES[role]}, {'tuned' if compare == 'tuned' else 'untuned'}"
    if role.startswith(ORDER):
        return role.removeprefix(ORDER).replace(">", " > ")
    return {"recipe": header.recipe_title, SINGLE: "the best single trial"}.get(role, "the winner")


def trial_name(trial: Trial, header: Header) -> str:
    split = f"split {trial.outer + 1} " if len(header.splits) > 1 else ""
    return f"{split}{SCHEDULES[trial.search] + ' ' if trial.search in SCHEDULES else ''}trial {trial.number}"


def ranking(header: Header) -> str:
    """What trials are ranked by."""
    metric = header.identity.metric
    if header.format_version < 3 or metric not in METRICS:
        return f"validation {title_of(metric)}"
    return "calibrated validation loss" if metric == "accuracy" else "calibrated, class-weighted validation loss"


def split_rule(header: Header) -> str:
    folds, splits = header.identity.protocol.folds, header.splits
    test = f"{splits[0].test:,} test images, {'as the data declares' if header.data.declares_test else 'held out'}"
    if len(splits) > 1:
        test = f"{len(splits)} outer folds over {sum(split.test for split in splits):,} images"
    inner = f"{folds}-fold validation" if folds > 1 else "one validation split"
    return f"{test}; {inner} on {splits[0].pool:,} others. {grouping(header)}"


def grouping(header: Header) -> str:
    rule, data = header.identity.protocol.split_by, header.data
    if rule != "subject":
        return f"Split by {rule}, so one person can be on both sides, which flatters the scores."
    if data.subjects:
        return "Each subject stays on one side."
    if data.groups is None:
        return "Subjects aren't known; copies of a photo stay on one side."
    return f"The data names no subjects. Its images form {counted(data.groups, 'group')}, and each stays on one side."


def source_label(name: str, header: Header) -> str:
    """A source's name, set apart from the target's when one set is both."""
    return f"{name} as a source" if name == header.data.name else name


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def span(interval: Sequence[float], metric: str = "accuracy") -> str:
    return f"{score_text(interval[0], metric)} to {score_text(interval[1], metric)}"


def points(lead: Lead, metric: str = "accuracy") -> str:
    """In percentage points, or for a sweep file's own metric, on its own scale."""
    texts = [f"{100 * x:+z.1f}" if metric in METRICS else f"{x:+z.3g}" for x in (lead.difference, *lead.interval)]
    return "{} ({} to {})".format(*texts)


def verdict(lead: Lead) -> str:
    low, high = lead.interval
    return "same model" if lead.same_model else "better" if low > 0 else "worse" if high < 0 else "within noise"


def answer(ledger: Ledger) -> list[str]:
    """The sweep's result in a few sentences, with whatever a reader must know beside the score."""
    header, metric = ledger.header, ledger.header.identity.metric
    data = f"the synthetic set {header.data.name}" if header.synthetic else header.data.name
    if ledger.final is None:
        settled = sum(trial.status != "running" for trial in ledger.trials.values())
        sentences = [f"The sweep on {data} has run {counted(settled, 'trial')}, and has no test score yet."]
        if best := max(ledger.leaders(), key=Trial.merit, default=None):
            score = f"{title_of(metric)} is {score_text(best.score(), metric)}"
            sentences.append(f"The best validation {score}, which flatters it, as it is the best of many.")
        return sentences
    summary = ledger.final.summary
    score = score_text(summary.score.value, metric)
    if metric != "accuracy":
        score += f" in {title_of(metric)}"
    elif summary.accuracy_std is not None:
        score += f" ± {100 * summary.accuracy_std:.1f} over {len(header.splits)} outer folds"
    interval = span(summary.score.interval, metric)
    first = f"The winner scores {score} on {summary.test_images:,} test images of {data} (95% interval {interval})."
    return [first, *_cautions(header, summary), *_against_single(summary), *_against_recipe(ledger, summary)]


def _cautions(header: Header, summary: Summary) -> Iterator[str]:
    classes, floor = summary.per_class, summary.majority_class_accuracy
    commonest = max(classes, key=lambda name: classes[name].images)
    always = f"always answering {commonest}, the majority class, which is right {floor:.1%} of the time"
    if len(given := [name for name, own in classes.items() if own.precision is not None]) == 1:
        yield f"It answers {given[0]} for every image, so it is no better than {always}."
    elif summary.accuracy <= floor:
        yield f"Its accuracy, {summary.accuracy:.1%}, is no better than {always}."
    elif summary.accuracy_interval[0] <= floor:
        yield f"Its accuracy, {summary.accuracy:.1%}, is within noise of {always}."
    if untested := [name for name in header.data.classes if name not in classes or not classes[name].images]:
        named = ", ".join(untested[:10]) + (f" and {len(untested) - 10:,} more" if len(untested) > 10 else "")
        yield f"There was no test image of {named}, so the score says nothing about {'them' if untested[1:] else 'it'}."
    if near := summary.near_warning:
        yield (
            f"{near:.0%} of the test images have a near neighbour among the training images. "
            "If those show the same people or scenes, the score is flattered; --group-by can keep them together."
        )


def _against_single(summary: Summary) -> Iterator[str]:
    if single := summary.baselines.get(SINGLE):
        sizes = sorted({len(split.members) for split in summary.outer_splits})
        size = f"{sizes[0]} to {sizes[-1]}" if sizes[1:] else sizes[0]
        times = {role: f"{1000 * seconds:.3g} ms" for role, seconds in summary.seconds_per_image.items()}
        yield (
            f"It is an ensemble of {size} trials, and takes {times['winner']} an image. "
            f"The best single trial scores {score_text(single.score, summary.metric)}, and takes {times[SINGLE]}."
        )


def _against_recipe(ledger: Ledger, summary: Summary) -> Iterator[str]:
    if not (recipe := summary.baselines.get("recipe")):
        return
    lead, title, metric = recipe.lead("winner"), ledger.header.recipe_title, summary.metric
    if not lead.same_model:
        word = verdict(lead)
        ending = "which is within noise" if word == "within noise" else f"so on these images it is {word}"
        difference = points(lead, metric) + (" points" if metric in METRICS else "")
        yield f"Against {title}, at {score_text(recipe.score, metric)}, that is {difference}, {ending}."
    elif len(ledger.trials) > len(ledger.header.splits):
        yield f"The search found nothing better than {title}."
    else:
        yield f"The only configuration tried was {title}."
