"""Sharing the blocks out among modalities and maps, and weighing their voxels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from sksurvssl.estimators._parameters import Auto
from sksurvssl.estimators._rda import blocks
from sksurvssl.estimators._rda.features import (
    MapSetting,
    VoxelFeatures,
    for_modality,
    on_grid,
    spans,
)
from sksurvssl.io import Volume
from sksurvssl.preprocessing import Dataset, VolumeStack

SAMPLERS = ("auto", "uniform", "entropy", "t-test")
_BLOCK_SIZE = 128
# Grey matter predicts atrophy better, but only the plain scan shows every kind of lesion.
_GREY_MATTER_SHARE = 0.75

Blocks = NDArray[np.int32]


@dataclass
class BlockSampler:
    """The estimator's parameters of the same names, and what the samplers may look at."""

    sampler: MapSetting
    block_size: int | Auto
    neighbourhoods: bool
    residual: NDArray[np.float64]
    random: np.random.RandomState

    def draw(
        self, n_blocks: int, matrix: Volume, data: Dataset, voxels: list[VoxelFeatures]
    ) -> Iterator[Blocks]:
        """Yield sets of blocks, each of one size, as columns of `matrix`."""
        columns = spans(voxels, data.covariates.shape[1])
        if n_blocks < len(columns):
            raise ValueError(f"n_blocks must be at least {len(columns)}, one for each modality.")
        if self.neighbourhoods and not voxels:
            raise ValueError("neighbourhoods=True needs images, but X is a table.")
        counts = [len(share) for share in np.array_split(range(n_blocks), len(columns))]
        for stack, modality, span, count in zip(
            data.volumes, voxels, columns, counts, strict=False
        ):
            for drawn in self._of_scans(matrix[:, span], count, stack, modality.mask):
                yield drawn + span.start
        if data.covariates.size:
            x = matrix[:, columns[-1]]
            sampler = "uniform" if voxels and not _is_named(self.sampler) else self.sampler
            yield self._sample(self._weights(sampler, x), counts[-1]) + columns[-1].start

    def _of_scans(
        self, x: Volume, count: int, stack: VolumeStack, masks: NDArray[np.bool_]
    ) -> Iterator[Blocks]:
        """Draw from the plain scan, which is the first map, and from any grey matter."""
        sampler = for_modality(self.sampler, stack.modality.name, "sampler")
        if not _is_named(sampler):
            sampler = on_grid(sampler, "sampler", stack.modality, stack.scans[0])
            sampler = np.broadcast_to(sampler, masks.shape)[masks]
        weights, split = self._weights(sampler, x), np.count_nonzero(masks[0])
        n_grey = round(_GREY_MATTER_SHARE * count) if weights[split:].any() else 0
        if n_grey and _is_named(sampler) and sampler == "auto":
            weights[split:] = blocks.symmetry_weights(x[:, split:], masks[1])
        places = np.argwhere(masks)[:, 1:] * stack.modality.grid.voxel_size
        if n_grey < count:
            yield self._sample(weights[:split], count - n_grey, places[:split])
        if n_grey:
            yield self._sample(weights[split:], n_grey, places[split:]) + int(split)

    def _weights(self, sampler: MapSetting, x: Volume) -> NDArray[np.float64]:
        if _is_named(sampler):
            return blocks.statistical_weights(sampler, x, self.residual)
        weights = np.asarray(sampler)
        valid = weights.shape == x.shape[1:] and weights.dtype.kind in "biuf"
        if not (valid and np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(
                f"sampler must be one of {SAMPLERS}, or give each of the {x.shape[1]} voxels or "
                "columns a weight of 0 or more, not all 0."
            )
        return weights.astype(np.float64)

    def _sample(
        self, weights: NDArray[np.float64], count: int, places: NDArray[np.floating] | None = None
    ) -> Blocks:
        size = self.block_size
        if isinstance(size, str):
            size = max(_BLOCK_SIZE, math.ceil(np.count_nonzero(weights) / count))
        places = places if self.neighbourhoods else None
        return blocks.sample_blocks(weights, count, size, self.random, places)


def _is_named(sampler: object) -> TypeGuard[str]:
    return isinstance(sampler, str) and sampler in SAMPLERS
