"""A batch of rows, and the encoder that joins one network for each modality."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from sksurvssl.nn._regions import WithRegions

Module = TypeVar("Module", bound=nn.Module)


@dataclass
class Batch:
    """What a network reads of some rows."""

    volumes: list[Tensor]
    """One for each modality, of shape (n, channels, x, y, z)."""
    present: Tensor
    """Of shape (n, modalities). Where it is False, the volume is only a placeholder."""
    covariates: Tensor
    """Of shape (n, columns)."""

    def __len__(self) -> int:
        return len(self.covariates)

    def split(self, size: int | None) -> list["Batch"]:
        """Cut into batches of at most `size` rows."""
        if size is None or size >= len(self):
            return [self]
        return [self._take(slice(start, start + size)) for start in range(0, len(self), size)]

    def _take(self, rows: slice) -> "Batch":
        volumes = [volume[rows] for volume in self.volumes]
        return Batch(volumes, self.present[rows], self.covariates[rows])


class Block(NamedTuple):
    """Adjacent features of one kind."""

    size: int
    beliefs: Tensor | None = None
    """If each feature is a measure of its own: how likely it is to matter."""


class Encoder(nn.Module):
    """Joins the features of one network for each modality, or of one for a table.

    `shapes` holds the shape of a row that each network takes, and `sizes` its number of features.
    Larger volumes lose their margins.
    """

    def __init__(
        self, backbones: Sequence[nn.Module], shapes: Sequence[Sequence[int]], sizes: Sequence[int]
    ) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)
        self.shapes = [tuple(shape) for shape in shapes]
        self.sizes = list(sizes)

    def blocks(self) -> list[Block]:
        """Describe the features, in their order."""
        blocks = []
        for network, size in zip(self.backbones, self.sizes, strict=True):
            if isinstance(network, WithRegions):
                beliefs = network.regions.beliefs.cpu()
                blocks += [Block(size - len(beliefs)), Block(len(beliefs), beliefs)]
            else:
                blocks.append(Block(size))
        return blocks

    def forward(self, batch: Batch) -> Tensor:
        """Encode the volumes, or the covariates if they are alone. An absent scan gives zeros."""
        if not batch.volumes:
            return _encode(self.backbones[0], batch.covariates)
        features = []
        for place, volumes in enumerate(batch.volumes):
            encoded = _encode(self.backbones[place], _centre(volumes, self.shapes[place]))
            features.append(encoded.where(batch.present[:, place, None], 0))
        return torch.cat(features, dim=1)


@torch.no_grad()
def copy_module(module: Module) -> Module:
    """Copy a network, so that training the copy leaves it alone."""
    twin = copy.deepcopy(module)
    # TorchScript copies by an operation on the weights, whose results would not be trainable.
    for weight, original in zip(twin.parameters(), module.parameters(), strict=True):
        weight.requires_grad = original.requires_grad
    return twin


def _encode(network: nn.Module, x: Tensor) -> Tensor:
    return network(x).flatten(1).to(x.dtype)


def _centre(volumes: Tensor, shape: tuple[int, ...]) -> Tensor:
    for axis, size in enumerate(shape[1:], start=2):
        volumes = volumes.narrow(axis, (volumes.shape[axis] - size) // 2, size)
    return volumes
