"""This machine as a long-lived Ray node: a head with its MLflow server, or a worker.

Every process started here carries a random mark in its environment, which its children inherit. `stop` ends the
processes that have the mark, so it can't touch anyone else's Ray.
"""

import contextlib
import errno
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from fer_core.console import redact, say
from fer_core.errors import UserError
from fer_core.files import home, write_json
from fer_core.runtime.environment import UI_ADDRESS, daemon_environment, temp_root

MARK = "FER_NODE_MARK"
START_SECONDS = 120
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
Command = tuple[list[str], dict[str, str]]  # with the variables to add


def start_head(
    host: str | None,
    port: int,
    dashboard_port: int,
    cpus: int | None,
    gpus: int | None,
    ui_address: str,
    ui_server: Callable[[], Command] | None,
) -> None:
    """Jobs, the dashboard and MLflow stay on loopback even with a `host`; reach them through SSH."""
    _require_stopped()
    require_free(port, "Give another with --port", host)
    require_free(dashboard_port, "Give another with --dashboard-port")
    server = ui_server() if ui_server else None
    state = {
        "address": f"{host or '127.0.0.1'}:{port}",
        "jobs": f"http://127.0.0.1:{dashboard_port}",
        "ui": redact(ui_address),
    }
    with _starting(state, loopback=host is None, token=_token(create=True)) as environment:
        ui, environment[UI_ADDRESS] = None, state["ui"]
        if server:
            with (_folder() / "mlflow.log").open("wb") as log:
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                own = os.environ | server[1] | {MARK: environment[MARK]}
                ui = subprocess.Popen(server[0], env=own, cwd=_folder(), start_new_session=True, **streams)
        place = [f"--port={port}", f"--node-ip-address={host or '127.0.0.1'}", "--dashboard-host=127.0.0.1"]
        _ray_start(
            ["--head", *place, f"--dashboard-port={dashboard_port}", "--disable-usage-stats"], cpus, gpus, environment
        )
        deadline = time.monotonic() + START_SECONDS
        while ui and not _answers(ui_address.removeprefix("http://")):
            if ui.poll() is not None or time.monotonic() > deadline:
                raise UserError(f"The MLflow server didn't start. See {_folder() / 'mlflow.log'}.")
            time.sleep(0.2)
    say(f"Ray head:     {state['address']}\nRay jobs:     {state['jobs']}")


def start_worker(address: str, cpus: int | None, gpus: int | None) -> None:
    _require_stopped()
    address = address if ":" in address else f"{address}:6379"
    token = _token(create=False)
    if not (own_address := _answers(address)):
        raise UserError(f"Nothing answers at {address}. Start the head with `fer cluster up --host IP`.")
    with _starting({"address": address}, loopback=False, token=token) as environment:
        _ray_start([f"--address={address}", f"--node-ip-address={own_address}"], cpus, gpus, environment)
    say(f"Joined {address}. `fer cluster down` leaves it.")


def show_status() -> None:
    state = _state()
    if not state or not _processes(state["mark"]):
        raise UserError("No cluster is running here. Start one with `fer cluster up`.")
    for name, title in {"address": "Ray head", "jobs": "Ray jobs", "ui": "MLflow UI"}.items():
        if name in state:
            is_down = state[name].startswith("http://127.0.0.1") and not _answers(state[name].removeprefix("http://"))
            print(f"{title + ':':14}{state[name]}{' (not answering)' * is_down}", flush=True)
    environment = os.environ | _token(create=False) | daemon_environment(_folder(), loopback=state["loopback"])
    if subprocess.run([*RAY, "status", f"--address={state['address']}"], env=environment, check=False).returncode:
        raise UserError("The head doesn't answer.")


def stop() -> None:
    state = _state()
    processes = _processes(state["mark"]) if state else []
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in _processes(state["mark"]) if state else []:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
        deadline = time.monotonic() + 5
        while state and _processes(state["mark"]) and time.monotonic() < deadline:
            time.sleep(0.1)
    (_folder() / "node.json").unlink(missing_ok=True)
    say(f"Ended {len(processes)} processes." if processes else "Nothing was running.")


def require_free(port: int, advice: str, host: str | None = None) -> None:
    try:
        socket.create_server((host or "127.0.0.1", port)).close()
    except OSError as error:
        is_taken = error.errno == errno.EADDRINUSE
        raise UserError(
            f"Port {port} is in use. {advice}." if is_taken else f"{host} isn't an address of this machine."
        ) from None


@contextlib.contextmanager
def _starting(state: dict[str, str], loopback: bool, token: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield the environment for the node's processes, and end them all if the start fails."""
    mark = secrets.token_hex(16)
    write_json(_folder() / "node.json", state | {"mark": mark, "loopback": loopback})
    # Jobs get the head's environment, so this Python comes first on their PATH even if it wasn't activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # SPT_NOENV keeps a process that renames itself, as Ray's do, from writing over its environment and the mark.
    own = {MARK: mark, "SPT_NOENV": "1", "PATH": path, "RAY_TMPDIR": temp_root()}
    try:
        yield os.environ | daemon_environment(_folder(), loopback=loopback) | token | own
    except BaseException:
        stop()
        raise


def _ray_start(arguments: list[str], cpus: int | None, gpus: int | None, environment: dict[str, str]) -> None:
    counts = [f"--num-{name}={count}" for name, count in {"cpus": cpus, "gpus": gpus}.items() if count is not None]
    with (_folder() / "ray.log").open("w+") as log:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        command = [*RAY, "start", *arguments, *counts]
        if subprocess.run(command, env=environment, start_new_session=True, check=False, **streams).returncode:
            log.seek(0)
            raise UserError(f"Ray didn't start: {log.read().strip().splitlines()[-1]}\nSee {log.name}.")


def _token(create: bool) -> dict[str, str]:
    """The variables that make Ray require its token, which is kept where `ray job submit` looks for it."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return {"RAY_AUTH_MODE": "token"}
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token").absolute()
    if not path.exists():
        if not create:
            raise UserError(f"Copy the head's ~/.ray/auth_token to {path}, or set RAY_AUTH_TOKEN.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(path)}


def _require_stopped() -> None:
    if (state := _state()) and _processes(state["mark"]):
        raise UserError(f"This machine is already in the cluster at {state['address']}. `fer cluster down` ends that.")


def _processes(mark: str) -> list[psutil.Process]:
    found = psutil.process_iter(["environ"])
    return [
        process for process in found if (process.info["environ"] or {}).get(MARK) == mark and process.pid != os.getpid()
    ]


def _answers(address: str) -> str | None:
    """If something listens at `address`, this machine's own address on the way there."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host, int(port)), timeout=5) as connection:
            return str(connection.getsockname()[0])
    except (OSError, ValueError):
        return None


def _state() -> dict[str, Any]:
    path = _folder() / "node.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def _folder() -> Path:
    return home() / "cluster" / socket.gethostname()  # nodes may share FER_HOME
