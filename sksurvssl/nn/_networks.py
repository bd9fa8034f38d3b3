"""The networks that the estimators train. Their outputs have rows on axis -2."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sksurvssl.nn._encoder import Batch, Encoder

_PROJECTION_WIDTH = 128
_WIDEST_PROJECTION_LAYER = 512
_N_SHAPES = 4
_NARROW_INPUTS = 64  # up to this many, the first layer learns at the full rate
# Precisions of Gaussian priors, relative to that on the weights of the MLP.
_ENCODED_PRECISION = 3  # an encoder is nonlinear already
_BASELINE_PRECISION = 50  # a bin holds a few events, so a loose baseline would fit their noise
# Learning rates, relative to that of the MLP.
_BASELINE_RATE = 0.1
_TABLE_LINEAR_RATE = 3  # so that effects that change over time are learned before the MLP overfits


class ContrastiveNetwork(nn.Module):
    """An encoder and the projection head that pretraining discards."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        width = sum(encoder.sizes)
        hidden = min(max(width, _PROJECTION_WIDTH), _WIDEST_PROJECTION_LAYER)
        self.encoder = encoder
        self.projection = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, _PROJECTION_WIDTH)
        )

    def forward(self, batch: Batch) -> Tensor:
        """Map n first views and then n second views to unit vectors of shape (2, n, 128)."""
        features = self.encoder(batch)
        projections = self.projection(features).to(features.dtype)
        return F.normalize(projections, dim=1).unflatten(0, (2, -1))


class SurvivalNetwork(nn.Module):
    """An optional encoder, then DeepHit's output layers for each member of an ensemble.

    A member's logits start from a linear model of the hazards, which is solved beforehand and
    held in buffers. Training adds a baseline and a few smooth functions of time, `shapes`, whose
    coefficients come from a linear path and a small MLP. All of that starts at zero. The members
    run as one batched product.
    """

    scale: Tensor
    shapes: Tensor
    hazard_weights: Tensor
    hazard_baseline: Tensor

    def __init__(
        self,
        encoder: Encoder | None,
        scale: Tensor,
        shapes: Tensor,
        *,
        n_causes: int,
        n_members: int,
        hidden: Sequence[int],
    ) -> None:
        super().__init__()
        n_inputs = len(scale)
        n_shapes, n_outputs = shapes.shape
        n_bins = (n_outputs - 1) // n_causes
        self.encoder = encoder
        self.register_buffer("scale", scale)
        self.register_buffer("shapes", shapes)
        self.register_buffer("hazard_weights", torch.zeros(n_members, n_inputs, n_causes))
        self.register_buffer("hazard_baseline", torch.zeros(n_members, n_bins, n_causes))
        sizes = [n_inputs, *hidden]
        # `scale` already gives the first layer's inputs a total variance near 1.
        self.weights = nn.ParameterList(
            torch.randn(n_members, size, width) * (size**-0.5 if layer else 1)
            for layer, (size, width) in enumerate(pairwise(sizes))
        )
        self.biases = nn.ParameterList(torch.randn(n_members, 1, size) / 2 for size in hidden)
        self.readout = nn.Parameter(torch.zeros(n_members, sizes[-1], n_shapes))
        self.linear = nn.Parameter(torch.zeros(n_members, n_inputs, n_shapes))
        self.intercept = nn.Parameter(torch.zeros(n_members, 1, n_shapes))
        self.baseline = nn.Parameter(torch.zeros(n_members, 1, n_outputs))

    def forward(self, batch: Batch) -> Tensor:
        """Give logits of shape (n_members, n, outputs)."""
        x = self.features(batch)
        # Only an encoder runs under autocast, and the meta device has none to turn off.
        plain = self.encoder is None or x.is_meta
        with nullcontext() if plain else torch.autocast(x.device.type, enabled=False):
            x = x.expand(len(self.linear), -1, -1)
            return self._linear_logits(x) + self._learned_logits(x)

    def features(self, batch: Batch) -> Tensor:
        """Give the heads' inputs: the encoder's features, and any covariates that it left."""
        x = batch.covariates
        if self.encoder is not None:
            encoded = self.encoder(batch)
            x = torch.cat([encoded, x], dim=1) if batch.volumes else encoded
        return x * self.scale

    def start_from(self, pmf: Tensor) -> None:
        """Give every row the outputs' marginal distribution."""
        n_causes = self.hazard_baseline.shape[-1]
        in_turn = torch.cat([pmf[:-1].view(n_causes, -1).T.flatten(), pmf[-1:]]).double()
        spared = in_turn.flip(0).cumsum(0).flip(0)[1:]
        self.hazard_baseline.copy_((in_turn[:-1] / spared).log().view(-1, n_causes))

    def parameter_groups(
        self, rate: float, encoder_rate: float, n_rows: int
    ) -> list[dict[str, Any]]:
        """Give Adam's groups. Each decay is a Gaussian prior, which fades as rows are added."""
        unit = 1 / (n_rows * len(self.linear))
        # Adam moves all weights alike, so a step on many inputs must be a smaller one.
        wide_rate = rate * min(1, math.sqrt(_NARROW_INPUTS / len(self.scale)))
        mlp_decay = unit if self.encoder is None else _ENCODED_PRECISION * unit
        linear_rate = _TABLE_LINEAR_RATE * wide_rate if self.encoder is None else wide_rate
        first, *deeper = *self.weights, self.readout
        settings = [
            ([self.linear], linear_rate, mlp_decay),
            ([first], wide_rate, mlp_decay),
            (deeper, rate, mlp_decay),
            ([self.intercept, *self.biases], rate, 0),
            ([self.baseline], _BASELINE_RATE * rate, _BASELINE_PRECISION * unit),
            (list(self.encoder.parameters()) if self.encoder else [], encoder_rate, 0),
        ]
        merged: dict[tuple[float, float], list[Tensor]] = {}  # each group costs a call a step
        for weights, lr, decay in settings:
            merged.setdefault((lr, decay), []).extend(weights)
        groups = [
            {"params": weights, "lr": lr, "weight_decay": decay}
            for (lr, decay), weights in merged.items()
            if weights
        ]
        # skorch reports the first group's rate as the net's.
        return sorted(groups, key=lambda group: group["lr"] != rate)

    def _linear_logits(self, x: Tensor) -> Tensor:
        effects = x.bmm(self.hazard_weights)
        return log_pmf_of_hazards(effects[:, :, None] + self.hazard_baseline[:, None])

    def _learned_logits(self, x: Tensor) -> Tensor:
        h = x
        for weight, bias in zip(self.weights.parameters(), self.biases.parameters(), strict=True):
            h = torch.baddbmm(bias, h, weight).relu_()
        linear = torch.baddbmm(self.intercept, x, self.linear)
        coefficients = torch.baddbmm(linear, h, self.readout, alpha=h.shape[-1] ** -0.5)
        return coefficients @ self.shapes + self.baseline


def log_pmf_of_hazards(logits: Tensor) -> Tensor:
    """Turn logits of hazards, of shape (..., n_bins, n_causes), into DeepHit's log-probabilities.

    Within a bin the causes take turns: each hazard applies to those whom the earlier ones spared.
    """
    turns = logits.flatten(-2)
    log_spared = F.softplus(turns).cumsum(-1).neg_()
    log_struck = (turns + log_spared).view_as(logits)
    return torch.cat([log_struck.mT.flatten(-2), log_spared[..., -1:]], dim=-1)


def cumulative_incidence(pmf: Tensor, n_bins: int) -> Tensor:
    """Turn probabilities of shape (n, outputs) into curves of shape (n, n_causes, n_bins + 1)."""
    masses = (pmf[:, :-1] / pmf.sum(1, keepdim=True)).unflatten(1, (-1, n_bins))
    return F.pad(masses, (1, 0)).cumsum(2).clamp(max=1)


def input_scale(blocks: Sequence[int]) -> Tensor:
    """Give each block of inputs the same total variance.

    One covariate among a thousand image features is then not drowned, and a wide table does not
    learn faster than a narrow one.
    """
    return torch.cat([torch.full([size], size**-0.5) for size in blocks])


def time_shapes(pmf: Tensor, n_causes: int) -> Tensor:
    """Give each cause's smooth functions of time, spaced by the outputs' marginal distribution."""
    mass = pmf[:-1].view(n_causes, -1).sum(0)
    passed = mass.cumsum(0) - mass / 2
    # The first function is the score of a proportional-hazards effect. The others, ever weaker,
    # let an effect change over follow-up.
    hazard = -(1 - passed).log()
    first = 1 - hazard - pmf[-1].log()
    orders = torch.arange(1, _N_SHAPES)[:, None]
    others = torch.cos(math.pi * orders * passed / mass.sum()) / (2 * orders)
    shapes = torch.cat([first[None], others])
    return F.pad(torch.block_diag(*[shapes] * n_causes), (0, 1))
