"""Which scans the rDA reads as grey matter, and on which grids."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from sksurvssl.estimators._parameters import Auto
from sksurvssl.estimators._rda.features import for_modality
from sksurvssl.io import Inputs, Scan
from sksurvssl.preprocessing import (
    GREY_MATTER,
    GridRule,
    Intensity,
    Modality,
    Recipe,
    Schema,
    is_anatomical,
)

GreyMatterSetting: TypeAlias = bool | Auto | Mapping[str, bool | Auto]

_PLAIN_VOXELS = Recipe(GridRule(max_voxels=2**22))


def fit_schema(
    inputs: Inputs, grey_matter: GreyMatterSetting, intensity: Intensity, voxel_size: float | None
) -> Schema:
    """Learn how inputs reach the learners. The arguments are the estimator's parameters."""
    if grey_matter is True and not inputs.scans:
        raise ValueError("grey_matter=True needs images, but X is a table.")

    def fit_modality(name: str, scans: list[Scan]) -> Modality:
        if _wants_grey_matter(for_modality(grey_matter, name, "grey_matter"), scans, intensity):
            scale: Intensity = "gain" if intensity == "auto" else intensity
            return GREY_MATTER.fit(name, scans, scale, voxel_size)
        return _PLAIN_VOXELS.fit(name, scans, intensity, voxel_size)

    return Schema.fit(inputs, fit_modality)


def _wants_grey_matter(setting: object, scans: Sequence[Scan], intensity: Intensity) -> bool:
    if isinstance(setting, bool | np.bool_):
        return bool(setting)
    if setting != "auto":
        raise ValueError(f"grey_matter must be 'auto', True or False; got {setting!r}.")
    return is_anatomical(scans, intensity)
