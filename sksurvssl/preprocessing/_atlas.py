"""Regional measures, from a label image in a modality's common space."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import joblib
import numpy as np
import torch
from scipy.sparse import csr_array

from sksurvssl.io import Scan, Volume, open_scan
from sksurvssl.preprocessing._common_space import warp
from sksurvssl.preprocessing._heads import CompanionGrid, HeadGrid, jacobian, template
from sksurvssl.preprocessing._modality import Modality
from sksurvssl.preprocessing._resampling import between, corners, transform

_MOST_REGIONS = 10_000
_LEAST_INSIDE = 0.5  # of an atlas's volume, for it to be in the common space at all


@dataclass
class Atlas:
    """Named regions on the grid of one modality's common space."""

    names: list[str]
    shares: csr_array
    """Of shape (regions, voxels): how much of each voxel belongs to each region."""

    @classmethod
    def read(cls, source: Any, modality: Modality) -> Self:
        """Read a label image, or a mapping with its ``maps`` and names as nilearn gives them."""
        described = source if isinstance(source, Mapping) else {"maps": source}
        image = open_scan(described.get("maps"), "the parameter atlas")
        labels = image.read()
        numbers, regions = np.unique(labels[labels != 0], return_inverse=True)
        if (numbers != numbers.round()).any() or len(numbers) > _MOST_REGIONS:
            raise ValueError(f"atlas must hold whole-number labels, at most {_MOST_REGIONS:,}.")
        affine, space = modality.grid.common_space()
        shape = template().brain.shape if modality.in_mni else modality.grid.shape
        to_grid = between(affine, image.ras_affine())
        voxels = transform(to_grid, torch.from_numpy(np.argwhere(labels).T).float())
        flat, weights = (part.numpy().ravel() for part in corners(voxels, shape))
        inside = template().brain.numpy().ravel()[flat] if modality.in_mni else 1
        if (weights * inside).sum() < _LEAST_INSIDE * len(regions):
            place = "the MNI template's brain" if modality.in_mni else "the common space"
            raise ValueError(
                f"Most of the atlas lies outside {place}. It must be in the space that "
                f"to_template gives ({space.code})."
            )
        entries = weights * abs(np.linalg.det(to_grid))
        places = np.resize(regions, len(flat)), flat
        shares = csr_array((entries, places), shape=(len(numbers), np.prod(shape)))
        return cls(_names(described, numbers.astype(int).tolist()), shares)

    def measure(self, modality: Modality, scan: Scan) -> Volume:
        """Give each region's volume in mm³, or its mean if the modality's values are ratios."""
        recipe = joblib.hash((self._digest, modality.grid, modality.morphometry))
        return scan.derive(recipe, lambda: self._measure(modality, scan).astype(np.float32))

    @cached_property
    def _digest(self) -> str:
        return joblib.hash((self.shares.data, self.shares.indices, self.shares.indptr))

    def _measure(self, modality: Modality, scan: Scan) -> np.ndarray:
        grid = modality.grid
        if isinstance(grid, CompanionGrid):
            brain = (grid.tissues.mask() > 0).numpy()
            return self._mean(grid.corrected(scan), brain) * (grid.level or 1)
        if grid.level:
            values = warp(modality, scan, scan)
            return self._mean(values, np.ones_like(values))
        volume = jacobian(modality.points(scan)).abs_()
        if not isinstance(grid, HeadGrid):
            return self._sum(volume.numpy())
        # A structure is its tissue, without the fluid that atrophy leaves; a ventricle is fluid.
        fluid, grey, white = (grid.tissues.split(torch.tensor(grid.load(scan))) * volume).numpy()
        maps = template()
        is_fluid = self._sum(maps.fluid.numpy()) > self._sum((maps.grey + maps.white).numpy())
        return np.where(is_fluid, self._sum(fluid), self._sum(grey + white))

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return self.shares @ values.ravel()

    def _mean(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return self._sum(values) / self._sum(counted).clip(min=np.finfo(np.float32).tiny)


def _names(described: Mapping[str, Any], numbers: list[int]) -> list[str]:
    """Name each label, by nilearn's look-up table, by a mapping, or by a list in their order."""
    labels = described.get("labels")
    if "lut" in described:
        labels = dict(zip(described["lut"]["index"], described["lut"]["name"], strict=True))
    elif labels is None:
        labels = {}
    elif not isinstance(labels, Mapping):
        if len(labels) - len(numbers) not in (0, 1):  # the first may be the background's
            raise ValueError(
                f"atlas has {len(numbers)} regions but {len(labels)} names. Give its labels as a "
                "dict from number to name."
            )
        labels = dict(zip(numbers, list(labels)[-len(numbers) :], strict=True))
    known = {int(number): str(name) for number, name in labels.items()}
    names = [known.get(number, f"region{number}") for number in numbers]
    pairs = zip(names, numbers, strict=True)
    return [name if names.count(name) == 1 else f"{name}_{number}" for name, number in pairs]
