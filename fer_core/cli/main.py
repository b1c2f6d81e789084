"""The `fer` command group, and its smaller commands."""

import os
import shutil
from collections import Counter
from pathlib import Path

import click

from fer_core.cli.cluster import cluster
from fer_core.cli.data import data
from fer_core.cli.exits import as_program
from fer_core.cli.model import explain, predict
from fer_core.cli.sweep import sweep_command
from fer_core.files import absolute


@click.group(
    commands=[sweep_command, data, predict, explain, cluster], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="fer-sweep")
def main() -> None:
    """Sweeps for face transfer learning. Start with: fer sweep --data PHOTOS"""


@main.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
@as_program()
def ui(port: int) -> None:
    """Serve the MLflow UI on the store that sweeps write to."""
    from fer_core.console import say
    from fer_core.tracking.location import UI_HINT, tracking_uri
    from fer_core.tracking.server import recent_pages, server_command

    if tracking_uri().startswith("http"):
        say(f"The runs are on the server at {tracking_uri()}")
        return
    command, environment = server_command(port)
    say(f"Serving {tracking_uri()} at http://127.0.0.1:{port} in a few seconds. Ctrl-C stops it.")
    for name, page in recent_pages().items():
        say(f"  {name}: http://127.0.0.1:{port}/{page}")
    say(UI_HINT)
    os.execve(command[0], [*command, "--uvicorn-opts", "--log-level warning"], os.environ | environment)


@main.command()
@click.argument("folder", type=Path)
@click.option("--faces", is_flag=True, help="Write report-with-faces.html, which shows the most confident mistakes.")
@as_program()
def report(folder: Path, faces: bool) -> None:
    """Rebuild the report from a sweep's folder, finished or not."""
    from fer_core.records.ledger import Ledger

    ledger = Ledger(absolute(folder))
    from fer_core.report.mistakes import worst_mistakes
    from fer_core.report.page import write_report

    click.echo(write_report(ledger, worst_mistakes(ledger) if faces else ()))


@main.command()
@click.argument("folders", metavar="FOLDER...", nargs=-1, required=True, type=Path)
@click.option("--where", metavar="COLUMN=VALUE", multiple=True, help="Keep test images with this value.")
@as_program()
def combine(folders: tuple[Path, ...], where: tuple[str, ...]) -> None:
    """Print the mean test scores of one sweep that was run with several seeds, as Markdown."""
    from fer_core.report.seeds import Repeats

    click.echo(Repeats([absolute(folder) for folder in folders], where).table().markdown(), nl=False)


@main.command()
@click.option("--clear", is_flag=True, help="Delete it. Sweeps, models and downloaded weights stay.")
@as_program()
def cache(clear: bool) -> None:
    """Show the cache of shared steps. FER_CACHE_GB sets its limit."""
    from fer_core.store.disk import DiskCache, cache_folder
    from fer_core.store.keys import kind_of

    disk = DiskCache()
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for path, stat in disk.entries():
        kind = "unfinished" if path.suffix == ".part" else kind_of(path.name)
        counts[kind] += 1
        sizes[kind] += stat.st_size
    if clear:
        shutil.rmtree(disk.folder, ignore_errors=True)
        (cache_folder() / "memo.db").unlink(missing_ok=True)
        click.echo(f"Cleared {sizes.total() / 1e9:.2f} GB from {cache_folder()}")
        return
    click.echo(f"{cache_folder()}: {sizes.total() / 1e9:.2f} GB of {disk.limit / 1e9:g} GB")
    for kind, size in sizes.most_common():
        click.echo(f"  {kind:12}{counts[kind]:8,} entries{size / 1e6:12,.1f} MB")
