"""Smooth registration, by Gauss-Newton steps on a few knots."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.preprocessing._deformation import (
    Deformation,
    along_axes,
    displace,
    identity_places,
    sample_at,
)


@dataclass(frozen=True)
class Splines:
    """Displacements that are trilinear between knots."""

    n_steps: int = 6
    n_knots: float = 5.6
    """Along an axis of average length."""
    knot_range: tuple[int, int] = (3, 9)
    """The fewest and the most along any axis."""
    # Penalties, against the mean squared difference of images whose bright tissue is 1.
    bending: float = 4e-3
    stretching: float = 4e-4
    shifting: float = 1e-7
    reference_side: float = 25.0
    """The penalties are on displacements in a grid of this side, whatever the resolution."""
    damping: float = 1.5
    """Multiplies the Hessian, which shortens each step."""

    def aim_at(self, template: Tensor) -> Callable[[Tensor], Deformation]:
        """Give the function that registers an image to `template`."""
        return _Solver(self, template)


class _Solver:
    """Holds the template's gradient and inverse Hessian, which serve every image and step."""

    def __init__(self, settings: Splines, template: Tensor) -> None:
        self.n_steps = settings.n_steps
        self.template = template
        self.identity = identity_places(template.shape)
        side = template.numel() ** (1 / 3)
        fewest, most = settings.knot_range
        counts = [round(settings.n_knots * size / side) for size in template.shape]
        self.counts = [min(max(count, fewest), most) for count in counts]
        self.bases = [
            F.interpolate(torch.eye(count)[None], size, mode="linear", align_corners=True)[0]
            for count, size in zip(self.counts, template.shape, strict=True)
        ]
        roughness = _roughness(settings, self.counts) * (settings.reference_side / side) ** 2
        self.penalty = torch.kron(torch.eye(3), roughness)
        slope = torch.stack(torch.gradient(template))
        curvature = settings.damping * self._hessian(slope) + self.penalty
        self.inverse = torch.linalg.inv(curvature.double()).float()
        self.slope = slope / template.numel()

    def __call__(self, image: Tensor) -> Deformation:
        knots = torch.zeros(3, *self.counts)
        places = self.identity
        to_knots = [basis.T for basis in self.bases]
        for step in range(self.n_steps):
            warped = sample_at(image[None], places, "zeros") if step else image
            misfit = along_axes((warped - self.template) * self.slope, to_knots)
            gradient = misfit.flatten() + knots.flatten() @ self.penalty
            knots = knots - (gradient @ self.inverse).view_as(knots)
            places = displace(self.identity, along_axes(knots, self.bases))
        return Deformation(places, self._jacobian(knots), "zeros")

    def _hessian(self, slope: Tensor) -> Tensor:
        pairs = [(basis[:, None] * basis).flatten(0, 1).T for basis in self.bases]
        hessian = along_axes(slope[:, None] * slope, pairs) / self.template.numel()
        hessian = hessian.view(3, 3, *(count for count in self.counts for _ in range(2)))
        return hessian.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(self.penalty.shape)

    def _jacobian(self, knots: Tensor) -> Tensor:
        columns = []
        for axis in range(3):
            slopes = list(self.bases)
            slopes[axis] = torch.gradient(slopes[axis], dim=1)[0]
            column = along_axes(knots, slopes)
            column[axis] += 1
            columns.append(column)
        normal = torch.linalg.cross(columns[1], columns[2], dim=0)
        return (columns[0] * normal).sum(0).clamp(min=0)


def _roughness(settings: Splines, counts: list[int]) -> Tensor:
    n_knots = math.prod(counts)
    impulses = torch.eye(n_knots).view(n_knots, *counts)
    slopes = [impulses.diff(dim=axis) for axis in (1, 2, 3)]
    bends = [slope.diff(dim=axis) for slope in slopes for axis in (1, 2, 3)]

    def energy(differences: list[Tensor]) -> Tensor:
        stacked = torch.cat([difference.flatten(1) for difference in differences], dim=1)
        return stacked @ stacked.T / n_knots

    return (
        settings.bending * energy(bends)
        + settings.stretching * energy(slopes)
        + settings.shifting * torch.eye(n_knots)
    )
