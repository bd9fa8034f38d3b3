"""Training one group of the rDA's learners."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from sksurvssl._training.net import Net, Step
from sksurvssl._training.user_callbacks import Callbacks, copy_callbacks, prints
from sksurvssl.nn import AutoencoderStack

_BATCH_SIZE = 32
_MASK_OFFSETS = 2**12

#: The arguments of one of `AutoencoderStack`'s gradient methods, and the rows that they hold.
Lesson = tuple[dict[str, Any], Tensor]


class Draw(NamedTuple):
    """One draw of the hyper-parameters, shared by a learner of every block."""

    widths: tuple[int, ...]
    corruption: float
    learning_rate: float
    denoising_epochs: int
    """For each layer."""
    tuning_epochs: int


class Labels(NamedTuple):
    """Arguments of `AutoencoderStack.supervised_gradients`, for the leading, labelled rows."""

    target: Tensor
    exposure: Tensor
    hazard: bool


@dataclass
class Curriculum:
    """The batches of each epoch: denoising layer by layer on all rows, then supervised tuning."""

    x: Tensor
    labels: Labels
    draw: Draw
    generator: torch.Generator

    def __post_init__(self) -> None:
        self.sizes = self.x.shape[2], *self.draw.widths
        # Masks are windows into one long sample, shared by the group: drawing fresh ones for
        # every learner would cost more than the products.
        length = _BATCH_SIZE * max(self.sizes) + _MASK_OFFSETS
        kept = torch.rand(length, generator=self.generator) >= self.draw.corruption
        self.masks = kept.to(self.x)

    @property
    def n_epochs(self) -> int:
        """Count the epochs of all stages."""
        return len(self.draw.widths) * self.draw.denoising_epochs + self.draw.tuning_epochs

    def __len__(self) -> int:
        return self.x.shape[1]

    def epoch(self, number: int) -> Iterator[Lesson]:
        """Yield the batches of epoch `number` from 0."""
        layer = number // self.draw.denoising_epochs
        tuning = layer >= len(self.draw.widths)
        n_rows = self.labels.target.shape[1] if tuning else self.x.shape[1]
        order = torch.randperm(n_rows, generator=self.generator).to(self.x.device)
        # torch gathers on all its threads only along the first axis.
        flat = self.x.flatten(0, 1)
        starts = torch.arange(0, len(flat), self.x.shape[1], device=flat.device)[:, None]
        for rows in order.tensor_split(math.ceil(n_rows / _BATCH_SIZE)):
            arguments: dict[str, Any] = {"x": F.embedding(starts + rows, flat)}
            if tuning:
                target, exposure, hazard = self.labels
                arguments.update(target=target[:, rows], exposure=exposure[:, rows], hazard=hazard)
            else:
                start = int(torch.randint(_MASK_OFFSETS, (), generator=self.generator))
                keep = self.masks.narrow(0, start, len(rows) * self.sizes[layer])
                arguments.update(layer=layer, keep=keep.view(len(rows), -1))
            yield arguments, rows


def parameter_groups(module: AutoencoderStack, learning_rate: float) -> list[dict[str, Any]]:
    """Slow the first layer by its width, so that a step moves a unit alike for any block size."""
    first = module.weights[0]
    others = [weight for weight in module.parameters() if weight is not first]
    slowed = learning_rate * 3 / math.sqrt(first.shape[-1])
    return [{"params": [first], "lr": slowed}, {"params": others, "lr": learning_rate}]


class AutoencoderNet(Net):
    """Runs a `Curriculum`. Each stage starts a fresh optimiser, as it minimises another loss."""

    def initialize_optimizer(self, triggered_directly: None = None) -> Self:
        """Build Adam."""
        self.optimizer_ = self.optimizer(parameter_groups(self.module_, self.lr), fused=True)
        return self

    def get_iterator(self, dataset: Curriculum, training: bool = False) -> Curriculum:
        """Return the curriculum, which makes its own batches."""
        return dataset

    def count_rows(self, batch: Lesson) -> int:
        """Count the rows."""
        return len(batch[1])

    def run_single_epoch(  # type: ignore[override]
        self, iterator: Curriculum, training: bool, prefix: str, step_fn: Callable[[Any], Step]
    ) -> None:
        """Run the stage that this epoch belongs to."""
        number = len(self.history) - 1
        stage, step = divmod(number, iterator.draw.denoising_epochs)
        if step == 0 and stage <= len(iterator.draw.widths):
            self.optimizer_.state.clear()
        super().run_single_epoch(iterator.epoch(number), training, prefix, step_fn)

    def train_step_single(self, batch: Lesson, **fit_params: Any) -> Step:
        """Compute the gradients of the batch's stage."""
        module = self.module_
        arguments, _ = batch
        method = module.denoising_gradients if "keep" in arguments else module.supervised_gradients
        loss = method(**arguments)
        if self.watched:
            # The gradients are written by hand, so they ignore what a callback froze.
            for weight in module.parameters():
                if not weight.requires_grad:
                    weight.grad = None
        return {"loss": loss, "y_pred": None}


def train_learners(
    x: Tensor, labels: Labels, draw: Draw, seed: int, callbacks: Callbacks
) -> AutoencoderStack:
    """Train one learner on each block of `x`, of shape (n_blocks, n_rows, block size)."""
    generator = torch.Generator().manual_seed(seed)
    module = AutoencoderStack(len(x), [x.shape[2], *draw.widths], generator).to(x)
    curriculum = Curriculum(x, labels, draw, generator)
    net = AutoencoderNet(
        module,
        torch.nn.Identity,
        optimizer=torch.optim.Adam,
        lr=draw.learning_rate,
        batch_size=_BATCH_SIZE,
        max_epochs=curriculum.n_epochs,
        device=x.device,
        callbacks=copy_callbacks(callbacks),
        verbose=prints(callbacks),
    )
    net.watched = bool(callbacks)
    net.fit((curriculum, None))
    module.zero_grad()
    return module.requires_grad_(False)
