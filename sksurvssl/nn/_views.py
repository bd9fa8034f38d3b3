"""Batched augmentation.

A view is a function of the input and of uniform `draws` made for its row. It therefore does not
depend on how a batch is cut into chunks or shared among processes.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_NOISE_OFFSETS = 2**16


class Views(nn.Module):
    """An augmentation, called with rows and `n_draws` uniform numbers for each."""

    n_draws: int


class VolumeViews(Views):
    """Random crop, left-right flip, blur with a sub-voxel shift, and noise.

    `shape` is that of a view, channels first. Inputs of the same size are padded by `margin`
    before cropping. `noise` is the largest standard deviation.
    """

    n_draws = 12
    bank: Tensor

    def __init__(
        self, shape: Sequence[int], *, margin: int, flip: bool, blur: bool, noise: float
    ) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.margin = margin
        self.flip = flip
        self.blur = blur
        # Windows into one long sample of noise cost far less than fresh normal numbers.
        bank = noise * torch.randn(math.prod(shape) + _NOISE_OFFSETS)
        self.register_buffer("bank", bank, persistent=False)

    def forward(self, x: Tensor, draws: Tensor) -> Tensor:
        """Augment (n, channels, x, y, z) with draws of shape (n, n_draws)."""
        x = self._crop(x, draws[:, :3])
        draws = draws[..., None, None, None, None]
        if self.flip:
            x = torch.where(draws[:, 3] < 0.5, x.flip(2), x)
        for axis in range(3 if self.blur else 0):
            x = _blur(x, axis + 2, draws[:, 4 + axis] / 4, draws[:, 7 + axis] / 4)
        windows = self.bank.unfold(0, math.prod(self.shape), 1)
        noise = windows.index_select(0, (draws[:, 10].flatten() * _NOISE_OFFSETS).long())
        return x.addcmul(noise.view(x.shape), draws[:, 11])

    def _crop(self, x: Tensor, draws: Tensor) -> Tensor:
        x = F.pad(x, [self.margin] * 6) if self.margin else x
        if x.shape[1:] == self.shape:
            return x
        corner = []
        for axis, size in enumerate(self.shape[1:], start=2):
            x = x.unfold(axis, size, 1)
            corner.append((draws[:, axis - 2] * x.shape[axis]).long())
        return x[torch.arange(len(x), device=x.device), :, corner[0], corner[1], corner[2]]


class TableViews(Views):
    """Feature corruption: each value is, with probability `rate`, that of a random other row."""

    table: Tensor

    def __init__(self, table: Tensor, rate: float = 0.3) -> None:
        super().__init__()
        self.n_draws = table.shape[1]
        self.rate = rate
        # These are patients' rows, which a saved criterion must not hold.
        self.register_buffer("table", table, persistent=False)

    def forward(self, x: Tensor, draws: Tensor) -> Tensor:
        """Augment (n, columns) with draws of the same shape."""
        donors = (draws / self.rate * len(self.table)).long().clamp(max=len(self.table) - 1)
        return torch.where(draws < self.rate, self.table.gather(0, donors), x)


def _blur(x: Tensor, axis: int, before: Tensor, after: Tensor) -> Tensor:
    inner = x.shape[axis] - 1
    step = x.diff(dim=axis)
    blurred = x.clone(memory_format=torch.contiguous_format)
    blurred.narrow(axis, 0, inner).addcmul_(step, after)
    blurred.narrow(axis, 1, inner).addcmul_(step, before, value=-1)
    return blurred
