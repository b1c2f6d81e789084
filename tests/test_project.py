"""The tree as a whole: its layers, and its installation."""

import ast
import site
import subprocess
import sys

import pytest

from tests.support import ROOT, fer

LAYERS = ["errors", "files", "console", "store", "data", "faces", "settings", "backbones", "training", "records"]
LAYERS += ["evaluation", "search", "runtime", "report", "tracking", "driver", "cli", "api"]


def imports(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return [name.split(".") for name in modules + [node.module for node in nodes if isinstance(node, ast.ImportFrom)]]


def test_every_module_lies_in_a_layer():
    package = ROOT / "fer_core"
    tops = {path.relative_to(package).parts[0].removesuffix(".py") for path in package.rglob("*.py")}
    assert tops == {"__init__", *LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    for path in [*(ROOT / "fer_core").glob(f"{layer}.py"), *(ROOT / "fer_core" / layer).rglob("*.py")]:
        for package, *inner in imports(path):
            assert package != "fer_core" or not inner or LAYERS.index(inner[0]) <= LAYERS.index(layer), (path, inner)
            assert package != "ray" or layer == "runtime", path
            assert package != "mlflow" or LAYERS.index(layer) > LAYERS.index("evaluation"), path


def test_training_needs_only_pytorch():
    others = "ray mlflow cv2 PIL scipy timm torchvision safetensors pydantic rich platformdirs"
    block = f"import sys; sys.modules.update(dict.fromkeys({others.split()})); "
    run = "from tests.training.test_devices import *; print(Rig(RECIPE).fold(RECIPE)['best'])"
    assert int(subprocess.check_output([sys.executable, "-c", block + run], cwd=ROOT)) >= 1


@pytest.mark.services
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_runs_a_sweep_from_another_folder(form, tmp_path):
    """The new environment borrows this one's dependencies, but not its editable install."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if form == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env" / "bin" / "python"
    package = next(tmp_path.glob("*.whl")) if form == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "--python", python, "install", "--no-deps", package], check=True)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    where = subprocess.check_output(
        [python, "-c", "import fer_core; print(fer_core.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(tmp_path))
    arguments = ["--trials", 2, "--folds", 1, "--set", "freeze=conv3", "--compare", "none", "--out", "sweep"]
    log = fer(
        "sweep", "msptl", *arguments, program=python.with_name("fer"), cwd=tmp_path, env={"FER_HOME": tmp_path / "home"}
    )
    assert "The winner scores" in log.stderr and "behind" not in log.stderr
    assert (tmp_path / "sweep" / "report.html").exists()
