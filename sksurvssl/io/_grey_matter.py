"""Grey matter in a common space: what the rDA reads of a T1 scan.

No two cortices fold alike, so a raw voxel mostly tells which tissue happens to lie there. Once a
scan is warped closely onto a template, the warp's Jacobian tells how much of that tissue there is.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import torch
from scipy.ndimage import binary_fill_holes
from sklearn.cluster import KMeans

from sksurvssl.io._demons import register
from sksurvssl.io._grid import FOREGROUND, Volume
from sksurvssl.io._threads import in_threads

_CLASS_WIDTH = 0.13  # of the bright level
_CLUSTERED_VALUES = 2**16
_LEAST_CONTRAST = 0.1
_MOST_HOLLOW = 0.01


@dataclass
class GreyMatter:
    """A template, and the intensity of its grey matter."""

    template: Volume
    intensity: float

    @classmethod
    def fit(cls, volumes: Volume) -> "GreyMatter":
        """Learn from a sample of shape (n, x, y, z), whose bright tissue is near 1."""
        template = torch.from_numpy(volumes.mean(axis=0))
        for sample in (volumes[::4], volumes):  # the first round only sharpens the template
            warps = in_threads(partial(register, template=template), torch.from_numpy(sample))
            template = reduce(torch.add, (warped for warped, _ in warps)) / len(sample)
        return cls(template.numpy(), _middle_tissue(volumes))

    @property
    def shape(self) -> tuple[int, ...]:
        """Give the shape of what `transform` returns."""
        return 2, *self.template.shape

    def transform(self, volume: Volume) -> Volume:
        """Stack the volume on its amount of grey matter at each voxel of the template."""
        warped, jacobian = register(torch.tensor(volume), torch.tensor(self.template))
        # The cap keeps the exponential out of the slow subnormal range.
        distance = ((warped - self.intensity) / _CLASS_WIDTH).square_().clamp_(max=60)
        return np.stack([volume, distance.mul_(-0.5).exp_().mul_(jacobian).numpy()])


def has_tissues(volumes: Volume) -> bool:
    """Tell whether the scans share light and dark regions, beyond what their noise would give."""
    values = volumes[:, volumes.mean(axis=0) > FOREGROUND]
    if not values.size or min(volumes.shape[1:]) < 2:
        return False
    return values.mean(axis=0).var() - values.var(axis=0).mean() / len(values) > _LEAST_CONTRAST**2


def is_hollow(volumes: Volume) -> bool:
    """Tell whether the scans share an empty core, as maps of one tissue do."""
    inside = volumes.mean(axis=0) > FOREGROUND
    # Slice by slice, since a slab leaves the core open at both ends.
    filled = np.dstack([binary_fill_holes(plane) for plane in np.moveaxis(inside, 2, 0)])
    return (filled & ~inside).sum() > _MOST_HOLLOW * filled.sum()


def _middle_tissue(volumes: Volume) -> float:
    """Cluster the intensities into fluid, grey matter and white matter."""
    values = volumes[volumes > FOREGROUND]
    values = values[:: 1 + len(values) // _CLUSTERED_VALUES, None].astype(np.float64)
    start = np.quantile(values, [1 / 6, 1 / 2, 5 / 6])[:, None]
    return float(np.median(KMeans(3, init=start).fit(values).cluster_centers_))
