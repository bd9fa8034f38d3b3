"""Telling fits apart, so that a checkpoint or a cached encoder goes only to the fit that made it.

A hash comes from values, never from a look at code. A network is identified by its weights and by
the operations that it runs. Anything else must be plain data or importable by name.
"""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from nibabel.spatialimages import SpatialImage
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, resolve_name

from sksurvssl._training.devices import seeded
from sksurvssl.io import is_scan, open_scan
from sksurvssl.nn import copy_module

_PROBE_ROWS = 2  # batch normalisation cannot train on one


def identify(value: object, name: str) -> str:
    """Hash a value alike in every process, or refuse the parameter `name` that holds it."""
    try:
        return joblib.hash(_plain(value))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ValueError(
            f"checkpoint_dir and memory must tell this fit from others, but {name} holds something "
            "that cannot be identified, such as a lambda or a local function. Use a top-level "
            f"function, with functools.partial for its settings. ({error})"
        ) from error


def identify_module(module: nn.Module, input_shape: Sequence[int] | None = None) -> str:
    """Hash a network's weights and, given the shape of a row, what it does with such rows."""
    description: list[object] = [
        module.state_dict(),
        [weight.requires_grad for weight in module.parameters()],
    ]
    if input_shape is not None:
        description += [_trace(module, input_shape, training) for training in (False, True)]
        # Compiled parts run outside Python, where the trace does not see them.
        description += [m.code for m in module.modules() if isinstance(m, torch.jit.ScriptModule)]
    return identify(description, "backbone")


def _plain(value: object) -> object:
    if isinstance(value, str | os.PathLike):
        path = os.fspath(value)
        return open_scan(path, "a parameter").identity if is_scan(path) else path
    if isinstance(value, SpatialImage):
        return open_scan(value, "a parameter").identity
    if isinstance(value, Tensor):
        content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return f"{value.dtype}{list(value.shape)}{joblib.hash(content, hash_name='sha1')}"
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return str(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, pd.Series):
        return value.to_numpy()
    if isinstance(value, np.random.RandomState):
        return _plain(value.get_state())
    return value


def _trace(module: nn.Module, input_shape: Sequence[int], training: bool) -> list[object]:
    """List the operations of a forward pass. Its outputs would differ between processors."""
    with seeded(0), torch.no_grad():
        module = copy_module(module).train(training)  # a pass may update running statistics
        x = torch.rand(_PROBE_ROWS, *input_shape)
        with _Recorder([x, *module.parameters(), *module.buffers()]) as recorder:
            output = module(x)
    return [*recorder.calls, recorder.describe(output)]


class _Recorder(TorchFunctionMode):
    """Notes each torch call with its arguments. A tensor from outside counts by its value."""

    def __init__(self, known: list[Tensor]) -> None:
        super().__init__()
        self.calls: list[object] = []
        # Holding the tensors keeps their ids from being used again.
        self.tensors: dict[int, tuple[int, Tensor]] = {}
        self._number(known)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = resolve_name(func) or func.__name__
        self.calls.append([name, self.describe(args), self.describe(sorted(kwargs.items()))])
        result = func(*args, **kwargs)
        self._number(result)
        return result

    def describe(self, value: object) -> object:
        """Replace the tensors that the pass knows by their numbers."""
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if id(value) in self.tensors:
            return f"tensor {self.tensors[id(value)][0]}"
        return value

    def _number(self, value: object) -> None:
        if isinstance(value, Tensor):
            self.tensors.setdefault(id(value), (len(self.tensors), value))
        elif isinstance(value, list | tuple):
            for item in value:
                self._number(item)
