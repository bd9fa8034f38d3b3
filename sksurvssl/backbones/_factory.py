"""Building a network from a user's class or function."""

import inspect
from collections.abc import Callable

import torch
from torch import nn

from sksurvssl.nn import copy_module
from sksurvssl.preprocessing import Shape

Factory = Callable[..., nn.Module]


def call_factory(factory: Factory, shape: Shape) -> nn.Module:
    """Build a network for rows of `shape`, passing whichever arguments `factory` accepts."""
    offered = {"input_shape": shape, "in_features": shape[0], "in_channels": shape[0]}
    signature = inspect.signature(factory)
    arguments = {name: offered[name] for name in signature.parameters if name in offered}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(
            f"backbone may require only the arguments {list(offered)}, but is {error}. Set the "
            "others with functools.partial."
        ) from error
    with torch.no_grad():  # a weight computed from others can be copied only if it has no graph
        module = factory(**arguments)
    if not isinstance(module, nn.Module):
        raise ValueError(f"backbone must return a torch.nn.Module; got {type(module).__name__}.")
    # A factory may hand out layers that it holds. Training those would carry one fold's outcomes
    # into the next.
    return copy_module(module)
