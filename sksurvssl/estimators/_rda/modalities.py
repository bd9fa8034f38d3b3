"""Which scans the rDA reads as grey matter, and on which grids."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from sksurvssl.estimators._parameters import Auto
from sksurvssl.estimators._rda.features import for_modality
from sksurvssl.io import Inputs
from sksurvssl.preprocessing import (
    GREY_MATTER,
    Column,
    CompanionGrid,
    GridRule,
    Intensity,
    Modality,
    Recipe,
    Schema,
    is_anatomical,
)

GreyMatterSetting: TypeAlias = bool | Auto | Mapping[str, bool | Auto]

_PLAIN_VOXELS = Recipe(GridRule(max_voxels=2**22))
_PLAIN_HEADS = Recipe(GridRule(finest=GREY_MATTER.head_side or 0))


def fit_schema(
    inputs: Inputs, grey_matter: GreyMatterSetting, intensity: Intensity, voxel_size: float | None
) -> Schema:
    """Learn how inputs reach the learners. The arguments are the estimator's parameters."""
    if grey_matter is True and not inputs.scans:
        raise ValueError("grey_matter=True needs images, but X is a table.")

    def fit_modality(column: Column) -> Modality:
        setting = for_modality(grey_matter, column.name, "grey_matter")
        if _wants_warp(setting, column, intensity):
            scale: Intensity = "gain" if intensity == "auto" else intensity
            return GREY_MATTER.fit(column, scale, voxel_size)
        plain = _PLAIN_HEADS if column.standard else _PLAIN_VOXELS
        return plain.fit(column, intensity, voxel_size)

    return Schema.fit(inputs, fit_modality, intensity)


def _wants_warp(setting: object, column: Column, intensity: Intensity) -> bool:
    """Tell whether to measure grey matter. A PET has none, but follows its T1's warp anyway."""
    if not isinstance(setting, bool | np.bool_) and setting != "auto":
        raise ValueError(f"grey_matter must be 'auto', True or False; got {setting!r}.")
    if isinstance(column.standard, CompanionGrid):
        return True
    if setting == "auto":
        return column.standard is not None or is_anatomical(column.scans, intensity)
    return bool(setting)
