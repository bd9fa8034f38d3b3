"""The skorch loop that all three estimators train in."""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, Self

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, EpochTimer
from skorch.history import History
from skorch.utils import TeeGenerator

#: A step's ``loss``, and its ``y_pred``: the module's raw output.
Step = dict[str, Any]
_BOOKKEEPING = ("dur", "_best", "_batch_count")


class Net(NeuralNet):
    """A `NeuralNet` fed whole batches, which neither hides Ctrl-C nor carries on after NaN."""

    history: History
    #: Set by a callback to end the fit, once every other callback has seen the epoch.
    stopped = False
    #: Whether callbacks may read a batch's loss at once. Otherwise a GPU never waits for one.
    watched = False

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        """Leave out skorch's table of epochs; losses are averaged by `run_single_epoch`."""
        return [("epoch_timer", EpochTimer())]

    def count_rows(self, batch: Any) -> int:
        """Give the weight of a batch in its epoch's loss."""
        raise NotImplementedError

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """Call a hook on the net and on each callback."""
        getattr(self, method_name)(self, **cb_kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **cb_kwargs)
            except KeyboardInterrupt:
                # skorch's EarlyStopping ends a fit by raising this too.
                if not isinstance(callback, EarlyStopping):
                    raise
                self.stopped = True

    def partial_fit(self, X: Any, y: Any = None, classes: None = None, **fit_params: Any) -> Self:
        """Train up to `max_epochs` in all, counting any that a checkpoint brings."""
        self.check_training_readiness()
        self.notify("on_train_begin", X=X, y=y)
        with torch.enable_grad():
            self.fit_loop(X, y)
        self.notify("on_train_end", X=X, y=y)
        self._check_finite(
            float(sum(weight.detach().sum() for weight in self.module_.parameters()))
        )
        return self

    def fit_loop(self, X: Any, y: Any = None, epochs: None = None, **fit_params: Any) -> Self:
        """Run epochs on `X`, a pair of the training and the validation set, until one stops."""
        training, validation = X
        datasets = {"dataset_train": training, "dataset_valid": validation}
        phases = [(self.get_iterator(training, training=True), True, "train", self.train_step)]
        if validation is not None:
            phases.append((self.get_iterator(validation), False, "valid", self.validation_step))
        while not self.stopped and len(self.history) < self.max_epochs:
            self.notify("on_epoch_begin", **datasets)
            for phase in phases:
                self.run_single_epoch(*phase)
            self.notify("on_epoch_end", **datasets)
        return self

    def run_single_epoch(
        self, iterator: Iterable[Any], training: bool, prefix: str, step_fn: Callable[[Any], Step]
    ) -> None:
        """Run over the batches, and record their losses and the epoch's."""
        self.module_.train(training)
        self.criterion_.train(training)
        key = f"{prefix}_loss"
        records, losses, sizes = [], [], []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            losses.append(step["loss"].detach())
            sizes.append(self.count_rows(batch))
            records.append(self.history[-1]["batches"][-1])
            records[-1][f"{prefix}_batch_size"] = sizes[-1]
            if self.watched:
                records[-1][key] = losses[-1].item()
            self.notify("on_batch_end", batch=batch, training=training, **step)
        values = torch.stack(losses).tolist()
        for record, value in zip(records, values, strict=True):
            record[key] = value
        mean = mean_loss(values, sizes)
        self._check_finite(mean)
        earlier = [epoch[key] for epoch in list(self.history)[:-1]]
        self.history.record(key, mean)
        self.history.record(f"{key}_best", mean < min(earlier, default=math.inf))
        self.history.record(f"{prefix}_batch_count", len(records))

    def train_step(self, batch: Any, **fit_params: Any) -> Step:
        """Take one step, without the closure and the module walks of skorch's own."""
        for group in self.optimizer_.param_groups:
            for weight in group["params"]:
                weight.grad = None
        step = self.train_step_single(batch)
        parameters = TeeGenerator(self.module_.named_parameters())
        self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
        self.optimizer_.step()
        return step

    def progress(self) -> dict[str, Any]:
        """Give what training has made so far."""
        return {
            "weights": self.module_.state_dict(),
            "trainable": {name: w.requires_grad for name, w in self.module_.named_parameters()},
            "history": list(self.history),
            "stopped": self.stopped,
        }

    def restore(self, progress: dict[str, Any]) -> None:
        """Take up the `progress` of another net."""
        self.module_.load_state_dict(progress["weights"])
        for name, weight in self.module_.named_parameters():
            weight.requires_grad_(progress["trainable"][name])
        self.history.extend(progress["history"])
        self.stopped = progress["stopped"]

    def summary(self) -> list[dict[str, float]]:
        """List each epoch's number, its losses, and the numbers that callbacks recorded."""
        return [
            {
                key: value if isinstance(value, int) else float(value)
                for key, value in epoch.items()
                if isinstance(value, Real) and not key.endswith(_BOOKKEEPING)
            }
            for epoch in self.history
        ]

    def _check_finite(self, value: float) -> None:
        if not math.isfinite(value):
            epoch = len(self.history)
            raise divergence(f"the loss or weights became NaN or infinite in epoch {epoch}")


def mean_loss(losses: list[float], sizes: list[int]) -> float:
    """Average the losses of batches by their sizes."""
    return sum(loss * size for loss, size in zip(losses, sizes, strict=True)) / sum(sizes)


def divergence(symptom: str) -> ValueError:
    """Make the error for a fit that blew up."""
    return ValueError(f"Training diverged: {symptom}. Lower learning_rate.")
