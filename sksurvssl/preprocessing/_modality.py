"""How the scans of one column reach a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._grid import ImageGrid, Shape
from sksurvssl.preprocessing._stages import StagePipeline

Item = TypeVar("Item")


@dataclass
class Scaling:
    """Centres each value of the maps, and weighs it."""

    mean: Volume
    weight: Volume

    def apply(self, maps: Volume) -> None:
        """Scale maps in place."""
        maps -= self.mean
        maps *= self.weight


@dataclass
class Modality:
    """A grid, the stages that run on it, and the scaling of their result."""

    name: str
    grid: ImageGrid
    morphometry: StagePipeline | None = None
    scaling: Scaling | None = None

    @property
    def shape(self) -> Shape:
        """Give the shape of one prepared scan, channels first."""
        if self.morphometry:
            return self.morphometry.output_shape(self.grid.shape)
        return 1, *self.grid.shape

    def measure(self, scan: Scan) -> Volume:
        """Give one scan's maps, before scaling."""
        volume = self.grid.load(scan)
        return self.morphometry.transform(volume) if self.morphometry else volume[None]

    def pull_back(self, amounts: Volume, scan: Scan) -> Volume:
        """Spread amounts on the maps' grid over the voxels of `scan`, keeping their total."""
        if self.morphometry:
            amounts = self.morphometry.pull_back(amounts, self.grid.load(scan))
        _, steps = self.grid.sampling(scan)
        return self.grid.unload(amounts, scan) / float(steps.prod())


def spread_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Pick at most `count` items at even intervals."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[place] for place in places.round().astype(int)]
