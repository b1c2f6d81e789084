"""Each backbone, loaded from a generated file with its publisher's names and shapes, matches the publisher's model."""

import hashlib
import http.server
import threading
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from torch import nn

from fer_core.backbones.catalog import BACKBONES, backbone_named
from fer_core.backbones.checkpoints import read_checkpoint
from fer_core.backbones.network import Normalise, load_blocks
from fer_core.backbones.weights import find_weights
from fer_core.errors import UserError


def vgg_face():
    import torchvision

    model = torchvision.models.vgg16(num_classes=2622, init_weights=False)
    convs = [f"conv{block}_{n + 1}" for block, count in enumerate((2, 2, 3, 3, 3), 1) for n in range(count)]
    names = [f"{layer}.{part}" for layer in (*convs, "fc6", "fc7", "fc8") for part in ("weight", "bias")]
    state = dict(zip(names, model.state_dict().values(), strict=True))
    model.classifier[6] = nn.Identity()
    return state, model


def alexnet():
    import torchvision

    model = torchvision.models.alexnet()
    state = model.state_dict()
    model.classifier[6] = nn.Identity()
    return state, model


def facenet():
    from facenet_pytorch import InceptionResnetV1

    model = InceptionResnetV1(classify=True, num_classes=8631)
    state = model.state_dict()
    model.logits = nn.Identity()
    return state, model


def from_timm(name):
    import timm

    model = timm.create_model(name)
    state = model.state_dict()
    model.reset_classifier(0)
    return state, model


PUBLISHERS = {
    "vgg-face": vgg_face,
    "alexnet": alexnet,
    "facenet": facenet,
    "vgg16": lambda: from_timm("vgg16"),
    "clip-b32": lambda: from_timm("vit_base_patch32_clip_quickgelu_224"),
    **{
        f"timm/{n}": lambda n=n: from_timm(n)
        for n in ("resnet18.a1_in1k", "mobilenetv3_large_100.ra_in1k", "convnext_atto")
    },
}


@pytest.mark.parametrize("name", PUBLISHERS)
def test_the_blocks_compute_what_the_published_model_does(name, tmp_path):
    state, published = PUBLISHERS[name]()
    file = tmp_path / ("own.safetensors" if "/" in name else "own.pth")
    (safetensors.torch.save_file if "/" in name else torch.save)(state, file)
    backbone = backbone_named(name)
    blocks = load_blocks(backbone, read_checkpoint(backbone, file)[0])
    file.unlink()
    x = 50 * torch.randn(1, 3, backbone.size, backbone.size)
    with torch.no_grad():
        torch.testing.assert_close(blocks(x), published.eval()(x), rtol=1e-3, atol=1e-4)
    assert tuple(dict(blocks.named_children())) == backbone.blocks
    assert len(backbone.blocks) >= 5


def test_onet_is_mtcnns_last_network():
    from facenet_pytorch import ONet

    backbone, published, seen = BACKBONES["onet"], ONet(), []
    published.prelu5.register_forward_hook(lambda _, __, output: seen.append(output))
    published(x := torch.randn(2, 3, 48, 48))
    blocks = load_blocks(backbone, read_checkpoint(backbone, find_weights(backbone)[0])[0])
    torch.testing.assert_close(blocks(x), seen[0])


def test_vgg_face_takes_rgb_from_0_to_255():
    red = torch.tensor([255, 0, 0], dtype=torch.uint8).expand(1, 2, 2, 3)
    assert Normalise(BACKBONES["vgg-face"])(red)[0, :, 1, 1].tolist() == pytest.approx(
        [125.81, -104.76, -93.59], abs=0.01
    )


def spring(message):
    pytest.fail(message)


class Trap:
    def __init__(self, function):
        self.function = function

    def __reduce__(self):
        return self.function, ("pickled code ran",)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"fc6.weight": torch.zeros(2, 2, 7, 7)}, "DeepFace"),
        ({"conv1_1.weight": torch.zeros(1)}, r"no conv1_1.weight of shape \(64, 3, 3, 3\)"),
        ({"conv1_1.weight": Trap(pytest.fail)}, "can't be read without running code"),  # an object that is called
        ({"conv1_1.weight": Trap(spring)}, "holds no state dict"),  # a function, which becomes an inert stand-in
    ],
)
def test_the_wrong_file_is_refused(tmp_path, state, message):
    torch.save(state, tmp_path / "own.pth")
    with pytest.raises(UserError, match=message):
        read_checkpoint(BACKBONES["vgg-face"], tmp_path / "own.pth")


def test_a_download_is_verified_and_a_failure_says_where_the_file_goes(fer_home):
    body = [b"cut sh"]

    class Host(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body[0])

    with http.server.HTTPServer(("127.0.0.1", 0), Host) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, place = f"http://127.0.0.1:{server.server_port}/net.pth", fer_home / "weights" / "net.pth"
        backbone = replace(BACKBONES["alexnet"], url=url, sha256=hashlib.sha256(b"cut short").hexdigest())
        with pytest.raises(UserError, match=rf"(?s)couldn't be downloaded.*{place}.*--backbone onet"):
            find_weights(backbone)
        assert not place.exists()
        body[0] = b"cut short"
        assert find_weights(backbone) == (place, backbone.sha256)
        server.shutdown()
    place.write_bytes(b"cut")
    with pytest.raises(UserError, match="cut short or altered"):
        find_weights(backbone)


@pytest.mark.services
def test_published_weights_download_from_hugging_face():
    backbone = backbone_named("timm/resnet18.a1_in1k")
    weights, _ = read_checkpoint(backbone, find_weights(backbone)[0])
    assert weights["layer4.0.1.bn2.running_var"].shape == (512,)
