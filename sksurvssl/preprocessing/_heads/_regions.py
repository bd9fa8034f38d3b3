"""Soft regions of the template, each on both sides of the brain.

Disease strikes regions, and mostly both hemispheres. A few hundred outcomes can pick one region
out of 256, but not its voxels out of 30,000.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from sksurvssl.preprocessing._heads._frame import MEDIUM, halve, lattice_shape, to_mni
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._heads._tissues import TISSUES
from sksurvssl.preprocessing._resampling import indices, resize, transform

_FLUID, _GREY, _WHITE = range(len(TISSUES))
_SIZE = len(TISSUES)  # the channel that `HeadShares` adds
#: Regions that tile a tissue: its channel, their number, and their deviation in millimetres.
_TILINGS = (_GREY, 150, 6), (_GREY, 30, 12), (_FLUID, 44, 8), (_WHITE, 26, 10)
_LEAST_PRIOR = 0.2  # of a tissue, for a voxel to be tiled
#: In MNI coordinates: the amygdala; the head, body and tail of the hippocampus; entorhinal cortex.
_MEDIAL_TEMPORAL = (23, -4, -20), (27, -14, -20), (29, -24, -13), (26, -34, -5), (23, -2, -33)
_MEDIAL_TEMPORAL_DEVIATION = 5
_AROUND_VENTRICLES = 4  # mm
# The established markers of Alzheimer's disease start with these shares of the belief that some
# region matters. The tiles share what is left.
_MEDIAL_TEMPORAL_BELIEF = 0.08
_VENTRICLES_BELIEF = 0.05
_TOTAL_BELIEF = 0.03  # for each tissue, and for the size of the head
_FARTHEST = 60.0  # squared deviations; it keeps the exponential out of the slow subnormal range

N_REGIONS = 256


class Regions(NamedTuple):
    """Weighted sums of one channel each."""

    weights: Tensor
    """Of shape (regions, x, y, z)."""
    channels: Tensor
    beliefs: Tensor
    """How likely each is to matter, before any outcome is seen. They sum to 1."""


def regions(side: float) -> Regions:
    """Give the regions on cubes of `side` millimetres."""
    weights, channels, beliefs = _on_medium_lattice()
    resized = [resize(region, lattice_shape(side), side / MEDIUM) for region in weights.numpy()]
    return Regions(torch.from_numpy(np.stack(resized)), channels, beliefs)


@cache
def _on_medium_lattice() -> Regions:
    maps = template()
    priors = halve(torch.stack([maps.fluid, maps.grey, maps.white]))
    shape = priors.shape[1:]
    points = transform(to_mni(shape, MEDIUM), indices(shape))
    on_the_right = points[0] > 0
    points[0].abs_()

    def blobs(centres: object, deviation: float) -> Tensor:
        distances = torch.cdist(torch.tensor(centres, dtype=points.dtype), points.flatten(1).T)
        return (distances / deviation).square_().clamp_(max=_FARTHEST).mul_(-0.5).exp_()

    medial_temporal = blobs(_MEDIAL_TEMPORAL, _MEDIAL_TEMPORAL_DEVIATION).sum(0)
    ventricles = halve((maps.from_ventricles < _AROUND_VENTRICLES).float()).flatten()
    everywhere = torch.ones_like(ventricles)
    markers = [
        (medial_temporal, _GREY, _MEDIAL_TEMPORAL_BELIEF),
        (ventricles, _FLUID, _VENTRICLES_BELIEF),
        *((everywhere, channel, _TOTAL_BELIEF) for channel in (_FLUID, _GREY, _WHITE, _SIZE)),
    ]
    belief = (1 - sum(marker[2] for marker in markers)) / (N_REGIONS - len(markers))
    tiles = []
    for channel, count, deviation in _TILINGS:
        tiled = on_the_right & (priors[channel] > _LEAST_PRIOR)
        clusters = KMeans(count, n_init=1, random_state=0)
        clusters.fit(points[:, tiled].T.double(), sample_weight=priors[channel][tiled].double())
        tiles += [(blob, channel, belief) for blob in blobs(clusters.cluster_centers_, deviation)]
    weights, channels, beliefs = zip(*markers, *tiles, strict=True)
    return Regions(
        torch.stack(weights).unflatten(1, shape), torch.tensor(channels), torch.tensor(beliefs)
    )
