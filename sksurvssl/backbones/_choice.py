"""From the estimators' `backbone` parameter to a `Backbone`."""

from torch import nn

from sksurvssl._training import seeded
from sksurvssl.backbones._base import Backbone
from sksurvssl.backbones._factory import Factory, call_factory
from sksurvssl.backbones._own import OwnScanNetwork, OwnTableNetwork

BackboneChoice = str | Factory

_TRIAL_SHAPE = 1, 16, 16, 16


def choose_backbone(choice: BackboneChoice, *, scans: bool) -> Backbone:
    """Find the backbone for inputs that hold scans, or that are a table."""
    if isinstance(choice, nn.Module):
        raise ValueError(
            "backbone must be a class or a factory, not a module instance, so that each fit "
            f"starts from fresh weights. Pass backbone={type(choice).__name__}."
        )
    kinds = [kind for kind in Backbone.registry.values() if (kind.recipe is not None) == scans]
    for kind in kinds:
        if choice in (kind.choice, kind.network):
            return kind()
    if isinstance(choice, str):
        needed, given = ("a table", "holds images") if scans else ("images", "is a table")
        raise ValueError(f"backbone={choice!r} needs {needed}, but X {given}.")
    return _for_scans(choice, kinds) if scans else OwnTableNetwork(choice)


def _for_scans(factory: Factory, kinds: list[type[Backbone]]) -> Backbone:
    """Give one of our networks its own inputs and defaults, however the factory arrives at it."""
    try:
        with seeded(0):
            trial = call_factory(factory, _TRIAL_SHAPE)
    except Exception:  # a user's network may need other shapes; the real build reports any fault
        return OwnScanNetwork(factory)
    ours = [kind for kind in kinds if kind.recognises(trial, _TRIAL_SHAPE)]
    return ours[0](factory) if ours else OwnScanNetwork(factory)
