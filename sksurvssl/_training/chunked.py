"""The net that takes the exact gradient of each batch, in chunks and across processes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import torch
from skorch import NeuralNet
from skorch.history import History
from torch import Tensor, nn

from sksurvssl._training.batches import Batches, Fold, Minibatch, Pair
from sksurvssl._training.context import Device, FitContext
from sksurvssl._training.devices import derive_seed, seeded
from sksurvssl._training.gradients import backward_in_chunks
from sksurvssl._training.net import Net, Step, mean_loss
from sksurvssl._training.objectives import Objective
from sksurvssl._training.precision import mixed_precision
from sksurvssl._training.user_callbacks import Callbacks
from sksurvssl._validation import Data
from sksurvssl.io import read_inputs
from sksurvssl.nn import Batch
from sksurvssl.preprocessing import Dataset, Schema

#: The largest batch. A contrastive batch of this size has a similarity matrix of 4 GB.
MAX_BATCH_SIZE = 2**14
_TABLE_VALIDATION_ROWS = 1024  # nothing is learned from them, so few large batches will do


@dataclass
class Schedule:
    """How to optimise."""

    title: str
    optimizer: Callable[..., torch.optim.Optimizer]
    learning_rate: float
    max_epochs: int
    batch_size: int
    chunk_size: int | None
    prediction_chunk_size: int
    cosine: bool
    patience: int | None = None
    groups: Callable[..., Any] = nn.Module.parameters
    """Gives the module's parameters, or groups of them."""
    optimizer_settings: dict[str, Any] = field(default_factory=dict)


class ChunkedNet(Net):
    """Trains on `Fold` objects, and predicts from those or from the estimators' `X`."""

    context: FitContext
    device: Device
    callbacks: Callbacks
    #: Some weights that, in place of the module's initial ones, make a model to be beaten.
    rival: Mapping[str, Tensor] = MappingProxyType({})
    #: The held-out loss of that model.
    starting_loss: float | None = None

    def __init__(
        self, module: nn.Module, criterion: Objective, schedule: Schedule, schema: Schema
    ) -> None:
        valid_size = schedule.batch_size
        if not schema.modalities:
            valid_size = max(valid_size, _TABLE_VALIDATION_ROWS)
        super().__init__(
            module,
            criterion,
            optimizer=schedule.optimizer,
            lr=schedule.learning_rate,
            max_epochs=schedule.max_epochs,
            batch_size=schedule.batch_size,
            iterator_train=Batches,
            iterator_valid=Batches,
            iterator_valid__batch_size=valid_size,
            train_split=None,
            # A step's outputs are logits of members or projections of views, not predictions.
            use_caching=False,
        )
        self.schedule = schedule
        self.schema = schema

    def __getstate__(self) -> object:
        # skorch's Checkpoint can pickle the net in mid-training, and the criterion holds outcomes.
        bare = object.__new__(type(self))
        bare.__dict__.update(vars(self), criterion=None, criterion_=None)
        return NeuralNet.__getstate__(bare)

    def initialize_optimizer(self, triggered_directly: None = None) -> Self:
        """Build the optimiser on the schedule's groups."""
        groups = self.schedule.groups(self.module_)
        self.optimizer_ = self.optimizer(groups, lr=self.lr, **self.schedule.optimizer_settings)
        return self

    def get_iterator(self, dataset: Fold, training: bool = False) -> Batches:
        """Cut a fold into batches, without a `DataLoader`, which costs more than a small step."""
        size = self.batch_size if training else self.iterator_valid__batch_size
        return Batches(dataset, size, self.context.device, self.context.world)

    def count_rows(self, batch: Pair) -> int:
        """Count the rows of all processes."""
        return len(batch[0].rows)

    def run_single_epoch(  # type: ignore[override]
        self, iterator: Batches, training: bool, prefix: str, step_fn: Callable[[Any], Step]
    ) -> None:
        """Seed each epoch from its number, which lets a checkpoint resume exactly."""
        context = self.context
        epoch = len(self.history)
        # Shuffling and augmentation agree between processes; dropout differs.
        generator = torch.Generator().manual_seed(derive_seed(context.seed, epoch, 0))
        self._generator = generator
        with seeded(derive_seed(context.seed, epoch, 1, context.world.rank), context.device):
            batches = iterator.shuffled(generator) if training else iterator
            super().run_single_epoch(batches, training, prefix, step_fn)
        del self._generator

    def train_step_single(self, batch: Pair, **fit_params: Any) -> Step:
        """Compute the loss and the gradients."""
        inputs, _ = batch
        chunks = inputs.split(self.schedule.chunk_size)
        if self.criterion_.n_draws:
            chunks = list(self._augment(chunks, len(inputs.rows)))
        loss, outputs = backward_in_chunks(self._forward, chunks, partial(self._loss, inputs.rows))
        self.context.world.sum_gradients(self.module_.parameters())
        return {"loss": loss, "y_pred": outputs}

    @torch.no_grad()
    def validation_step(self, batch: Pair, **fit_params: Any) -> Step:
        """Compute the loss of the whole batch, so that all processes stop at the same epoch."""
        inputs, _ = batch
        chunks = inputs.split(self.schedule.chunk_size)
        outputs = torch.cat([self._forward(chunk) for chunk in chunks], dim=-2)
        return {"loss": self._loss(inputs.rows, outputs), "y_pred": outputs}

    def held_out_loss(self, fold: Fold) -> float:
        """Compute an epoch's validation loss, without recording it."""
        self.module_.eval()
        self.criterion_.eval()
        losses, sizes = [], []
        for batch in self.get_iterator(fold):
            losses.append(self.validation_step(batch)["loss"])
            sizes.append(self.count_rows(batch))
        return mean_loss(torch.stack(losses).tolist(), sizes)

    def fold_of(self, X: Data | Fold | Minibatch) -> Fold:
        """Find the rows that a callback or a user wants predicted."""
        if isinstance(X, Minibatch):
            return replace(X.fold, rows=np.array(X.rows.tolist()))
        if isinstance(X, Fold):
            return X
        return Fold.whole(Dataset(self.schema, read_inputs(X)).screened())

    def release(self) -> None:
        """Keep the module, on the CPU, and the history: no data and no optimiser state."""
        history = self.history
        # Trimming clears these two in place.
        self.history = History()
        self.callbacks = None
        self.trim_for_prediction()
        self.history = history
        self.optimizer = self.schedule.optimizer
        self.device = "cpu"
        self.module_.cpu().zero_grad()
        self.rival = {}
        del self.context

    def _augment(self, chunks: list[Batch], n_rows: int) -> Iterator[Batch]:
        objective = self.criterion_
        draws = torch.rand(n_rows, objective.n_views, objective.n_draws, generator=self._generator)
        own = draws[self.context.world.share(n_rows)].to(self.device, non_blocking=True)
        return map(objective.augment, chunks, own.split([len(chunk) for chunk in chunks]))

    def _forward(self, chunk: Batch) -> Tensor:
        mixed = self.context.bfloat16 and chunk.volumes  # tables gain nothing from it
        with mixed_precision(self.context.device) if mixed else nullcontext():
            outputs = self.module_(chunk)
        # Autocast keeps its casts of the weights until the outermost block ends, and `fit` is
        # one. They would hide the optimiser's steps, even from a backbone's own autocast.
        torch.clear_autocast_cache()
        return outputs

    def _loss(self, rows: Tensor, outputs: Tensor) -> Tensor:
        return self.criterion_(self.context.world.gather(outputs, len(rows)), rows)
