"""What a fitted model knows of its inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

import joblib

from sksurvssl.io import Inputs, Scan
from sksurvssl.preprocessing._covariates import CovariateCoder
from sksurvssl.preprocessing._heads import CompanionGrid, standard_grids, with_anatomy
from sksurvssl.preprocessing._modality import Column, Modality
from sksurvssl.preprocessing._outline import Intensity


@dataclass
class Schema:
    """The modalities and covariates that a model was fitted on."""

    modalities: list[Modality]
    covariates: CovariateCoder
    probes: list[Modality]
    """How each modality is read for its fingerprint, which must never change for a model."""

    @classmethod
    def fit(
        cls, inputs: Inputs, fit_modality: Callable[[Column], Modality], intensity: Intensity
    ) -> Self:
        """Learn the covariates' coding, which checks them, and then each column of scans."""
        covariates = CovariateCoder.fit(inputs.table)
        modalities = [fit_modality(column) for column in columns_of(inputs, intensity)]
        # Fingerprints precede any registration, whose last digits differ between machines.
        probes = [
            Modality(modality.name, cast(Any, modality.grid.probe())) for modality in modalities
        ]
        return cls(modalities, covariates, probes)

    def digest(self) -> str:
        """Hash all that decides how a row is prepared."""
        return joblib.hash((self.modalities, self.covariates))

    def match(self, inputs: Inputs) -> list[list[Scan]]:
        """Give each modality's scans, with the T1 scans that any of them follow."""
        names = [modality.name for modality in self.modalities]
        columns = dict(zip(names, self._columns(inputs), strict=True))
        return [_scans_for(modality.grid, modality.name, columns) for modality in self.modalities]

    def _columns(self, inputs: Inputs) -> list[list[Scan]]:
        """Find each modality's column: by name, or by position if either side has no names."""
        names = [modality.name for modality in self.modalities]
        given = list(inputs.scans)
        if sorted(names) == sorted(given):
            return [inputs.scans[name] for name in names]
        unnamed = all(map(str.isdigit, names)) or all(map(str.isdigit, given))
        if len(names) == len(given) and (unnamed or len(names) == 1):
            return list(inputs.scans.values())
        raise ValueError(f"X has the image columns {given}, but the model was fitted on {names}.")

    def place_of(self, modality: str | None) -> int:
        """Find a modality by name; None finds the only one."""
        names = [fitted.name for fitted in self.modalities]
        if not names:
            raise ValueError("A map needs a model fitted on images, but this one saw a table.")
        if modality not in names and (modality is not None or len(names) > 1):
            raise ValueError(
                f"modality must be one of the image columns {names}; got {modality!r}."
            )
        return names.index(modality) if modality else 0


def columns_of(inputs: Inputs, intensity: Intensity) -> list[Column]:
    """Find out which of the training columns go to MNI space."""
    grids = standard_grids(inputs.scans, intensity)
    return [
        Column(name, _scans_for(grids.get(name), name, inputs.scans), grids.get(name))
        for name in inputs.scans
    ]


def _scans_for(grid: object, name: str, columns: Mapping[str, list[Scan]]) -> list[Scan]:
    if isinstance(grid, CompanionGrid):
        return with_anatomy(columns[name], columns[grid.anatomy])
    return columns[name]
