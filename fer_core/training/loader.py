"""Batches for the trainable part of a network: pixels, cached activations, or activations computed on the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from fer_core.backbones.backbone import Precision, stored_side
from fer_core.backbones.network import run_frozen
from fer_core.training.arrays import ShardedArray, from_rows
from fer_core.training.augment import augmented, draws, with_own
from fer_core.training.views import View, mixed

SCORING_BATCH = 64


@dataclass(frozen=True, eq=False)
class Loader:
    stored: ShardedArray
    slots: np.ndarray  # views x images: the stored row for each
    ids: np.ndarray
    views: Sequence[View]
    size: int
    normalise: nn.Module | None  # None when the stored rows are activations
    own_augmentation: Callable[..., torch.Tensor] | None
    frozen: Sequence[tuple[str, nn.Module]]  # the frozen blocks that the stored rows have yet to pass
    precision: Precision
    device: torch.device
    saved_seconds: float = 0  # per image drawn, by not running the cached blocks

    def __len__(self) -> int:
        return len(self.ids)

    def batches(self, images: np.ndarray, views: np.ndarray, batch_size: int) -> Iterator[torch.Tensor]:
        """The given view of each given image, in order. All indices move to the device once, ahead of the loop."""
        slots = torch.from_numpy(self.slots[views, images]).to(self.stored.device).split(batch_size)
        rows = (self.stored.take(batch).to(self.device, non_blocking=True) for batch in slots)
        if self.normalise is None:
            inputs = map(from_rows, rows)
        else:
            inputs = map(self.normalise, self._viewed(rows, images, views, batch_size))
        for x in inputs:
            if self.frozen:
                (x,) = run_frozen(self.frozen, x, self.precision, [self.frozen[-1][0]]).values()
            yield x

    def in_order(self, view: int, batch_size: int = SCORING_BATCH) -> Iterator[torch.Tensor]:
        return self.batches(np.arange(len(self)), np.full(len(self), view), batch_size)

    def _viewed(
        self, pixels: Iterator[torch.Tensor], images: np.ndarray, views: np.ndarray, batch_size: int
    ) -> Iterator[torch.Tensor]:
        windows = torch.from_numpy(self._windows(images, views)).to(self.device).split(batch_size)
        if (how := self.views[0].augmentation) is None:  # a loader's views all have the same
            return map(_crop, pixels, windows)
        seeds = np.stack([mixed(self.ids, view.seed + 2) for view in self.views])[views, images]
        drawn = torch.from_numpy(draws(how, seeds, self.size)).to(self.device).split(batch_size)
        batches = map(augmented, pixels, windows, drawn)
        if (own := self.own_augmentation) is None:
            return batches
        return (with_own(own, x, seeds[n * batch_size :][:batch_size]) for n, x in enumerate(batches))

    def _windows(self, images: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Images x 2 x size: which rows and which columns of the stored pixels make each input."""
        margin = stored_side(self.size) - self.size
        offsets = np.stack([view.offsets(self.ids, margin) for view in self.views])[views, images]
        windows = offsets[:, :, None] + np.arange(self.size)
        mirrored = np.array([view.mirrored for view in self.views])[views]
        windows[mirrored, 1] = windows[mirrored, 1, ::-1]
        return windows


def _crop(pixels: torch.Tensor, windows: torch.Tensor) -> torch.Tensor:
    count, side, _, channels = pixels.shape
    size = windows.shape[2]
    numbers = torch.arange(count, device=pixels.device)[:, None]
    rows = (
        pixels.view(count * side, -1).index_select(0, (numbers * side + windows[:, 0]).flatten()).view(count, size, -1)
    )
    columns = (windows[:, 1, :, None] * channels + torch.arange(channels, device=pixels.device)).view(count, 1, -1)
    return rows.gather(2, columns.expand(-1, size, -1)).view(count, size, size, channels)
