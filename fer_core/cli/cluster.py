"""`fer cluster`."""

import click

from fer_core.cli.exits import as_program

PORT = click.IntRange(1, 65535)
_CPUS = click.option("--cpus", type=click.IntRange(min=0), help="CPUs that this node offers; all by default.")
_GPUS = click.option("--gpus", type=click.IntRange(min=0), help="GPUs that this node offers; all by default.")


@click.group()
def cluster() -> None:
    """Start and stop a Ray cluster that `ray job submit` can use."""


@cluster.command()
@click.option("--host", metavar="IP", help="This machine's address, to let others join. By default, loopback only.")
@click.option("--port", type=PORT, default=6379, show_default=True, help="The port that other nodes join.")
@click.option("--dashboard-port", type=PORT, default=8265, show_default=True, help="The port that takes jobs.")
@click.option("--ui-port", type=PORT, default=5000, show_default=True, help="The port of the MLflow UI.")
@_CPUS
@_GPUS
@as_program()
def up(host: str | None, port: int, dashboard_port: int, ui_port: int, cpus: int | None, gpus: int | None) -> None:
    """Start a Ray head and an MLflow server. Jobs run in the current folder."""
    from fer_core.console import say
    from fer_core.runtime.node import start_head
    from fer_core.tracking.location import UI_HINT, tracking_uri
    from fer_core.tracking.server import server_command

    remote = tracking_uri() if tracking_uri().startswith("http") else None
    address = remote or f"http://127.0.0.1:{ui_port}"
    start_head(
        host,
        port,
        dashboard_port,
        cpus,
        gpus,
        address,
        None if remote else lambda: server_command(ui_port, "--ui-port"),
    )
    say(f"MLflow UI:    {address}  ({UI_HINT})")
    say("\nRun a sweep:  ray job submit sweeps/msptl.py")
    if host:
        say(f"Add a node:   copy ~/.ray/auth_token to it, then run: fer cluster join {host}:{port}")


@cluster.command()
@click.argument("address", metavar="HOST:PORT")
@_CPUS
@_GPUS
@as_program()
def join(address: str, cpus: int | None, gpus: int | None) -> None:
    """Add this machine to a cluster that was started with --host. It needs the head's token."""
    from fer_core.runtime.node import start_worker

    start_worker(address, cpus, gpus)


@cluster.command()
@as_program()
def status() -> None:
    """Show what `up` or `join` started here, and the cluster's nodes."""
    from fer_core.runtime.node import show_status

    show_status()


@cluster.command()
@as_program()
def down() -> None:
    """End what `up` or `join` started here, and nothing else."""
    from fer_core.runtime.node import stop

    stop()
