"""A scan as alignment reads it."""

from typing import NamedTuple, Self

import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._background import BackgroundRule, faces
from sksurvssl.preprocessing._resampling import (
    Matrix,
    Outside,
    about_centres,
    index_to_places,
    interpolate,
    resample,
    shifted,
    transform,
)

# An array has no header. It is given the usual voxel size that makes it about a head long.
_ARRAY_VOXEL_SIZES = np.array([0.5, 1.0, 1.5, 2.0, 3.0])
_ARRAY_LENGTH = 230.0  # mm, between a box around the brain and a scanner's field of view
# A head that touches less of a face of its box ends there, and is not cut off. Then this many
# millimetres beyond it are known to be empty.
_WHOLE_END = 0.05, 8


class Picture(NamedTuple):
    """Voxels whose background is 0, and their place in the scan's world."""

    values: Tensor
    affine: Matrix

    @classmethod
    def read(
        cls, scan: Scan, rule: BackgroundRule, finest: float, device: torch.device, *, shift: bool
    ) -> Self:
        """Read a scan's content, averaged down to voxels of at least `finest` millimetres."""
        content, box = rule.clean(scan.read(), shift=shift)
        affine = world_affine(scan) @ shifted([part.start for part in box])
        voxel_size = nib.affines.voxel_sizes(affine)
        steps = (finest / voxel_size).round(2).clip(min=1)
        shape = np.ceil(content.shape / steps).astype(int)
        before, after = _margins(content, voxel_size * steps)
        matrix = about_centres(content.shape, shape, steps) @ shifted(-before)
        values = resample(content, matrix, tuple((shape + before + after).tolist()))
        return cls(torch.tensor(values, device=device), affine @ matrix)

    @property
    def voxel_size(self) -> Matrix:
        """Give the millimetres along each axis of the array."""
        return nib.affines.voxel_sizes(self.affine)

    @property
    def extent(self) -> Matrix:
        """Give the lengths of the array's axes in millimetres."""
        return self.voxel_size * self.values.shape

    def at_resolution(self, side: float) -> "Picture":
        """Resample to cubes of `side` millimetres, along the array's own axes."""
        shape = tuple(np.ceil(self.extent / side - 1e-3).astype(int).tolist())
        matrix = about_centres(self.values.shape, shape, side / self.voxel_size)
        values = resample(self.values.cpu().numpy(), matrix, shape)
        return Picture(self.values.new_tensor(values), self.affine @ matrix)

    def places(self, to_world: Matrix, points: Tensor) -> Tensor:
        """Find points, which `to_world` maps into the scan's world, in the array."""
        to_indices = np.linalg.solve(self.affine, to_world)
        return transform(index_to_places(self.values.shape) @ to_indices, points)

    def read_at(self, places: Tensor, outside: Outside = "border") -> Tensor:
        """Interpolate the voxels."""
        return interpolate(self.values[None], places, outside)[0]


def in_view(places: Tensor) -> Tensor:
    """Tell which places lie inside the array."""
    x, y, z = places.abs()
    return torch.maximum(torch.maximum(x, y), z) <= 1


def world_affine(scan: Scan) -> Matrix:
    """Map the indices of `scan.read` to millimetres, even for a bare array."""
    if scan.voxel_size:
        return scan.ras_affine()
    usual = _ARRAY_LENGTH / max(scan.shape)
    side = _ARRAY_VOXEL_SIZES[np.abs(np.log(_ARRAY_VOXEL_SIZES / usual)).argmin()]
    return np.diag([side, side, side, 1])


def _margins(content: Volume, voxel_size: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Give the empty voxels to put before and after the content, along each axis."""
    most_touched, millimetres = _WHOLE_END
    ends = np.array([np.count_nonzero(face) / face.size < most_touched for face in faces(content)])
    before, after = np.where(ends.reshape(3, 2).T, np.ceil(millimetres / voxel_size), 0).astype(int)
    return before, after
