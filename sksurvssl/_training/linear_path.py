"""The linear model that a `SurvivalNetwork` starts from, with its prior chosen on held-out rows.

Gradient descent learns the directions of large variance first. In scans those are anatomy and
pose, and disease may lie in faint ones, which early stopping never reaches. So this part is solved
exactly, on principal components; or, for regional measures, of which few matter, on those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from torch import Tensor

from sksurvssl._curves import time_grid
from sksurvssl._training.hazards import HazardRegression
from sksurvssl._validation import Floats, Mask, Outcome
from sksurvssl.nn import Block

_MAX_COMPONENTS = 256  # of a block; a Newton step costs the square of their number
_FAINTEST = 1e-8  # of the first component's variance; below it lies float32's rounding
#: Candidates for the prior variance of the log hazard ratio between rows, in half decades.
_TOTAL_VARIANCES = np.logspace(-2, 2, 9)
_LEADING_COMPONENTS = 25
_LEAST_SCORE = 0.5  # keeps a component that scores nothing by chance from being shut out
# A prior does not depend on the number of rows or bins, so a few of each will choose it.
_EVENTS_FOR_CHOOSING = 1000
_BINS_FOR_CHOOSING = 6


class _Components(NamedTuple):
    """The principal components of all blocks of features, side by side."""

    mean: Tensor
    projection: Tensor
    """Maps centred features to components of unit variance."""
    shares: Tensor
    """Each component's share of its block's variance."""
    level_shares: Tensor
    """The same, with each block's leading components cut down to the level of the next."""
    measures: list[slice]
    """The blocks that are not rotated, and whose shares are beliefs."""


def fit_linear_path(
    features: Tensor,
    blocks: Sequence[Block],
    outcome: Outcome,
    knots: Floats,
    *,
    folds: Mask,
    held_out: Mask,
    rows_a_subject: float,
) -> tuple[Tensor, Tensor]:
    """Give a `SurvivalNetwork`'s `hazard_weights` and `hazard_baseline`.

    `blocks` describes the groups of features. Each row of `folds` marks the rows that one
    fold holds out to judge priors, and each row of `held_out` those that one member does not see.
    """
    components = _principal_components(features, blocks)
    z = (features.double() - components.mean) @ components.projection
    # Members that hold out the same rows share one solution.
    patterns = [rows.tobytes() for rows in held_out]
    distinct, of_member = np.unique([patterns.index(p) for p in patterns], return_inverse=True)
    counted = torch.from_numpy(~held_out[distinct]).double()
    weights, baselines = [], []
    for cause in range(1, outcome.event.max() + 1):
        merits = _judge_priors(z, components, outcome, cause, folds)
        # Visits of one subject are not independent evidence.
        beliefs = (merits / rows_a_subject).flatten().softmax(0).view_as(merits)
        regression = HazardRegression.of(z, outcome, knots, cause)
        variance = _blend(_prior_shares(regression, components, counted), beliefs)
        effects, baseline = regression.split(regression.solve(counted, variance))
        weights.append(effects @ components.projection.T)
        baselines.append(baseline - (weights[-1] @ components.mean)[:, None])
    members = torch.from_numpy(of_member)
    return torch.stack(weights, 2)[members].float(), torch.stack(baselines, 2)[members].float()


def _principal_components(features: Tensor, blocks: Sequence[Block]) -> _Components:
    projections: list[Tensor] = []
    shares, level_shares, measures = [], [], []
    parts = features.double().split([block.size for block in blocks], dim=1)
    for block, part in zip(blocks, parts, strict=True):
        if block.beliefs is None:
            directions, variance = map(torch.from_numpy, _directions(part.numpy()))
            weight = level = variance
            if len(variance):
                level = variance.clamp(max=variance[: _LEADING_COMPONENTS + 1][-1])
        else:
            varies = part.var(0) > _FAINTEST
            directions = torch.eye(block.size, dtype=part.dtype)[:, varies]
            variance = part.var(0)[varies]
            weight = level = block.beliefs.double()[varies]
            first = sum(projection.shape[1] for projection in projections)
            measures.append(slice(first, first + len(variance)))
        projections.append(directions * variance.rsqrt())
        shares.append(weight / weight.sum())
        level_shares.append(level / level.sum())
    return _Components(
        features.double().mean(0),
        torch.block_diag(*projections),
        torch.cat(shares),
        torch.cat(level_shares),
        measures,
    )


def _directions(block: Floats) -> tuple[Floats, Floats]:
    """Give the principal directions, as columns, and their variances."""
    if not np.ptp(block, axis=0).any():
        return np.empty((block.shape[1], 0)), np.empty(0)
    analysis = PCA(min(_MAX_COMPONENTS, *block.shape), random_state=0).fit(block)
    variance = analysis.explained_variance_
    real = variance > _FAINTEST * variance[0]
    return analysis.components_[real].T, variance[real]


def _prior_shares(regression: HazardRegression, components: _Components, counted: Tensor) -> Tensor:
    """Share out the prior variance in two ways, in shape (2, n_sets, n_components).

    The first is ridge regression, for a signal spread as the features' variance is. The second
    is for one in a few components, however faint: it follows their scores on the counted rows.
    """
    spread = components.shares.expand(len(counted), -1)
    scores = regression.squared_scores(counted) + _LEAST_SCORE
    focused = components.level_shares * scores
    for block in components.measures:
        # Neighbouring regions score alike, so it takes the cube to single out the best.
        sharper = focused[:, block] * scores[:, block].square()
        focused[:, block] = sharper * (focused[:, block].sum(1) / sharper.sum(1))[:, None]
    shares = torch.stack([spread, focused])
    return shares / shares.sum(2, keepdim=True)


def _judge_priors(
    z: Tensor, components: _Components, outcome: Outcome, cause: int, folds: Mask
) -> Tensor:
    """Give the held-out log-likelihood of each total variance and each way of sharing it."""
    rows = _some_rows(outcome.event == cause)
    outcome = outcome.take(rows)
    knots = time_grid(outcome, _BINS_FOR_CHOOSING) if outcome.time.any() else np.arange(2.0)
    regression = HazardRegression.of(z[rows], outcome, knots, cause)
    judged = torch.from_numpy(folds[:, rows]).double()
    shares = _prior_shares(regression, components, 1 - judged)
    n_ways = len(shares)
    judged = judged.repeat(n_ways, 1)
    coefficients = None
    merits = []
    for total in _TOTAL_VARIANCES:
        coefficients = regression.solve(1 - judged, total * shares.flatten(0, 1), coefficients)
        merits.append(-(regression.losses(coefficients) * judged).view(n_ways, -1).sum(1))
    return torch.stack(merits)


def _some_rows(struck: Mask) -> NDArray[np.intp]:
    """Thin the rows evenly, in a way that keeps the share that the cause struck."""
    step = 1 + struck.sum() // _EVENTS_FOR_CHOOSING
    return np.argsort(struck, kind="stable")[::step]


def _blend(shares: Tensor, beliefs: Tensor) -> Tensor:
    """Take the geometric mean of the candidate priors, which is steadier than the best one."""
    log_total = beliefs.sum(1) @ torch.from_numpy(np.log(_TOTAL_VARIANCES))
    log_shares = torch.einsum("w,wsc->sc", beliefs.sum(0), shares.log())
    return (log_total + log_shares).exp()
