"""The training data of a survival fit, and the parts that are made to their measure."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sksurvssl._curves import locate
from sksurvssl._training import DeepHitObjective, FitContext, Fold, fit_linear_path, infer, mean_pmf
from sksurvssl._validation import Floats, Outcome, Records
from sksurvssl.estimators._deephit.hold_out import HoldOut
from sksurvssl.nn import (
    Block,
    Encoder,
    SurvivalNetwork,
    Views,
    input_scale,
    marginal_pmf,
    outcome_masks,
    time_shapes,
)
from sksurvssl.preprocessing import Dataset


class SurvivalProblem:
    """Prepared rows, their outcomes on a grid of time, and who is held out."""

    def __init__(
        self, data: Dataset, y: Records, outcome: Outcome, knots: Floats, hold_out: HoldOut
    ) -> None:
        self.data = data
        self.outcome = outcome
        self.knots = knots
        self.hold_out = hold_out
        self.training, self.validation = hold_out.split(data, y)
        self.n_causes = int(outcome.event.max())
        bins, fraction = locate(knots, outcome.time)
        labels = (
            torch.from_numpy(bins),
            torch.from_numpy(outcome.event),
            torch.from_numpy(fraction).float(),
            len(knots) - 1,
        )
        self.marginal = marginal_pmf(*labels)
        self.masks = outcome_masks(*labels, self.n_causes)

    def network(self, encoder: Encoder | None, hidden: Sequence[int]) -> SurvivalNetwork:
        """Make a network that gives every row the same curve."""
        module = SurvivalNetwork(
            encoder,
            input_scale([block.size for block in self._blocks(encoder)]),
            time_shapes(self.marginal, self.n_causes),
            n_causes=self.n_causes,
            n_members=len(self.hold_out.members),
            hidden=hidden,
        )
        module.start_from(self.marginal)
        return module

    def objective(self, views: Sequence[Views], gamma: float, sigma: float) -> DeepHitObjective:
        """Make the loss."""
        held_out = torch.from_numpy(self.hold_out.members)
        return DeepHitObjective(
            views, self.masks, held_out, n_causes=self.n_causes, gamma=gamma, sigma=sigma
        )

    def solve_linear_model(
        self, module: SurvivalNetwork, chunk_size: int, context: FitContext, *, pretrained: bool
    ) -> dict[str, Tensor]:
        """Give the module's buffers for its present features.

        `pretrained` says whether those were learned from the outcomes of the training rows.
        """
        everyone = Fold.whole(self.data)
        features = infer(module, everyone, chunk_size, context.device, SurvivalNetwork.features)
        if not features.isfinite().all():
            raise ValueError("backbone gives NaN or infinite features before any training.")
        solution = fit_linear_path(
            features,
            self._blocks(module.encoder),
            self.outcome,
            self.knots,
            folds=self.hold_out.folds(pretrained=pretrained),
            held_out=self.hold_out.members,
            rows_a_subject=self.hold_out.rows_a_subject,
        )
        # Processes may round differently, and must start from the same weights.
        weights, baseline = context.world.exchange(solution)[0]
        return {"hazard_weights": weights, "hazard_baseline": baseline}

    def judge(self, module: SurvivalNetwork, chunk_size: int, device: torch.device) -> None:
        """Warn if the fitted module is no better than one curve for everybody."""
        judged = self.validation or self.training
        pmf = infer(module, judged, chunk_size, device, mean_pmf)
        self.hold_out.warn_unless_better(pmf, self.marginal, agreeing=self.masks[judged.rows, 0])

    def _blocks(self, encoder: Encoder | None) -> list[Block]:
        """Describe the features of each network, and the covariates that none reads."""
        blocks = [] if encoder is None else encoder.blocks()
        if encoder is None or self.data.volumes:
            blocks.append(Block(self.data.covariates.shape[1]))
        return [block for block in blocks if block.size]
