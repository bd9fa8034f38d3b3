"""Voxel-based morphometry: what the compact CNN sees of a scan.

A few hundred outcomes are too few to teach a network alignment and tissue classes, and neither
needs outcomes. So each scan is warped smoothly onto the training scans' mean, split into soft
intensity classes, and multiplied by the warp's Jacobian. A map's value is then the amount of one
class in one anatomical place.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl.io._grid import Volume, bright_level, resize
from sksurvssl.io._warp import Warp

_N_CLASSES = 5
_STEPS = 6

_UNPOOLED_VOXELS = 12**3


@dataclass
class Morphometry:
    """A template, intensity classes, and the mean and weight of each map's voxels."""

    template: Volume
    centres: tuple[float, ...]
    mean: Volume
    weight: Volume

    @classmethod
    def fit(cls, volumes: Volume, coverage: Volume) -> "Morphometry":
        """Learn from a sample of shape (n, x, y, z), registering it to its own evolving mean.

        `coverage` is the share of the scans whose field of view includes each voxel.
        """
        images = torch.from_numpy(volumes)[:, None]
        sources, warp = _levelled(volumes), Warp(volumes.shape[1:])
        knots = warp.identity(len(volumes))
        for _ in range(_STEPS):
            warped = warp.apply(sources, knots)
            template = warped.mean(0)[0]
            knots = warp.refine(knots, warped, warp.linearise(template))
            knots = knots - knots.mean(0)
        values = volumes.ravel()[:: 1 + 2 * (volumes.size // 10**6)]
        low, high = np.quantile(values[np.abs(values) >= 0.1 * np.abs(values).mean()], [0.2, 0.9])
        centres = np.linspace(min(low, high - 0.2), high, _N_CLASSES)
        fitted = cls(template.numpy(), tuple(centres.tolist()), volumes[:0], volumes[:0])
        maps = torch.cat(
            [fitted._maps(*pair) for pair in zip(images.split(1), knots.split(1), strict=True)]
        )
        mean = maps.mean(0)
        # A class says most where it is usually found.
        weight = 0.1 + mean
        weight[-1] = 0.3
        # Where fields of view end, the maps tell of cropping rather than of anatomy.
        weight *= _pooled(torch.from_numpy(coverage)[None]) ** 8 + 0.01
        spread = ((maps - mean) * weight).square().mean().sqrt()
        fitted.mean, fitted.weight = mean.numpy(), (weight / spread.clamp(min=1e-4)).numpy()
        return fitted

    @property
    def shape(self) -> tuple[int, ...]:
        """Give the shape of what `transform` returns."""
        return self.mean.shape

    def transform(self, volume: Volume) -> Volume:
        """Give a volume's centred maps, of shape (classes + 1, x / 2, y / 2, z / 2)."""
        maps = self._maps(torch.from_numpy(volume)[None, None], self._register(volume))
        return (maps[0].numpy() - self.mean) * self.weight

    def pull_back(self, values: Volume, volume: Volume) -> Volume:
        """Spread values on the maps' grid over the voxels of `volume` that they came from."""
        knots = self._register(volume)
        step = 1 if values.shape == volume.shape else 0.5
        fine = torch.from_numpy(resize(values, volume.shape, step) * step**3)[None, None]
        _, spread = torch.func.vjp(lambda image: self._warp.apply(image, knots), fine)[:2]
        return spread(fine)[0][0, 0].numpy()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _warp(self) -> Warp:
        return Warp(self.template.shape)

    @cached_property
    def _target(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._warp.linearise(torch.tensor(self.template))

    def _register(self, volume: Volume) -> Tensor:
        source, knots = _levelled(volume[None]), self._warp.identity(1)
        warped = source
        for step in range(_STEPS):
            warped = self._warp.apply(source, knots) if step else source
            knots = self._warp.refine(knots, warped, self._target)
        return knots

    def _maps(self, image: Tensor, knots: Tensor) -> Tensor:
        warped = self._warp.apply(image, knots)
        width = 0.65 * (self.centres[1] - self.centres[0]) * math.sqrt(2)
        distance = (warped - torch.tensor(self.centres).view(-1, 1, 1, 1)) / width
        # The cap keeps the exponential out of the slow subnormal range.
        classes = distance.square_().clamp_(max=30).neg_().exp_()
        return _pooled(torch.cat([classes, warped], dim=1) * self._warp.jacobian(knots))


def _pooled(maps: Tensor) -> Tensor:
    small = math.prod(maps.shape[-3:]) <= _UNPOOLED_VOXELS
    return maps if small else F.avg_pool3d(maps, 2, ceil_mode=True)


def _levelled(volumes: Volume) -> Tensor:
    """Remove each volume's level, which alignment would otherwise mistake for size."""
    levels = [bright_level(volume) if volume.any() else 1.0 for volume in volumes]
    return (torch.from_numpy(volumes) / torch.tensor(levels).view(-1, 1, 1, 1))[:, None]
