"""The settings of the pipeline that the estimators use.

A few hundred outcomes are too few to teach a model alignment and tissue classes, and neither needs
outcomes. No two cortices fold alike, so a raw voxel mostly tells which tissue happens to lie there.
Once a scan is warped onto a template, the warp's Jacobian tells how much of that tissue there is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._demons import Demons
from sksurvssl.preprocessing._grid import GridRule, ImageGrid, Intensity
from sksurvssl.preprocessing._intensity import LevelRule, has_tissues, is_hollow
from sksurvssl.preprocessing._modality import Modality, spread_evenly
from sksurvssl.preprocessing._registration import Registration
from sksurvssl.preprocessing._splines import Splines
from sksurvssl.preprocessing._stages import Sample, Stage, StagePipeline
from sksurvssl.preprocessing._tissues import Downsampling, Modulation, PlainScan, TissueClasses

_INSPECTED_SCANS = 16
_UNIT_INTERVAL = 1.001  # with room for rounding


@dataclass(frozen=True)
class Recipe:
    """A rule for the grid, and the stages to learn on it."""

    grid: GridRule
    stages: tuple[Callable[[Sample], Stage], ...] = ()
    sample_voxels: int = 2**23
    """The stages learn from scans with about this many voxels in all."""
    sample_scans: int | None = None
    """The most scans that they learn from."""

    def fit(
        self, name: str, scans: Sequence[Scan], intensity: Intensity, voxel_size: float | None
    ) -> Modality:
        """Learn one modality, which checks every scan."""
        grid = ImageGrid.fit(scans, self.grid, intensity, voxel_size)
        if not self.stages:
            return Modality(name, grid)
        volumes = _load(grid, self.sample(scans, grid))
        return Modality(name, grid, StagePipeline.fit(volumes, self.stages))

    def sample(self, scans: Sequence[Scan], grid: ImageGrid) -> list[Scan]:
        """Pick the scans that the stages learn from."""
        count = self.sample_voxels // math.prod(grid.shape) + 1
        return spread_evenly(scans, min(count, self.sample_scans or count))


#: Five intensity classes and the intensity, after a smooth warp, at half the resolution.
TISSUE_MAPS = Recipe(
    GridRule(finest=2.0, max_voxels=2**18, smallest=4),
    stages=(
        partial(Registration.to_mean, method=Splines(), level_rule=LevelRule()),
        TissueClasses.evenly_spaced,
        Modulation.learn,
        Downsampling.learn,
    ),
    sample_scans=64,
)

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
    if grid.level and (volumes.max() * grid.level > _UNIT_INTERVAL or is_hollow(volumes)):
        return False
    return has_tissues(volumes)


def _load(grid: ImageGrid, scans: Sequence[Scan]) -> Volume:
    return np.stack([grid.load(scan) for scan in scans])
