"""Hosts in network namespaces of our own, joined by a bridge and cut off from everything else. Needs root."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support import BIN, finish, start

HEAD = "10.77.0.1"


class Hosts:
    """Host 0 is the head. The others see an empty folder in place of `private`, which holds the head's files."""

    def __init__(self, count):
        self.scratch = Path(tempfile.mkdtemp(prefix="fer", dir="/tmp"))  # short, for Ray's sockets
        self.private = self.scratch / "head"
        self.private.mkdir()
        self.names = [f"fer-{uuid.uuid4().hex[:6]}-{number}" for number in range(count)]
        self.token = uuid.uuid4().hex

    def __enter__(self):
        head, *workers = self.names
        for name in self.names:
            subprocess.run(["ip", "netns", "add", name], check=True)
            self._ip(name, "link set lo up")
        self._ip(head, "link add lan type bridge", f"address add {HEAD}/24 dev lan", "link set lan up")
        for number, name in enumerate(workers, 2):
            self._ip(
                head, f"link add to{number} type veth peer name lan netns {name}", f"link set to{number} master lan up"
            )
            self._ip(name, f"address add 10.77.0.{number}/24 dev lan", "link set lan up")
        return self

    def __exit__(self, *_):
        for number, name in enumerate(self.names):
            self.kill(number)
            subprocess.run(["ip", "netns", "delete", name], check=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def start(self, host, *arguments, program="fer", env=None, **settings):
        own = self.scratch / str(host) if host else self.private
        own.mkdir(exist_ok=True)
        hide = f"mount -t tmpfs none {self.private} && " if host else ""  # `ip netns exec` has its own mounts
        env = {"HOME": own, "FER_HOME": own / "fer", "RAY_TMPDIR": own, "RAY_AUTH_TOKEN": self.token} | (env or {})
        command = ["netns", "exec", self.names[host], "sh", "-c", hide + 'exec "$@"', "sh", BIN / program, *arguments]
        return start(*command, program=shutil.which("ip"), env=env, **{"cwd": own} | settings)

    def run(self, host, *arguments, fails=False, **settings):
        return finish(self.start(host, *arguments, **settings), fails)

    def pids(self, host):
        return [int(pid) for pid in subprocess.check_output(["ip", "netns", "pids", self.names[host]]).split()]

    def kill(self, host):
        """As a power cut does."""
        for pid in self.pids(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _ip(self, name, *commands):
        for command in commands:
            subprocess.run(["ip", "-n", name, *command.split()], check=True)
