"""The grid and intensity scale of a modality that is not aligned to the MNI template."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sksurvssl.io import MAX_VOXELS, Scan, Space, Volume
from sksurvssl.preprocessing._background import BackgroundRule
from sksurvssl.preprocessing._findings import Finding
from sksurvssl.preprocessing._framing import ANCHORS, Framing, Placed, centred, cover
from sksurvssl.preprocessing._intensity import LevelRule
from sksurvssl.preprocessing._outline import (
    SAMPLED_SCANS,
    Intensity,
    Outline,
    Zero,
    kept_level,
    outlines,
    read_once,
    spread_evenly,
    zero_of,
)
from sksurvssl.preprocessing._resampling import (
    Matrix,
    Shape,
    between,
    indices,
    resample,
    shifted,
    transform,
)

_FIELD_OF_VIEW_RANGE = 4.0  # a scan that is so many times larger or smaller is refused
_WIDEST_EXTENT = 1.5  # of the median, so that one oversized scan does not set the grid
_FEWEST_VOXELS = 18**3  # a scan is not averaged down to fewer
_LEAST_GAIN = 0.005  # in correlation, for a later anchor to replace an earlier one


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
    """A RAS grid on which scans are placed, and their intensity scale."""

    shape: Shape
    voxel_size: tuple[float, ...]
    source_shape: Shape
    """The shape of a typical training scan."""
    source_voxel_size: tuple[float, ...] | None
    """Their median voxel size; None if they were bare arrays, whose voxels count as 1 mm."""
    level: float | None
    """Divides every scan; None divides each by its own level, which removes scanner gain."""
    zero: Zero
    level_rule: LevelRule
    background: BackgroundRule | None
    """None leaves a scan's background as it is."""
    framing: Framing | None
    """None centres every array."""

    @classmethod
    def fit(
        cls, scans: Sequence[Scan], rule: GridRule, intensity: Intensity, voxel_size: float | None
    ) -> "ImageGrid":
        """Learn the grid, the scale, and the way to place scans that makes them most alike."""
        sample = spread_evenly(scans, SAMPLED_SCANS)
        summaries = outlines(sample)
        level = kept_level(summaries, intensity)
        zero = zero_of(summaries, level)
        uniform = all(
            scan.shape == scans[0].shape and np.allclose(scan.ras_affine(), scans[0].ras_affine())
            for scan in scans
        )
        candidates: list[tuple[float, ImageGrid]] = []
        for anchor in ANCHORS[:1] if uniform else ANCHORS:
            by_content = anchor == "content"
            shapes = [s.shape for s in (outlines(scans) if by_content else scans)]
            grid = cls._around(scans, np.array(shapes), rule, voxel_size)
            grid = replace(grid, level=level, zero=zero)
            placed = [
                Placed(scan, outline, grid._steps(scan), grid.shape)
                for scan, outline in zip(sample, summaries, strict=True)
            ]
            by_size = sorted(placed, key=lambda one: np.prod(one.scan.shape / one.steps))
            typical = by_size[len(by_size) // 2]
            grid.framing, merit = Framing.fit(placed, typical, anchor)
            candidates.append((merit - _LEAST_GAIN * len(candidates), grid))
        return max(candidates, key=lambda candidate: candidate[0])[1]

    @classmethod
    def _around(
        cls,
        scans: Sequence[Scan],
        shapes: NDArray[np.int_],
        rule: GridRule,
        voxel_size: float | None,
    ) -> "ImageGrid":
        """Make the grid that holds parts of the scans of these shapes."""
        known = [scan.voxel_size for scan in scans if scan.voxel_size]
        native = np.quantile(known or [(1.0,) * 3], 0.5, axis=0, method="lower")
        extents = shapes * [scan.voxel_size or native for scan in scans]
        extent = np.median(extents, axis=0)
        rule = rule if known else rule._replace(finest=0.0)  # an array has no millimetres
        size = np.full(3, voxel_size) if voxel_size else voxel_size_for(native, extent, rule)
        widest = np.minimum(extents.max(axis=0), _WIDEST_EXTENT * extent)
        shape = cover(widest / native, size / native)
        shape = np.minimum(np.maximum(shape, rule.smallest), rule.largest or np.inf)
        check_voxel_count(shape.tolist(), voxel_size)
        return cls(
            shape=tuple(shape.astype(int).tolist()),
            voxel_size=tuple(size.tolist()),
            source_shape=tuple(np.rint(extent / native).astype(int).tolist()),
            source_voxel_size=tuple(native.tolist()) if known else None,
            level=None,
            zero="any",
            level_rule=LevelRule(),
            background=BackgroundRule(),
            framing=None,
        )

    def load(self, scan: Scan) -> Volume:
        """Read a scan onto the grid, with bright tissue near 1 and the background at 0."""
        matrix = self._place(scan)

        def decode() -> Volume:
            volume = read_once(scan)
            corner = np.zeros(3)
            if self.background:
                volume, box = self.background.clean(volume, shift=self.zero == "found")
                corner = np.array([part.start for part in box])
            values = resample(volume, shifted(-corner) @ matrix, self.shape)
            return np.append(values, np.float32(self.level_rule.measure(volume)))

        # Folds differ in their level, but mostly agree on the rest.
        recipe = matrix.tolist(), self.shape, self.zero, self.level_rule, self.background
        costly = scan.version is not None or self.shape != scan.shape
        entry = scan.derive(repr(recipe), decode, costly=costly)
        return entry[:-1].reshape(self.shape) / np.float32(self.level or entry[-1])

    def stretch(self, scan: Scan) -> None:
        """Give no Jacobian, since placing a scan does not deform it."""

    def inspect(self, scan: Scan) -> Finding:
        """Compare a scan with the training scans. One in other units is an error."""
        matrix = self._place(scan)
        if self.zero == "given":
            self._outline(scan).check_zero(scan.name)
        if self.level:
            self._outline(scan).check_level(scan.name, self.level)
        if self.framing is None:
            return Finding(math.nan, math.nan)
        return self.framing.inspect(self._placed(scan), matrix)

    def probe(self) -> "ImageGrid":
        """Give the grid on which scans are fingerprinted."""
        return self

    def unload(self, amounts: Volume, scan: Scan) -> Volume:
        """Spread amounts on the grid over the voxels of `scan`, in RAS order."""
        back = np.linalg.inv(self._place(scan))
        return resample(amounts, back, scan.shape) * np.float32(np.linalg.det(back))

    def affine(self, scan: Scan) -> Matrix:
        """Place the grid in the world as it lies on `scan`."""
        return scan.ras_affine() @ self._place(scan)

    def space(self, scan: Scan) -> Space:
        """Name that world."""
        return scan.space

    def common_space(self) -> tuple[Matrix, Space]:
        """Give the one affine and space in which every scan's results are shown."""
        assert self.framing is not None
        return self.framing.affine, self.framing.space

    def points(self, scan: Scan) -> Tensor:
        """Give the place of each voxel in the world of `scan`."""
        return transform(self.affine(scan), indices(self.shape))

    def coverage(self, scans: Sequence[Scan]) -> Volume:
        """Give, for each voxel, the share of the scans whose field of view includes it."""
        total = np.zeros(self.shape, np.float32)
        for scan in scans:
            view = self._outline(scan)
            if self.framing and self.framing.anchor == "content":
                to_view = between(shifted(view.corner), self._place(scan))
                total += resample(np.ones(view.shape, np.float32), to_view, self.shape)
            else:
                total += resample(np.ones(scan.shape, np.float32), self._place(scan), self.shape)
        return total / np.float32(len(scans))

    def _outline(self, scan: Scan) -> Outline:
        return Outline.of(scan, self.background or BackgroundRule(), self.level_rule)

    def _placed(self, scan: Scan) -> Placed:
        return Placed(scan, self._outline(scan), self._steps(scan), self.shape)

    def _place(self, scan: Scan) -> Matrix:
        """Map the grid's indices to the scan's."""
        if self.framing is None:
            self._check_extent(scan, np.array(scan.shape))
            return centred(scan.shape, self._steps(scan), self.shape)
        placed = self._placed(scan)
        self._check_extent(scan, placed.outline.shape)
        return self.framing.place(placed, self.source_shape)

    def _steps(self, scan: Scan) -> Matrix:
        """Give the grid's voxel size in the scan's voxels."""
        own = self.source_voxel_size and scan.voxel_size
        return np.divide(self.voxel_size, own or self.source_voxel_size or 1).round(4)

    def _check_extent(self, scan: Scan, content: NDArray[np.int_]) -> None:
        """Refuse a scan whose content is far too large, or whose whole array is far too small."""
        size = self.voxel_size / self._steps(scan).clip(min=1e-9)
        usual = np.multiply(self.source_shape, self.source_voxel_size or 1)
        too_large = content * size > _FIELD_OF_VIEW_RANGE * usual
        too_small = scan.shape * size < usual / _FIELD_OF_VIEW_RANGE
        if (too_large | too_small).any():
            extent = np.multiply(scan.shape, scan.voxel_size or size)
            raise ValueError(
                f"{scan.name} covers {extent.round(1).tolist()} mm, but the training scans cover "
                f"about {usual.round(1).tolist()} mm. Check its voxel size and what it shows."
            )
        if self.source_voxel_size and not scan.voxel_size and scan.shape != self.source_shape:
            raise ValueError(
                f"{scan.name} has no voxel size, and another shape than the training scans' "
                f"{self.source_shape}. Pass it as a nibabel image."
            )


def check_voxel_count(shape: Sequence[float], voxel_size: float | None) -> None:
    """Refuse a `voxel_size` that makes a grid too large."""
    if math.prod(shape) > MAX_VOXELS:
        raise ValueError(f"voxel_size={voxel_size} gives a grid past {MAX_VOXELS:,} voxels.")


def voxel_size_for(native: Matrix, extent: Matrix, rule: GridRule) -> Matrix:
    """Choose a grid's voxel size, from that of the scans and the lengths to cover."""
    # Sizes come from a fixed ladder, so that folds agree and share their decoded scans.
    size = np.maximum(native, rule.finest)
    if np.prod(extent / size) < _FEWEST_VOXELS or (extent / size).min() < rule.smallest:
        size = native
    rung = 0
    while np.prod(extent / size) > rule.max_voxels:
        rung += 1
        size = np.maximum(size, native.min() * (1 + rung / 4))
    return size
