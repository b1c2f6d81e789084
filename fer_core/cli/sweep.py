"""`fer sweep NAME OPTIONS`, which is the same program as `sweeps/NAME.py OPTIONS`."""

import shlex
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from fer_core.cli.exits import as_program
from fer_core.driver.options import Options, command_line_options

if TYPE_CHECKING:
    from fer_core.driver.sweep import Sweep


@click.command("sweep", params=[*command_line_options()])
@click.argument("name", default="backbones")
@as_program()
def sweep_command(name: str, **options: Any) -> None:
    """Run a sweep. NAME is backbones (the default), msptl, vgg_face, or the path of your own sweep file."""
    from fer_core.driver.sweep import sweep_named

    _start(sweep_named(name), options)


def run(sweep: "Sweep") -> None:
    """Run `sweep` as a program, with the command line's options, and exit. `fer_core.run_sweep` does neither."""

    @click.command(
        help=f"Run the {sweep.name} sweep.",
        params=[*command_line_options()],
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    @as_program()
    def command(**options: Any) -> None:
        _start(sweep, options)

    command()


def _start(sweep: "Sweep", options: dict[str, Any]) -> None:
    from fer_core.driver.run import run_sweep

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `ray job stop` is treated as Ctrl-C is
    run_sweep(sweep, Options(**options), shlex.join(sys.argv))
