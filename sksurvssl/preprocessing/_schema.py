"""What a fitted model knows of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import joblib

from sksurvssl.io import Inputs, Scan
from sksurvssl.preprocessing._covariates import CovariateCoder
from sksurvssl.preprocessing._modality import Modality


@dataclass
class Schema:
    """The modalities and covariates that a model was fitted on."""

    modalities: list[Modality]
    covariates: CovariateCoder
    probes: list[Modality]
    """How each modality is read for its fingerprint, which must never change for a model."""

    @classmethod
    def fit(cls, inputs: Inputs, fit_modality: Callable[[str, list[Scan]], Modality]) -> Self:
        """Learn the covariates' coding and then each column of scans, which checks every value."""
        covariates = CovariateCoder.fit(inputs.table)
        modalities = [fit_modality(name, scans) for name, scans in inputs.scans.items()]
        # Fingerprints precede any registration, whose last digits differ between machines.
        probes = [Modality(modality.name, modality.grid) for modality in modalities]
        return cls(modalities, covariates, probes)

    def digest(self) -> str:
        """Hash all that decides how a row is prepared."""
        return joblib.hash((self.modalities, self.covariates))

    def match(self, inputs: Inputs) -> list[list[Scan]]:
        """Give each modality's scans: by name, or by position if either side has no names."""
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
