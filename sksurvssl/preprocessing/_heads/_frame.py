"""The box of MNI space that holds a brain, and arithmetic on its lattices.

A lattice is the box cut into cubes. Points and displacements are in millimetres, and have their
three components first.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.preprocessing._resampling import (
    Matrix,
    Shape,
    about_centres,
    indices,
    interpolate,
    shifted,
    transform,
)

#: In millimetres. It is symmetric about the midline, with 6 mm to spare around the brain.
EXTENT = 160, 192, 168
_CENTRE = 0, -17, 6
#: The sides of the lattices' cubes.
FINE, MEDIUM, COARSE = 2, 4, 8


def lattice_shape(side: float) -> Shape:
    """Give the fewest cubes of this side that cover the box."""
    return tuple(math.ceil(length / side) for length in EXTENT)


def to_box(shape: Shape, side: float) -> Matrix:
    """Map the indices of a grid to points, which count from the centre of the box."""
    return about_centres([1, 1, 1], shape, side)


def to_mni(shape: Shape, side: float) -> Matrix:
    """Give the affine of a grid that is centred on the box."""
    return shifted(_CENTRE) @ to_box(shape, side)


@cache
def lattice(side: int, device: torch.device) -> Tensor:
    """Give the centre of each cube."""
    shape = lattice_shape(side)
    return transform(to_box(shape, side), indices(shape, device))


def read_at(channels: Tensor, points: Tensor) -> Tensor:
    """Interpolate maps on any lattice. Beyond the box they continue as at its edge."""
    per_millimetre = 2 / points.new_tensor(EXTENT).view(3, *[1] * (points.ndim - 1))
    return interpolate(channels, points * per_millimetre, "border")


def side_of(values: Tensor) -> int:
    """Tell which lattice a map lies on."""
    return EXTENT[-1] // values.shape[-1]


def halve(values: Tensor) -> Tensor:
    """Average onto the next coarser lattice."""
    for axis in (-3, -2, -1):
        pairs = values.unflatten(axis, (-1, 2))
        values = pairs.select(axis, 0).lerp(pairs.select(axis, 1), 0.5)
    return values


def double(values: Tensor) -> Tensor:
    """Interpolate maps of shape (channels, x, y, z) onto the next finer lattice."""
    return F.interpolate(values[None], scale_factor=2, mode="trilinear")[0]


def blur(values: Tensor, deviation: float, axes: tuple[int, ...] = (-3, -2, -1)) -> Tensor:
    """Smooth by a Gaussian, whose `deviation` is in voxels.

    Shifted sums are many times faster on a CPU than a convolution or a matrix product.
    """
    reach = max(round(2.5 * deviation), 1)
    taps = [math.exp(-((offset / deviation) ** 2) / 2) for offset in range(reach + 1)]
    taps = [tap / (2 * sum(taps) - 1) for tap in taps]
    for axis in axes:
        size = values.shape[axis]
        total = values * taps[0]
        for offset, tap in enumerate(taps[1:size], start=1):
            kept = size - offset
            total.narrow(axis, 0, kept).add_(values.narrow(axis, offset, kept), alpha=tap)
            total.narrow(axis, offset, kept).add_(values.narrow(axis, 0, kept), alpha=tap)
            # The edge repeats, so that a constant stays one.
            total.narrow(axis, 0, offset).add_(values.narrow(axis, 0, 1), alpha=tap)
            total.narrow(axis, kept, offset).add_(values.narrow(axis, size - 1, 1), alpha=tap)
        values = total
    return values


def follow(first: Tensor, second: Tensor) -> Tensor:
    """Give the displacements of `first` and then `second`, on the lattice of `first`."""
    return read_at(second, lattice(side_of(first), first.device) + first).add_(first)


def invert(moves: Tensor, n_steps: int = 20) -> Tensor:
    """Give the displacements that undo these."""
    back = -moves
    for _ in range(n_steps):
        # Half steps converge even where the warp stretches several times over.
        back.sub_(follow(back, moves), alpha=0.5)
    return back


def jacobian(points: Tensor) -> Tensor:
    """Give the volume that each voxel of a grid of points stands for; negative where it folds."""
    (a, b, c), (d, e, f), (g, h, i) = (torch.gradient(component) for component in points)
    volume = (e * i).addcmul_(f, h, value=-1).mul_(a)
    volume.addcmul_((f * g).addcmul_(d, i, value=-1), b)
    return volume.addcmul_((d * h).addcmul_(e, g, value=-1), c)
