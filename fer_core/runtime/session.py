"""Connecting a sweep to Ray: to the cluster that it was submitted to, or else to a private Ray on this machine."""

import contextlib
import logging
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from fer_core.errors import UserError
from fer_core.runtime.environment import daemon_environment, temp_root
from fer_core.store.source import PACKAGE, package_files

OBJECT_STORE_SHARE = 0.4  # of available memory
_TOKEN = secrets.token_hex(32)  # Ray reads it once per process


@contextlib.contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """A Ray that this process has already started is used as it is."""
    address = address or os.environ.get("RAY_ADDRESS")
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="fer", dir=temp_root(), ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        code = _copy_package(folder / "code")
        if _join(address, code) if address and address != "local" else _start_private(stack, folder, code, cpus):
            import ray

            stack.callback(ray.shutdown)
        yield


def _copy_package(folder: Path) -> Path:
    """Workers run the code that the sweep's keys describe, whatever is edited or installed on their nodes."""
    for name, content in package_files().items():
        (path := folder / PACKAGE.name / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def _init(address: str, code: Path, **settings: Any) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    with contextlib.chdir(code):  # Ray puts the current folder first on its workers' path
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
    if threading.current_thread() is threading.main_thread() and handler is not None:
        signal.signal(signal.SIGTERM, handler)  # Ray has just set its own


def _join(address: str, code: Path) -> bool:
    import ray

    if ray.is_initialized():
        return False
    if "://" in address:
        raise UserError(f"A sweep runs on the cluster itself. Use: ray job submit --address {address} ...")
    try:
        _init(address, code, runtime_env={"py_modules": [str(code / PACKAGE.name)]})
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Can't join the Ray cluster at {address}: {error}") from None
    return True


def _start_private(stack: contextlib.ExitStack, folder: Path, code: Path, cpus: int | None) -> bool:
    environment = daemon_environment(folder, loopback=True)
    daemon_home = {"HOME": environment.pop("HOME")}
    stack.enter_context(mock.patch.dict(os.environ, environment, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=_TOKEN))
    import ray

    if ray.is_initialized():
        return False
    stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))  # if imported earlier
    shared_memory = psutil.disk_usage("/dev/shm").free if Path("/dev/shm").exists() else 2 * 2**30
    available = (
        ray._common.utils.get_system_memory() - ray._private.utils.get_used_memory()
    )  # within a container's limit
    with mock.patch.dict(os.environ, daemon_home):
        _init(
            "local",
            code,
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=max(10**9, int(min(OBJECT_STORE_SHARE * available, 0.9 * shared_memory))),
            _temp_dir=str(folder),
        )
    return True
