"""Loading a state dict that has its publisher's names. Nothing may be missing, and only a classifier left over."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fer_core.backbones.backbone import State

if TYPE_CHECKING:
    from torch.nn import Module


class WrongWeights(Exception):
    """A state dict doesn't belong to the backbone."""


def load_matching(model: "Module", published: State | None) -> None:
    """For a model that has the publisher's own names."""
    if published is None:
        return
    try:
        missing, extra = model.load_state_dict(published, strict=False)
    except RuntimeError as error:
        raise WrongWeights(str(error).splitlines()[1].strip()) from None
    if missing:
        raise WrongWeights(f"it has no {missing[0]}")
    modules = dict(model.named_modules())

    def is_inside(name: str) -> bool:
        """Whether it would lie in a part that has weights. The place of a classifier that was removed has none."""
        while name not in modules:
            name = name.rpartition(".")[0]
        return name != "" and bool(list(modules[name].parameters()))

    _refuse_extra([name for name in extra if is_inside(name) or _is_filter(published[name].shape)])


def load_by_layer(blocks: list["Module"], published: State | None, *layer_names: Sequence[str]) -> list["Module"]:
    """Each of `layer_names` has one publisher's names for the layers that have weights, in order."""
    if published is None:
        return blocks
    names = max(layer_names, key=lambda names: sum(f"{name}.weight" in published for name in names))
    layers = [layer for block in blocks for layer in block.modules() if list(layer.parameters(recurse=False))]
    extra = set(published)
    for layer, name in zip(layers, names, strict=True):
        state = {}
        for part, expected in layer.state_dict().items():
            value = published.get(source := f"{name}.{part}")
            if value is not None and value.ndim == 4 and expected.ndim == 2:  # a dense layer written as a convolution
                value = value.flatten(1)
            if value is None or value.shape != expected.shape:
                raise WrongWeights(f"it has no {source} of shape {tuple(expected.shape)}")
            state[part] = value.float()
            extra.remove(source)
        layer.load_state_dict(state, assign=True)
    _refuse_extra(name for name in extra if _is_filter(published[name].shape) or name.endswith("running_mean"))
    return blocks


def _is_filter(shape: Sequence[int]) -> bool:
    return len(shape) == 4 and shape[2] > 1


def _refuse_extra(names: Iterable[str]) -> None:
    if extra := sorted(names):
        raise WrongWeights(f"it is another network, with {len(extra):,} tensors that have no place, such as {extra[0]}")
