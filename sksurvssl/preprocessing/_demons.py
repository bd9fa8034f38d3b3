"""Dense registration, by symmetric demons with momentum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from sksurvssl.preprocessing._deformation import (
    Deformation,
    along_axes,
    displace,
    identity_places,
    sample_at,
)


@dataclass(frozen=True)
class Demons:
    """A displacement for every voxel. It reaches a few voxels, and its Jacobian is first-order."""

    n_steps: int = 10
    momentum: float = 0.5
    smoothing: float = 1.0
    """The deviation of the blur of the displacements after each step, in voxels."""
    smoothing_reach: float = 5.0
    """Where that blur is cut off, in deviations."""
    noise: float = 1e-3
    """A variance, for images whose bright tissue is 1."""

    def aim_at(self, template: Tensor) -> Callable[[Tensor], Deformation]:
        """Give the function that registers an image to `template`."""
        return partial(self._register, template)

    def _register(self, template: Tensor, image: Tensor) -> Deformation:
        blurs = [self._blur(size) for size in image.shape]
        places = identity = identity_places(image.shape)
        moves = previous = torch.zeros(3, *image.shape)
        for step in range(self.n_steps):
            warped = sample_at(image[None], places, "border")[0] if step else image
            misfit = template - warped
            slope = torch.stack(torch.gradient((template + warped) / 2))
            # The misfit in the denominator holds each step to one voxel.
            force = slope.mul_(2 * misfit / (slope.square().sum(0) + misfit.square() + self.noise))
            force.add_(moves, alpha=1 + self.momentum).sub_(previous, alpha=self.momentum)
            previous = moves
            moves = along_axes(force, blurs)
            places = displace(identity, moves)
        stretches = [torch.gradient(moves[axis], dim=axis)[0] for axis in range(3)]
        return Deformation(places, 1 + torch.stack(stretches).sum(0), "border")

    def _blur(self, size: int) -> Tensor:
        distance = (torch.arange(size)[:, None] - torch.arange(size)).abs() / self.smoothing
        weights = (-(distance**2) / 2).exp() * (distance < self.smoothing_reach)
        return weights / weights.sum(0)
