"""Bringing a user's images into a modality's common space."""

import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._heads import HeadGrid, world_affine
from sksurvssl.preprocessing._modality import Modality
from sksurvssl.preprocessing._resampling import (
    corners,
    index_to_places,
    interpolate,
    transform,
)

# Whole numbers are labels if there are only this few, or if this many neighbours are equal.
_FEW_LABELS = 32
_LEAST_FLATNESS = 0.25


def scan_on_template(modality: Modality, scan: Scan) -> nib.Nifti1Image:
    """Give a scan in the common space: of a head, the brain alone and without its bias."""
    if not isinstance(modality.grid, HeadGrid):
        return image_on_template(modality, scan, scan)
    affine, space = modality.grid.common_space()
    return space.image(modality.grid.corrected(scan) * np.float32(modality.grid.level or 1), affine)


def image_on_template(modality: Modality, scan: Scan, image: Scan) -> nib.Nifti1Image:
    """Warp an image that lies in the world of `scan`, as that scan is warped."""
    affine, space = modality.grid.common_space()
    return space.image(warp(modality, scan, image), affine)


def warp(modality: Modality, scan: Scan, image: Scan) -> np.ndarray:
    """Give the voxels of `image_on_template`."""
    values = image.read(blank=True)
    own_world = world_affine(scan) if modality.in_mni else scan.ras_affine()
    if image.voxel_size and scan.voxel_size:
        to_world = image.ras_affine()
    elif image.voxels.shape[:3] == scan.voxels.shape[:3]:
        stored = image.to_image(values).get_fdata(dtype=np.float32)
        values = nib.orientations.apply_orientation(stored, scan.orientation)
        to_world = own_world
    else:
        raise ValueError(
            f"{image.name} has shape {image.voxels.shape}, but the scan has shape "
            f"{scan.voxels.shape}. Pass both as nibabel images."
        )
    values = np.ascontiguousarray(values)
    voxels = transform(np.linalg.inv(to_world), modality.points(scan))
    if image is not scan and _holds_labels(values):
        return _vote(torch.from_numpy(values), voxels).numpy().astype(np.int32)
    places = transform(index_to_places(values.shape), voxels)
    return interpolate(torch.from_numpy(values)[None], places)[0].numpy()


def _holds_labels(values: Volume) -> bool:
    if (values != values.round()).any():
        return False
    if len(np.unique(values)) <= _FEW_LABELS:
        return True
    along = [np.moveaxis(values, axis, 0) for axis in range(3)]
    return all((v[1:] == v[:-1])[v[1:] != 0].mean() > _LEAST_FLATNESS for v in along)


def _vote(labels: Tensor, voxels: Tensor) -> Tensor:
    """Give each point the label that linear interpolation would weigh most."""
    flat, weights = corners(voxels, labels.shape)
    candidates = labels.flatten()[flat].where(weights > 0, 0)
    support = torch.stack([((candidates == one) * weights).sum(0) for one in candidates])
    return candidates.gather(0, support.max(0, keepdim=True).indices)[0]
