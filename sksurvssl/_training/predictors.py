"""What the two networks predict, for the estimators and for skorch's scoring callbacks alike."""

from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from sksurvssl._curves import restricted_risk, survival_curves
from sksurvssl._training.batches import Fold, Minibatch
from sksurvssl._training.chunked import ChunkedNet, Schedule
from sksurvssl._training.inference import infer
from sksurvssl._training.objectives import DeepHitObjective
from sksurvssl._validation import Data, Floats, Records, check_outcome, check_same_length
from sksurvssl.metrics import concordance_index
from sksurvssl.nn import Batch, SurvivalNetwork, cumulative_incidence
from sksurvssl.preprocessing import Schema

Rows = Data | Fold | Minibatch


class EncoderNet(ChunkedNet):
    """Trains a `ContrastiveNetwork`. `predict` gives its encoder's features."""

    def forward_iter(
        self, X: Rows, training: bool = False, device: str = "cpu"
    ) -> Iterator[Tensor]:
        """Yield the features."""
        size = self.schedule.prediction_chunk_size
        features = infer(self.module_.encoder, self.fold_of(X), size, torch.device(self.device))
        yield features.to(device)


class SurvivalNet(ChunkedNet):
    """Trains a `SurvivalNetwork`. `predict_proba` gives the probability of each output."""

    def __init__(
        self,
        module: SurvivalNetwork,
        criterion: DeepHitObjective,
        schedule: Schedule,
        schema: Schema,
        knots: Floats,
    ) -> None:
        super().__init__(module, criterion, schedule, schema)
        self.knots = knots

    def forward_iter(
        self, X: Rows, training: bool = False, device: str = "cpu"
    ) -> Iterator[Tensor]:
        """Yield the probabilities."""
        size = self.schedule.prediction_chunk_size
        pmf = infer(self.module_, self.fold_of(X), size, torch.device(self.device), mean_pmf)
        yield pmf.to(device)

    def predict(self, X: Rows) -> Floats:
        """Predict risk, as the estimator does."""
        return risk_of(self.forward(X).double(), self.knots).numpy()

    def predict_survival_function(
        self, X: Rows, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Predict curves, as the estimator does."""
        survival = survival_of(self.forward(X).double(), self.knots).numpy()
        return survival_curves(self.knots, survival, return_array, times)

    def score(self, X: Rows, y: Records) -> float:
        """Give Harrell's concordance for cause 1."""
        return first_cause_concordance(y, self.predict(X), competing=True)


def mean_pmf(module: SurvivalNetwork, batch: Batch) -> Tensor:
    """Average the members' probabilities. A held-out row gets only those that held it out."""
    pmf = module(batch).softmax(-1)
    if not isinstance(batch, Minibatch) or batch.fold.judges is None:
        return pmf.mean(0)
    judges = batch.fold.judges.to(pmf.device)[:, batch.rows, None]
    return (pmf * judges).sum(0) / judges.sum(0)


def incidence_of(pmf: Tensor, knots: Floats) -> Tensor:
    """Give curves of shape (n, n_causes, n_knots)."""
    return cumulative_incidence(pmf, n_bins=len(knots) - 1)


def survival_of(pmf: Tensor, knots: Floats) -> Tensor:
    """Give the probability of being free of every cause at each knot."""
    return (1 - incidence_of(pmf, knots).sum(1)).clamp(min=0)


def risk_of(pmf: Tensor, knots: Floats) -> Tensor:
    """Give the risk of cause 1."""
    free = 1 - incidence_of(pmf, knots)[:, 0]
    return restricted_risk(torch.tensor(knots).to(free), free)


def first_cause_concordance(y: Records, risk: Floats, *, competing: bool) -> float:
    """Give Harrell's concordance, in which those whom another cause took never have cause 1."""
    outcome = check_outcome(y, competing=competing)
    check_same_length(len(risk), y=y)
    return concordance_index(outcome.first_cause().to_records(), risk)
