"""Early stopping, the learning-rate schedule and progress bars."""

import math
from typing import Any, Self

from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from sksurvssl._training.batches import Fold
from sksurvssl._training.chunked import ChunkedNet

_WARM_UP = 0.1  # of all steps


class KeepBest(Callback):
    """Stop after `patience` epochs without a lower held-out loss, and restore the best weights.

    The net's starting weights, or its `rival`, compete too, so training cannot make a model worse.
    They do not use up the patience, which a network that learns slowly needs.
    """

    def __init__(self, patience: int | None, restore: bool) -> None:
        self.patience = patience
        self.restore = restore

    def initialize(self) -> Self:
        """Forget any earlier fit."""
        self.misses_ = 0
        self.best_loss_ = math.inf
        self.best_weights_: dict[str, Tensor] = {}
        self.starting_loss_: float | None = None
        return self

    def on_epoch_begin(self, net: ChunkedNet, dataset_valid: Fold, **kwargs: Any) -> None:
        """Measure the starting point, which other callbacks may have loaded."""
        if self.starting_loss_ is None:
            weights = net.module_.state_dict()
            displaced = {name: weights[name].clone() for name in net.rival}
            net.module_.load_state_dict(net.rival, strict=False)
            self.starting_loss_ = net.held_out_loss(dataset_valid)
            self._keep(net, self.starting_loss_)
            net.module_.load_state_dict(displaced, strict=False)

    def on_epoch_end(self, net: ChunkedNet, **kwargs: Any) -> None:
        """Keep the weights if they are the best so far."""
        epoch = net.history[-1]
        if epoch["valid_loss"] < self.best_loss_:
            self._keep(net, epoch["valid_loss"])
        self.misses_ = 0 if epoch["valid_loss_best"] else self.misses_ + 1
        if self.misses_ == self.patience:
            net.stopped = True

    def on_train_end(self, net: ChunkedNet, **kwargs: Any) -> None:
        """Restore them."""
        net.starting_loss = self.starting_loss_
        if self.best_weights_:
            net.module_.load_state_dict(self.best_weights_)

    def _keep(self, net: ChunkedNet, loss: float) -> None:
        self.best_loss_ = loss
        if self.restore:
            self.best_weights_ = {k: v.clone() for k, v in net.module_.state_dict().items()}


class CosineSchedule(Callback):
    """Warm up, then decay along a half cosine."""

    def __init__(self, n_batches: int) -> None:
        self.n_batches = n_batches

    def on_batch_begin(self, net: ChunkedNet, training: bool = False, **kwargs: Any) -> None:
        """Set the rates from the position in the history, so that there is no state to save."""
        if training:
            step = (len(net.history) - 1) * self.n_batches + len(net.history[-1]["batches"])
            done = step / (net.max_epochs * self.n_batches + 1)
            factor = min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
            for group in net.optimizer_.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor


class Progress(Callback):
    """A bar over all training steps, with the latest losses."""

    def __init__(self, title: str, n_batches: int) -> None:
        self.title = title
        self.n_batches = n_batches

    def __getstate__(self) -> dict[str, object]:
        # skorch's Checkpoint can pickle the net in mid-training, and a bar holds a stream.
        return {"title": self.title, "n_batches": self.n_batches}

    def on_train_begin(self, net: ChunkedNet, **kwargs: Any) -> None:
        """Open the bar."""
        total = net.max_epochs * self.n_batches
        done = len(net.history) * self.n_batches
        self.bar = tqdm(desc=self.title, total=total, initial=done, unit="step", mininterval=0.5)

    def on_batch_end(self, net: ChunkedNet, training: bool = False, **kwargs: Any) -> None:
        """Advance it."""
        if training:
            self.bar.update()

    def on_epoch_end(self, net: ChunkedNet, **kwargs: Any) -> None:
        """Show the losses."""
        losses = {key: value for key, value in net.history[-1].items() if key.endswith("_loss")}
        self.bar.set_postfix(losses, refresh=False)

    def on_train_end(self, net: ChunkedNet, **kwargs: Any) -> None:
        """Close it."""
        self.bar.close()
