"""The stages that turn a registered scan into amounts of tissue."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.preprocessing._intensity import FOREGROUND
from sksurvssl.preprocessing._resampling import Shape, resize
from sksurvssl.preprocessing._stages import Maps, Sample, Stage

# Intensities are in units of the bright level.
_N_CLASSES = 5
_CLASS_QUANTILES = 0.2, 0.9  # of the foreground, for the darkest and the brightest class
_LEAST_RANGE = 0.2  # between those two, so that classes of an even image do not split its noise
_CLASS_OVERLAP = 0.65  # a class's deviation, as a share of the distance to the next
_GREY_MATTER_WIDTH = 0.13
_QUANTILE_VALUES = 10**6
_CLUSTERED_VALUES = 2**16
_UNPOOLED_VOXELS = 12**3  # a grid this small has no detail to spare


@dataclass(frozen=True)
class TissueClasses(Stage):
    """Replaces the intensity by its likeness to each class, a Gaussian bump of height 1."""

    centres: tuple[float, ...]
    width: float
    keep_intensity: bool
    """Whether the intensity stays, as the last channel."""
    max_squared_distance: float = 60.0
    """In widths. It keeps the exponential out of the slow subnormal range."""

    @classmethod
    def evenly_spaced(cls, sample: Sample) -> Self:
        """Cover the range of the foreground, whatever the tissues are."""
        # An odd step, since an even one would read the same few planes of an even grid.
        step = 1 + 2 * (sample.volumes.size // _QUANTILE_VALUES)
        values = sample.volumes.ravel()[::step]
        foreground = values[np.abs(values) >= FOREGROUND * np.abs(values).mean()]
        low, high = np.quantile(foreground, _CLASS_QUANTILES)
        centres = np.linspace(min(low, high - _LEAST_RANGE), high, _N_CLASSES).tolist()
        width = _CLASS_OVERLAP * (centres[1] - centres[0])
        return cls(tuple(centres), width, keep_intensity=True)

    @classmethod
    def grey_matter(cls, sample: Sample) -> Self:
        """Cluster a T1 scan's intensities into fluid, grey and white matter; keep the middle."""
        values = sample.volumes[sample.volumes > FOREGROUND]
        values = values[:: 1 + len(values) // _CLUSTERED_VALUES, None].astype(np.float64)
        start = np.quantile(values, [1 / 6, 1 / 2, 5 / 6])[:, None]
        middle = np.median(KMeans(3, init=start).fit(values).cluster_centers_)
        return cls((float(middle),), _GREY_MATTER_WIDTH, keep_intensity=False)

    def transform(self, maps: Maps) -> Maps:
        """Classify the one channel."""
        centres = torch.tensor(self.centres).view(-1, 1, 1, 1)
        distance = (maps.channels - centres) / self.width
        classes = distance.square_().clamp_(max=self.max_squared_distance).mul_(-0.5).exp_()
        if self.keep_intensity:
            classes = torch.cat([classes, maps.channels])
        return maps._replace(channels=classes)

    def output_shape(self, shape: Shape) -> Shape:
        """Give a channel for each class, and perhaps one for the intensity."""
        n_channels = len(self.centres) + (1 if self.keep_intensity else 0)
        return n_channels, *shape[1:]


@dataclass(frozen=True)
class Modulation(Stage):
    """Multiplies by the Jacobian, so that a difference in size becomes one in amount."""

    def transform(self, maps: Maps) -> Maps:
        """Turn the channels from concentrations into amounts."""
        return maps._replace(channels=maps.channels * maps.jacobian, jacobian=torch.ones(()))


@dataclass(frozen=True)
class Downsampling(Stage):
    """Averages cubes of `factor` voxels a side."""

    factor: int

    @classmethod
    def learn(cls, sample: Sample) -> Self:
        """Halve the resolution, unless the grid is tiny."""
        return cls(1 if sample.volumes[0].size <= _UNPOOLED_VOXELS else 2)

    def transform(self, maps: Maps) -> Maps:
        """Average the channels."""
        return maps._replace(channels=F.avg_pool3d(maps.channels, self.factor, ceil_mode=True))

    def output_shape(self, shape: Shape) -> Shape:
        """Count a part of a cube as a whole one."""
        return shape[0], *(math.ceil(size / self.factor) for size in shape[1:])

    def pull_back(self, values: Tensor, maps: Maps) -> Tensor:
        """Share each amount out among the voxels of its cube."""
        step = 1 / self.factor
        return torch.from_numpy(resize(values.numpy(), maps.channels.shape[1:], step) * step**3)


@dataclass(frozen=True)
class PlainScan(Stage):
    """Puts the scan itself before the channels, for changes of intensity that the maps miss."""

    def transform(self, maps: Maps) -> Maps:
        """Add the channel."""
        return maps._replace(channels=torch.cat([maps.scan[None], maps.channels]))

    def output_shape(self, shape: Shape) -> Shape:
        """Count it."""
        return shape[0] + 1, *shape[1:]
