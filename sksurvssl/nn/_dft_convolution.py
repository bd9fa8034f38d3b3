"""The paper encoder's third convolution, in the frequency domain.

A kernel of 5 with dilation 2 and padding 2 on 21³ voxels is 8 dense convolutions, one for each
parity of the coordinates, on 11³ grids. Each wraps around harmlessly on 12 points, so a 12-point
DFT per axis turns it into one channel mixing per frequency: 5.4 GFLOP in place of 161.

Everything is a real matrix product. Half-integer frequencies on the first axis pair up exactly
as conjugates, which leaves 6 x 12 x 12 complex planes, and Gauss's trick multiplies each with
3 real products. The planes are made and used 36 at a time, so the 1.4 GB spectrum of the weights
never exists as a whole.
"""

import math
import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

_POINTS = 12


class _Transform(NamedTuple):
    """One operand's DFT, as a real matrix for each axis."""

    first: Tensor  # (6 frequencies x re/im, size)
    second: Tensor  # (12 frequencies x re/im, re/im x size)
    third: Tensor  # (12 frequencies x 3 factors, re/im x size)


def dft_convolution(samples: Sequence[Tensor], weight: Tensor) -> Sequence[Tensor]:
    """Compute ``conv3d(x, weight, padding=2, dilation=2)`` with channels last.

    Each sample has shape (21, 21, 21, in) and `weight` (out, in, 5, 5, 5); each result has shape
    (17, 17, 17, out) and the samples' dtype.
    """
    return _Convolution.apply(weight, *samples)


class _Convolution(torch.autograd.Function):
    """Input, kernel and output enter one trilinear form, so all three passes look alike."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, *samples: Tensor) -> tuple[Tensor, ...]:
        x = _split_parities(samples)
        kernel = _zeros(x, 125, *weight.shape[:2])
        kernel.flatten(1).copy_(weight.reshape(-1, 125).T)
        ctx.save_for_backward(x, kernel)
        of_x, of_kernel, of_y = _transforms(x.dtype, x.device)
        transposed = (planes.mT for planes in _analyse(kernel, of_kernel))
        return _join_parities(_synthesise(_products(_analyse(x, of_x), transposed), of_y), 17)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        (x, kernel), grad = ctx.saved_tensors, _split_parities(grads)
        of_x, of_kernel, of_y = _transforms(x.dtype, x.device)
        grad_x = _synthesise(_products(_analyse(grad, of_y), _analyse(kernel, of_kernel)), of_x)
        transposed = (planes.mT for planes in _analyse(grad, of_y))
        grad_kernel = _synthesise(_products(transposed, _analyse(x, of_x)), of_kernel)
        grad_weight = grad_kernel.movedim(0, -1).unflatten(-1, (5, 5, 5))
        return grad_weight, *_join_parities(grad_x, 21)


def _split_parities(samples: Sequence[Tensor]) -> Tensor:
    """Deal samples into dense grids, of shape (size³, 8 n, channels)."""
    side, *_, channels = samples[0].shape
    grids = _zeros(samples[0], (side // 2 + 1) ** 3, 8 * len(samples), channels)
    for place, voxels in _parities(grids, samples):
        place.copy_(voxels)
    return grids


def _join_parities(grids: Tensor, side: int) -> tuple[Tensor, ...]:
    shape = side, side, side, grids.shape[2]
    samples = tuple(_zeros(grids, *shape) for _ in range(grids.shape[1] // 8))
    for place, voxels in _parities(grids, samples):
        voxels.copy_(place)
    return samples


def _parities(grids: Tensor, samples: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    size = len(samples[0]) // 2 + 1
    for column, (sample, a, b, c) in enumerate(product(samples, (0, 1), (0, 1), (0, 1))):
        grid = grids[:, column].unflatten(0, (size,) * 3)
        yield grid[: size - a, : size - b, : size - c], sample[a::2, b::2, c::2]


def _zeros(like: Tensor, *shape: int) -> Tensor:
    """Allocate on huge pages where Linux has them: faults on small ones take a fifth of a step."""
    if not like.is_cpu or not hasattr(mmap, "MADV_HUGEPAGE"):
        return like.new_zeros(shape)
    memory = mmap.mmap(-1, math.prod(shape) * like.element_size(), mmap.MAP_PRIVATE)
    with suppress(OSError):  # a kernel without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=like.dtype).view(shape)


def _products(left: Iterable[Tensor], right: Iterable[Tensor]) -> Iterator[Tensor]:
    """Multiply plane by plane, each result overwriting the last."""
    for part, (a, b) in enumerate(zip(left, right, strict=True)):
        if part == 0:
            planes = _zeros(a, *a.shape[:2], b.shape[2])
        yield torch.bmm(a, b, out=planes)


def _analyse(values: Tensor, transform: _Transform) -> Iterator[Tensor]:
    """Yield the spectrum of (size³, rows, columns) in 72 parts, each overwriting the last."""
    size = transform.first.shape[1]
    flat = values.view(size, -1)
    slab = _zeros(values, 2, flat.shape[1])
    lines = _zeros(values, 2 * _POINTS, flat.shape[1] // size)
    planes = _zeros(values, 3 * _POINTS, *values.shape[1:])
    for frequency in transform.first.split(2):
        torch.mm(frequency, flat, out=slab)
        torch.mm(transform.second, slab.view(2 * size, -1), out=lines)
        for line in lines.view(_POINTS, 2 * size, -1):
            torch.mm(transform.third, line, out=planes.flatten(1))
            yield planes


def _synthesise(spectrum: Iterable[Tensor], transform: _Transform) -> Tensor:
    """Apply the transpose of `_analyse`."""
    size = transform.first.shape[1]
    for part, planes in enumerate(spectrum):
        if part == 0:
            lines = _zeros(planes, _POINTS, 2 * size, planes[0].numel())
            slabs = _zeros(planes, _POINTS // 2, 2 * size, size * planes[0].numel())
        slab, line = divmod(part, _POINTS)
        torch.mm(transform.third.T, planes.flatten(1), out=lines[line])
        if line == _POINTS - 1:
            torch.mm(transform.second.T, lines.view(2 * _POINTS, -1), out=slabs[slab])
    values = _zeros(planes, size**3, *planes.shape[1:])
    torch.mm(transform.first.T, slabs.view(_POINTS, -1), out=values.view(size, -1))
    return values


@cache
@torch.inference_mode(False)
def _transforms(dtype: torch.dtype, device: torch.device) -> tuple[_Transform, ...]:
    # Output j reads input j - 1 + k through tap k. With X, W and G the three spectra, the form is
    # Re(X W G), and Gauss's factors of (re, im) give it as a sum of 3 real triple products.
    operands = (
        (torch.arange(11), [[1, 1], [1, 0], [0, 1]], 1.0),
        (1 - torch.arange(5), [[1, 0], [-1, 1], [1, 1]], 1.0),
        (-torch.arange(9), [[1, -1], [0, -1], [-1, 0]], 2 / _POINTS**3),
    )
    return tuple(
        _Transform(*(matrix.to(device, dtype) for matrix in _matrices(*operand)))
        for operand in operands
    )


def _matrices(positions: Tensor, factors: list[list[int]], scale: float) -> list[Tensor]:
    def rotation(frequencies: Tensor) -> Tensor:
        angle = 2 * math.pi / _POINTS * frequencies[:, None] * positions
        cos, sin = angle.cos(), angle.sin()
        return torch.stack([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)], dim=1)

    whole = torch.arange(_POINTS, dtype=torch.float64)
    first = scale * rotation(whole[: _POINTS // 2] + 0.5)[..., : len(positions)]
    third = torch.tensor(factors, dtype=torch.float64) @ rotation(whole)
    return [matrix.flatten(0, 1) for matrix in (first, rotation(whole), third)]
