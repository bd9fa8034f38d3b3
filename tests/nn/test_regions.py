import numpy as np
import pytest
import torch

from sksurvssl.nn import RegionalSums


@pytest.mark.parametrize("width", [4, 5])
def test_they_are_the_standardised_sums_of_the_unscaled_maps(width):
    generator = torch.Generator().manual_seed(0)
    maps = torch.randn(30, 3, width, 3, 2, generator=generator)
    scaling = 0.5 + torch.rand(maps.shape[1:], generator=generator)
    weights = torch.rand(6, width, 3, 2, generator=generator)
    weights = weights + weights.flip(1)
    channels = torch.tensor([0, 2, 1, 1, 0, 2])
    module = RegionalSums(maps.shape[1:], 6)
    module.learn(weights, channels, torch.ones(6) / 6, scaling, maps * scaling)
    sums = np.array(
        [[(row[c] * w).sum() for w, c in zip(weights, channels, strict=True)] for row in maps]
    )
    np.testing.assert_allclose(module(maps * scaling), sums / np.sqrt((sums**2).mean(0)), atol=1e-5)
