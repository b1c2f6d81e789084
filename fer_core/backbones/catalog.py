"""The built-in backbones. Each is one record, with the function that builds it above it."""

from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from fer_core.backbones import hf_models, timm_models
from fer_core.backbones.backbone import Backbone, Builder, State, convolutional_tuning, transformer_tuning
from fer_core.backbones.published import WrongWeights, load_by_layer, load_matching
from fer_core.errors import UserError, not_one_of
from fer_core.settings.tuning import Tuning, default_tuning

if TYPE_CHECKING:
    from torch.nn import Module

_TORCHVISION = "BSD-3-Clause (torchvision); trained on ImageNet, whose terms are non-commercial"
_VGG_BLOCKS = ("conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7")
_VGG_WIDTHS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def _dense_tuning(name: str) -> Tuning:
    """For networks with no batch norm, and dense layers too large for AdamW's memory."""
    changes = {"optimizer": "sgd", "weight_decay": 5e-4, "head_lr_mult": 5.0, "freeze": "conv5", "views": 4}
    return default_tuning(name, ["conv4", "conv5", "fc6"], **changes)


def _vgg(published: State | None, *layer_names: Sequence[str]) -> list["Module"]:
    import torch
    from torch import nn

    blocks: list[nn.Module] = []
    channels = 3
    with torch.device("meta"):  # random weights would take seconds
        for widths in _VGG_WIDTHS:
            layers: list[nn.Module] = []
            for width in widths:
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
                channels = width
            blocks.append(nn.Sequential(*layers, nn.MaxPool2d(2)))
        blocks.append(nn.Sequential(nn.Flatten(), nn.Linear(25088, 4096), nn.ReLU(), nn.Dropout()))
        blocks.append(nn.Sequential(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()))
    return load_by_layer(blocks, published, *layer_names)


def _vgg_face(published: State | None) -> list["Module"]:
    if published and "fc6.weight" in published and published["fc6.weight"].ndim == 4:
        raise WrongWeights("it looks like DeepFace's conversion, which expects BGR input; vgg_face_dag.pth is needed")
    convs = [f"conv{block}_{n}" for block, widths in enumerate(_VGG_WIDTHS, 1) for n in range(1, len(widths) + 1)]
    return _vgg(published, [*convs, "fc6", "fc7"])


VGG_FACE = Backbone(
    name="vgg-face",
    architecture="vgg",
    build=_vgg_face,
    blocks=_VGG_BLOCKS,
    size=224,
    mean=(129.1863, 104.7624, 93.5940),
    std=(1, 1, 1),
    licence="non-commercial research only (Visual Geometry Group, Oxford)",
    tuning=_dense_tuning("vgg-face"),
    url="https://www.robots.ox.ac.uk/~albanie/models/pytorch-mcn/vgg_face_dag.pth",
    sha256="f070b241e3faf17a08c78f8700d334413230bac5de7fbcfd01b3cf05ce10de1a",
)


def _vgg16(published: State | None) -> list["Module"]:
    convs = [f"features.{index}" for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)]
    return _vgg(published, [*convs, "pre_logits.fc1", "pre_logits.fc2"], [*convs, "classifier.0", "classifier.3"])


VGG16 = Backbone(
    name="vgg16",
    architecture="vgg",
    build=_vgg16,
    blocks=_VGG_BLOCKS,
    size=224,
    licence=_TORCHVISION,
    tuning=_dense_tuning("vgg16"),
    url="hf://timm/vgg16.tv_in1k/model.safetensors",
    sha256="57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
)


def _alexnet(published: State | None) -> list["Module"]:
    import torch
    from torch import nn

    with torch.device("meta"):
        blocks: list[nn.Module] = [
            nn.Sequential(nn.Conv2d(3, 64, 11, stride=4, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
            nn.Sequential(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
            nn.Sequential(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU(inplace=True)),
            nn.Sequential(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU(inplace=True)),
            nn.Sequential(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
            nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(9216, 4096), nn.ReLU()),
            nn.Sequential(nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU()),
        ]
    convs = [f"features.{index}" for index in (0, 3, 6, 8, 10)]
    return load_by_layer(blocks, published, [*convs, "classifier.1", "classifier.4"])


ALEXNET = Backbone(
    name="alexnet",
    architecture="alexnet",
    build=_alexnet,
    blocks=_VGG_BLOCKS,
    size=227,
    licence=_TORCHVISION,
    tuning=_dense_tuning("alexnet"),
    url="https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
    sha256="7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
)


def _facenet(published: State | None) -> list["Module"]:
    from facenet_pytorch import InceptionResnetV1
    from torch import nn

    net = InceptionResnetV1()
    load_matching(net, published)
    return [
        nn.Sequential(*list(net.children())[:7]),
        *(net.repeat_1, net.mixed_6a, net.repeat_2, net.mixed_7a, net.repeat_3, net.block8),
        nn.Sequential(net.avgpool_1a, net.dropout, nn.Flatten(), net.last_linear, net.last_bn),
    ]


_FACENET_BLOCKS = ("stem", "repeat_1", "mixed_6a", "repeat_2", "mixed_7a", "repeat_3", "block8", "embedding")
FACENET = Backbone(
    name="facenet",
    architecture="facenet",
    build=_facenet,
    blocks=_FACENET_BLOCKS,
    size=160,
    mean=(127.5, 127.5, 127.5),
    std=(128, 128, 128),
    licence="MIT (facenet-pytorch); trained on VGGFace2, which has terms of its own",
    tuning=convolutional_tuning("facenet", _FACENET_BLOCKS),
    url="https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9/20180402-114759-vggface2.pt",
    sha256="281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
)


def _onet(published: State | None) -> list["Module"]:
    from torch import nn

    from fer_core.backbones.network import FlattenWidthFirst

    blocks: list[nn.Module] = [
        nn.Sequential(nn.Conv2d(3, 32, 3), nn.PReLU(32), nn.MaxPool2d(3, 2, ceil_mode=True)),
        nn.Sequential(nn.Conv2d(32, 64, 3), nn.PReLU(64), nn.MaxPool2d(3, 2, ceil_mode=True)),
        nn.Sequential(nn.Conv2d(64, 64, 3), nn.PReLU(64), nn.MaxPool2d(2, 2, ceil_mode=True)),
        nn.Sequential(nn.Conv2d(64, 128, 2), nn.PReLU(128)),
        nn.Sequential(FlattenWidthFirst(), nn.Linear(1152, 256), nn.PReLU(256)),
    ]
    convs = [f"{kind}{number}" for number in range(1, 5) for kind in ("conv", "prelu")]
    return load_by_layer(blocks, published, [*convs, "dense5", "prelu5"])


ONET = Backbone(
    name="onet",
    architecture="onet",
    build=_onet,
    blocks=("conv1", "conv2", "conv3", "conv4", "dense5"),
    size=48,
    mean=(127.5, 127.5, 127.5),
    std=(128, 128, 128),
    licence="MIT (facenet-pytorch)",
    tuning=default_tuning("onet", ["none", "conv1", "conv2", "conv3"], lr=2e-3),
    url="package://facenet_pytorch/data/onet.pt",
)

_CLIP_MODEL = "vit_base_patch32_clip_quickgelu_224.openai"
_CLIP_BLOCKS = ("stem", *(f"block{number}" for number in range(12)), "top")
CLIP_B32 = Backbone(
    name="clip-b32",
    architecture=f"timm/{_CLIP_MODEL}",
    build=partial(timm_models.build, _CLIP_MODEL),
    blocks=_CLIP_BLOCKS,
    size=224,
    mean=(122.7709383, 116.7460125, 104.09373615),
    std=(68.5005327, 66.6321579, 70.32316305),
    licence="MIT (OpenAI), whose model card is meant for research and rules out deployed use",
    tuning=transformer_tuning("clip-b32", _CLIP_BLOCKS),
    url="hf://timm/vit_base_patch32_clip_224.openai/open_clip_model.safetensors",
    sha256="e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31",
)

BACKBONES = {value.name: value for value in list(globals().values()) if isinstance(value, Backbone)}


@cache
def backbone_named(name: str) -> Backbone:
    if name.startswith("timm/"):
        return timm_models.describe(name)
    if name.startswith("hf/"):
        return hf_models.describe(name)
    if name not in BACKBONES:
        raise not_one_of("backbone", name, [*BACKBONES, "timm/<model>", "hf/<model>", "a sweep's folder"])
    return BACKBONES[name]


def builder_of(architecture: str, config: str) -> Builder:
    """The builder of a saved model's network. It runs only installed code."""
    if architecture.startswith("timm/"):
        return partial(timm_models.build, architecture.removeprefix("timm/"))
    if architecture == "hf":
        return partial(hf_models.build, config)
    for backbone in BACKBONES.values():
        if backbone.architecture == architecture:
            return backbone.build
    raise UserError(f"The model's network, {architecture!r}, isn't one that this release can build.")
