"""Which scans the rDA reads as grey matter, and on which grids."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sksurvssl.estimators._rda.features import for_modality
from sksurvssl.io._covariates import CovariateCoder
from sksurvssl.io._grey_matter import GreyMatter, has_tissues, is_hollow
from sksurvssl.io._grid import GridRule, ImageGrid, Volume
from sksurvssl.io._inputs import Inputs
from sksurvssl.io._scans import Scan
from sksurvssl.io._schema import Modality, Schema, spread_rows

_VOXEL_RULE = GridRule(max_voxels=2**22)
_GREY_MATTER_RULE = GridRule(finest=2.0, max_voxels=2**20, smallest=2)
_INSPECTED_SCANS = 16
_TEMPLATE_VOXELS = 2**25  # in all; a template of few scans adds its own noise to the measure


def fit_schema(
    inputs: Inputs, grey_matter: Any, intensity: str, voxel_size: float | None
) -> Schema:
    """Learn how inputs reach the learners. The arguments are the estimator's parameters."""
    if grey_matter is True and not inputs.scans:
        raise ValueError("grey_matter=True needs images, but X is a table.")
    covariates, modalities = CovariateCoder.fit(inputs.table), []
    for name, scans in inputs.scans.items():
        if _wants_grey_matter(for_modality(grey_matter, name, "grey_matter"), scans, intensity):
            scale = "gain" if intensity == "auto" else intensity
            grid = ImageGrid.fit(scans, _GREY_MATTER_RULE, scale, voxel_size)
            sample = _load(grid, _sample(scans, _TEMPLATE_VOXELS // math.prod(grid.shape) + 1))
            modalities.append(Modality(name, grid, GreyMatter.fit(sample)))
        else:
            grid = ImageGrid.fit(scans, _VOXEL_RULE, intensity, voxel_size)
            modalities.append(Modality(name, grid))
    return Schema(modalities, covariates)


def _wants_grey_matter(setting: Any, scans: Sequence[Scan], intensity: str) -> bool:
    if isinstance(setting, bool | np.bool_):
        return bool(setting)
    if setting != "auto":
        raise ValueError(f"grey_matter must be 'auto', True or False; got {setting!r}.")
    if intensity == "keep":
        return False
    sample = _sample(scans, _INSPECTED_SCANS)
    grid = ImageGrid.fit(sample, _GREY_MATTER_RULE._replace(smallest=1), intensity, None)
    volumes = _load(grid, sample)
    # Of the scans with small, steady values, uptake ratios pass 1 and tissue maps are hollow.
    # What remains is MRI that was scaled to [0, 1].
    if grid.level and (volumes.max() * grid.level > 1.001 or is_hollow(volumes)):
        return False
    return has_tissues(volumes)


def _sample(scans: Sequence[Scan], count: int) -> list[Scan]:
    return [scans[row] for row in spread_rows(len(scans), count)]


def _load(grid: ImageGrid, scans: Sequence[Scan]) -> Volume:
    return np.stack([grid.load(scan) for scan in scans])
