"""From 256 px crops to class probabilities. The final test and the saved model both run this code."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from fer_core.backbones.backbone import stored_side
from fer_core.backbones.network import Normalise, as_tensors, run_frozen
from fer_core.data.images import Photo, decode
from fer_core.evaluation.model_files import ModelSpec
from fer_core.faces.corruptions import Corruption, corrupted
from fer_core.faces.crop import Face, crop_face, resize_crop
from fer_core.store.base import Arrays
from fer_core.training.activations import ready_blocks
from fer_core.training.head import Head

BATCH = 64


class Classifier:
    """Runs in fp32 whatever the sweep trained in, so that any machine gives the answers that were scored."""

    def __init__(self, spec: ModelSpec, weights: Arrays, device: torch.device | str = "cpu") -> None:
        self.spec, self._device = spec, device
        head_state = as_tensors({name: weights[f"head.{name}"] for name in ("weight", "bias")})
        head = Head(head_state["weight"], len(spec.classes), spec.pooling)
        head.load_state_dict(head_state)
        self._network = ready_blocks(spec.backbone, spec.block_weights(weights), device)
        self._network.add_module("head", head.to(device))
        self._normalise = Normalise(spec.backbone).to(device)

    def probabilities(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        pixels = [self._window(crop) for crop in crops]
        batches = [np.stack(pixels[start : start + BATCH]) for start in range(0, len(pixels), BATCH)]
        windows = (torch.from_numpy(batch).to(self._device) for batch in batches)
        versions = ([x, x.flip(2)] if self.spec.flip_average else [x] for x in windows)
        return self.probabilities_from(0, (map(self._normalise, batch) for batch in versions))

    def probabilities_from(self, depth: int, batches: Iterable[Iterable[torch.Tensor]]) -> np.ndarray:
        """Each batch holds the versions of its images to average over, as the first `depth` blocks left them."""
        blocks = list(self._network.named_children())[depth:]
        logits = [
            torch.stack([run_frozen(blocks, x, "fp32", ["head"])["head"] for x in versions]).mean(0)
            for versions in batches
        ]
        return torch.cat(logits).softmax(1).cpu().numpy() if logits else np.zeros((0, len(self.spec.classes)))

    def block_outputs(self, crop: np.ndarray) -> dict[str, np.ndarray]:
        x = self._normalise(torch.from_numpy(self._window(crop)[None].copy()).to(self._device))
        outputs = run_frozen(self._network.named_children(), x, "fp32", self.spec.backbone.blocks)
        return {name: outputs[name][0].cpu().numpy() for name in self.spec.backbone.blocks}

    def test(self, photos: Sequence[tuple[Photo, Face, int]], corruptions: Sequence[Corruption]) -> np.ndarray:
        """Probabilities as photos x corruptions x classes, or with no corruptions, as photos x 1 x classes."""
        crops = ((crop_face(decode(photo), face, self.spec.framing), seed) for photo, face, seed in photos)
        versions = (v for crop, seed in crops for v in (corrupted(crop, corruptions, seed) if corruptions else [crop]))
        return self.probabilities(versions).reshape(len(photos), -1, len(self.spec.classes))

    def _window(self, crop: np.ndarray) -> np.ndarray:
        size = self.spec.size
        start = (stored_side(size) - size) // 2
        return resize_crop(crop, stored_side(size))[start : start + size, start : start + size]
