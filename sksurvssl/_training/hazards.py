"""Ridge regression of discrete hazards, solved by Newton's method.

The logit of row i's hazard in bin k is ``marginal[k] + z[i] @ effects + smooth[k] @ bends``. Its
negative log-likelihood is convex, and so is a Gaussian prior on the coefficients.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl._curves import locate
from sksurvssl._validation import Floats, Outcome

# Those at high risk leave early, so the baseline departs from the marginal hazard, but smoothly.
_N_BENDS = 4
_BEND_VARIANCE = 4.0
# Added to a bin's events and to its rows at risk, so that no hazard is 0 or 1.
_PRIOR_EVENTS = 0.1
_PRIOR_ROWS = 0.5
_TOLERANCE = 1e-2  # a last step promises less than this, in nats, and leaves about its square
_MAX_STEPS = 50
_MAX_HALVINGS = 20
_VALUES_AT_ONCE = 2**22


@dataclass
class HazardRegression:
    """One cause's regression, in float64, for several sets of training rows at once.

    Coefficients have shape (n_sets, n_features + bends), and `counted`, which is 1 for the rows
    of a set and else 0, has shape (n_sets, n_rows).
    """

    z: Tensor
    struck: Tensor
    """Of shape (n_rows, n_bins): 1 where the cause struck."""
    at_risk: Tensor
    """The share of each bin for which a row could have been struck."""
    marginal: Tensor
    smooth: Tensor

    @classmethod
    def of(cls, z: Tensor, outcome: Outcome, knots: Floats, cause: int) -> Self:
        """Lay outcomes out by bin. Within a bin the causes take turns, lowest code first."""
        bins, fraction = map(torch.from_numpy, locate(knots, outcome.time))
        event = torch.from_numpy(outcome.event)
        n_bins = len(knots) - 1
        ahead = torch.arange(n_bins) - bins[:, None]
        in_last_bin = torch.where(event == 0, fraction, (event >= cause).double())
        at_risk = torch.where(ahead == 0, in_last_bin[:, None], (ahead < 0).double())
        struck = ((ahead == 0) & (event == cause)[:, None]).double()
        hazard = (struck.sum(0) + _PRIOR_EVENTS) / (at_risk.sum(0) + _PRIOR_ROWS)
        middles = (torch.arange(n_bins, dtype=torch.float64) + 0.5) / n_bins
        smooth = torch.cos(math.pi * middles[:, None] * torch.arange(_N_BENDS))
        return cls(z, struck, at_risk, hazard.logit(), smooth)

    def solve(self, counted: Tensor, variance: Tensor, start: Tensor | None = None) -> Tensor:
        """Minimise, given the prior variance of each effect, of shape (n_sets, n_features)."""
        precision = 1 / F.pad(variance, (0, _N_BENDS), value=_BEND_VARIANCE)
        size = max(_VALUES_AT_ONCE // max(self.z.numel(), self.struck.numel()), 1)
        solved = torch.zeros_like(precision) if start is None else start.clone()
        for first in range(0, len(counted), size):
            sets = slice(first, first + size)
            if first and start is None:
                solved[sets] = solved[0]  # the sets share most of their rows
            solved[sets] = self._descend(solved[sets], counted[sets], precision[sets])
        return solved

    def split(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """Give the effects, and the logit of the hazard in each bin where `z` is 0."""
        effects, bends = coefficients.split([self.z.shape[1], _N_BENDS], dim=1)
        return effects, self.marginal + bends @ self.smooth.T

    def losses(self, coefficients: Tensor) -> Tensor:
        """Give each row's negative log-likelihood."""
        return self._losses(self._logits(coefficients))

    def squared_scores(self, counted: Tensor) -> Tensor:
        """Give each standardised feature's score statistic, which is about 1 by chance."""
        residual = (self.struck - self.at_risk * self.marginal.sigmoid()).sum(1) * counted
        noise = residual.square().sum(1, keepdim=True).clamp(min=torch.finfo(residual.dtype).eps)
        return (residual @ self.z).square() / noise

    def _descend(self, coefficients: Tensor, counted: Tensor, precision: Tensor) -> Tensor:
        def evaluate(point: Tensor) -> tuple[Tensor, Tensor]:
            logits = self._logits(point)
            penalty = (precision * point.square()).sum(1) / 2
            return logits, (self._losses(logits) * counted).sum(1) + penalty

        logits, objective = evaluate(coefficients)
        for _ in range(_MAX_STEPS):
            gradient, hessian = self._derivatives(logits, counted)
            gradient += precision * coefficients
            hessian.diagonal(dim1=1, dim2=2).add_(precision)
            step = torch.cholesky_solve(gradient[..., None], torch.linalg.cholesky(hessian))[..., 0]
            if (step * gradient).sum(1).max() < 2 * _TOLERANCE:
                return coefficients - step
            for _ in range(_MAX_HALVINGS):
                logits, lowered = evaluate(coefficients - step)
                overshot = lowered > objective + _TOLERANCE
                if not overshot.any():
                    break
                step[overshot] /= 2
            coefficients = coefficients - step
            objective = lowered
        return coefficients

    def _logits(self, coefficients: Tensor) -> Tensor:
        effects, baseline = self.split(coefficients)
        return (effects @ self.z.T)[:, :, None] + baseline[:, None]

    def _losses(self, logits: Tensor) -> Tensor:
        return F.softplus(logits).mul_(self.at_risk).addcmul_(self.struck, logits, value=-1).sum(2)

    def _derivatives(self, logits: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        z, smooth = self.z, self.smooth
        hazard = logits.sigmoid()
        expected = hazard * self.at_risk
        excess = (expected - self.struck).mul_(counted[..., None])
        curvature = expected.addcmul_(expected, hazard, value=-1).mul_(counted[..., None])
        gradient = torch.cat([excess.sum(2) @ z, excess.sum(1) @ smooth], dim=1)
        of_effects = z.T @ (curvature.sum(2, keepdim=True) * z)
        of_bends = smooth.T @ (curvature.sum(1)[..., None] * smooth)
        mixed = z.T @ (curvature @ smooth)
        upper = torch.cat([of_effects, mixed], dim=2)
        lower = torch.cat([mixed.mT, of_bends], dim=2)
        return gradient, torch.cat([upper, lower], dim=1)
