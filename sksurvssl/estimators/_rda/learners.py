"""The B x T learners: their hyper-parameters, their training in groups, and their outputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import qmc
from torch import Tensor
from tqdm.auto import tqdm

from sksurvssl._files import write_tensors
from sksurvssl._training import (
    Draw,
    FitContext,
    Labels,
    derive_seed,
    explain_out_of_memory,
    read_checkpoint,
    train_learners,
)
from sksurvssl.estimators._rda.targets import Targets
from sksurvssl.nn import learner_outputs

#: A group reads at most this many values of a row, so that its batches stay in cache.
GROUP_WIDTH = 2**15
_GROUP_VALUES = 2**25
_FOLD_RANGE = 3, 9  # each draw holds out one fold: at most a third, at least a ninth
# Ranges of the first width, corruption, learning rate, and the shares of `max_epochs` spent on
# denoising each layer and on tuning.
_SPACE = ((3, 8), (0.1, 0.5), (0.02, 0.1), (0.05, 0.2), (0.4, 1.0))
Layers = list[tuple[Tensor, Tensor]]


@dataclass
class Group:
    """Blocks of one size, and for each hyper-parameter draw the layers of their learners."""

    blocks: NDArray[np.int32]
    learners: list[Layers]

    def outputs(self, matrix: NDArray[np.float32], device: torch.device) -> Tensor:
        """Give every learner's raw output, of shape (n_rows, n_blocks, n_draws)."""
        return self.run(_gather(matrix, self.blocks).to(device)).cpu()

    def run(self, x: Tensor) -> Tensor:
        """Do the same for inputs of shape (n_blocks, n_rows, block size)."""
        stacks = ([(w.to(x), b.to(x)) for w, b in layers] for layers in self.learners)
        return torch.stack([learner_outputs(x, layers).T for layers in stacks], dim=2)


def draw_hyperparameters(
    n_draws: int, n_layers: int, max_epochs: int, random: np.random.RandomState
) -> list[Draw]:
    """Spread the draws over the hyper-parameter space with a Latin hypercube."""
    points = qmc.LatinHypercube(len(_SPACE), rng=random.randint(2**31)).random(n_draws)
    low, high = np.log(_SPACE).T
    return [
        Draw(
            tuple(max(round(width / 2**layer), 2) for layer in range(n_layers)),
            corruption,
            rate,
            max(round(denoising * max_epochs), 1),
            max(round(tuning * max_epochs), 1),
        )
        for width, corruption, rate, denoising, tuning in np.exp(
            low + points * (high - low)
        ).tolist()
    ]


def split_into_groups(blocks: NDArray[np.int32], n_rows: int) -> list[NDArray[np.int32]]:
    """Cut blocks into the groups that train together. They do not depend on `n_jobs`."""
    width = min(GROUP_WIDTH, _GROUP_VALUES / n_rows)
    return np.array_split(blocks, min(math.ceil(blocks.size / width), len(blocks)))


def train_groups(
    matrix: NDArray[np.float32],
    groups: list[NDArray[np.int32]],
    draws: list[Draw],
    targets: Targets,
    partitions: NDArray[np.intp],
    context: FitContext,
    n_jobs: int | None,
) -> Iterator[tuple[Group, Tensor]]:
    """Yield each trained group, with raw outputs that are NaN except on held-out rows.

    The labelled rows come first in `matrix`. Each row of `partitions` ranks their subjects,
    to be dealt into folds.
    """

    def task(number: int, blocks: NDArray[np.int32]) -> object:
        # Block by block the folds change, and draw by draw the one held out.
        ranks = partitions[(number + np.arange(len(blocks))) % len(partitions)]
        return delayed(_train)(_gather(matrix, blocks), draws, targets, ranks, number, context)

    parallel = Parallel(n_jobs, return_as="generator", max_nbytes=None, batch_size=1)
    results = parallel(task(*pair) for pair in enumerate(groups))
    progress = tqdm(results, "Training", len(groups), unit="group", disable=not context.verbose)
    for blocks, (learners, outputs) in zip(groups, progress, strict=True):
        yield Group(blocks, learners), outputs


def _train(
    x: Tensor,
    draws: list[Draw],
    targets: Targets,
    ranks: NDArray[np.intp],
    number: int,
    context: FitContext,
) -> tuple[list[Layers], Tensor]:
    path = context.checkpoint(f"group{number}")
    if path and (finished := read_checkpoint(path)):
        return finished
    learners = []
    outputs = []
    n_folds = np.clip(len(draws), *_FOLD_RANGE)
    folds = ranks % n_folds
    with explain_out_of_memory("block_size"):
        x = x.to(context.device)
        target, exposure = (torch.tensor(a).to(x) for a in (targets.target, targets.exposure))
        for place, draw in enumerate(draws):
            held_out = torch.tensor(folds == place % n_folds, device=x.device)
            labels = Labels(target * ~held_out, exposure * ~held_out, targets.outcome is not None)
            seed = derive_seed(context.seed, number, place)
            module = train_learners(x, labels, draw, seed, context.callbacks)
            outputs.append(module(x[:, : len(target)]).where(held_out, torch.nan).T.cpu())
            learners.append(
                [(weight.data.cpu(), bias.data.cpu()) for weight, bias in module.layers]
            )
    result = learners, torch.stack(outputs, dim=2)
    if path:
        write_tensors(path, result)
    return result


def _gather(matrix: NDArray[np.float32], blocks: NDArray[np.int32]) -> Tensor:
    return torch.from_numpy(matrix.take(blocks, axis=1)).transpose(0, 1).contiguous()
