"""The grid and intensity scale that one modality's scans share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from sksurvssl.io import MAX_VOXELS, Scan, Volume, in_threads
from sksurvssl.preprocessing._intensity import LevelRule

Intensity = Literal["auto", "gain", "keep"]
Shape = tuple[int, ...]

# Uptake ratios and tissue probabilities stay below this level, and within this factor of
# each other. Scanner units are far larger, or vary more.
_QUANTITATIVE_LEVEL = 10.0
_QUANTITATIVE_RANGE = 3.0
# A scan that differs from the training scans by more than these factors is refused.
_FIELD_OF_VIEW_RANGE = 4.0
_KEPT_LEVEL_RANGE = 20.0
_WIDEST_EXTENT = 1.5  # of the median, so that one oversized scan does not set the grid
_FEWEST_VOXELS = 18**3  # a scan is not averaged down to fewer


class GridRule(NamedTuple):
    """What a model needs of its grid."""

    finest: float = 0.0
    """Finer scans are averaged down to this many millimetres, unless that leaves too few voxels."""
    max_voxels: int = MAX_VOXELS
    smallest: int = 1
    """Each axis is padded to this length."""
    largest: Shape | None = None
    """The grid is cropped to this shape."""


@dataclass
class ImageGrid:
    """A RAS grid on which scans are centred, and their intensity scale."""

    shape: Shape
    voxel_size: tuple[float, ...]
    source_shape: Shape
    """The median shape of the training scans."""
    source_voxel_size: tuple[float, ...] | None
    """Their median voxel size; None if they were bare arrays, whose voxels count as 1 mm."""
    level: float | None
    """Divides every scan; None divides each by its own level, which removes scanner gain."""
    level_rule: LevelRule

    @classmethod
    def fit(
        cls, scans: Sequence[Scan], rule: GridRule, intensity: Intensity, voxel_size: float | None
    ) -> "ImageGrid":
        """Learn the grid from headers and the scale from voxels, which checks every scan."""
        known = [scan.voxel_size for scan in scans if scan.voxel_size]
        native = np.quantile(known or [(1.0,) * 3], 0.5, axis=0, method="lower")
        extents = np.array([np.multiply(s.shape, s.voxel_size or native) for s in scans])
        extent = np.median(extents, axis=0)
        rule = rule if known else rule._replace(finest=0.0)  # an array has no millimetres
        size = np.full(3, voxel_size) if voxel_size else _voxel_size(native, extent, rule)
        shape = _cover(
            np.minimum(extents.max(axis=0), _WIDEST_EXTENT * extent) / native, size / native
        )
        shape = np.minimum(np.maximum(shape, rule.smallest), rule.largest or np.inf)
        if shape.prod() > MAX_VOXELS:
            raise ValueError(f"voxel_size={voxel_size} gives a grid past {MAX_VOXELS:,} voxels.")
        grid = cls(
            shape=tuple(shape.astype(int).tolist()),
            voxel_size=tuple(size.tolist()),
            source_shape=tuple(np.rint(extent / native).astype(int).tolist()),
            source_voxel_size=tuple(native.tolist()) if known else None,
            level=None,
            level_rule=LevelRule(),
        )
        levels = list(in_threads(lambda scan: grid._resampled(scan)[1], scans))
        low, median, high = np.quantile(levels, [0.1, 0.5, 0.9])
        quantitative = median < _QUANTITATIVE_LEVEL and high < _QUANTITATIVE_RANGE * low
        if intensity == "keep" or (intensity == "auto" and quantitative):
            grid.level = float(median)
        return grid

    def load(self, scan: Scan) -> Volume:
        """Read a scan onto the grid, with bright tissue near 1 and the background at 0."""
        volume, level = self._resampled(scan)
        if self.level and not 1 / _KEPT_LEVEL_RANGE < level / self.level < _KEPT_LEVEL_RANGE:
            raise ValueError(
                f"{scan.name} has a level of {level:.3g}, but this modality keeps its level, "
                f"typically {self.level:.3g}. Bring it to the same units, or use intensity='gain'."
            )
        return recentre(volume, self.shape) / np.float32(self.level or level)

    def unload(self, volume: Volume, scan: Scan) -> Volume:
        """Bring a map from the grid back to the voxels of `scan`, in RAS order."""
        shape, steps = self.sampling(scan)
        return resize(recentre(volume, shape), scan.shape, 1 / steps)

    def affine(self, scan: Scan) -> NDArray[np.float64]:
        """Place the grid in the world as it lies on `scan`."""
        shape, steps = self.sampling(scan)
        corner = _offset(np.array(shape), np.array(self.shape)) - np.subtract(shape, 1) / 2
        to_scan = np.diag([*steps, 1.0])
        to_scan[:3, 3] = corner * steps + np.subtract(scan.shape, 1) / 2
        return scan.ras_affine() @ to_scan

    def coverage(self, scans: Sequence[Scan]) -> Volume:
        """Give, for each voxel, the share of the scans whose field of view includes it."""
        views = (np.ones(self.sampling(scan)[0], np.float32) for scan in scans)
        return np.mean([recentre(view, self.shape) for view in views], axis=0)

    def _resampled(self, scan: Scan) -> tuple[Volume, float]:
        # The cache holds the scan before cropping and scaling, which differ between folds.
        shape, steps = self.sampling(scan)

        def decode() -> Volume:
            volume = scan.read()
            return np.append(
                resize(volume, shape, steps), np.float32(self.level_rule.measure(volume))
            )

        costly = scan.version is not None or shape != scan.shape
        entry = scan.derive(f"{steps}{self.level_rule}", decode, costly=costly)
        return entry[:-1].reshape(shape), float(entry[-1])

    def sampling(self, scan: Scan) -> tuple[Shape, NDArray[np.float64]]:
        """Give the scan's shape at the grid's voxel size, and the ratio of the voxel sizes."""
        native = self.source_voxel_size or (1.0,) * 3
        own = self.source_voxel_size and scan.voxel_size
        extent = np.multiply(scan.shape, own or native)
        usual = np.multiply(self.source_shape, native)
        if np.abs(np.log(extent / usual)).max() > math.log(_FIELD_OF_VIEW_RANGE):
            raise ValueError(
                f"{scan.name} covers {extent.round(1).tolist()} mm, but the training scans cover "
                f"about {usual.round(1).tolist()} mm. Check its voxel size and what it shows."
            )
        if not own and self.source_voxel_size and scan.shape != self.source_shape:
            raise ValueError(
                f"{scan.name} has no voxel size, and another shape than the training scans' "
                f"{self.source_shape}. Pass it as a nibabel image."
            )
        steps = np.divide(self.voxel_size, own or native).round(4)
        return tuple(_cover(np.array(scan.shape), steps).tolist()), steps


def resize(volume: Volume, shape: Shape, steps: ArrayLike) -> Volume:
    """Resample about the centre, to voxels `steps` times as wide, averaging where they grow.

    nibabel's `resample_from_to` samples points instead, which aliases.
    """
    if volume.shape == shape and np.all(np.equal(steps, 1)):
        return volume
    resized = torch.from_numpy(np.array(volume, order="C"))
    for size, step in zip(shape, np.broadcast_to(steps, 3).tolist(), strict=True):
        # A new voxel's weight on an old one is their overlap; a smaller voxel interpolates.
        new, old = (torch.arange(n) - (n - 1) / 2 for n in (size, len(resized)))
        width = max(step, 1)
        weights = ((width + 1) / 2 - (new[:, None] * step - old).abs()).clamp(0, 1) / width
        resized = torch.tensordot(resized, weights, dims=([0], [1]))
    return resized.numpy()


def recentre(volume: Volume, shape: Shape) -> Volume:
    """Crop or pad with zeros, about the centre."""
    if volume.shape == shape:
        return volume
    offset = _offset(np.array(volume.shape), np.array(shape))
    common = np.minimum(volume.shape, shape)
    source, target = (
        tuple(map(slice, start, start + common)) for start in (offset.clip(0), (-offset).clip(0))
    )
    placed = np.zeros(shape, dtype=np.float32)
    placed[target] = volume[source]
    return placed


def _cover(shape: NDArray[Any], steps: NDArray[np.float64]) -> NDArray[np.int_]:
    # Resampled axes get an even length, so that any two of them share a centre exactly.
    return np.where(steps == 1, np.rint(shape), 2 * np.ceil(shape / steps / 2 - 1e-3)).astype(int)


def _offset(old: NDArray[np.int_], new: NDArray[np.int_]) -> NDArray[np.int_]:
    # Rounding towards zero makes the way back the exact inverse.
    return np.trunc((old - new) / 2).astype(int)


def _voxel_size(
    native: NDArray[np.float64], extent: NDArray[np.float64], rule: GridRule
) -> NDArray[np.float64]:
    # Sizes come from a fixed ladder, so that folds agree and share their decoded scans.
    size = np.maximum(native, rule.finest)
    if np.prod(extent / size) < _FEWEST_VOXELS or (extent / size).min() < rule.smallest:
        size = native
    rung = 0
    while np.prod(extent / size) > rule.max_voxels:
        rung += 1
        size = np.maximum(size, native.min() * (1 + rung / 4))
    return size
