"""The default backbone for scans."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from sksurvssl.backbones._base import Backbone, Defaults
from sksurvssl.io import Volume
from sksurvssl.nn import CompactCNN, Encoder, RegionalSums, Views, VolumeViews, WithRegions
from sksurvssl.preprocessing import (
    N_REGIONS,
    TISSUE_SHARES,
    TISSUES,
    Column,
    Dataset,
    ImageGrid,
    Intensity,
    Modality,
    Scaling,
    Shape,
    VolumeStack,
    regions,
    spread_evenly,
)

_COMPONENT_SCANS = 512
_COMPONENT_VALUES = 2**26
# Weights of the maps. A class says most where it is usually found, and a little elsewhere.
_LEAST_CLASS_WEIGHT = 0.1
_INTENSITY_WEIGHT = 0.3
# Where fields of view end, the maps tell of cropping rather than of anatomy.
_COVERAGE_POWER = 8
_LEAST_COVERAGE_WEIGHT = 0.01
_LEAST_SPREAD = 1e-4  # identical scans must not be scaled up to their rounding
# In MNI space a PET has one map, and a T1 its tissues and the size of the head. Others have six.
_CHANNELS_IN_MNI = 1, len(TISSUES) + 1
_SPREAD_FLOOR = 0.5  # of the usual spread; it keeps nearly constant values from turning into noise
_SIZE_WEIGHT = 0.1  # the size of the head is one number, repeated in every voxel
_NOISE = 1.0  # the largest deviation of a view's noise, as large as the maps' own


@dataclass(frozen=True)
class Compact(Backbone):
    """`CompactCNN` on tissue maps."""

    tag = "compact_cnn"
    choice = "auto"
    network = CompactCNN
    recipe = TISSUE_SHARES
    # It starts from useful features, which fast rates would overwrite.
    defaults = Defaults(
        adamw_rate=2e-4,
        tuning_rate=1e-4,
        tuning_batch_size=32,
        steady_rate=1e-4,
        rotating_subjects=500,
    )

    n_features: int = 128
    n_regions: int = N_REGIONS
    """Further features of maps in MNI space."""

    @classmethod
    def recognises(cls, module: nn.Module, shape: Shape) -> bool:
        """Look inside the module too, since a user may add layers after ours."""
        return bool(_readers(module, shape))

    def make(self, shape: Shape) -> CompactCNN | WithRegions:
        """Make the CNN, and for maps in MNI space their regional sums."""
        network = CompactCNN(shape, self.n_features)
        if self.n_regions and shape[0] in _CHANNELS_IN_MNI:
            return WithRegions(network, RegionalSums(shape, self.n_regions))
        return network

    def fit_modality(
        self, column: Column, intensity: Intensity, voxel_size: float | None
    ) -> Modality:
        """Learn the maps, and centre and weigh them."""
        modality = super().fit_modality(column, intensity, voxel_size)
        if not isinstance(modality.grid, ImageGrid):
            stack = VolumeStack(modality, column.scans)
            stack.inspect()  # aligns the heads, under a progress bar
            return replace(modality, scaling=_standardising(_some_maps(stack)))
        sample = TISSUE_SHARES.sample(column.scans, modality.grid)
        maps = VolumeStack(modality, sample)[range(len(sample))]
        return replace(modality, scaling=_scaling(maps, modality.grid.coverage(sample)))

    def initialise(self, encoder: Encoder, data: Dataset) -> None:
        """Start each linear path from the principal components of the training scans."""
        for module, stack in zip(encoder.backbones, data.volumes, strict=True):
            sample = torch.from_numpy(_some_maps(stack))
            for network in _readers(module, stack.shape):
                network.learn_components(sample)
            if isinstance(module, WithRegions):
                assert stack.modality.scaling is not None
                weight = torch.from_numpy(stack.modality.scaling.weight)
                module.regions.learn(*regions(stack.modality.side), weight, sample)

    def pretraining_views(self, data: Dataset) -> list[Views]:
        """Blur and add noise. The maps are registered, so a crop or a flip would misplace them."""
        return _views(data, blur=True)

    def tuning_views(self, data: Dataset) -> list[Views]:
        """Only add noise. Edges carry the signal, so a head must learn from sharp ones."""
        return _views(data, blur=False)


def _readers(module: nn.Module, shape: Shape) -> list[CompactCNN]:
    return [
        part
        for part in module.modules()
        if isinstance(part, CompactCNN) and part.components.shape[1] == math.prod(shape)
    ]


def _some_maps(stack: VolumeStack) -> Volume:
    count = min(_COMPONENT_SCANS, _COMPONENT_VALUES // math.prod(stack.shape))
    return stack[spread_evenly(range(len(stack.scans)), count)]


def _views(data: Dataset, *, blur: bool) -> list[Views]:
    return [
        VolumeViews(stack.shape, margin=0, flip=False, blur=blur, noise=_NOISE)
        for stack in data.volumes
    ]


def _standardising(maps: Volume) -> Scaling:
    """Give each value about the same spread, so that small structures count."""
    spread = maps.std(axis=0)
    usual = np.sqrt(np.square(spread).mean())
    weight = 1 / np.hypot(spread, max(_SPREAD_FLOOR * usual, _LEAST_SPREAD))
    weight[len(TISSUES) :] *= _SIZE_WEIGHT
    total = np.sqrt(np.square(spread * weight).mean())
    return Scaling(maps.mean(axis=0), (weight / max(total, _LEAST_SPREAD)).astype(np.float32))


def _scaling(volumes: Volume, coverage: Volume) -> Scaling:
    maps = torch.from_numpy(volumes)
    mean = maps.mean(0)
    weight = _LEAST_CLASS_WEIGHT + mean
    weight[-1] = _INTENSITY_WEIGHT
    covered = F.interpolate(torch.from_numpy(coverage)[None, None], mean.shape[1:], mode="area")[0]
    weight *= covered**_COVERAGE_POWER + _LEAST_COVERAGE_WEIGHT
    spread = ((maps - mean) * weight).square().mean().sqrt()
    return Scaling(mean.numpy(), (weight / spread.clamp(min=_LEAST_SPREAD)).numpy())
