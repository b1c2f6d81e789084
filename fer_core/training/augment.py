"""Turning, scaling, brightening and erasing, and a sweep file's own augmentation. Each image is treated alone."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import grid_sample

from fer_core.backbones.network import seed_generators, seeded
from fer_core.training.views import Augmentation, mixed

ERASED_SIDES = (0.2, 0.5)  # as shares of the image's side
GREY = 128


def draws(how: Augmentation, seeds: np.ndarray, size: int) -> np.ndarray:
    """A row per image: its turn's cosine and sine, over its scale; its brightness; and the erased box's edges."""
    turn, zoom, light, chance, *box = ((mixed(seeds, n) >> np.uint64(11)) / 2**53 for n in range(8))
    angle, scale = np.radians(how.rotation * (2 * turn - 1)), 1 + how.scale * (2 * zoom - 1)
    sides = size * np.interp(box[:2], (0, 1), ERASED_SIDES) * (chance < how.erasing)
    starts = (size - sides) * box[2:]
    columns = [np.cos(angle) / scale, np.sin(angle) / scale, 1 + how.brightness * (2 * light - 1)]
    return np.stack([*columns, *starts, *(starts + sides)], 1).astype(np.float32)


def augmented(pixels: torch.Tensor, windows: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
    """8-bit images x size x size x channels, from stored pixels, each image's rows and columns, and its `draws`."""
    cos, sin, light, top, left, bottom, right = drawn.T[:, :, None, None]
    centre = (pixels.shape[1] - 1) / 2
    y, x = windows[:, 0, :, None] / centre - 1, windows[:, 1, None, :] / centre - 1
    grid = torch.stack([cos * x - sin * y, sin * x + cos * y], 3)
    images = grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, padding_mode="border", align_corners=True)
    places = torch.arange(windows.shape[2], device=pixels.device)
    erased = ((places[:, None] >= top) & (places[:, None] < bottom)) & ((places >= left) & (places < right))
    images = images.mul_(light[:, None]).masked_fill_(erased[:, None], GREY).round_().clamp_(0, 255)
    return images.to(torch.uint8).permute(0, 2, 3, 1)


def with_own(function: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor, seeds: np.ndarray) -> torch.Tensor:
    """Call `function` on each image, as 3 x size x size bytes on the CPU, with every global generator seeded for it."""
    results = []
    with seeded():  # so that dropout draws the same numbers whether or not the views come from the cache
        for image, seed in zip(images.expand(-1, -1, -1, 3).permute(0, 3, 1, 2).cpu(), seeds.tolist(), strict=True):
            seed_generators(seed)
            results.append(result := torch.as_tensor(function(image.clone(memory_format=torch.contiguous_format))))
            if (result.dtype, result.shape) != (image.dtype, image.shape):
                wanted, found = (f"{x.dtype} of {tuple(x.shape)}" for x in (image, result))
                raise TypeError(f"An augmentation must return what it is given, {wanted}, and not {found}.")
    return torch.stack(results).permute(0, 2, 3, 1).to(images.device)
