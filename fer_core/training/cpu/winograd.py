"""3 x 3 convolutions by Winograd's minimal filtering, F(4x4, 3x3), for fp32 on CPUs.

It takes a quarter of the multiplications (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016),
and PyTorch's CPU kernels don't use it. The transforms on either side pay off only where channels are many and the map
is small; elsewhere the layer runs as usual. Results differ from the direct sum by rounding, about 1e-5 of their spread.
"""

from functools import cache
from typing import Any

import torch
from torch import nn

# The transforms for the interpolation points 0, 1, -1, 2, -2 and infinity.
_INPUT = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0]]
_INPUT += [[0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
_FILTER = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # in 24ths
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def use_winograd(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and min(layer.in_channels, layer.out_channels) >= 64:
            shape = (layer.kernel_size, layer.stride, layer.dilation, layer.groups, layer.padding_mode)
            if shape == ((3, 3), (1, 1), (1, 1), 1, "zeros") and layer.padding in ((0, 0), (1, 1)):
                layer.__class__ = WinogradConv2d


class WinogradConv2d(nn.Conv2d):
    _frozen: tuple[tuple[int, int], torch.Tensor] | None = None  # which weights, and their transform

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        count, _, side, width = input.shape
        pays = 4 <= side == width <= min(self.in_channels, self.out_channels) // 4 and count * side * side >= 256
        if not pays or input.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        output = _Convolution.apply(input, self.weight, self._filters(), self.padding[0])
        return output if self.bias is None else output + self.bias[:, None, None]

    def _filters(self) -> torch.Tensor:
        """Outputs x 36 x inputs. Frozen weights are transformed once."""
        stamp = (self.weight.data_ptr(), self.weight._version)
        if self._frozen and self._frozen[0] == stamp and not self.weight.requires_grad:
            return self._frozen[1]
        taps = self.weight.detach().permute(0, 2, 3, 1).flatten(1, 2)
        filters = torch.bmm(_filter_transform().expand(len(taps), -1, -1), taps)
        self._frozen = None if self.weight.requires_grad else (stamp, filters)
        return filters


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, filters: torch.Tensor, padding: int) -> torch.Tensor:
        ctx.transforms = into, out_of = _map_transforms(x.shape[2], padding)
        tiles = _to_tiles(x, into)
        ctx.save_for_backward(tiles, filters)
        return _from_tiles(torch.bmm(tiles, filters.permute(1, 2, 0)), out_of, len(x))

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor, None, None]:
        (tiles, filters), (into, out_of) = ctx.saved_tensors, ctx.transforms
        upstream, downstream = _to_tiles(gradient, out_of.T), None
        if ctx.needs_input_grad[0]:
            downstream = _from_tiles(torch.bmm(upstream, filters.transpose(0, 1)), into.T, len(gradient))
        outputs, _, inputs = filters.shape
        taps = filters.new_empty(outputs, 9, inputs)
        for start in range(0, outputs, 64):  # in slices that stay in the processor's cache
            products = torch.bmm(upstream[:, :, start : start + 64].transpose(1, 2), tiles).transpose(0, 1)
            torch.bmm(_filter_transform().T.expand(len(products), -1, -1), products, out=taps[start : start + 64])
        return downstream, taps.unflatten(1, (3, 3)).permute(0, 3, 1, 2), None, None


def _to_tiles(x: torch.Tensor, transform: torch.Tensor) -> torch.Tensor:
    """From images x channels x side x side to 36 x (tiles and images) x channels: along rows, then along columns."""
    _, channels, side, _ = x.shape
    rows = torch.bmm(transform.expand(side, -1, -1), x.permute(2, 3, 0, 1).reshape(side, side, -1))
    return torch.bmm(transform.expand(6, -1, -1), rows.view(side, 6, -1).transpose(0, 1)).view(36, -1, channels)


def _from_tiles(tiles: torch.Tensor, transform: torch.Tensor, images: int) -> torch.Tensor:
    side, points = transform.shape
    columns = tiles.view(6, points, -1)
    rows = tiles.new_empty(side, 6, columns.shape[2])
    for point in range(6):
        torch.mm(transform, columns[point], out=rows[:, point])
    output = torch.bmm(transform.expand(side, -1, -1), rows.view(side, points, -1)).view(side, side, images, -1)
    return output.permute(2, 3, 0, 1).clone(memory_format=torch.channels_last)


@cache
def _map_transforms(side: int, padding: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The input and output transforms for a whole row, with the padding and the cutting into tiles built in."""
    output_side = side + 2 * padding - 2
    tiles = -(-output_side // 4)
    into, out_of = torch.zeros(6, tiles, 4 * tiles + 2), torch.zeros(4 * tiles, 6, tiles)
    for tile in range(tiles):
        into[:, tile, 4 * tile : 4 * tile + 6] = torch.tensor(_INPUT)
        out_of[4 * tile : 4 * tile + 4, :, tile] = torch.tensor(_OUTPUT)
    return into.flatten(0, 1)[:, padding : padding + side].contiguous(), out_of.flatten(1)[:output_side].contiguous()


@cache
def _filter_transform() -> torch.Tensor:
    one_way = torch.tensor(_FILTER) / 24
    return torch.einsum("ai,bj->baij", one_way, one_way).reshape(36, 9)
