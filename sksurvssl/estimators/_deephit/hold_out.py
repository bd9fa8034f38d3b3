"""Which subjects judge a survival fit, and their verdict."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksurvssl._training import Fold
from sksurvssl._validation import Indices, Mask, Outcome, Records
from sksurvssl.model_selection import stratified_ranks
from sksurvssl.preprocessing import Dataset

_N_FOLDS = 8
# A gain in log-likelihood under 2 is what choosing a penalty and an epoch wins from noise. A few
# subjects cannot show that much even for a good model, so there a gain for each is enough.
_CHANCE_GAIN = 2.0
_CHANCE_GAIN_A_SUBJECT = 0.02


@dataclass
class HoldOut:
    """The rows that each member of the ensemble does not train on."""

    ranks: Indices
    """Each row's subject, numbered so that dealing them out in turn balances events."""
    members: Mask
    """Of shape (n_members, n_rows)."""

    @classmethod
    def draw(
        cls,
        subjects: Indices,
        outcome: Outcome,
        random: np.random.RandomState,
        *,
        n_members: int,
        fraction: float,
        rotate: bool,
    ) -> Self:
        """Hold out `fraction` of the subjects: the same for all members, or in turns."""
        ranks = stratified_ranks(subjects, outcome.event, random)
        period = round(1 / fraction) if fraction else len(ranks)
        too_few = ranks.max() + 1 < 2 * period or len(np.unique(ranks[outcome.event > 0])) < 2
        if too_few:
            return cls(ranks, np.zeros((n_members, len(ranks)), dtype=bool))
        turns = np.arange(n_members) if rotate else np.zeros(n_members, dtype=int)
        return cls(ranks, _deal(ranks, turns, period))

    @property
    def training_rows(self) -> Indices:
        """List the rows that some member trains on."""
        return np.flatnonzero(~self.members.all(0))

    @property
    def rows_a_subject(self) -> float:
        """Give the mean number of visits."""
        return len(self.ranks) / (self.ranks.max() + 1)

    def folds(self, *, pretrained: bool) -> Mask:
        """Mark the rows that each fold holds out to choose the linear model's penalty."""
        unseen = self.members.all(axis=0, keepdims=True)
        if pretrained and unseen.any():
            return np.asarray(unseen)  # the features of all other rows have seen their outcomes
        return _deal(self.ranks, np.arange(_N_FOLDS), _N_FOLDS)

    def split(self, data: Dataset, y: Records) -> tuple[Fold, Fold | None]:
        """Give the training rows, and any held-out ones."""
        training = Fold(data, self.training_rows, y)
        if not self.members.any():
            return training, None
        judges = torch.from_numpy(self.members).float()
        return training, Fold(data, np.flatnonzero(self.members.any(0)), y, judges)

    def warn_unless_better(self, pmf: Tensor, marginal: Tensor, agreeing: Tensor) -> None:
        """Compare predictions with one curve for all, given the outputs that agree with `y`."""
        tiny = torch.finfo(pmf.dtype).tiny
        own = (pmf * agreeing).sum(1).clamp(min=tiny)
        common = (marginal * agreeing).sum(1).clamp(min=tiny)
        gain = (own.log() - common.log()).sum().item() / self.rows_a_subject
        n_subjects = len(pmf) / self.rows_a_subject
        if gain < min(_CHANCE_GAIN, _CHANCE_GAIN_A_SUBJECT * n_subjects):
            judges = "held-out" if self.members.any() else "training"
            warnings.warn(
                f"The model predicts its {n_subjects:.0f} {judges} subjects no better than one "
                f"curve for everybody (a gain in log-likelihood of {gain:.1f}). X may say too "
                "little about y, or there may be too few events to tell.",
                stacklevel=6,
            )


def _deal(ranks: Indices, turns: Indices, period: int) -> Mask:
    return (ranks + turns[:, None]) % period == period // 2
