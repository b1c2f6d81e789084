"""Rows of pixels or activations, drawn by number from the store's chunks."""

from collections.abc import Sequence

import numpy as np
import torch


class ShardedArray:
    """Reads from shared memory, or from its own copy once it has been made resident on a device."""

    def __init__(self, shards: Sequence[np.ndarray]) -> None:
        channels = max(shard.shape[-1] for shard in shards)  # a grey shard of pixels has one
        self._shards = [np.broadcast_to(shard, (*shard.shape[:-1], channels)) for shard in shards]
        self._starts = np.cumsum([0, *map(len, shards)])
        self._resident: torch.Tensor | None = None
        self.nbytes = sum(shard.nbytes for shard in self._shards)

    @property
    def device(self) -> torch.device:
        """Where `take` wants its row numbers."""
        return torch.device("cpu") if self._resident is None else self._resident.device

    def make_resident(self, device: torch.device) -> None:
        first = torch.from_numpy(self._shards[0][:1].copy())
        self._resident = first.new_empty((int(self._starts[-1]), *first.shape[1:]), device=device)
        for start, shard in zip(self._starts, self._shards, strict=False):
            self._resident[start : start + len(shard)] = torch.from_numpy(shard.copy())

    def take(self, rows: torch.Tensor) -> torch.Tensor:
        """Always a copy, so that an in-place layer can't damage what other trials read."""
        if self._resident is not None:
            return self._resident[rows]
        shards = np.searchsorted(self._starts, rows.numpy(), "right") - 1
        places = rows.numpy() - self._starts[shards]
        return torch.from_numpy(
            np.array([self._shards[shard][place] for shard, place in zip(shards, places, strict=True)])
        )


def to_rows(activations: torch.Tensor) -> np.ndarray:
    """Activations as the store keeps them: channels last, and bf16, which NumPy lacks, as 16-bit integers."""
    rows = activations.permute(0, 2, 3, 1) if activations.ndim == 4 else activations
    return (rows.view(torch.int16) if rows.dtype == torch.bfloat16 else rows).contiguous().cpu().numpy()


def from_rows(rows: torch.Tensor) -> torch.Tensor:
    rows = rows.view(torch.bfloat16) if rows.dtype == torch.int16 else rows
    return rows.permute(0, 3, 1, 2) if rows.ndim == 4 else rows
