"""The facts about each backbone. Nothing here imports PyTorch, so settings can be checked at once."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from fer_core.errors import not_one_of

Precision = Literal["fp32", "bf16"]
Triple = tuple[float, float, float]
IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_VGG_BLOCKS = ("conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7")


@dataclass(frozen=True)
class Backbone:
    name: str
    architecture: str  # vgg, alexnet, onet, facenet, or timm/<model>
    blocks: tuple[str, ...]
    size: int  # of the square RGB input
    mean: Triple  # on the 0 to 255 scale
    std: Triple
    licence: str  # of the published weights
    url: str = ""  # https://..., hf://REPOSITORY/FILE, or package://PACKAGE/FILE
    sha256: str = ""
    resizable: bool = False


BACKBONES = {
    backbone.name: backbone
    for backbone in (
        Backbone(
            "vgg-face",
            "vgg",
            _VGG_BLOCKS,
            224,
            (129.1863, 104.7624, 93.5940),
            (1, 1, 1),
            "non-commercial research only (Visual Geometry Group, Oxford)",
            "https://www.robots.ox.ac.uk/~albanie/models/pytorch-mcn/vgg_face_dag.pth",
            "f070b241e3faf17a08c78f8700d334413230bac5de7fbcfd01b3cf05ce10de1a",
        ),
        Backbone(
            "vgg16",
            "vgg",
            _VGG_BLOCKS,
            224,
            IMAGENET_MEAN,
            IMAGENET_STD,
            "BSD-3-Clause (torchvision); trained on ImageNet, whose terms are non-commercial",
            "hf://timm/vgg16.tv_in1k/model.safetensors",
            "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
        ),
        Backbone(
            "alexnet",
            "alexnet",
            _VGG_BLOCKS,
            227,
            IMAGENET_MEAN,
            IMAGENET_STD,
            "BSD-3-Clause (torchvision); trained on ImageNet, whose terms are non-commercial",
            "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
            "7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
        ),
        Backbone(
            "facenet",
            "facenet",
            ("stem", "repeat_1", "mixed_6a", "repeat_2", "mixed_7a", "repeat_3", "block8", "embedding"),
            160,
            (127.5, 127.5, 127.5),
            (128, 128, 128),
            "MIT (facenet-pytorch); trained on VGGFace2, which has terms of its own",
            "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9/20180402-114759-vggface2.pt",
            "281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
        ),
        Backbone(
            "onet",
            "onet",
            ("conv1", "conv2", "conv3", "conv4", "dense5"),
            48,
            (127.5, 127.5, 127.5),
            (128, 128, 128),
            "MIT (facenet-pytorch)",
            "package://facenet_pytorch/data/onet.pt",
        ),
        Backbone(
            "clip-b32",
            "timm/vit_base_patch32_clip_quickgelu_224.openai",
            ("stem", *(f"block{number}" for number in range(12)), "top"),
            224,
            (122.7709383, 116.7460125, 104.09373615),
            (68.5005327, 66.6321579, 70.32316305),
            "MIT (OpenAI), whose model card is meant for research and rules out deployed use",
            "hf://timm/vit_base_patch32_clip_224.openai/open_clip_model.safetensors",
            "e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31",
        ),
    )
}


@cache
def backbone_named(name: str) -> Backbone:
    if name in BACKBONES:
        return BACKBONES[name]
    if name.startswith("timm/"):
        from fer_core.models import timm_models

        return timm_models.describe(name)
    raise not_one_of("backbone", name, [*BACKBONES, "timm/<model>"])


def stored_side(size: int) -> int:
    """The side to which a crop is resized so that the input is its middle seven eighths, as 224 is of 256."""
    return size + 2 * round(size / 14)
