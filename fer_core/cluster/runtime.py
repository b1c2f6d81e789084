"""Connecting a sweep to Ray: to the cluster that it was submitted to, or else to a private Ray on this machine."""

import contextlib
import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

from fer_core.cluster.environment import daemon_environment, temp_root
from fer_core.errors import UserError
from fer_core.store.keys import PACKAGE

OBJECT_STORE_SHARE = 0.4  # of available memory
_TOKEN = secrets.token_hex(32)  # Ray reads it once per process


@contextlib.contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """A Ray that this process has already started is used as it is."""
    address = address or os.environ.get("RAY_ADDRESS")
    with contextlib.ExitStack() as stack:
        if address and address != "local":
            _join(address)
        elif not _start_private(stack, cpus):
            yield
            return
        import ray

        stack.callback(ray.shutdown)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has just set its own
        yield


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise UserError(f"A sweep runs on the cluster itself. Use: ray job submit --address {address} ...")
    try:
        # Workers run the driver's copy of this package, so their steps and keys can't differ from its own.
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env={"py_modules": [str(PACKAGE)]})
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Can't join the Ray cluster at {address}: {error}") from None


def _start_private(stack: contextlib.ExitStack, cpus: int | None) -> bool:
    folder = Path(
        stack.enter_context(tempfile.TemporaryDirectory(prefix="fer", dir=temp_root(), ignore_cleanup_errors=True))
    )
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
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            object_store_memory=max(10**9, int(min(OBJECT_STORE_SHARE * available, 0.9 * shared_memory))),
            _temp_dir=str(folder),
        )
    return True
