"""One fit of a contrastive or survival net, from its callbacks to its release."""

import math
from collections.abc import Callable
from typing import Any

from skorch.callbacks import EarlyStopping, LRScheduler
from torch import nn

from sksurvssl._training.batches import Fold
from sksurvssl._training.callbacks import CosineSchedule, KeepBest, Progress
from sksurvssl._training.checkpoints import Resume
from sksurvssl._training.chunked import ChunkedNet
from sksurvssl._training.context import FitContext
from sksurvssl._training.devices import explain_out_of_memory
from sksurvssl._training.net import divergence
from sksurvssl._training.user_callbacks import Entry, copy_callbacks, instances, prints

_BATCH_NORMS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d),
    *(nn.LazyBatchNorm1d, nn.LazyBatchNorm2d, nn.LazyBatchNorm3d),
    nn.SyncBatchNorm,
)
_BLOWN_UP = 5  # times the first step's loss


def train(net: ChunkedNet, training: Fold, validation: Fold | None, context: FitContext) -> None:
    """Fit the net's module, stopping early on `validation`, and release the net."""
    _check_separable(net, len(training), context)
    net.context = context
    net.device = context.device
    net.callbacks = _callbacks(net, len(training), validation is not None, context)
    net.watched = bool(context.callbacks)
    net.verbose = context.verbose or prints(context.callbacks)

    def fit() -> dict[str, Any]:
        with explain_out_of_memory("chunk_size, or else batch_size"):
            net.fit((training, validation))
        _check_recovered(net)
        net.module_.cpu()
        return net.progress()

    if context.memory is None:
        fit()
    else:
        # The key stands in for the data, which joblib would otherwise hash and write down.
        result = context.memory.cache(_call, ignore=["function"])(context.key, context.seed, fit)
        if not net.initialized_:
            net.initialize().restore(result)
    net.release()


def _call(key: str, seed: int, function: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return function()


def _callbacks(net: ChunkedNet, n_rows: int, validating: bool, context: FitContext) -> list[Entry]:
    """Put ours around the user's, and leave out those of ours whose job the user's take."""
    schedule = net.schedule
    n_batches = math.ceil(n_rows / schedule.batch_size)
    users = instances(context.callbacks)
    callbacks: list[Entry] = []
    if validating:
        stops = any(isinstance(callback, EarlyStopping) for callback in users)
        restores = any(getattr(callback, "load_best", False) for callback in users)
        callbacks.append(KeepBest(None if stops else schedule.patience, restore=not restores))
    if schedule.cosine and not any(isinstance(callback, LRScheduler) for callback in users):
        callbacks.append(CosineSchedule(n_batches))
    callbacks += copy_callbacks(context.callbacks)
    if path := context.checkpoint("state"):
        callbacks.append(Resume(path, writer=context.world.rank == 0))
    if context.verbose:
        callbacks.append(Progress(schedule.title, n_batches))
    return callbacks


def _check_separable(net: ChunkedNet, n_rows: int, context: FitContext) -> None:
    batch_size = min(net.batch_size, n_rows)
    chunk_size = net.schedule.chunk_size or batch_size
    split = context.world.size > 1 or chunk_size < batch_size
    if split and any(isinstance(layer, _BATCH_NORMS) for layer in net.module.modules()):
        raise ValueError(
            "The backbone uses batch normalisation, so a batch split by chunk_size or among "
            "processes would get the wrong gradient. Use GroupNorm, or one process and "
            "chunk_size=batch_size."
        )


def _check_recovered(net: ChunkedNet) -> None:
    start = net.history[0]["batches"][0]["train_loss"]
    if min(net.history[:, "train_loss"]) > _BLOWN_UP * max(start, 1):
        raise divergence(f"the loss rose from {start:.3g} and never came back")
