"""What the intensities of scans say: their level, and whether they show tissues."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_fill_holes

from sksurvssl.io import Volume

#: A voxel past this share of the bright level is not background.
FOREGROUND = 0.1
#: The most that a probability can be, with room for rounding.
UNIT_INTERVAL = 1.001
_LEAST_CONTRAST = 0.1  # of the bright level, between the regions of the mean scan
_MOST_HOLLOW = 0.01  # of the volume that the outline encloses


@dataclass(frozen=True)
class LevelRule:
    """How the level of bright tissue is measured, whatever the background around it."""

    max_voxels: int = 2**18
    """A larger scan is sampled at regular steps."""
    n_rounds: int = 3

    def measure(self, volume: Volume) -> float:
        """Give the level of one scan."""
        step = math.ceil((volume.size / self.max_voxels) ** (1 / 3))
        sample = volume[::step, ::step, ::step]
        sizes = np.abs(sample if sample.any() else volume, dtype=np.float64).ravel()
        level = (sizes.sum() / np.sqrt(sizes).sum()) ** 2
        for _ in range(self.n_rounds):
            # The weight rises smoothly, so that rounding cannot move whole tissues in or out.
            weight = np.clip(sizes * (2 / level) - 1, 0, 1)
            level = (weight * sizes).sum() / weight.sum()
        return float(level)


def has_tissues(volumes: Volume) -> bool:
    """Tell whether the scans share light and dark regions, beyond what their noise would give."""
    values = volumes[:, volumes.mean(axis=0) > FOREGROUND]
    if not values.size or min(volumes.shape[1:]) < 2:
        return False
    noise = values.var(axis=0).mean() / len(values)
    return values.mean(axis=0).var() - noise > _LEAST_CONTRAST**2


def is_hollow(volumes: Volume) -> bool:
    """Tell whether the scans share an empty core, as maps of one tissue do."""
    inside = volumes.mean(axis=0) > FOREGROUND
    # Slice by slice, since a slab leaves the core open at both ends.
    filled = np.dstack([binary_fill_holes(plane) for plane in np.moveaxis(inside, 2, 0)])
    return (filled & ~inside).sum() > _MOST_HOLLOW * filled.sum()
