"""Finding a backbone's weights in a file as training scripts save them. Nothing in the file is run as code."""

import re
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from fer_core.backbones.backbone import Backbone, State
from fer_core.backbones.network import named_blocks
from fer_core.backbones.published import WrongWeights
from fer_core.errors import UserError
from fer_core.store.base import Arrays

MAX_NESTING = 3
LEAST_SHARE = 0.2  # of a state dict's tensors, for a prefix that may mark a network within it
_AVERAGED = re.compile(r"(?i)(?<![a-z])(ema|swa)(?![a-z])")


def read_checkpoint(backbone: Backbone, path: Path) -> tuple[Arrays, str]:
    """The weights under the blocks' names, and where in the file they lay, unless they are the whole of it."""
    fitting: dict[str, Arrays] = {}
    faults: list[str] = []
    for place, state in _candidates(_load(path)):
        if any(place.startswith(outer) for outer in fitting if outer.endswith(".") or not outer):
            continue
        try:
            blocks = named_blocks(backbone, state)
            fitting[place] = {name: value.contiguous().numpy() for name, value in blocks.state_dict().items()}
        except WrongWeights as error:
            faults.append(str(error))
    if not fitting and not faults:
        raise UserError(f"{path} holds no state dict. Save one with torch.save(model.state_dict(), FILE).")
    if not fitting:
        fault = min(faults, key=lambda fault: fault.startswith("it has no"))  # which a wrong prefix causes too
        raise UserError(f"{path} doesn't hold weights for {backbone.name}: {fault}.")
    first, *others = [place for place in fitting if not _AVERAGED.search(place)] or fitting
    for other in others:
        if any((fitting[first][name] != value).any() for name, value in fitting[other].items()):
            raise UserError(f"{path} holds two {backbone.name} networks, at {first!r} and {other!r}. Save one alone.")
    return fitting[first], first


def _load(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        # Whatever else a script saved, such as its arguments, is read into a stand-in that does nothing.
        stand_ins: list[Any] = [(_stand_in(name), name) for name in {*names, "argparse.Namespace"}]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise UserError(
            f"{path} is damaged, or can't be read without running code from it ({type(error).__name__}). "
            "Save the weights alone, with torch.save(model.state_dict(), FILE)."
        ) from None


def _stand_in(name: str) -> type:
    is_mapping = bool(re.search(r"(?i)dict$|CfgNode$", name))  # which the file goes on to fill

    class StandIn:
        def __new__(cls, *_: object) -> Any:
            return OrderedDict() if is_mapping else super().__new__(cls)

        def __setstate__(self, _: object) -> None:
            pass

    return StandIn


def _candidates(content: Any, place: str = "") -> Iterator[tuple[str, State]]:
    """Each dictionary of tensors, whole and then by each prefix that wrappers such as DataParallel may have added."""
    if not isinstance(content, Mapping) or place.count("/") > MAX_NESTING:
        return
    entries = {name: value for name, value in content.items() if isinstance(name, str)}
    tensors = {name: value for name, value in entries.items() if isinstance(value, torch.Tensor)}
    parts = [name.split(".")[:-1] for name in tensors]
    prefixes = Counter(
        "".join(f"{word}." for word in words[:depth])
        for depth in range(MAX_NESTING + 1)
        for words in parts
        if depth <= len(words)
    )
    for prefix, count in prefixes.items():
        if count >= LEAST_SHARE * len(tensors):
            yield place + prefix, {n.removeprefix(prefix): v for n, v in tensors.items() if n.startswith(prefix)}
    for name, value in entries.items():
        yield from _candidates(value, f"{place}{name}/")
