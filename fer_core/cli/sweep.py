"""`fer sweep NAME OPTIONS`, which is the same program as `sweeps/NAME.py OPTIONS`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fer_core.cli.exits import as_program
from fer_core.errors import UserError, not_one_of

if TYPE_CHECKING:
    from fer_core.driver.options import Sweep


def _path(value: str) -> Path:
    if not value:
        raise ValueError("the path is empty")
    return Path(value)


def _option(names: str, metavar: str | None, text: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(names, metavar=metavar, help=text, show_default="default" in settings, **settings)


def _choice(names: str, choices: str, text: str) -> Callable[[Any], Any]:
    return _option(
        names, None, text, type=click.Choice(choices.split(), case_sensitive=False), default=choices.split()[0]
    )


COUNT = click.IntRange(min=1)
SELECTION_OPTIONS = [
    click.option(
        "--classes", metavar="A,B", default="", help="Keep these classes; `basic` is the six basic expressions."
    ),
    _option("--where", "COLUMN=VALUE", "Keep rows with this value, such as pose=frontal.", multiple=True),
    _option("--cropped", None, "The images are tight face crops, so skip detection.", is_flag=True),
    click.option(
        "--columns", metavar="ROLE=NAME,...", default="", help="Name a table's columns, as in path=file,label=mood."
    ),
    click.option("--levels", metavar="ROLE/...", default="", help="Name the folder levels, as in split/subject/label."),
    _option(
        "--group-by", "RULE", "How to find related images: auto, none, a column or a name pattern.", default="auto"
    ),
]
SWEEP_OPTIONS = [
    _option("--data", "PATH", "The target data. With none, the synthetic demo runs.", type=_path),
    *SELECTION_OPTIONS,
    _option(
        "--source", "PATH", "A source stage. Repeat it; the given order is the recipe's.", type=_path, multiple=True
    ),
    _option("--source-classes", "[SOURCE:]A,B", "As --classes, for one source or all.", multiple=True),
    _option("--source-where", "[SOURCE:]COLUMN=VALUE", "As --where, for one source or all.", multiple=True),
    _option("--source-columns", "[SOURCE:]ROLE=NAME,...", "As --columns, for one source or all.", multiple=True),
    _option("--source-levels", "[SOURCE:]ROLE/...", "As --levels, for one source or all.", multiple=True),
    _option("--source-limit", "[SOURCE:]N", "Use a stratified draw of N images of a source.", multiple=True),
    _option("--source-grey", "SOURCE", "Turn this source grey.", multiple=True),
    _option("--source-cropped", "SOURCE", "As --cropped, for this source.", multiple=True),
    _option("--same-people", None, "Subject ids mean the same people in the sources and the target.", is_flag=True),
    _option("--backbone", "NAME", "vgg-face, alexnet, vgg16, facenet, onet, clip-b32 or timm/<model>; or a list."),
    _option("--weights", "FILE", "Your own weights for the backbone.", type=_path),
    _option("--set", "NAME=A,B", "Fix a setting, or search these values, as in lr_scale=1,3.", multiple=True),
    _option("--trials", "N", "Trials per search: 24, 10 for backbones, 7 in a demo. A grid runs them all.", type=COUNT),
    _choice("--search", "tpe random grid", "How trials are chosen."),
    _option("--prune/--no-prune", None, "Stop poor trials after a few folds.", default=True),
    _choice(
        "--compare",
        "recipe tuned orders none",
        "Test the schedules at the starting recipe, or after --trials each, or every stage order too.",
    ),
    _option("--folds", "K", "Validation folds: 3, or 1 if a declared validation split is in use.", type=COUNT),
    _option("--outer-folds", "K", "Test on each of K folds in turn; 1 is a 20% hold-out.", type=COUNT, default=1),
    _option("--seed", "S", "Seeds the splits, the search and training.", type=int, default=0),
    _option("--limit", "N", "Use a stratified draw of N target images.", type=COUNT),
    _option("--train-limit", "N", "Search and train on N target images, and keep the whole test set.", type=COUNT),
    _choice("--split-by", "subject sequence image", "What stays on one side of a split."),
    _option("--final/--no-final", None, "Retrain and test the winner.", default=True),
    _choice("--robustness", "all paper none", "Which corruptions to test on."),
    _option("--robustness-limit", "N", "Corrupt only N test images.", type=COUNT),
    _option("--out", "DIR", "The sweep's folder. The same command again resumes it.", type=_path),
    _option("--dry-run", None, "Show the splits, the space's size and what is cached, and stop.", is_flag=True),
    _option("--cache/--no-cache", None, "Share activations, source stages and folds.", default=True),
    _choice("--precision", "auto fp32 bf16", "auto takes bf16 where the hardware has it."),
    _option("--address", "HOST:PORT", "A running Ray cluster, in place of a private Ray."),
    _option("--cpus", "N", "CPUs for the private Ray; all by default.", type=COUNT),
    _option("--cpus-per-trial", "N", "CPUs, and threads, for each trial.", type=COUNT, default=1),
    _option(
        "--gpus-per-trial", "X", "By default a share of a GPU, if the cluster has any.", type=click.FloatRange(0, 1)
    ),
    _option("--wait-for-nodes", None, "Wait for a node that can run a trial, in place of failing.", is_flag=True),
]


def with_options(options: list[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


@click.command("sweep")
@click.argument("name")
@with_options(SWEEP_OPTIONS)
def sweep_command(name: str, **options: Any) -> None:
    """Run a sweep. NAME is msptl, vgg_face, backbones, or the path of your own sweep file."""
    _start(sweep_named(name), options)


def run(sweep: "Sweep") -> None:
    """Run `sweep` with the command line's options."""

    @click.command(help=f"Run the {sweep.name} sweep.", context_settings={"help_option_names": ["-h", "--help"]})
    @with_options(SWEEP_OPTIONS)
    def command(**options: Any) -> None:
        _start(sweep, options)

    command()


def sweep_named(name: str) -> "Sweep":
    import runpy

    package = Path(__file__).resolve().parent.parent
    folder = (
        package / "sweeps" if (package / "sweeps").is_dir() else package.parent / "sweeps"
    )  # installed, or checked out
    built_in = {path.stem: path for path in sorted(folder.glob("*.py"))}
    path = Path(name).expanduser() if name.endswith(".py") else built_in.get(name.replace("-", "_"))
    with as_program():
        if path is None:
            raise not_one_of("The sweep", name, [*built_in, "a .py file"])
        if "SWEEP" not in (names := runpy.run_path(str(path))):
            raise UserError(f"{path} doesn't define SWEEP.")
    return names["SWEEP"]


def _start(sweep: "Sweep", options: dict[str, Any]) -> None:
    with as_program():
        from fer_core.driver.options import Options
        from fer_core.driver.run import run_sweep

        run_sweep(sweep, Options(**options))
