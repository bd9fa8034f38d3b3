"""What a fitted model knows of its inputs, and the rows that it makes of them."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import joblib
import numpy as np
from numpy.typing import NDArray

from sksurvssl.io._cache import cached
from sksurvssl.io._covariates import CovariateCoder
from sksurvssl.io._grey_matter import GreyMatter
from sksurvssl.io._grid import GridRule, ImageGrid, Volume, recentre
from sksurvssl.io._inputs import Inputs
from sksurvssl.io._morphometry import Morphometry
from sksurvssl.io._scans import Scan
from sksurvssl.io._threads import in_threads

_RESIDENT_VALUES = 2**24  # a stack this small stays in memory
_TEMPLATE_SCANS = 64
_TEMPLATE_VOXELS = 2**23


@dataclass
class Modality:
    """How the scans of one column reach a network."""

    name: str
    grid: ImageGrid
    morphometry: Morphometry | GreyMatter | None = None
    marks_warped: bool = False
    """Whether scans are recognised after registration, as in models saved in format 1."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Give the shape of one prepared scan, channels first."""
        return self.morphometry.shape if self.morphometry else (1, *self.grid.shape)

    def learn_morphometry(self, scans: Sequence[Scan]) -> None:
        """Fit the template on an evenly spread sample."""
        count = min(_TEMPLATE_SCANS, _TEMPLATE_VOXELS // math.prod(self.grid.shape) + 1)
        sample = [scans[row] for row in spread_rows(len(scans), count)]
        views = (np.ones(self.grid.sampling(scan)[0], np.float32) for scan in sample)
        coverage = np.mean([recentre(view, self.grid.shape) for view in views], axis=0)
        self.morphometry = Morphometry.fit(np.stack([self.grid.load(s) for s in sample]), coverage)

    def load(self, scan: Scan) -> Volume:
        """Prepare one scan."""
        volume = self.grid.load(scan)
        return self.morphometry.transform(volume) if self.morphometry else volume[None]


class VolumeStack:
    """One modality's prepared scans, indexed like an array and read when asked for."""

    def __init__(self, modality: Modality, scans: Sequence[Scan]) -> None:
        self.modality, self.scans = modality, scans
        self.small = len(scans) * math.prod(modality.shape) <= _RESIDENT_VALUES
        self.resident: dict[int, Volume] = {}
        self.key = joblib.hash(modality) if modality.morphometry else ""
        self.token = uuid.uuid4().hex

    def __getitem__(self, rows: Sequence[int] | NDArray[np.intp]) -> Volume:
        volumes = np.empty((len(rows), *self.modality.shape), dtype=np.float32)
        # Threads repay their cost on decoding and on dense registration.
        threaded = isinstance(self.modality.morphometry, GreyMatter) or not (self.small or self.key)
        for place, volume in enumerate((in_threads if threaded else map)(self._load, rows)):
            volumes[place] = volume
        return volumes

    def mark(self, row: int) -> float:
        """Reduce a scan before any registration, whose last digits differ between processors."""
        modality = self.modality
        plain = modality.morphometry and not modality.marks_warped
        volume = modality.grid.load(self.scans[row]) if plain else self._load(row)
        return _project(volume.reshape(1, -1))[0]

    def _load(self, row: int) -> Volume:
        if row in self.resident:
            return self.resident[row]
        scan, modality = self.scans[row], self.modality
        if modality.morphometry and (scan.version or not self.small):
            key = f"{self.key}{scan.version or f'{self.token}/{row}'}"
            volume = cached(key, lambda: modality.load(scan).ravel()).reshape(modality.shape)
        else:
            volume = modality.load(scan)
        if self.small:
            self.resident[row] = volume
        return volume


class Rows(NamedTuple):
    """Prepared inputs."""

    volumes: list[VolumeStack]
    covariates: NDArray[np.float32]

    def marks(self) -> NDArray[np.float64]:
        """Reduce each row to one number that recognises it but does not give it back."""
        total = np.zeros(len(self.covariates)) if self.volumes else _project(self.covariates)
        for stack in self.volumes:
            total += [stack.mark(row) for row in range(len(total))]
        return np.sin(3 * total)


@dataclass
class Schema:
    """The modalities and covariates that a model was fitted on."""

    modalities: list[Modality]
    covariates: CovariateCoder

    @classmethod
    def fit(
        cls, inputs: Inputs, rule: GridRule, intensity: str, voxel_size: float | None
    ) -> "Schema":
        """Learn grids and scales, which checks every scan and value."""
        covariates = CovariateCoder.fit(inputs.table)
        modalities = [
            Modality(name, ImageGrid.fit(scans, rule, intensity, voxel_size))
            for name, scans in inputs.scans.items()
        ]
        return cls(modalities, covariates)

    def match(self, inputs: Inputs) -> list[list[Scan]]:
        """Give each modality's scans: by name, or by position if either side has no names."""
        names, given = [modality.name for modality in self.modalities], list(inputs.scans)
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

    def prepare(self, inputs: Inputs) -> Rows:
        """Bring inputs to the fitted grids and scales."""
        pairs = zip(self.modalities, self.match(inputs), strict=True)
        return Rows([VolumeStack(*pair) for pair in pairs], self.covariates.transform(inputs.table))


def spread_rows(n_rows: int, count: int) -> NDArray[np.intp]:
    """Pick at most `count` rows at even intervals."""
    return np.linspace(0, n_rows - 1, min(count, n_rows)).round().astype(np.intp)


def _project(values: NDArray[np.float32]) -> NDArray[np.float64]:
    width = values.shape[1]
    sample = values[:, :: 1 + 2 * (width // 20_000)].astype(np.float64)
    weights = np.sin(np.arange(1.0, sample.shape[1] + 1) ** 2)
    return np.einsum("ij,j->i", sample, weights) / math.sqrt(max(len(weights), 1))
