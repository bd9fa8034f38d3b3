"""What the networks minimise. Each objective holds all labels and looks up a batch's rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sksurvssl.nn import Batch, Views, contrastive_loss, masked_loss


class Objective(nn.Module):
    """A loss on a whole batch, and the views of the inputs on which it is trained.

    `views` holds one augmentation for each modality, or one for a table, or none.
    """

    n_views = 1

    def __init__(self, views: Sequence[Views], **labels: Tensor) -> None:
        super().__init__()
        self.views = nn.ModuleList(views)
        self.draws = [view.n_draws for view in views]
        self.n_draws = sum(self.draws)
        for name, values in labels.items():
            # skorch's Checkpoint writes the criterion's state, which must not hold outcomes.
            self.register_buffer(name, values, persistent=False)

    def augment(self, batch: Batch, draws: Tensor) -> Batch:
        """Make each row's views, first views first, from draws of shape (n, n_views, n_draws)."""
        inputs = batch.volumes or [batch.covariates]
        views = [
            torch.cat([view(x, one) for one in own.unbind(1)])
            for view, x, own in zip(self.views, inputs, draws.split(self.draws, -1), strict=True)
        ]
        present = batch.present.repeat(self.n_views, 1)
        if not batch.volumes:
            return Batch([], present, views[0])
        return Batch(views, present, batch.covariates.repeat(self.n_views, 1))


class ContrastiveObjective(Objective):
    """`contrastive_loss` on two views."""

    n_views = 2
    event: Tensor
    time: Tensor

    def __init__(
        self, views: Sequence[Views], event: Tensor, time: Tensor, **settings: str | float
    ) -> None:
        super().__init__(views, event=event, time=time)
        self.settings = settings

    def forward(self, z: Tensor, rows: Tensor) -> Tensor:
        """Take projections of shape (2, n, d)."""
        return contrastive_loss(
            z.transpose(0, 1),
            self.event[rows],
            self.time[rows],
            **self.settings,  # type: ignore[arg-type]
        )


class DeepHitObjective(Objective):
    """`deephit_loss`, from `outcome_masks` made once rather than at every step.

    `held_out`, of shape (n_members, n_rows), marks the rows on which a member is validated; it
    trains on the others.
    """

    masks: Tensor
    held_out: Tensor

    def __init__(
        self,
        views: Sequence[Views],
        masks: Tensor,
        held_out: Tensor,
        *,
        n_causes: int,
        gamma: float,
        sigma: float,
    ) -> None:
        super().__init__(views, masks=masks, held_out=held_out)
        self.n_causes = n_causes
        self.gamma = gamma
        self.sigma = sigma

    def forward(self, logits: Tensor, rows: Tensor) -> Tensor:
        """Take logits of shape (n_members, n, outputs)."""
        held_out = self.held_out.index_select(1, rows)
        counted = ~held_out if self.training else held_out
        return masked_loss(
            logits,
            self.masks.index_select(0, rows),
            counted.to(logits.dtype),
            n_causes=self.n_causes,
            gamma=self.gamma,
            sigma=self.sigma,
        )
