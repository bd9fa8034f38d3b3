"""Saving a fit after each epoch, and continuing it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from skorch.callbacks import Callback
from torch import Tensor

from sksurvssl._files import read_tensors, write_tensors
from sksurvssl._training.net import Net


class Resume(Callback):
    """Save everything after each epoch, and continue from there in the next fit.

    It comes after the other callbacks: they begin as in a new fit, and then get their state back.
    """

    def __init__(self, path: Path, writer: bool) -> None:
        self.path = path
        self.writer = writer

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        """Load the checkpoint, if there is one."""
        state = read_checkpoint(self.path)
        if state is None:
            return
        net.restore(state["progress"])
        net.optimizer_.load_state_dict(state["optimizer"])
        for name, callback in net.callbacks_:
            _restore(callback, state["callbacks"].get(name, {}))

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        """Replace the checkpoint."""
        if self.writer:
            state = {
                "progress": net.progress(),
                "optimizer": net.optimizer_.state_dict(),
                "callbacks": {name: _fitted_state(callback) for name, callback in net.callbacks_},
            }
            write_tensors(self.path, state)


def read_checkpoint(path: Path) -> Any:
    """Read a checkpoint. A missing or damaged one gives None, and the work is done again."""
    try:
        return read_tensors(path) if path.exists() else None
    except ValueError as error:
        warnings.warn(f"Ignoring a checkpoint: {error}", stacklevel=2)
        return None


def _fitted_state(callback: Callback) -> dict[str, Any]:
    """Collect the attributes that end in an underscore, which is where skorch keeps state."""
    state = {}
    for name, value in vars(callback).items():
        if not name.endswith("_"):
            continue
        if _has_state_dict(value):
            # What is not plain data, such as a scheduler's function, its constructor sets again.
            state[name] = {k: v for k, v in value.state_dict().items() if _is_plain(v)}
        elif _is_plain(value):
            state[name] = value
    return state


def _restore(callback: Callback, state: dict[str, Any]) -> None:
    for name, saved in state.items():
        current = getattr(callback, name, None)
        if current is not None and _has_state_dict(current):
            current.load_state_dict(current.state_dict() | saved)
        else:
            setattr(callback, name, saved)


def _has_state_dict(value: object) -> bool:
    return hasattr(value, "load_state_dict") and not isinstance(value, type)


def _is_plain(value: object) -> bool:
    if isinstance(value, Mapping):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float | str | Tensor | None)
