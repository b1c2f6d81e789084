"""Finding, downloading and checking a backbone's weights file."""

import hashlib
import importlib.util
import re
import socket
from pathlib import Path

from fer_core.backbones.backbone import Backbone
from fer_core.console import say
from fer_core.errors import UserError
from fer_core.files import home

DOWNLOAD_TIMEOUT_SECONDS = 30


def find_weights(backbone: Backbone, own_file: Path | None = None) -> tuple[Path, str]:
    """The weights file, downloaded if need be, and its SHA-256."""
    if own_file is not None:
        if not own_file.is_file():
            raise UserError(f"There is no weights file at {own_file}.")
        return own_file, sha256_of(own_file)
    scheme, _, address = backbone.url.partition("://")
    if scheme == "package":
        path = packaged_file(address)
    elif not (path := _own_place(backbone)).exists():
        try:
            path = from_hub(address) if scheme == "hf" else _download(backbone, path)
        except Exception as error:
            raise _missing(backbone, f"couldn't be downloaded ({str(error).strip().splitlines()[0]})") from None
    # Hugging Face names a cached file by its SHA-256.
    expected = backbone.sha256 or (path.resolve().name if re.fullmatch("[0-9a-f]{64}", path.resolve().name) else "")
    found = sha256_of(path)
    if expected and found != expected:
        raise _missing(backbone, f"at {path.resolve()} are cut short or altered, so delete that file")
    return path, found


def packaged_file(address: str) -> Path:
    """A file inside an installed package, found without importing the package."""
    package, _, file = address.partition("/")
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise UserError(f"The package {package} isn't installed.")
    return Path(spec.origin).parent / file


def _own_place(backbone: Backbone) -> Path:
    is_hub = backbone.url.startswith("hf://")
    name = f"{backbone.name.rpartition('/')[2]}.safetensors" if is_hub else backbone.url.rpartition("/")[2]
    return home() / "weights" / name


def from_hub(address: str) -> Path:
    import huggingface_hub

    repository, _, file = address.rpartition("/")
    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    say(f"Downloading {address} from huggingface.co")
    return Path(huggingface_hub.hf_hub_download(repository, file))


def _download(backbone: Backbone, path: Path) -> Path:
    import torch.hub

    say(f"Downloading {backbone.url}")
    path.parent.mkdir(parents=True, exist_ok=True)
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)
    try:
        torch.hub.download_url_to_file(backbone.url, str(path), hash_prefix=backbone.sha256)
    finally:
        socket.setdefaulttimeout(before)
    return path


def _missing(backbone: Backbone, what_happened: str) -> UserError:
    url = re.sub(r"hf://(.*)/(.*)", r"https://huggingface.co/\1/resolve/main/\2", backbone.url)
    return UserError(
        f"The weights for {backbone.name} {what_happened}.\n"
        f"Fetch {url}\nand save it as {_own_place(backbone)}, or pass a file with --weights.\n"
        "`--backbone onet` needs no download."
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
