"""The one pipeline from a scan to its maps, and the interface of its stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Volume, in_threads
from sksurvssl.preprocessing._resampling import Shape


class Maps(NamedTuple):
    """One scan on its way through the stages."""

    scan: Tensor
    """As it lies on the grid, of shape (x, y, z). No stage changes it."""
    channels: Tensor
    """What the stages have made of it, of shape (channels, x, y, z)."""
    jacobian: Tensor
    """The volume of the scan that each voxel of `channels` stands for."""

    @classmethod
    def of(cls, volume: Volume, jacobian: Volume | None = None) -> Self:
        """Start from a scan, and the Jacobian of any warp that brought it onto the grid."""
        scan = torch.tensor(volume)
        return cls(scan, scan[None], torch.tensor(1.0 if jacobian is None else jacobian))


class Stage(ABC):
    """One step of the pipeline: a frozen dataclass whose fields decide all that it does."""

    @classmethod
    def learn(cls, sample: "Sample") -> Self:
        """Make the stage for these training scans."""
        return cls()

    @abstractmethod
    def transform(self, maps: Maps) -> Maps:
        """Take one scan a step further."""

    def output_shape(self, shape: Shape) -> Shape:
        """Give the shape of the channels after this stage, from that before it."""
        return shape

    def pull_back(self, values: Tensor, maps: Maps) -> Tensor:
        """Move a map of amounts from this stage's output to the voxels of its input, `maps`."""
        return values


@dataclass(frozen=True)
class StagePipeline:
    """Stages in the order in which they run."""

    stages: tuple[Stage, ...]

    @classmethod
    def fit(cls, volumes: Volume, learners: Iterable[Callable[["Sample"], Stage]]) -> Self:
        """Learn each stage, after those before it, from scans of shape (n, x, y, z)."""
        pipeline = cls(())
        for learn in learners:
            stage = learn(Sample(volumes, pipeline))
            pipeline = cls((*pipeline.stages, stage))
        return pipeline

    def output_shape(self, grid_shape: Shape) -> Shape:
        """Give the shape of what `transform` returns."""
        shape = 1, *grid_shape
        for stage in self.stages:
            shape = stage.output_shape(shape)
        return shape

    def transform(self, volume: Volume, jacobian: Volume | None = None) -> Volume:
        """Give a scan's maps, channels first."""
        maps = Maps.of(volume, jacobian)
        for stage in self.stages:
            maps = stage.transform(maps)
        return maps.channels.numpy()

    def pull_back(self, values: Volume, volume: Volume) -> Volume:
        """Spread amounts on the maps' grid over the voxels of `volume` that they came from."""
        inputs = [Maps.of(volume)]
        for stage in self.stages[:-1]:
            inputs.append(stage.transform(inputs[-1]))
        amounts = torch.from_numpy(values)
        for stage, maps in zip(reversed(self.stages), reversed(inputs), strict=True):
            amounts = stage.pull_back(amounts, maps)
        return amounts.numpy()


class Sample(NamedTuple):
    """The training scans that a stage learns from, and the stages before it."""

    volumes: Volume
    earlier: StagePipeline

    def images(self) -> Volume:
        """Give each scan's first channel, as the earlier stages leave it."""
        if not self.earlier.stages:
            return self.volumes
        return np.stack([maps[0] for maps in in_threads(self.earlier.transform, self.volumes)])
