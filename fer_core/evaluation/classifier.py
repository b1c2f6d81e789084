"""From faces to each member's logits. The final test and the saved model both run this code."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fer_core.backbones.backbone import stored_side
from fer_core.backbones.network import Normalise, as_tensors, run_frozen
from fer_core.data.images import Photo, decode
from fer_core.evaluation.spec import Member
from fer_core.faces.corruptions import Corruption, corrupted
from fer_core.faces.crop import Face, Framing, crop_face, resize_crop
from fer_core.store.base import Arrays
from fer_core.training.activations import ready_blocks
from fer_core.training.head import Head

BATCH = 64
Blocks = list[tuple[str, nn.Module]]
Crops = Callable[[Framing], Iterable[np.ndarray]]  # the same faces at 256 px, however a member wants them framed


class Classifier:
    """Runs in fp32 whatever the sweep trained in, so that any machine gives the answers that were scored."""

    def __init__(self, members: Sequence[Member], weights: Arrays, device: torch.device | str = "cpu") -> None:
        self._members, self._weights, self._device = members, weights, device
        self._tops = [self._top(member) for member in members]
        self._frozen: dict[str, Blocks] = {}
        self._sharing: dict[tuple[str, int, Framing], list[int]] = defaultdict(list)  # members that share a pass
        for number, member in enumerate(members):
            self._sharing[member.frozen_prefix, member.size, member.framing].append(number)

    def logits(self, crops: Crops) -> np.ndarray:
        """Members x faces x classes."""
        found: list[list[torch.Tensor]] = [[] for _ in self._members]
        for (_, size, framing), numbers in self._sharing.items():
            windows = (_window(crop, size) for crop in crops(framing))
            while batch := list(itertools.islice(windows, BATCH)):
                pixels = torch.from_numpy(np.stack(batch)).to(self._device)
                plain = self._run(numbers, pixels)
                mirrored = self._run([n for n in numbers if self._members[n].flip_average], pixels.flip(2))
                for n in numbers:
                    found[n].append(_mean([plain[n], mirrored[n]] if n in mirrored else [plain[n]]))
        return np.stack([torch.cat(batches).cpu().numpy() for batches in found])

    def test(self, photos: Sequence[tuple[Photo, Face, int]], corruptions: Sequence[Corruption]) -> np.ndarray:
        """Logits as members x photos x corruptions x classes. With no corruptions, that axis has the clean image."""

        def crops(framing: Framing) -> Iterable[np.ndarray]:
            for photo, face, seed in photos:
                crop = crop_face(decode(photo), face, framing)
                yield from corrupted(crop, corruptions, seed) if corruptions else [crop]

        return self.logits(crops).reshape(len(self._members), len(photos), max(1, len(corruptions)), -1)

    def logits_after_frozen(self, batches: Iterable[Iterable[torch.Tensor]]) -> np.ndarray:
        """The first member's. A batch holds the versions of its images to average, as its frozen blocks left them."""
        logits = [_mean([self._head_output(0, x) for x in versions]) for versions in batches]
        return torch.cat(logits).cpu().numpy()

    def block_outputs(self, crop: np.ndarray) -> dict[str, np.ndarray]:
        """The first member's."""
        member = self._members[0]
        pixels = torch.from_numpy(_window(crop, member.size)[None].copy()).to(self._device)
        blocks = self._frozen_blocks(member)[: member.frozen] + self._tops[0]
        outputs = run_frozen(blocks, self._normalised(member, pixels), "fp32", member.backbone.blocks)
        return {name: outputs[name][0].cpu().numpy() for name in member.backbone.blocks}

    def _run(self, numbers: Sequence[int], pixels: torch.Tensor) -> Mapping[int, torch.Tensor]:
        """These members' logits, from one pass through the frozen blocks that they share."""
        if not numbers:
            return {}
        first, depths = self._members[numbers[0]], {self._members[n].frozen for n in numbers} - {0}
        inputs, blocks = {0: self._normalised(first, pixels)}, self._frozen_blocks(first)[: max(depths, default=0)]
        if depths:
            outputs = run_frozen(blocks, inputs[0], "fp32", [blocks[depth - 1][0] for depth in depths])
            inputs |= {depth: outputs[blocks[depth - 1][0]] for depth in depths}
        return {n: self._head_output(n, inputs[self._members[n].frozen]) for n in numbers}

    def _head_output(self, number: int, x: torch.Tensor) -> torch.Tensor:
        return run_frozen(self._tops[number], x, "fp32", ["head"])["head"]

    def _normalised(self, member: Member, pixels: torch.Tensor) -> torch.Tensor:
        return Normalise(member.backbone).to(self._device)(pixels)

    def _frozen_blocks(self, member: Member) -> Blocks:
        """As many of its backbone's own blocks as any member uses."""
        if member.frozen_prefix not in self._frozen:
            deepest = max((m for m in self._members if m.frozen_prefix == member.frozen_prefix), key=lambda m: m.frozen)
            backbone = replace(deepest.backbone, blocks=deepest.backbone.blocks[: deepest.frozen])
            blocks = ready_blocks(backbone, deepest.frozen_weights(self._weights), self._device)
            self._frozen[member.frozen_prefix] = list(blocks.named_children())
        return self._frozen[member.frozen_prefix]

    def _top(self, member: Member) -> Blocks:
        """The blocks that were trained, and the head."""
        state = as_tensors(member.head_weights(self._weights))
        head = Head(state["weight"], len(state["bias"]), member.pooling)
        head.load_state_dict(state)
        blocks = ready_blocks(member.backbone, member.trained_weights(self._weights), self._device, member.frozen)
        return [*blocks.named_children(), ("head", head.to(self._device))]


def _mean(versions: list[torch.Tensor]) -> torch.Tensor:
    return torch.stack(versions).mean(0)


def _window(crop: np.ndarray, size: int) -> np.ndarray:
    start = (stored_side(size) - size) // 2
    return resize_crop(crop, stored_side(size))[start : start + size, start : start + size]
