import json
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import ray.autoscaler
import yaml

from fer_core.cli.sweep import sweep_command
from tests.support import ROOT


def test_the_vm_launchers_file_fits_rays_schema():
    schema = json.loads(Path(ray.autoscaler.__file__).with_name("ray-schema.json").read_text())
    config = yaml.safe_load((ROOT / "cluster" / "vm-launcher.yaml").read_text())
    assert list(jsonschema.Draft7Validator(schema).iter_errors(config)) == []
    assert config["auth_mode"] == "token"


def test_the_rayjob_runs_a_real_command_on_the_pinned_ray_with_durable_storage():
    claim, job = yaml.safe_load_all((ROOT / "cluster" / "kuberay.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    assert sweep_command.make_context("sweep", shlex.split(job["spec"]["entrypoint"])[2:]).params["name"] == "msptl"
    assert f"\nray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    head = cluster["headGroupSpec"]["template"]["spec"]
    assert head["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert (
        f"FER_HOME={head['containers'][0]['volumeMounts'][0]['mountPath']} "
        in (ROOT / "cluster" / "Dockerfile").read_text()
    )


def test_the_image_copies_files_that_exist_and_the_slurm_script_parses():
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster" / "Dockerfile").read_text(), re.MULTILINE)
    assert [name for name in " ".join(copied).split() if not (ROOT / name).exists()] == []
    assert subprocess.run(["bash", "-n", ROOT / "cluster" / "slurm.sbatch"]).returncode == 0
