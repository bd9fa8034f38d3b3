"""A warp from a template to a scan, and the arithmetic that registration methods share."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.preprocessing._resampling import Shape


class Deformation(NamedTuple):
    """Where in a scan each voxel of the template lies."""

    places: Tensor
    """As `grid_sample` takes them, of shape (1, x, y, z, 3)."""
    jacobian: Tensor
    """The volume of the scan that each voxel stands for."""
    outside: Literal["zeros", "border"]
    """What lies beyond the grid."""

    def apply(self, channels: Tensor) -> Tensor:
        """Bring maps of shape (channels, x, y, z) onto the template."""
        return sample_at(channels, self.places, self.outside)


class RegistrationMethod(Protocol):
    """A way to find deformations."""

    def aim_at(self, template: Tensor) -> Callable[[Tensor], Deformation]:
        """Give the function that registers an image to `template`."""


def sample_at(channels: Tensor, places: Tensor, outside: Literal["zeros", "border"]) -> Tensor:
    """Interpolate maps of shape (channels, x, y, z) linearly."""
    return F.grid_sample(channels[None], places, "bilinear", outside, align_corners=False)[0]


def identity_places(shape: Shape) -> Tensor:
    """Give the places of a deformation that moves nothing."""
    return F.affine_grid(torch.eye(3, 4)[None], [1, 1, *shape], align_corners=False)


def displace(places: Tensor, moves: Tensor) -> Tensor:
    """Add displacements of shape (3, x, y, z), in voxels."""
    # `grid_sample` spans each axis from -1 to 1, and lists the axes last to first.
    per_voxel = 2 / torch.tensor(moves.shape[1:]).view(3, 1, 1, 1)
    return places + (moves * per_voxel).flip(0).movedim(0, -1)


def along_axes(values: Tensor, matrices: list[Tensor]) -> Tensor:
    """Multiply each of the last three axes by its matrix."""
    first, second, third = matrices
    values = second.T @ (values @ third)
    return (first.T @ values.flatten(-2)).unflatten(-1, values.shape[-2:])
