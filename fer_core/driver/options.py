"""One run of a sweep, as the command line or a call asks for it. Each option is declared here, and nowhere else."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import click

from fer_core.errors import UserError, not_one_of

_COUNT = click.IntRange(min=1)


def _path(value: str) -> Path:
    if not value:
        raise ValueError("the path is empty")
    return Path(value)


def _option(default: Any, metavar: str | None, text: str, **settings: Any) -> Any:
    """An option may be repeated if its default is a tuple, and is a switch if its default is a bool."""
    settings |= {"multiple": isinstance(default, tuple), "is_flag": isinstance(default, bool) or None}
    return field(default=default, metadata={"metavar": metavar, "help": text, **settings})


def _choice(choices: str, text: str) -> Any:
    return _option(choices.split()[0], None, text, type=click.Choice(choices.split(), case_sensitive=False))


@dataclass(frozen=True)
class Options:
    data: Path | None = _option(None, "PATH", "The target data. With none, the synthetic demo runs.", type=_path)
    classes: str = _option("", "A,B", "Keep these classes; `basic` is the six basic expressions.")
    where: tuple[str, ...] = _option((), "COLUMN=VALUE", "Keep rows with this value, such as pose=frontal.")
    cropped: bool = _option(False, None, "The images are tight face crops, so skip detection.")
    columns: str = _option("", "ROLE=NAME,...", "Name a table's columns, as in path=file,label=mood.")
    levels: str = _option("", "ROLE/...", "Name the folder levels, as in split/subject/label.")
    group_by: str = _option("auto", "RULE", "How to find related images: auto, none, a column or a name pattern.")

    source: tuple[Path, ...] = _option(
        (), "PATH", "A source stage. Repeat it; the given order is the recipe's.", type=_path
    )
    source_classes: tuple[str, ...] = _option((), "[SOURCE:]A,B", "As --classes, for one source or all.")
    source_where: tuple[str, ...] = _option((), "[SOURCE:]COLUMN=VALUE", "As --where, for one source or all.")
    source_columns: tuple[str, ...] = _option((), "[SOURCE:]ROLE=NAME,...", "As --columns, for one source or all.")
    source_levels: tuple[str, ...] = _option((), "[SOURCE:]ROLE/...", "As --levels, for one source or all.")
    source_limit: tuple[str, ...] = _option((), "[SOURCE:]N", "Use a stratified draw of N images of a source.")
    source_grey: tuple[str, ...] = _option((), "SOURCE", "Turn this source grey.")
    source_cropped: tuple[str, ...] = _option((), "SOURCE", "As --cropped, for this source.")
    same_people: bool = _option(False, None, "Subject ids mean the same people in the sources and the target.")

    backbone: str | None = _option(
        None,
        "NAME",
        "vgg-face, alexnet, vgg16, facenet, onet, clip-b32, timm/<model>, hf/<model> or a sweep's folder; or a list.",
    )
    weights: Path | None = _option(None, "FILE", "Your own weights for the backbone.", type=_path)
    trust_code: bool = _option(False, None, "Run the code of the model in --backbone, if it has a backbone of its own.")
    set: tuple[str, ...] = _option((), "NAME=A,B", "Fix a setting, or search it: lr_scale=1,3 or lr=1e-5..1e-2.")
    metric: str | None = _option(None, "NAME", "What the search aims at: accuracy, uar, macro-f1 or the file's own.")
    trials: int | None = _option(
        None, "N", "Trials per search: 24, 10 for backbones, 7 in a demo. A grid runs them all.", type=_COUNT
    )
    ensemble: int | None = _option(
        None, "N", "Let the winner combine up to N trials: 5 for backbones, and otherwise 1.", type=_COUNT
    )
    minutes: float | None = _option(
        None,
        "M",
        "End in about M minutes, with a tested model. More extend the sweep; 0 tests the best trial so far.",
        type=click.FloatRange(0, 10**6),
    )
    search: Literal["tpe", "random", "grid"] = _choice("tpe random grid", "How trials are chosen.")
    prune: bool = _option(True, None, "Stop poor trials after a few folds.")
    compare: Literal["recipe", "tuned", "orders", "none"] = _choice(
        "recipe tuned orders none",
        "Test the schedules at the starting recipe, or after --trials each, or every stage order too.",
    )

    folds: int | None = _option(
        None, "K", "Validation folds: 3, or 1 if a declared validation split is in use.", type=_COUNT
    )
    outer_folds: int = _option(1, "K", "Test on each of K folds in turn; 1 is a 20% hold-out.", type=_COUNT)
    seed: int = _option(0, "S", "Seeds the splits, the search and training.", type=int)
    limit: int | None = _option(None, "N", "Use a stratified draw of N target images.", type=_COUNT)
    train_limit: int | None = _option(
        None, "N", "Search and train on N target images, and keep the whole test set.", type=_COUNT
    )
    split_by: Literal["subject", "sequence", "image"] = _choice(
        "subject sequence image", "What stays on one side of a split."
    )
    final: bool = _option(True, None, "Retrain and test the winner.")
    robustness: Literal["all", "paper", "none"] = _choice("all paper none", "Which corruptions to test on.")
    robustness_limit: int | None = _option(
        None, "N", "Corrupt N test images; by default, what a quarter of the search's time allows.", type=_COUNT
    )

    out: Path | None = _option(None, "DIR", "The sweep's folder. The same command again resumes it.", type=_path)
    dry_run: bool = _option(False, None, "Show the splits, the space's size and what is cached, and stop.")
    cache: bool = _option(True, None, "Share activations, source stages and folds.")
    precision: Literal["auto", "fp32", "bf16"] = _choice("auto fp32 bf16", "auto takes bf16 where the hardware has it.")
    address: str | None = _option(None, "HOST:PORT", "A running Ray cluster, in place of a private Ray.")
    cpus: int | None = _option(None, "N", "CPUs for the private Ray; all by default.", type=_COUNT)
    cpus_per_trial: int = _option(1, "N", "CPUs, and threads, for each trial.", type=_COUNT)
    gpus_per_trial: float | None = _option(
        None, "X", "By default a share of a GPU, if the cluster has any.", type=click.FloatRange(0, 1)
    )
    wait_for_nodes: bool = _option(False, None, "Wait for a node that can run a trial, in place of failing.")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        """From a call's keywords, which are checked as the command line's options are."""
        known = {option.name: option for option in command_line_options()}
        values: dict[str, Any] = {}
        for name, value in keywords.items():
            if name not in known:
                raise not_one_of("An option", name, known)
            if value is None:
                continue
            option = known[name]
            try:
                typed = [option.type.convert(text, option, None) for text in _texts(value, option.multiple)]
            except click.BadParameter as error:
                raise UserError(f"{name}: {error.message}") from None
            values[name] = tuple(typed) if option.multiple else typed[0]
        return cls(**values)

    def keywords(self) -> str:
        """Those that aren't at their defaults, as a call would give them."""
        given = {own.name: value for own in fields(self) if (value := getattr(self, own.name)) != own.default}
        return ", ".join(f"{name}={value!r}" for name, value in given.items())


SELECTING = ("classes", "where", "cropped", "columns", "levels", "group_by")  # the options that `fer data` has too


def command_line_options(*names: str) -> list[click.Option]:
    """All of them, or the named ones."""
    options = []
    for declared in (own for own in fields(Options) if own.name in names or not names):
        flag, default = declared.name.replace("_", "-"), declared.default
        settings = dict(declared.metadata)
        if default is not None:
            settings |= {"default": default, "show_default": default is not False and default not in ((), "")}
        options.append(click.Option([f"--{flag}/--no-{flag}" if default is True else f"--{flag}"], **settings))
    return options


def _texts(value: Any, repeated: bool) -> list[str]:
    """A value as it would be typed. A dictionary stands for NAME=VALUE pairs."""
    if isinstance(value, Mapping):
        texts = [f"{name}={_texts(own, repeated=False)[0]}" for name, own in value.items()]
    elif isinstance(value, str | os.PathLike) or not hasattr(value, "__iter__"):
        texts = [str(value)]
    else:
        texts = list(map(str, value))
    return texts if repeated else [",".join(texts)]
