"""A T1-weighted head made of ellipsoids. Lengths are millimetres in RAS."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_fill_holes
from scipy.spatial.transform import Rotation

Volume = NDArray[np.float32]
Point = tuple[float, float, float]

_FIELD_OF_VIEW = 192.0
_BONE, _CSF, _GREY, _SCALP, _WHITE = 0.08, 0.15, 0.62, 0.8, 1.0
_SCANNER_UNITS = 800


class Anatomy(NamedTuple):
    """What sets one person's head apart, whatever their disease. The defaults are the mean."""

    size: Point = (1.0, 1.0, 1.0)
    ventricles: float = 1.0
    scalp: float = _SCALP
    folds: Point = (0.0, 0.0, 0.0)

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Anatomy":
        """Draw a person."""
        x, y, z = (random.uniform(0.94, 1.04) * random.uniform(0.98, 1.02, 3)).tolist()
        a, b, c = random.normal(0, 0.5, 3).tolist()
        scalp = _SCALP * random.uniform(0.75, 1.2)
        return cls((x, y, z), random.uniform(0.92, 1.08), scalp, (a, b, c))

    @staticmethod
    def atrophy(stage: float) -> float:
        """Give the share of the greatest possible atrophy at a stage of the disease."""
        return float(1 / (1 + np.exp(-0.9 * stage)))


class Scanner:
    """Images heads on one grid, centred on the origin."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        zooms = _FIELD_OF_VIEW / np.array(shape)
        self.affine = nib.affines.from_matvec(np.diag(zooms), (zooms - _FIELD_OF_VIEW) / 2)
        points = nib.affines.apply_affine(self.affine, np.indices(shape).reshape(3, -1).T)
        self.points = np.ascontiguousarray(points.T, dtype=np.float32)
        # Edges a voxel wide give partial volume, so changes smaller than a voxel still show.
        self.edge = float(zooms.mean())

    def scan(self, anatomy: Anatomy, stage: float, random: np.random.Generator) -> nib.Nifti1Image:
        """Image a head with a random pose, gain, bias field and noise."""
        turn = Rotation.from_rotvec(random.normal(0, 1.5, 3), degrees=True).as_matrix()
        pose = (turn / np.array(anatomy.size)[:, None]).astype(np.float32)
        shift = random.normal(0, 1.2, (3, 1)).astype(np.float32)
        signal = self._head(pose @ self.points + shift, anatomy, stage)
        return self._image(acquire(signal, self.points, random))

    def atrophy_mask(self) -> nib.Nifti1Image:
        """Mark the regions of the mean head that darken from an early stage to a late one."""
        early, late = (self._head(self.points, Anatomy(), stage) for stage in (-2.0, 2.0))
        loss = (early - late).reshape(self.shape)
        # A ventricle or a hippocampus changes only at its surface, but is affected as a whole.
        return self._image(binary_fill_holes(loss > 0.2 * loss.max()).astype(np.uint8))

    def _image(self, values: NDArray[Any]) -> nib.Nifti1Image:
        image = nib.Nifti1Image(values.reshape(self.shape), self.affine)
        image.header.set_xyzt_units("mm")
        return image

    def _head(self, points: Volume, anatomy: Anatomy, stage: float) -> Volume:
        """Paint the tissues from the outside in."""
        volume = np.zeros(points.shape[1], dtype=np.float32)
        for depth, intensity in _tissues(points, anatomy, stage):
            volume += (0.5 + depth / self.edge).clip(0, 1) * (intensity - volume)
        return volume


def acquire(signal: Volume, points: Volume, random: np.random.Generator) -> NDArray[np.int16]:
    """Give a flat signal a bias field, noise and a gain."""
    signal *= np.exp(random.normal(0, 7e-4, 3).astype(np.float32) @ points)
    signal += random.uniform(0.015, 0.035) * random.standard_normal(len(signal), np.float32)
    gain = _SCANNER_UNITS * 2 ** random.uniform(-0.6, 0.6)
    return np.abs(gain * signal).astype(np.int16)


def _tissues(points: Volume, anatomy: Anatomy, stage: float) -> list[tuple[Volume, float]]:
    """List each tissue's depth (positive inside it) and intensity."""
    atrophy = anatomy.atrophy(stage)
    x, y, z = points
    mirrored = (np.abs(x), y, z)
    brain = _depth(points, (0, 0, 0), (64, 77, 62))
    temporal = np.clip(_depth(mirrored, (54, -4, -22), (30, 46, 30)) / 10, 0, 1)
    a, b, c = anatomy.folds
    folds = np.cos(x / 4.5 + a) * np.cos(y / 4.5 + b) * np.cos(z / 4.5 + c)
    # The hemispheres part above the corpus callosum.
    cortex = np.minimum(brain - 8 * atrophy * temporal, np.maximum(mirrored[0] - 1.5, 34 - z))
    width = anatomy.ventricles * (4.5 + 5.5 * atrophy)
    arch = 0.01 * (y + 2) ** 2
    arched = (mirrored[0] - 0.4 * arch, y, z + arch)
    horn = _depth(mirrored, (28, -8, -24), (13, 24, 13))
    return [
        (brain + 14, anatomy.scalp),
        (brain + 8.5, _BONE),
        (brain + 3.5, _CSF),
        (cortex + folds, _GREY),
        (cortex - 7 + 4 * folds + 3 * atrophy * temporal, _WHITE),
        (_depth(arched, (11, -2, 16), (width, 30 + width, 1.3 * width)), _CSF),
        (horn, _CSF),
        (horn - 7 * atrophy, _GREY),  # the hippocampus, which leaves fluid as it shrinks
    ]


def _depth(points: Iterable[Volume], centre: Point, radii: Point) -> Volume:
    """Approximate the distance to an ellipsoid's surface, positive inside."""
    x, y, z = (((p - c) / r) ** 2 for p, c, r in zip(points, centre, radii, strict=True))
    return (1 - np.sqrt(x + y + z)) * min(radii)
