"""The default networks for tables and for scans."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class MLP(nn.Module):
    """A residual two-layer perceptron for tables.

    Parameters
    ----------
    in_features : int
        Number of columns.
    width : int, default=64
        Number of hidden units and of output features.

    Examples
    --------
    >>> MLP(5)(torch.zeros(2, 5)).shape
    torch.Size([2, 64])
    """

    def __init__(self, in_features: int, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(in_features, width)
        self.block = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        """Map (n, in_features) to (n, width)."""
        h = self.embed(x)
        return h + self.block(h)


class CompactCNN(nn.Module):
    """Three convolutions beside a linear path through the training set's principal components.

    The linear path is as good as ridge regression from the first step, which matters with a few
    hundred scans. The convolutions add what it misses. Nothing uses batch statistics.

    Parameters
    ----------
    input_shape : tuple of int
        Channels and the three spatial sizes.
    n_features : int, default=128
        Number of output features.

    Examples
    --------
    >>> CompactCNN((1, 9, 12, 10))(torch.zeros(2, 1, 9, 12, 10)).shape
    torch.Size([2, 128])
    """

    components: Tensor

    def __init__(self, input_shape: Sequence[int], n_features: int = 128) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv3d(input_shape[0], 16, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv3d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv3d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveAvgPool3d(2),
            nn.Flatten(),
            nn.Linear(32 * 2**3, n_features),
        )
        self.register_buffer("components", torch.zeros(n_features, math.prod(input_shape)))

    @torch.no_grad()
    def learn_components(self, sample: Tensor) -> None:
        """Set the linear path from centred inputs, so that its features have unit variance."""
        flat, n_features = sample.flatten(1), len(self.components)
        variances, scores = torch.linalg.eigh((flat @ flat.T).double())
        # With fewer components than scans, no scan can be read back from them.
        kept = min(n_features, max(3 * len(flat) // 4, 1))
        variances, scores = variances[-kept:], scores[:, -kept:]
        variances = variances.clamp(min=1e-6 * variances[-1] + 1e-12)
        scores = scores * scores.sum(0).add(scores[0]).sign() * variances.rsqrt()
        # Each feature mixes all components, so that standardising features, as Adam and scalers
        # in effect do, cannot inflate the faint and noisy ones.
        mixing = nn.init.orthogonal_(torch.empty(n_features, kept, dtype=torch.float64))
        scale = (n_features * len(flat) / variances.sum()).sqrt()
        self.components.copy_((scale * mixing @ scores.T).to(flat.dtype) @ flat)

    def forward(self, x: Tensor) -> Tensor:
        """Map (n, channels, x, y, z) to (n, n_features)."""
        local = self.convolutions(x.contiguous(memory_format=torch.channels_last_3d))
        return x.flatten(1) @ self.components.T + local
