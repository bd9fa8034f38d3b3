"""Choosing the voxels of each block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from scipy.stats import entropy
from sklearn.feature_selection import r_regression

_COLUMNS_AT_ONCE = 2**14
_LEAST_SYMMETRY = 0.5  # of the mean
_ENTROPY_BINS = 8


def statistical_weights(
    sampler: str, x: NDArray[np.float32], residual: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Weigh the columns of `x`, whose leading rows have the given residuals of `y`."""
    if sampler in ("auto", "uniform"):
        return np.ones(x.shape[1])
    parts = (x[:, at : at + _COLUMNS_AT_ONCE] for at in range(0, x.shape[1], _COLUMNS_AT_ONCE))
    scores = [_entropy(p) if sampler == "entropy" else _squared_t(p, residual) for p in parts]
    return np.concatenate(scores) + 1e-3


def symmetry_weights(x: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Favour voxels that vary with their mirror image; `x` has a column for each one of `mask`.

    Atrophy is bilateral, and the accidents of folding are not.
    """
    columns, paired = np.cumsum(mask).reshape(mask.shape) - 1, mask & mask[::-1]
    own, mirrored = columns[paired], columns[::-1][paired]
    mean, covariance = x.mean(axis=0), np.zeros(mask.shape)
    covariance[paired] = sum(row[own] * row[mirrored] for row in x) / len(x)
    covariance[paired] -= mean[own] * mean[mirrored]
    weights = gaussian_filter(covariance, 1)[mask].clip(min=0)
    return weights + _LEAST_SYMMETRY * weights.mean() + 1e-3


def sample_blocks(
    weights: NDArray[Any],
    n_blocks: int,
    size: int,
    random: np.random.RandomState,
    places: NDArray[Any] | None = None,
) -> NDArray[np.int32]:
    """Draw blocks of `size` voxels in proportion to `weights`; voxels of weight 0 are never drawn.

    With `places`, the voxels' coordinates, a block is the neighbourhood of one drawn voxel. After
    each block its voxels' weights fall, so that none starves.
    """
    allowed = np.flatnonzero(weights > 0)
    weights, size = weights[allowed] / weights.max(), min(size, len(allowed))
    # Each voxel waits for a time inversely proportional to its weight, and the first to arrive
    # are drawn. A drawn voxel waits again, and by at least its mean wait: that is the reweighting.
    arrival = random.uniform(size=len(allowed)) / weights
    tree = None if places is None else KDTree(places[allowed])
    blocks = np.empty((n_blocks, size), dtype=np.int32)
    for block in blocks:
        if tree is None:
            chosen = np.argpartition(arrival, size - 1)[:size]
        else:
            chosen = np.atleast_1d(tree.query(tree.data[arrival.argmin()], size)[1])
        arrival[chosen] = (
            np.floor(arrival[chosen] * weights[chosen]) + 1 + random.uniform(size=size)
        )
        arrival[chosen] /= weights[chosen]
        block[:] = np.sort(allowed[chosen])
    return blocks


def _entropy(x: NDArray[np.float32]) -> NDArray[np.float64]:
    bins = ((x + 0.5) * _ENTROPY_BINS).astype(np.int8).clip(0, _ENTROPY_BINS - 1)
    return entropy([(bins == level).sum(axis=0) for level in range(_ENTROPY_BINS)])


def _squared_t(x: NDArray[np.float32], residual: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give the squared t of each column's slope, which for two classes is the two-sample t."""
    correlation = r_regression(x[: len(residual)].astype(np.float64), residual)
    return (len(residual) - 2) * correlation**2 / (1 - correlation**2).clip(min=1e-6)
