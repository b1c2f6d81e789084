"""Each architecture as named blocks, and how a published state dict maps onto them."""

from collections import OrderedDict
from collections.abc import Mapping

import torch
from torch import nn

from fer_core.models.catalog import Backbone
from fer_core.models.prelu import PooledPReLU
from fer_core.models.winograd import use_winograd

State = dict[str, torch.Tensor]

_VGG_WIDTHS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
_VGG_FEATURES = [f"features.{index}" for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)]
_VGG_CONVS = [f"conv{block}_{n}" for block, widths in enumerate(_VGG_WIDTHS, 1) for n in range(1, len(widths) + 1)]
# The published names of the layers that have weights, in order. A backbone may have several publishers.
_LAYER_NAMES = {
    "vgg-face": [[*_VGG_CONVS, "fc6", "fc7"]],
    "vgg16": [[*_VGG_FEATURES, "pre_logits.fc1", "pre_logits.fc2"], [*_VGG_FEATURES, "classifier.0", "classifier.3"]],
    "alexnet": [[*(f"features.{index}" for index in (0, 3, 6, 8, 10)), "classifier.1", "classifier.4"]],
    "onet": [["conv1", "prelu1", "conv2", "prelu2", "conv3", "prelu3", "conv4", "prelu4", "dense5", "prelu5"]],
}


class WrongWeights(Exception):
    """A state dict doesn't belong to the backbone."""


def build_blocks(backbone: Backbone, state: Mapping[str, torch.Tensor] | None = None) -> nn.Sequential:
    """The blocks, holding `state` (as from `convert_weights`) without a copy, or else random weights."""
    with torch.device("meta" if state is not None and backbone.name in _LAYER_NAMES else "cpu"):
        blocks = _blocks(backbone, None)
    if state is not None:
        blocks.load_state_dict(state, assign=True)
    use_winograd(blocks)
    return blocks


def convert_weights(backbone: Backbone, published: State) -> State:
    """Rename a published state dict to the blocks' names. Every weight must be there, in the right shape."""
    if backbone.name not in _LAYER_NAMES:
        return _blocks(backbone, published).state_dict()
    if backbone.name == "vgg-face" and published.get("fc6.weight", torch.empty(0)).ndim == 4:
        raise WrongWeights("it looks like DeepFace's conversion, which expects BGR input; vgg_face_dag.pth is needed")
    layers = max(_LAYER_NAMES[backbone.name], key=lambda names: sum(f"{name}.weight" in published for name in names))
    with torch.device("meta"):
        ours = _blocks(backbone, None).state_dict()
    theirs = dict(zip(dict.fromkeys(name.rpartition(".")[0] for name in ours), layers, strict=True))
    state = {}
    for name, expected in ours.items():
        layer, _, part = name.rpartition(".")
        value = published.get(source := f"{theirs[layer]}.{part}")
        if value is not None and value.ndim == 4 and expected.ndim == 2:  # a dense layer written as a convolution
            value = value.flatten(1)
        if value is None or value.shape != expected.shape:
            raise WrongWeights(f"it has no {source} of shape {tuple(expected.shape)}")
        state[name] = value.float()
    return state


def load_all(model: nn.Module, published: State) -> None:
    """Load every weight that `model` has. The publisher's classifier, which the model lacks, is ignored."""
    try:
        missing = model.load_state_dict(published, strict=False).missing_keys
    except RuntimeError as error:
        raise WrongWeights(str(error).splitlines()[1].strip()) from None
    if missing:
        raise WrongWeights(f"it has no {missing[0]}")


def _blocks(backbone: Backbone, published: State | None) -> nn.Sequential:
    if backbone.architecture.startswith("timm/"):
        from fer_core.models import timm_models

        modules = list(timm_models.blocks(backbone.architecture, published).values())
    elif backbone.architecture == "facenet":
        modules = _facenet(published)
    else:
        modules = {"vgg": _vgg, "alexnet": _alexnet, "onet": _onet}[backbone.architecture]()
    return nn.Sequential(OrderedDict(zip(backbone.blocks, modules, strict=False)))  # a saved model may be cut short


def _vgg() -> list[nn.Module]:
    blocks: list[nn.Module] = []
    channels = 3
    for widths in _VGG_WIDTHS:
        layers: list[nn.Module] = []
        for width in widths:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
            channels = width
        blocks.append(nn.Sequential(*layers, nn.MaxPool2d(2)))
    return [
        *blocks,
        nn.Sequential(nn.Flatten(), nn.Linear(25088, 4096), nn.ReLU(), nn.Dropout()),
        nn.Sequential(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
    ]


def _alexnet() -> list[nn.Module]:
    return [
        nn.Sequential(nn.Conv2d(3, 64, 11, stride=4, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
        nn.Sequential(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
        nn.Sequential(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU(inplace=True)),
        nn.Sequential(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU(inplace=True)),
        nn.Sequential(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
        nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(9216, 4096), nn.ReLU()),
        nn.Sequential(nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU()),
    ]


class _FlattenWidthFirst(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 3, 2, 1).flatten(1)


def _onet() -> list[nn.Module]:
    return [
        nn.Sequential(nn.Conv2d(3, 32, 3), PooledPReLU(32, window=3)),
        nn.Sequential(nn.Conv2d(32, 64, 3), PooledPReLU(64, window=3)),
        nn.Sequential(nn.Conv2d(64, 64, 3), PooledPReLU(64, window=2)),
        nn.Sequential(nn.Conv2d(64, 128, 2), PooledPReLU(128)),
        nn.Sequential(_FlattenWidthFirst(), nn.Linear(1152, 256), nn.PReLU(256)),
    ]


def _facenet(published: State | None) -> list[nn.Module]:
    from facenet_pytorch import InceptionResnetV1

    net = InceptionResnetV1()
    if published is not None:
        load_all(net, published)
    return [
        nn.Sequential(*list(net.children())[:7]),
        *(net.repeat_1, net.mixed_6a, net.repeat_2, net.mixed_7a, net.repeat_3, net.block8),
        nn.Sequential(net.avgpool_1a, net.dropout, nn.Flatten(), net.last_linear, net.last_bn),
    ]
