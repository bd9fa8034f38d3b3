"""Removing the scalp and the marrow, which a warp would take for cortex."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sksurvssl.preprocessing._heads._template import template


@dataclass(frozen=True)
class Stripping:
    """Keeps what can be reached from deep in the brain without crossing a dark gap.

    This is morphological reconstruction. It has no threshold for a voxel to jump across.
    """

    seed_depth: float = 12.0
    """In millimetres below the surface of the template's brain."""
    n_steps: int = 12
    """Of one voxel each."""
    closed: float = 0.15
    """A gap this dark, on the common scale, lets nothing through."""
    open: float = 0.4
    """One this bright hides nothing."""

    def strip(self, image: Tensor) -> Tensor:
        """Darken what is not brain, in an aligned image on the fine lattice."""
        openness = ((image - self.closed) / (self.open - self.closed)).clamp_(0, 1)
        # Bytes make each step several times faster.
        full = torch.iinfo(torch.uint8).max
        passable = openness.mul_(full).to(torch.uint8)
        seeds = template(image.device).depth > self.seed_depth
        reached = passable * seeds
        for _ in range(self.n_steps):
            reached = torch.minimum(_dilate(reached), passable)
        # One more step takes in the voxels at the surface, which are partly fluid.
        return image * (_dilate(reached).masked_fill_(seeds, full) / full)


def _dilate(values: Tensor) -> Tensor:
    grown = values.clone()
    for axis, size in enumerate(values.shape):
        for target, source in ((0, 1), (1, 0)):
            part = grown.narrow(axis, target, size - 1)
            torch.maximum(part, values.narrow(axis, source, size - 1), out=part)
    return grown
