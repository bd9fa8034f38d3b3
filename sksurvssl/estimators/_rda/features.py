"""The voxels and columns that the learners read, as one matrix."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike, NDArray

from sksurvssl.io import Scan, Space, Volume, open_scan
from sksurvssl.preprocessing import (
    FOREGROUND,
    Dataset,
    Modality,
    VolumeStack,
    between,
    resample,
    template,
    warp,
)

#: A mask or a map of weights, or one for each modality.
Map: TypeAlias = str | os.PathLike[str] | SpatialImage | ArrayLike
MapSetting: TypeAlias = Map | Mapping[str, Map]

# A voxel jumps between tissues, so which side of a threshold it is on says more than how far.
# The threshold lies a little below its mean, as tissue loss darkens. Both are in deviations.
_VOXEL_GAIN = 5.0
_THRESHOLD = -0.25
_LEAST_BRAIN = 0.75  # of a voxel in MNI space
_ROWS_AT_ONCE = 8


@dataclass
class VoxelFeatures:
    """A mask for each of a modality's maps, and the mean and spread of the voxels inside them."""

    mask: NDArray[np.bool_]
    affine: NDArray[np.float64]
    space: Space
    mean: Volume
    scale: Volume
    gain: float = _VOXEL_GAIN
    threshold: float = _THRESHOLD

    @classmethod
    def fit(cls, stack: VolumeStack, mask: Map | None) -> "VoxelFeatures":
        """Use the given mask, or keep the voxels that are not dark on average."""
        modality = stack.modality
        first = stack.scans[0]
        n_rows = len(stack.scans)
        total, squares = np.zeros((2, *modality.shape))
        for _, volumes in _pieces(stack, range(n_rows)):
            total += volumes.sum(axis=0, dtype=np.float64)
            squares += np.einsum("n...,n...->...", volumes, volumes, dtype=np.float64)
        mean, power = total / n_rows, squares / n_rows
        inside = np.sqrt(power) > FOREGROUND
        if modality.in_mni:
            inside[0] = _in_brain(modality, first)
        if mask is not None:
            inside[0] = on_grid(mask, "mask", modality, first, binary=True) >= 0.5
        inside &= inside[0]
        if not inside.any():
            raise ValueError(f"The mask of modality {modality.name!r} holds no voxel of the scans.")
        spread = np.sqrt((power - mean**2)[inside].clip(min=0))
        # The floor keeps nearly constant voxels from turning into loud noise.
        scale = np.hypot(spread, 0.25 * spread.mean() + 1e-6)
        place = modality.affine(first), modality.grid.space(first)
        return cls(inside, *place, mean[inside].astype(np.float32), scale.astype(np.float32))

    def to_image(self, values: NDArray[Any]) -> nib.Nifti1Image:
        """Add up, in one image, a value for each voxel of each mask."""
        maps = np.zeros(self.mask.shape, dtype=np.float32)
        maps[self.mask] = values
        return self.space.image(maps.sum(axis=0), self.affine)


def spans(voxels: list[VoxelFeatures], n_covariates: int) -> list[slice]:
    """Give the columns of each modality, and then of the covariates if there are any."""
    sizes = [len(modality.mean) for modality in voxels]
    if n_covariates:
        sizes.append(n_covariates)
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


def feature_matrix(data: Dataset, voxels: list[VoxelFeatures], rows: NDArray[np.intp]) -> Volume:
    """Standardise the given rows, and squash them into (-1/2, 1/2)."""
    columns = spans(voxels, data.covariates.shape[1])
    matrix = np.empty((len(rows), columns[-1].stop), dtype=np.float32)
    for stack, modality, span in zip(data.volumes, voxels, columns, strict=False):
        inside = np.flatnonzero(modality.mask)
        for place, volumes in _pieces(stack, rows):
            values = volumes.reshape(len(volumes), -1).take(inside, axis=1)
            deviations = (values - modality.mean) / modality.scale
            matrix[place, span] = (deviations - modality.threshold) * modality.gain
    if data.covariates.size:
        matrix[:, columns[-1]] = data.covariates[rows]
    matrix /= 2
    np.tanh(matrix, out=matrix)  # sigmoid(z) - 1/2
    matrix /= 2
    return matrix


def for_modality(setting: Any, name: str, parameter: str) -> Any:
    """Pick one modality's entry from a parameter that may be a mapping."""
    if not isinstance(setting, Mapping):
        return setting
    if name not in setting:
        raise ValueError(f"{parameter} has no entry for the modality {name!r}.")
    return setting[name]


def on_grid(source: Map, name: str, modality: Modality, scan: Scan, binary: bool = False) -> Volume:
    """Bring a mask or weight map to the modality's grid.

    It lies in the world of `scan`; or, if heads are aligned and it has another grid, in MNI space.
    """
    given = open_scan(source, f"the parameter {name}")
    volume = np.nan_to_num(np.asarray(given.voxels, dtype=np.float32))
    volume = volume.reshape(volume.shape[:3])
    volume = (volume > 0).astype(np.float32) if binary else volume
    stored = tuple(scan.voxels.shape[:3])
    affine = given.affine
    if not (given.voxel_size and scan.voxel_size):
        if volume.shape != stored:
            raise ValueError(f"{name} has shape {volume.shape}, but the scans have shape {stored}.")
        affine = scan.affine
    on_scan = volume.shape == stored and np.allclose(affine, scan.affine, atol=1e-3)
    if modality.in_mni and on_scan:
        carried = open_scan(nib.Nifti1Image(volume, affine), f"the parameter {name}")
        volume = warp(modality, scan, carried).astype(np.float32)
        affine, _ = modality.grid.common_space()
    return resample(volume, between(affine, modality.affine(scan)), modality.shape[1:])


def _in_brain(modality: Modality, scan: Scan) -> NDArray[np.bool_]:
    affine, _ = modality.grid.common_space()
    to_template = between(affine, modality.affine(scan))
    return resample(template().brain.numpy(), to_template, modality.shape[1:]) > _LEAST_BRAIN


def _pieces(stack: VolumeStack, rows: range | NDArray[np.intp]) -> Iterator[tuple[slice, Volume]]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        place = slice(start, start + _ROWS_AT_ONCE)
        yield place, stack[rows[place]]
