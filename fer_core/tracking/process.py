"""The driver's side of the process that copies its ledger to MLflow."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from fer_core.console import say
from fer_core.errors import UserError
from fer_core.files import home
from fer_core.store.source import PACKAGE
from fer_core.tracking.location import tracking_uri, ui_page


class MirrorProcess:
    def __init__(self, folder: Path) -> None:
        self._uri = tracking_uri()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "fer_core.tracking.mirror", str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=PACKAGE.parent,
            env=os.environ | {"MLFLOW_TRACKING_URI": self._uri, "FER_HOME": str(home())},
            start_new_session=True,  # out of Ctrl-C's reach
        )
        self.page = ui_page()
        self._health, self._heard = "it stopped without a word", threading.Event()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def require_connection(self) -> None:
        self._heard.wait()
        if self._health != "ok":
            self._process.kill()
            raise UserError(f"Can't use MLflow at {self._uri}: {self._health}")

    def finish(self) -> str | None:
        """Wait for the records to be complete. Returns why they aren't, if they aren't."""
        self.let_go()
        self._listener.join()
        return None if self._process.wait() == 0 else "its copier was stopped" if self._health == "ok" else self._health

    def let_go(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()

    def _listen(self) -> None:
        for line in self._process.stdout or ():
            if line.startswith("#"):
                self.page = line.strip()
                continue
            if self._heard.is_set() and "ok" in (self._health, line.strip()):
                say(
                    "MLflow is up to date again."
                    if line.strip() == "ok"
                    else f"MLflow's records will catch up later: {line.strip()}"
                )
            self._health = line.strip()
            self._heard.set()
        self._heard.set()


@contextlib.contextmanager
def mirroring(folder: Path) -> Iterator[MirrorProcess]:
    mirror = MirrorProcess(folder)
    try:
        yield mirror
    except Exception:
        mirror.finish()
        raise
    finally:
        mirror.let_go()
