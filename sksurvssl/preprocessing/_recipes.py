"""The settings of the pipeline that the estimators use.

A few hundred outcomes are too few to teach a model alignment and tissue classes, and neither needs
outcomes. No two cortices fold alike, so a raw voxel mostly tells which tissue happens to lie there.
Once a scan is warped onto a template, the warp's Jacobian tells how much of that tissue there is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import nibabel as nib
import numpy as np

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._dataset import VolumeStack
from sksurvssl.preprocessing._demons import Demons
from sksurvssl.preprocessing._findings import refuse_failures
from sksurvssl.preprocessing._grid import GridRule, ImageGrid, check_voxel_count, voxel_size_for
from sksurvssl.preprocessing._heads import (
    EXTENT,
    Averaging,
    CompanionGrid,
    DarkAndGrey,
    HeadGrid,
    HeadShares,
    lattice_shape,
    world_affine,
)
from sksurvssl.preprocessing._intensity import UNIT_INTERVAL, LevelRule, has_tissues, is_hollow
from sksurvssl.preprocessing._modality import Column, Modality
from sksurvssl.preprocessing._outline import Intensity, spread_evenly
from sksurvssl.preprocessing._registration import Registration
from sksurvssl.preprocessing._splines import Splines
from sksurvssl.preprocessing._stages import Sample, Stage, StagePipeline
from sksurvssl.preprocessing._tissues import Downsampling, Modulation, PlainScan, TissueClasses

_INSPECTED_SCANS = 16


@dataclass(frozen=True)
class Recipe:
    """What is made of heads in MNI space; and for other scans, a grid and the stages to learn."""

    grid: GridRule
    stages: tuple[Callable[[Sample], Stage], ...] = ()
    sample_voxels: int = 2**23
    """The stages learn from scans with about this many voxels in all."""
    sample_scans: int | None = None
    """The most scans that they learn from."""
    head_side: float | None = None
    """Heads are warped, and measured in cubes of this many millimetres. With None they are only
    aligned linearly, on a grid that follows the rule."""
    head_stages: Callable[[float], tuple[Stage, ...]] = lambda side: ()
    """Gives the stages that follow a T1 scan's tissue maps, from the side of their cubes."""

    def fit(self, column: Column, intensity: Intensity, voxel_size: float | None) -> Modality:
        """Learn one modality."""
        name, scans, standard = column
        if standard:
            return self._in_mni(column, standard, voxel_size)
        grid = ImageGrid.fit(scans, self.grid, intensity, voxel_size)
        if not self.stages:
            return Modality(name, grid)
        volumes = _load(grid, self.sample(scans, grid))
        return Modality(name, grid, StagePipeline.fit(volumes, self.stages))

    def check(self, column: Column, intensity: Intensity, voxel_size: float | None) -> None:
        """Refuse scans that cannot be used, without learning any stage."""
        modality = replace(self, stages=()).fit(column, intensity, voxel_size)
        refuse_failures(column.scans, VolumeStack(modality, column.scans).inspect())

    def _in_mni(self, column: Column, grid: HeadGrid, voxel_size: float | None) -> Modality:
        side = voxel_size or self.head_side or self._linear_side(column.scans)
        shape = lattice_shape(side)
        check_voxel_count(shape, voxel_size)
        if self.head_side is None:
            fitted = np.maximum(self.grid.largest or shape, self.grid.smallest)
            return Modality(
                column.name, replace(grid, shape=tuple(fitted.tolist()), side=side, warped=False)
            )
        if isinstance(grid, CompanionGrid):
            return Modality(column.name, replace(grid, shape=shape, side=side))
        stages = grid.tissues, Modulation(), Averaging(side), *self.head_stages(side)
        return Modality(column.name, grid, StagePipeline(stages))

    def _linear_side(self, scans: Sequence[Scan]) -> float:
        if self.grid.largest:  # a network with a fixed input was made for one resolution
            return self.grid.finest
        sides = [nib.affines.voxel_sizes(world_affine(scan)).prod() ** (1 / 3) for scan in scans]
        native = np.full(3, np.quantile(sides, 0.5, method="lower").round(1))
        return float(voxel_size_for(native, np.array(EXTENT), self.grid)[0])

    def sample(self, scans: Sequence[Scan], grid: ImageGrid) -> list[Scan]:
        """Pick the scans that the stages learn from."""
        count = self.sample_voxels // math.prod(grid.shape) + 1
        return spread_evenly(scans, min(count, self.sample_scans or count))


#: Of a head, three tissues. Else five intensity classes and the intensity, after a smooth warp, at
#: half the resolution.
TISSUE_MAPS = Recipe(
    GridRule(finest=2.0, max_voxels=2**18, smallest=4),
    stages=(
        partial(Registration.to_mean, method=Splines(), level_rule=LevelRule()),
        TissueClasses.evenly_spaced,
        Modulation.learn,
        Downsampling.learn,
    ),
    sample_scans=64,
    head_side=8.0,
)

#: The same, with the size of a head apart from its tissues.
TISSUE_SHARES = replace(TISSUE_MAPS, head_stages=lambda side: (HeadShares(side),))

#: A T1 scan, and its grey matter after a dense warp.
GREY_MATTER = Recipe(
    GridRule(finest=2.0, max_voxels=2**20, smallest=2),
    stages=(
        partial(Registration.to_mean, method=Demons()),
        TissueClasses.grey_matter,
        Modulation.learn,
        PlainScan.learn,
    ),
    # Under a dense warp, a template of few scans adds its own noise to the measure.
    sample_voxels=2**25,
    head_side=4.0,
    head_stages=lambda side: (HeadShares(side), DarkAndGrey()),
)


def is_anatomical(scans: Sequence[Scan], intensity: Intensity) -> bool:
    """Tell whether the scans show tissues whose grey matter can be measured."""
    if intensity == "keep":
        return False
    sample = spread_evenly(scans, _INSPECTED_SCANS)
    grid = ImageGrid.fit(sample, GREY_MATTER.grid._replace(smallest=1), intensity, None)
    volumes = _load(grid, sample)
    # Of the scans with small, steady values, uptake ratios pass 1 and tissue maps are hollow.
    # What remains is MRI that was scaled to [0, 1].
    if grid.level and (volumes.max() * grid.level > UNIT_INTERVAL or is_hollow(volumes)):
        return False
    return has_tissues(volumes)


def _load(grid: ImageGrid, scans: Sequence[Scan]) -> Volume:
    return np.stack([grid.load(scan) for scan in scans])
