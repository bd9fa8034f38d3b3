"""Moving voxels from one grid to another. A matrix maps new voxel indices to old ones."""

from typing import Any, Literal

import nibabel as nib
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.io import Volume

Shape = tuple[int, ...]
Matrix = NDArray[Any]
Outside = Literal["zeros", "border"]


def about_centres(old: ArrayLike, new: ArrayLike, steps: ArrayLike) -> Matrix:
    """Give the matrix between concentric grids of these shapes, the new with wider voxels."""
    steps = np.broadcast_to(steps, 3)
    corner = (np.subtract(old, 1) - np.subtract(new, 1) * steps) / 2
    return nib.affines.from_matvec(np.diag(steps).astype(np.float64), corner)


def between(old: Matrix, new: Matrix) -> Matrix:
    """Give the matrix between two grids in one world, from their affines."""
    # Headers hold float32, whose noise would blur a shift by whole voxels.
    return np.linalg.solve(old, new).round(4)


def shifted(offset: ArrayLike) -> Matrix:
    """Give the matrix that adds `offset`."""
    return nib.affines.from_matvec(np.eye(3), offset)


def resize(volume: Volume, shape: Shape, steps: ArrayLike) -> Volume:
    """Resample about the centre, to voxels `steps` times as wide."""
    return resample(volume, about_centres(volume.shape, shape, steps), shape)


def resample(volume: Volume, matrix: Matrix, shape: Shape) -> Volume:
    """Resample, averaging where voxels grow. Beyond the old grid all is 0.

    nibabel's `resample_from_to` samples points instead, which aliases.
    """
    steps = matrix.diagonal()[:3]
    if (steps > 0).all() and np.count_nonzero(matrix[:3, :3]) == len(steps):
        return _along_axes(volume, steps, matrix[:3, 3], shape)
    widths = np.linalg.norm(matrix[:3, :3], axis=1).clip(min=1).round(2)
    coarse = tuple(np.ceil(volume.shape / widths).astype(int).tolist())
    to_old = about_centres(volume.shape, coarse, widths)
    averaged = torch.tensor(resample(volume, to_old, coarse))
    to_places = index_to_places(coarse) @ np.linalg.solve(to_old, matrix)
    return interpolate(averaged[None], transform(to_places, indices(shape)))[0].numpy()


def indices(shape: Shape, device: torch.device | None = None) -> Tensor:
    """Give each voxel's index, in shape (3, x, y, z)."""
    axes = [torch.arange(size, dtype=torch.float32, device=device) for size in shape]
    return torch.stack(torch.meshgrid(axes, indexing="ij"))


def index_to_places(shape: Shape) -> Matrix:
    """Map voxel indices to places, which run from -1 to 1 between the edges of a grid."""
    return about_centres([1, 1, 1], shape, 2 / np.array(shape))


def transform(matrix: NDArray[Any], points: Tensor) -> Tensor:
    """Apply a 4 x 4 matrix to points of shape (3, ...)."""
    rows = points.new_tensor(matrix[:3])
    return torch.addmm(rows[:, 3:], rows[:, :3], points.flatten(1)).view(points.shape)


def interpolate(channels: Tensor, places: Tensor, outside: Outside = "zeros") -> Tensor:
    """Read maps of shape (channels, x, y, z) at places of shape (3, ...), linearly."""
    # `grid_sample` lists the axes last to first.
    volumes = channels.permute(0, 3, 2, 1)[None]
    grid = places.reshape(3, -1).T[None, None, None]
    values = F.grid_sample(volumes, grid, "bilinear", outside, align_corners=False)
    return values.view(len(channels), *places.shape[1:])


def corners(voxels: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """Give the flat indices of the 8 voxels around points of shape (3, ...), and their weights.

    A voxel beyond the grid weighs nothing.
    """
    flat = torch.zeros(1, *voxels.shape[1:], dtype=torch.int64)
    weights = torch.ones(flat.shape)
    for along, size in zip(voxels, shape, strict=True):
        pair = torch.stack([along.floor(), along.floor() + 1])
        near = (1 - (pair - along).abs()) * ((pair >= 0) & (pair < size))
        flat = (flat[:, None] * size + pair.clamp(0, size - 1).long()).flatten(0, 1)
        weights = (weights[:, None] * near).flatten(0, 1)
    return flat, weights


def _along_axes(volume: Volume, steps: Matrix, corner: Matrix, shape: Shape) -> Volume:
    # The axis that lies furthest apart in memory goes first, which spares a transposed copy.
    for axis in np.argsort(-np.abs(volume.strides), kind="stable"):
        rows = _along_first(np.moveaxis(volume, axis, 0), steps[axis], corner[axis], shape[axis])
        volume = np.moveaxis(rows, 0, axis)
    return np.ascontiguousarray(volume)


def _along_first(volume: Volume, step: float, corner: float, size: int) -> Volume:
    """Weigh each old plane by its overlap with a new one; a thinner plane interpolates."""
    if step == 1 and corner == 0 and size == len(volume):
        return volume
    width = max(step, 1)
    reach = (width + 1) / 2
    centres = corner + step * np.arange(size)
    first = np.floor(centres - reach).astype(int) + 1
    total = np.zeros_like(volume, shape=(size, *volume.shape[1:]))
    for tap in range(int(np.ceil(2 * reach))):
        planes = first + tap
        weights = (reach - np.abs(centres - planes)).clip(0, 1) / width
        weights[(planes < 0) | (planes >= len(volume))] = 0
        if weights.any():
            part = volume[planes.clip(0, len(volume) - 1)]
            part *= weights.astype(np.float32)[:, None, None]
            total += part
    return total
