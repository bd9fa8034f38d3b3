"""How much each voxel matters to the measure."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sksurvssl.estimators._rda.learners import Group


def column_importances(
    groups: list[Group],
    link: Callable[[Tensor], Tensor],
    coef: NDArray[np.float64],
    matrix: NDArray[np.float32],
    score: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Multiply each column's slope at the mean input by its covariance with the held-out `score`.

    For a linear model these products add up to the score's variance (Pratt's measure). The slope
    alone would be as large for noise that the learners overfit as for signal. It is averaged over
    the blocks that read the column, or the map would show the sampler more than the disease.
    """
    (slopes, readers), mean = np.zeros((2, matrix.shape[1])), matrix.mean(axis=0)
    ends = np.cumsum([len(group.blocks) for group in groups])
    for group, weights in zip(groups, np.split(coef, ends[:-1]), strict=True):
        x = torch.from_numpy(mean[group.blocks])[:, None].requires_grad_()
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(link(group.run(x)).sum(), x)
        np.add.at(slopes, group.blocks, gradient[:, 0].numpy() * weights[:, None])
        np.add.at(readers, group.blocks, 1)
    slopes /= readers.clip(min=1)
    shares = np.abs(slopes * ((score - score.mean()).astype(np.float32) @ matrix))
    return shares / (shares.sum() or 1)
