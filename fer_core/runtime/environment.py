"""The environment that Ray's daemons are started in."""

import os
import tempfile
from pathlib import Path

from fer_core.files import home

USER_HOME = "FER_USER_HOME"
UI_ADDRESS = "FER_UI_ADDRESS"  # tells a job where its cluster serves the MLflow UI
LONGEST_TEMP_ROOT = 24  # characters; Ray adds about 70 to its folder's name, and a socket's path may have 107


def daemon_environment(folder: Path, *, loopback: bool) -> dict[str, str]:
    """The variables to add. `folder` becomes the daemons' home.

    Ray asks cloud metadata addresses where it runs, even with usage statistics off, unless its home holds a
    bootstrap file. So the daemons get a home of their own, and our jobs switch back with `restore_user_home`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(folder),
        USER_HOME: str(Path.home()),
        "FER_HOME": str(home()),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if loopback else "1",  # 0 keeps every listener on loopback
    }


def restore_user_home() -> None:
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]


def temp_root() -> str:
    root = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return root if len(root) <= LONGEST_TEMP_ROOT else "/tmp"


def is_job_copy(path: Path) -> bool:
    """Whether `path` lies in the temporary copy that Ray makes of a job's working folder."""
    return "working_dir_files" in path.parts and "runtime_resources" in path.parts
