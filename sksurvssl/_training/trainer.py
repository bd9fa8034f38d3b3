"""Training and running the contrastive and the survival network."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from skorch.callbacks import LRScheduler
from torch import Tensor, nn

from sksurvssl._training.batches import Batch, Batches
from sksurvssl._training.callbacks import CosineSchedule, Progress, RestoreBest, Resume
from sksurvssl._training.devices import derive_seed, explain_out_of_memory, seeded
from sksurvssl._training.distributed import World
from sksurvssl._training.gradients import backward_in_chunks
from sksurvssl._training.net import Net, divergence
from sksurvssl._training.objectives import Objective
from sksurvssl._training.precision import mixed_precision
from sksurvssl._training.run import Run
from sksurvssl.io._schema import Rows

#: The largest batch. A contrastive batch of this size has a similarity matrix of 4 GB.
MAX_BATCH_SIZE = 2**14


@dataclass
class Recipe:
    """How to optimise."""

    title: str
    optimizer: Callable[..., torch.optim.Optimizer]
    groups: Callable[[Any], list[dict[str, Any]]]
    """Gives the module's parameter groups, each with its `lr`."""
    max_epochs: int
    batch_size: int
    chunk_size: int | None
    cosine: bool
    patience: int | None = None


def train(
    module: nn.Module,
    objective: Objective,
    data: Rows,
    split: tuple[NDArray[np.intp], NDArray[np.intp] | None],
    recipe: Recipe,
    run: Run,
) -> Net:
    """Fit `module` on the first rows of `split`, stopping early on the second, if any."""
    _check_separable(module, min(recipe.batch_size, len(split[0])), recipe.chunk_size, run)
    with explain_out_of_memory("chunk_size, or else batch_size"):
        size = recipe.batch_size
        training = Batches(data, torch.from_numpy(split[0]), size, run.device, run.world)
        validation = None
        if split[1] is not None:
            size = size if data.volumes else max(size, 1024)
            validation = Batches(data, torch.from_numpy(split[1]), size, run.device, run.world)
        net = ChunkedNet(
            module,
            objective,
            max_epochs=recipe.max_epochs,
            batch_size=recipe.batch_size,
            device=run.device,
            callbacks=_callbacks(module, recipe, run, len(training), validation is not None),
            verbose=0,
        )
        net.recipe, net.run = recipe, run
        net.fit((training, validation))
    start = net.history[0]["batches"][0]["train_loss"]
    if min(net.history[:, "train_loss"]) > 5 * max(start, 1):
        raise divergence(f"the loss rose from {start:.3g} and never came back")
    net.release()
    del net.recipe, net.run
    return net


class ChunkedNet(Net):
    """Takes the exact gradient of each batch, in chunks and across processes."""

    recipe: Recipe
    run: Run

    def initialize_optimizer(self, triggered_directly: Any = None) -> "ChunkedNet":
        """Build the recipe's optimiser."""
        self.optimizer_ = self.recipe.optimizer(self.recipe.groups(self.module_))
        return self

    def run_single_epoch(self, iterator: Any, training: bool, *args: Any, **kwargs: Any) -> None:
        """Seed each epoch from its number, which lets a checkpoint resume exactly."""
        if iterator is None:
            return
        run, epoch = self.run, len(self.history)
        # Shuffling and augmentation agree between processes; dropout differs.
        generator = torch.Generator().manual_seed(derive_seed(run.seed, epoch, 0))
        self._generator = generator
        with seeded(derive_seed(run.seed, epoch, 1, run.world.rank), run.device):
            batches = iterator.shuffled(generator) if training else iterator
            super().run_single_epoch(batches, training, *args, **kwargs)
        del self._generator

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        """Compute the loss and the gradients."""
        inputs, rows = batch
        objective, world = self.criterion_, self.run.world
        if objective.draws:
            shape = len(rows), objective.n_views, sum(objective.draws)
            draws = torch.rand(shape, generator=self._generator)[world.share(len(rows))]
            pairs = self._chunks([*inputs, draws.to(self.device, non_blocking=True)])
            chunks = [objective.augment(chunk[:-1], chunk[-1]) for chunk in pairs]
        else:
            chunks = self._chunks(inputs)
        loss, outputs = backward_in_chunks(self._forward, chunks, partial(self._loss, rows))
        world.sum_gradients(self.module_.parameters())
        return {"loss": loss, "y_pred": outputs}

    @torch.no_grad()
    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        """Compute the loss of the whole batch, so that all processes stop at the same epoch."""
        outputs = torch.cat([self._forward(chunk) for chunk in self._chunks(batch[0])], dim=-2)
        return {"loss": self._loss(batch[1], outputs), "y_pred": outputs}

    def _chunks(self, inputs: list[Tensor]) -> list[list[Tensor]]:
        size = self.recipe.chunk_size
        if size is None:
            return [inputs]
        return [list(chunk) for chunk in zip(*(x.split(size) for x in inputs), strict=True)]

    def _forward(self, chunk: list[Tensor]) -> Tensor:
        mixed = self.run.bfloat16 and chunk[0].ndim == 5  # tables gain nothing from it
        with mixed_precision(self.run.device) if mixed else nullcontext():
            outputs = self.module_(*chunk)
        # Autocast keeps its casts of the weights until the outermost block ends, and `fit` is
        # one. They would hide the optimiser's steps, even from a backbone's own autocast.
        torch.clear_autocast_cache()
        return outputs

    def _loss(self, rows: Tensor, outputs: Tensor) -> Tensor:
        return self.criterion_(self.run.world.gather(outputs, len(rows)), rows)


def _callbacks(
    module: nn.Module, recipe: Recipe, run: Run, n_batches: int, validating: bool
) -> list[Any]:
    callbacks = run.user_callbacks()
    scheduled = any(isinstance(c[1] if isinstance(c, tuple) else c, LRScheduler) for c in callbacks)
    if recipe.cosine and not scheduled:
        callbacks.append(
            CosineSchedule([group["lr"] for group in recipe.groups(module)], n_batches)
        )
    if validating and recipe.patience:
        callbacks.append(RestoreBest(recipe.patience))
    if path := run.checkpoint("state"):
        callbacks.append(Resume(path, writer=run.world.rank == 0))
    if run.verbose:
        callbacks.append(Progress(recipe.title, n_batches))
    return callbacks


def _check_separable(module: nn.Module, batch_size: int, chunk_size: int | None, run: Run) -> None:
    split = run.world.size > 1 or (chunk_size or batch_size) < batch_size
    if split and any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in module.modules()):
        raise ValueError(
            "The backbone uses batch normalisation, so a batch split by chunk_size or among "
            "processes would get the wrong gradient. Use GroupNorm, or one process and "
            "chunk_size=batch_size."
        )


@torch.no_grad()
def infer(
    module: nn.Module,
    data: Rows,
    chunk_size: int,
    device: torch.device,
    finish: Callable[[Tensor], Tensor] = lambda outputs: outputs,
) -> Tensor:
    """Run a fitted module on all rows in float32, applying `finish` to each chunk's outputs."""
    if device.type != "cpu":
        module = copy.deepcopy(module).to(device)  # the fitted one stays loadable anywhere
    n_rows = len(data.covariates)
    # BLAS rounds differently on a few rows than on many, so a short table is filled up.
    rows = torch.arange(n_rows if data.volumes else max(n_rows, 32)) % n_rows
    with (
        explain_out_of_memory("chunk_size"),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        batches = Batches(data, rows, chunk_size, device, World())
        return torch.cat([finish(module(*inputs)).cpu() for inputs, _ in batches])[:n_rows]
