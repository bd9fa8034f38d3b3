"""Dense registration of a volume to a template, by symmetric demons with momentum."""

import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.io._warp import along_axes

_STEPS = 10
_MOMENTUM = 0.5
_SMOOTHING = 1.0  # of the displacements after each step, in voxels
_NOISE = 1e-3  # a variance, for images whose bright tissue is 1


def register(volume: Tensor, template: Tensor) -> tuple[Tensor, Tensor]:
    """Give the warped volume, and how much of the volume each template voxel stands for.

    The second is the warp's Jacobian to first order. The warp reaches a few voxels.
    """
    blurs = [_blur(size) for size in volume.shape]
    grid = F.affine_grid(torch.eye(3, 4)[None], [1, 1, *volume.shape], align_corners=False)
    to_grid = 2 / torch.tensor(volume.shape).view(3, 1, 1, 1)
    warped, moves = volume, torch.zeros(3, *volume.shape)
    previous = moves
    for _ in range(_STEPS):
        misfit, slope = template - warped, torch.stack(torch.gradient((template + warped) / 2))
        # The misfit in the denominator holds each step to one voxel.
        force = slope.mul_(2 * misfit / (slope.square().sum(0) + misfit.square() + _NOISE))
        force.add_(moves, alpha=1 + _MOMENTUM).sub_(previous, alpha=_MOMENTUM)
        previous, moves = moves, along_axes(force, blurs)
        places = grid + (moves * to_grid).flip(0).movedim(0, -1)
        warped = F.grid_sample(volume[None, None], places, "bilinear", "border", False)[0, 0]
    stretches = [torch.gradient(moves[axis], dim=axis)[0] for axis in range(3)]
    return warped, 1 + torch.stack(stretches).sum(0)


def _blur(size: int) -> Tensor:
    distance = (torch.arange(size)[:, None] - torch.arange(size)).abs() / _SMOOTHING
    weights = (-(distance**2) / 2).exp() * (distance < 5)
    return weights / weights.sum(0)
