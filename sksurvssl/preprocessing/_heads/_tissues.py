"""The stages that turn a head on the template into amounts of tissue."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Volume
from sksurvssl.preprocessing._heads._contrast import ContrastModel
from sksurvssl.preprocessing._heads._frame import FINE, lattice_shape
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._resampling import Shape, resize
from sksurvssl.preprocessing._stages import Maps, Stage

TISSUES = "fluid", "grey", "white"


@dataclass(frozen=True)
class BrainTissues(Stage):
    """Splits each voxel of the brain into fluid, grey and white matter.

    The shares are linear in the intensity, as partial volumes are, so blur moves little tissue.
    """

    grey_level: float = ContrastModel.grey_level
    rim: float = 2.0
    """The mask reaches this many millimetres past the template's brain."""

    def mask(self) -> Tensor:
        """Give the share of each voxel that counts as brain."""
        return ((template().depth + self.rim) / FINE).clamp(0, 1)

    def split(self, image: Tensor) -> Tensor:
        """Give the three maps of an image on the common scale."""
        tissue = (image / self.grey_level).clamp_(0, 1)
        white = ((image - self.grey_level) / (1 - self.grey_level)).clamp_(0, 1)
        return torch.stack([1 - tissue, tissue - white, white]).mul_(self.mask())

    def transform(self, maps: Maps) -> Maps:
        """Classify the one channel."""
        return maps._replace(channels=self.split(maps.channels[0]))

    def output_shape(self, shape: Shape) -> Shape:
        """Give a channel for each tissue."""
        return len(TISSUES), *shape[1:]


@dataclass(frozen=True)
class Averaging(Stage):
    """Averages the fine lattice into cubes of `side` millimetres."""

    side: float

    def transform(self, maps: Maps) -> Maps:
        """Average the channels."""
        channels = [average(channel, self.side) for channel in maps.channels.numpy()]
        return maps._replace(channels=torch.from_numpy(np.stack(channels)))

    def output_shape(self, shape: Shape) -> Shape:
        """Cover the box."""
        return shape[0], *lattice_shape(self.side)


@dataclass(frozen=True)
class HeadShares(Stage):
    """Divides the amounts by the size of the head, and adds that as a last channel.

    Heads differ in size by more than disease changes them, and that would be in every voxel.
    """

    side: float
    """Of the cubes that it is given."""

    def transform(self, maps: Maps) -> Maps:
        """Split the size off. It is 1 for the template."""
        brain = torch.from_numpy(average(template().brain.numpy(), self.side))
        size = (maps.channels.sum() / brain.sum()).clamp(min=torch.finfo().eps)
        return maps._replace(channels=torch.cat([maps.channels / size, size * brain[None]]))

    def output_shape(self, shape: Shape) -> Shape:
        """Count it."""
        return shape[0] + 1, *shape[1:]


@dataclass(frozen=True)
class DarkAndGrey(Stage):
    """Turns the three tissues into darkness and grey matter, relative to the size of the head.

    Darkness grows with fluid, and with lesions of any kind.
    """

    darkness: tuple[float, ...] = (1.2, 0.6, 0.2)
    """Of each tissue."""

    def transform(self, maps: Maps) -> Maps:
        """Mix the channels, which follow `HeadShares`."""
        tissues = maps.channels[: len(TISSUES)]
        dark = torch.tensordot(torch.tensor(self.darkness), tissues, 1)
        return maps._replace(channels=torch.stack([dark, tissues[TISSUES.index("grey")]]))

    def output_shape(self, shape: Shape) -> Shape:
        """Give two channels."""
        return 2, *shape[1:]


def average(fine: Volume, side: float) -> Volume:
    """Average a map on the fine lattice into cubes of `side` millimetres."""
    return resize(fine, lattice_shape(side), side / FINE)
