"""Which columns hold T1 scans of whole brains, and which can follow one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import nibabel as nib
import numpy as np

from sksurvssl.io import MNI, Scan
from sksurvssl.preprocessing._heads._grids import CompanionGrid, HeadGrid
from sksurvssl.preprocessing._heads._picture import world_affine
from sksurvssl.preprocessing._intensity import UNIT_INTERVAL
from sksurvssl.preprocessing._outline import (
    SAMPLED_SCANS,
    Intensity,
    kept_level,
    outlines,
    spread_evenly,
)
from sksurvssl.preprocessing._workers import for_each_scan

_TRIED_SCANS = 6
_LEAST_PASSING = 1 / 3  # of those; quality control names the others
_NARROWEST_BRAIN = 100  # mm; anything less along an axis is a slab or a crop
# In millimetres, for the geometric mean of a voxel's sides. Coarser T1 scans show no cortex.
_COARSEST_T1 = 3.5
_COARSEST_COMPANION = 8.5
# Amyloid PET has the contrast of a T1, so values in the range of ratios must show more detail.
_SHARPNESS_OF_RATIOS = 0.8
_PET = re.compile(
    r"(?<![a-z])(pet|trc|suvr?|fdg|pib|fbb|av45|av1451|amyloid|tau|flor[bt]\w+|flutemetamol)(?![a-z])"
)
_ENDS_IN_T1 = re.compile(r"(t1w?|mprage)(\.|$)")  # as a T1 in the space of a PET does


def standard_grids(
    columns: Mapping[str, Sequence[Scan]], intensity: Intensity
) -> dict[str, HeadGrid]:
    """Give a grid in MNI space for each column that can have one."""
    grids = {name: HeadGrid() for name, scans in columns.items() if _is_t1(name, scans, intensity)}
    if not grids:
        return grids
    anatomy = next(iter(grids))
    for name in columns.keys() - grids.keys():
        scans = with_anatomy(columns[name], columns[anatomy])
        if grid := _companion_grid(name, scans, anatomy, intensity):
            grids[name] = grid
    return grids


def with_anatomy(scans: Sequence[Scan], anatomy: Sequence[Scan]) -> list[Scan]:
    """Give each scan the T1 scan of its row."""
    return [replace(scan, anatomy=t1) for scan, t1 in zip(scans, anatomy, strict=True)]


def _is_t1(name: str, scans: Sequence[Scan], intensity: Intensity) -> bool:
    sample = spread_evenly(scans, _TRIED_SCANS)
    tried = [scan for scan in sample if _may_be_head(scan, _COARSEST_T1)]
    if intensity == "keep" or not tried or _is_called_pet(name, sample):
        return False
    grid = HeadGrid()
    findings = for_each_scan(grid.inspect, tried, f"Trying {name}")
    passed = [scan for scan, one in zip(tried, findings, strict=True) if one.flag != "failed"]
    if len(passed) < _LEAST_PASSING * len(sample):
        return False
    sharpness = np.median([grid.measures(scan).sharpness for scan in passed])
    if sharpness >= _SHARPNESS_OF_RATIOS or intensity == "gain":
        return True
    return sharpness >= grid.standards.sharpness[1] and not kept_level(outlines(passed), intensity)


def _companion_grid(
    name: str, scans: Sequence[Scan], anatomy: str, intensity: Intensity
) -> CompanionGrid | None:
    sample = spread_evenly(scans, _TRIED_SCANS)
    tried = [s for s in sample if _may_be_head(s, _COARSEST_COMPANION) and s.space != MNI]
    if not tried:
        return None
    summaries = outlines(spread_evenly(scans, SAMPLED_SCANS))
    # An amount of tissue would have to be modulated, which only its own warp does.
    is_tissue_map = all(outline.peak <= UNIT_INTERVAL for outline in summaries)
    if is_tissue_map and not _is_called_pet(name, sample):
        return None
    grid = CompanionGrid(level=kept_level(summaries, intensity), anatomy=anatomy)

    def follows(scan: Scan) -> bool:
        finding = grid.inspect(scan)
        return finding.flag != "failed" and finding.fit > grid.fit_as_standard(scan)

    n_following = sum(for_each_scan(follows, tried, f"Trying {name}"))
    return grid if n_following >= _LEAST_PASSING * len(sample) else None


def _may_be_head(scan: Scan, coarsest: float) -> bool:
    """Rule out, from the header alone, what is too small or too coarse."""
    size = nib.affines.voxel_sizes(world_affine(scan))
    return bool((size * scan.shape).min() >= _NARROWEST_BRAIN and size.prod() <= coarsest**3)


def _is_called_pet(name: str, scans: Sequence[Scan]) -> bool:
    files = [re.split(r"[/\\]", scan.name)[-1] for scan in scans if scan.version]
    in_files = bool(files) and all(map(_names_pet, files))
    return in_files or _names_pet(name)


def _names_pet(text: str) -> bool:
    return bool(_PET.search(text.lower())) and not _ENDS_IN_T1.search(text.lower())
