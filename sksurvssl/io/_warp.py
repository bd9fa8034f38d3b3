"""Smooth warps of a grid, and Gauss-Newton steps that register a volume to a template."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_KNOTS = 5.6  # along an axis of average length
# Penalties, against the mean squared difference of images whose bright tissue is 1.
_BENDING = 4e-3
_STRETCHING = 4e-4
_SHIFTING = 1e-7
_DAMPING = 1.5


class Warp:
    """Displacement fields that are trilinear between knots of shape (n, 3, a, b, c), in voxels."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        side = math.prod(shape) ** (1 / 3)
        self.counts = [min(max(round(_KNOTS * size / side), 3), 9) for size in shape]
        self.bases = [
            F.interpolate(torch.eye(count)[None], size, mode="linear", align_corners=True)[0]
            for count, size in zip(self.counts, shape, strict=True)
        ]
        self.size = torch.tensor(shape).view(3, 1, 1, 1)
        self.grid = F.affine_grid(torch.eye(3, 4)[None], [1, 1, *shape], align_corners=False)
        # Penalties are on displacements relative to the image, whatever its resolution.
        self.penalty = torch.kron(torch.eye(3), _roughness(self.counts)) * (25 / side) ** 2

    def identity(self, n: int) -> Tensor:
        """Give the knots of `n` warps that move nothing."""
        return torch.zeros(n, 3, *self.counts)

    def apply(self, images: Tensor, knots: Tensor) -> Tensor:
        """Warp images of shape (n, channels, x, y, z)."""
        moves = along_axes((knots * 2 / self.size).flip(1), self.bases).movedim(1, -1)
        return F.grid_sample(images, self.grid + moves, align_corners=False)

    def jacobian(self, knots: Tensor) -> Tensor:
        """Give the volume of the image that each template voxel stands for."""
        columns = []
        for axis in range(3):
            slopes = list(self.bases)
            slopes[axis] = torch.gradient(slopes[axis], dim=1)[0]
            columns.append(along_axes(knots, slopes))
            columns[-1][:, axis] += 1
        normal = torch.linalg.cross(columns[1], columns[2], dim=1)
        return (columns[0] * normal).sum(1, keepdim=True).clamp(min=0)

    def linearise(self, template: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give a template with its gradient and the inverse Hessian, which serve every step."""
        slope = torch.stack(torch.gradient(template))
        pairs = [(basis[:, None] * basis).flatten(0, 1).T for basis in self.bases]
        hessian = along_axes(slope[:, None] * slope, pairs) / template.numel()
        hessian = hessian.view(3, 3, *(count for count in self.counts for _ in range(2)))
        hessian = hessian.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(self.penalty.shape)
        inverse = torch.linalg.inv((_DAMPING * hessian + self.penalty).double()).float()
        return template, slope / template.numel(), inverse

    def refine(
        self, knots: Tensor, warped: Tensor, target: tuple[Tensor, Tensor, Tensor]
    ) -> Tensor:
        """Take one step, given the images as `knots` warp them and a linearised template."""
        template, slope, inverse = target
        misfit = along_axes((warped - template) * slope, [basis.T for basis in self.bases])
        gradient = misfit.flatten(1) + knots.flatten(1) @ self.penalty
        return knots - (gradient @ inverse).view_as(knots)


def along_axes(values: Tensor, matrices: list[Tensor]) -> Tensor:
    """Multiply each of the last three axes by its matrix."""
    first, second, third = matrices
    values = second.T @ (values @ third)
    return (first.T @ values.flatten(-2)).unflatten(-1, values.shape[-2:])


def _roughness(counts: list[int]) -> Tensor:
    n_knots = math.prod(counts)
    impulses = torch.eye(n_knots).view(n_knots, *counts)
    slopes = [impulses.diff(dim=axis) for axis in (1, 2, 3)]
    bends = [slope.diff(dim=axis) for slope in slopes for axis in (1, 2, 3)]

    def energy(differences: list[Tensor]) -> Tensor:
        stacked = torch.cat([difference.flatten(1) for difference in differences], dim=1)
        return stacked @ stacked.T / n_knots

    return _BENDING * energy(bends) + _STRETCHING * energy(slopes) + _SHIFTING * torch.eye(n_knots)
