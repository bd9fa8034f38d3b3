"""The bias field of a T1 scan, and the intensities of its tissues."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from sksurvssl.preprocessing._heads._frame import EXTENT, FINE, MEDIUM, halve, lattice
from sksurvssl.preprocessing._heads._template import template


class Contrast(NamedTuple):
    """What a scanner made of the tissues."""

    bias: Tensor
    """The coefficients of a polynomial, whose exponential is the intensity of white matter."""
    levels: Tensor
    """Of fluid, grey and white matter, once the bias is divided out."""


@dataclass(frozen=True)
class ContrastModel:
    """Three Gaussian classes under the template's priors, times a smooth field.

    It maps every scanner's intensities to one scale: 0 for fluid, bone and air alike, then
    `grey_level`, and 1 for white matter. So it matters little whether a scan is stripped.
    """

    degree: int = 4
    n_rounds: int = 4
    grey_level: float = 0.6
    brightest: float = 1.08
    dark_share: float = 0.3
    """So much of the way from fluid to grey matter counts as fluid, which leaves out the dura."""
    least_prior: float = 0.03
    """For a class where the template has none."""
    outlier_density: float = 0.02
    """Of what belongs to no class, such as vessels."""
    darkest: float = 0.02
    """Bounds the logarithm, and the deviations of the classes and the gaps between them."""
    fluid_quantile: float = 0.03
    """Of the ventricles. Small ones hold few voxels of pure fluid."""
    purity: float = 4
    """At first, the priors to this power say which class a voxel has."""
    ridge: float = 1e-5
    widest_bias: float = 1.5
    """The logarithm of the field stays this near its central value, even outside the brain."""
    template_dark_share: float = 0.6
    """Of grey matter's intensity, up to which the template counts as fluid."""

    def estimate(
        self, read: Callable[[Tensor], tuple[Tensor, Tensor]], device: torch.device
    ) -> Contrast:
        """Fit a scan, which `read` samples at points of the template.

        It returns the values, NaN where there are none, and where they lie before the warp.
        """
        points, priors, ventricles = _samples(device)
        values, where = read(points)
        known = values > self.darkest
        values = values.nan_to_num(1).clamp(min=self.darkest)
        priors = (priors + self.least_prior) * known
        basis = self._basis(where)
        shares = (priors / priors.sum(0).clamp(min=self.least_prior)) ** self.purity
        for _ in range(self.n_rounds):
            bias = self._regress(basis, values.log(), shares)
            corrected = values / (bias @ basis).exp()
            counts = shares.sum(1, keepdim=True) + 1
            levels = (shares * corrected).sum(1, keepdim=True) / counts
            squares = (corrected - levels).square_()
            variance = (shares * squares).sum(1, keepdim=True) / counts + self.darkest**2
            # The bound keeps the exponential out of the slow subnormal range.
            density = (squares / variance).clamp_(max=60).mul_(-0.5).exp_() * variance.rsqrt()
            shares = priors * density
            shares /= shares.sum(0) + self.outlier_density
        values, where = read(ventricles)
        fluid = (values / (bias @ self._basis(where)).exp()).nanquantile(self.fluid_quantile)
        return Contrast(bias, torch.cat([fluid.nan_to_num()[None], levels[1:, 0]]))

    def field(self, bias: Tensor, points: Tensor) -> Tensor:
        """Give the bias field at points of shape (3, ...)."""
        basis = self._basis(points.flatten(1))
        logarithm = bias[: len(basis)] @ basis
        centre = float(bias[0])
        logarithm.clamp_(centre - self.widest_bias, centre + self.widest_bias)
        return logarithm.exp_().view(points.shape[1:])

    def standardise(self, corrected: Tensor, levels: Tensor) -> Tensor:
        """Bring intensities without bias to the common scale."""
        fluid, grey, white = levels.tolist()
        return self._rescale(corrected, fluid + self.dark_share * (grey - fluid), grey, white)

    def expected(self, device: torch.device) -> Tensor:
        """Give the template on the common scale."""
        return _expected(self, device)

    def _rescale(self, values: Tensor, dark: float, grey: float, white: float) -> Tensor:
        lower = (values - dark).mul_(self.grey_level / max(grey - dark, self.darkest))
        upper = (values - grey).mul_((1 - self.grey_level) / max(white - grey, self.darkest))
        lower.clamp_(0, self.grey_level)
        return lower.add_(upper.clamp_(0, self.brightest - self.grey_level))

    def _basis(self, points: Tensor) -> Tensor:
        scaled = 2 * points / points.new_tensor(EXTENT)[:, None]
        powers = [torch.ones_like(scaled)]
        for _ in range(self.degree):
            powers.append(powers[-1] * scaled)
        orders = itertools.product(range(self.degree + 1), repeat=3)
        terms = [order for order in orders if sum(order) <= self.degree]
        return torch.stack([powers[a][0] * powers[b][1] * powers[c][2] for a, b, c in terms])

    def _regress(self, basis: Tensor, logarithms: Tensor, shares: Tensor) -> Tensor:
        """Fit the field to grey and white matter, with one more term for their difference."""
        _, grey, white = shares
        weights = grey + white
        design = torch.cat([basis, (grey / weights).nan_to_num()[None]])
        weighted = design * weights
        normal = (weighted @ design.T).double()
        normal.diagonal().add_(self.ridge * (normal[0, 0] + 1))
        return torch.linalg.solve(normal, (weighted @ logarithms).double())[:-1].float()


@cache
def _samples(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Give points in the brain, their three priors, and points in the ventricles."""
    maps = template(device)
    inside = halve(maps.depth) > FINE
    priors = halve(torch.stack([maps.fluid, maps.grey, maps.white]))[:, inside]
    ventricles = lattice(FINE, device)[:, maps.from_ventricles == 0]
    return lattice(MEDIUM, device)[:, inside], priors, ventricles


@cache
def _expected(model: ContrastModel, device: torch.device) -> Tensor:
    maps = template(device)
    grey, white = (
        float((maps.t1 * prior**model.purity).sum() / (prior**model.purity).sum())
        for prior in (maps.grey, maps.white)
    )
    unmasked = (maps.t1 / maps.brain).nan_to_num(0, 0, 0)
    return maps.brain * model._rescale(unmasked, model.template_dark_share * grey, grey, white)
