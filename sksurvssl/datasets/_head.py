"""A T1-weighted head made from the MNI template. Lengths are millimetres in RAS."""

import nibabel as nib
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.datasets._phantom import Anatomy, Volume, acquire
from sksurvssl.io import MNI
from sksurvssl.preprocessing import (
    index_to_places,
    indices,
    interpolate,
    template,
    to_mni,
    transform,
)

_FIELD_OF_VIEW = 180.0, 220.0, 220.0
_SIDE = 2  # of the template's voxels
_MARGIN = 12, 12, 32  # voxels around the template, for the skull and the neck
_BONE, _CSF, _GREY, _WHITE, _MUSCLE = 0.08, 0.2, 0.62, 1.0, 0.5
_SKULL, _SCALP = (3, 9), (9, 15)  # their distances from the brain
_NECK_AXIS, _NECK_RADIUS = (0, -20), 55
_HIPPOCAMPUS, _HIPPOCAMPUS_RADII = (26, -14, -19), (8, 16, 8)
_SIZE = 0.9  # the template is larger than most brains
# Deviations between scans, in degrees and millimetres.
_TILT = 10, 4, 4
_SHIFT = 4
_ORIGIN = 30
_BRAIN_ABOVE_MIDDLE = 20
# A person's shape departs from the template by so much, between this many knots along each axis.
_SHAPE_DEVIATION = 1.5
_SHAPE_KNOTS = 10
# At the last stage, the ventricles' walls have moved this far, and the hippocampi lost this share.
_VENTRICLE_GROWTH = 7.0
_VENTRICLE_REACH = 8.0
_HIPPOCAMPAL_LOSS = 0.55


class HeadScanner:
    """Images unaligned heads, each with its own tilt, position and origin."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        zooms = np.divide(_FIELD_OF_VIEW, shape)
        self.affine = nib.affines.from_matvec(np.diag(zooms), (zooms - _FIELD_OF_VIEW) / 2)
        self.points = transform(self.affine, indices(shape))
        maps = template()
        margins = [(margin, margin) for margin in _MARGIN]
        brain, grey, white = (np.pad(m, margins) for m in (maps.brain, maps.grey, maps.white))
        self.to_mni = to_mni(brain.shape, _SIDE)
        x, y, z = transform(self.to_mni, indices(brain.shape)).numpy()

        outside = distance_transform_edt(brain < 0.5, _SIDE)
        in_neck = (np.hypot(x - _NECK_AXIS[0], y - _NECK_AXIS[1]) < _NECK_RADIUS) & (z < 0)
        self.scalp = _between(outside, *_SCALP) * ~in_neck
        self.healthy = (
            _CSF * _between(outside, -_SIDE, _SKULL[0])
            + ((_GREY - _CSF) * grey + (_WHITE - _CSF) * white) * brain
            + _BONE * _between(outside, *_SKULL)
            + _MUSCLE * _between(outside, _SCALP[0], np.inf) * in_neck
        )
        offsets = zip((np.abs(x), y, z), _HIPPOCAMPUS, _HIPPOCAMPUS_RADII, strict=True)
        distance = sum(((along - centre) / radius) ** 2 for along, centre, radius in offsets)
        self.hippocampi = grey * np.exp(-distance / 2)
        self.ventricles = np.pad(maps.from_ventricles == 0, margins)
        nearness = gaussian_filter(self.ventricles.astype(np.float32), _VENTRICLE_REACH / _SIDE)
        inwards = np.stack(np.gradient(nearness))
        self.inwards = torch.from_numpy(inwards / np.linalg.norm(inwards, axis=0).max())

    def scan(self, anatomy: Anatomy, stage: float, random: np.random.Generator) -> nib.Nifti1Image:
        """Image a head with a random pose, gain, bias field and noise."""
        turn = Rotation.from_rotvec(random.normal(0, _TILT), degrees=True).as_matrix()
        shift = random.normal(0, _SHIFT, 3) - [0, 0, _BRAIN_ABOVE_MIDDLE]
        pose = nib.affines.from_matvec(turn / (_SIZE * np.array(anatomy.size))[:, None], shift)
        head = self._head(anatomy, anatomy.atrophy(stage))
        to_places = index_to_places(head.shape[1:]) @ self._centred_to_indices(head) @ pose
        signal = interpolate(head, transform(to_places, self.points)).flatten().numpy()
        values = acquire(signal, self.points.flatten(1).numpy(), random)
        origin = nib.affines.from_matvec(np.eye(3), random.normal(0, _ORIGIN, 3).round(1))
        image = nib.Nifti1Image(values.reshape(self.shape), origin @ self.affine)
        image.set_sform(image.affine, "scanner")
        image.header.set_xyzt_units("mm")
        return image

    def atrophy_mask(self) -> nib.Nifti1Image:
        """Mark the hippocampi and the ventricles, in MNI space."""
        affected = self.ventricles | (self.hippocampi > self.hippocampi.max() / 3)
        return MNI.image(affected.astype(np.uint8), self.to_mni)

    def _head(self, anatomy: Anatomy, atrophy: float) -> Tensor:
        """Paint one person's head on the template's grid."""
        lost = _HIPPOCAMPAL_LOSS * atrophy * (_GREY - _CSF) * self.hippocampi
        painted = torch.tensor(self.healthy - lost + anatomy.scalp * self.scalp).float()[None]
        shape = painted.shape[1:]
        # The folds are a person's own, and so give the same shape at every visit.
        own = np.random.default_rng(np.array(anatomy.folds).view(np.uint64))
        knots = torch.tensor(own.normal(0, _SHAPE_DEVIATION, (1, 3, *[_SHAPE_KNOTS] * 3))).float()
        moves = F.interpolate(knots, shape, mode="trilinear")[0]
        moves += _VENTRICLE_GROWTH * atrophy * anatomy.ventricles * self.inwards
        return interpolate(
            painted, transform(index_to_places(shape), indices(shape) + moves / _SIDE)
        )

    @staticmethod
    def _centred_to_indices(head: Tensor) -> np.ndarray:
        return nib.affines.from_matvec(np.eye(3) / _SIDE, (np.array(head.shape[1:]) - 1) / 2)


def _between(distance: Volume, low: float, high: float) -> Volume:
    """Give the share of each voxel that lies between two distances."""
    return (np.minimum(distance - low, high - distance) / _SIDE + 0.5).clip(0, 1)
