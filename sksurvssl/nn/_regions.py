"""Fixed regional measures, beside a network's learned features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class RegionalSums(nn.Module):
    """Standardised, weighted sums of one channel each, over regions that are symmetric in x."""

    weights: Tensor
    channels: Tensor
    unscaling: Tensor
    beliefs: Tensor
    """How likely each region is to matter, before any outcome is seen."""

    def __init__(self, input_shape: Sequence[int], n_regions: int) -> None:
        super().__init__()
        _, width, *others = input_shape
        n_voxels = math.ceil(width / 2) * math.prod(others)
        self.register_buffer("weights", torch.zeros(n_regions, n_voxels))
        self.register_buffer("channels", torch.zeros(n_regions, dtype=torch.int64))
        self.register_buffer("unscaling", torch.ones(tuple(input_shape)))
        self.register_buffer("beliefs", torch.full([n_regions], 1 / n_regions))

    @torch.no_grad()
    def learn(
        self, weights: Tensor, channels: Tensor, beliefs: Tensor, scaling: Tensor, sample: Tensor
    ) -> None:
        """Set the regions, for centred inputs like `sample` that were multiplied by `scaling`."""
        # A midline plane is on both sides, and would count twice.
        middle, has_midline = divmod(weights.shape[1], 2)
        if has_midline:
            weights = weights.clone()
            weights[:, middle] /= 2
        self.weights.copy_(_folded(weights))
        self.channels.copy_(channels.clamp(max=len(scaling) - 1))
        self.beliefs.copy_(beliefs)
        self.unscaling.copy_(1 / scaling)
        spread = self(sample).square().mean(0).sqrt()
        self.weights *= (1 / spread).nan_to_num(0, 0)[:, None]

    def forward(self, x: Tensor) -> Tensor:
        """Map (n, channels, x, y, z) to (n, n_regions)."""
        of_every_channel = _folded(x * self.unscaling) @ self.weights.T
        return of_every_channel.gather(1, self.channels.expand(len(x), 1, -1))[:, 0]


class WithRegions(nn.Module):
    """A network's features, followed by regional sums of its input."""

    def __init__(self, network: nn.Module, regions: RegionalSums) -> None:
        super().__init__()
        self.network = network
        self.regions = regions

    def forward(self, x: Tensor) -> Tensor:
        """Map (n, channels, x, y, z) to (n, features)."""
        return torch.cat([self.network(x), self.regions(x)], dim=1)


def _folded(values: Tensor) -> Tensor:
    """Add the two sides, and flatten the three axes."""
    half = math.ceil(values.shape[-3] / 2)
    return (values[..., :half, :, :] + values[..., -half:, :, :].flip(-3)).flatten(-3)
