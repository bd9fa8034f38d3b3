"""One file for each backbone: its input, its network, its views and its defaults."""

import pkgutil
from importlib import import_module

from sksurvssl.backbones._base import Backbone, ChunkSize, Defaults
from sksurvssl.backbones._choice import BackboneChoice, choose_backbone
from sksurvssl.backbones._factory import Factory

__all__ = ["Backbone", "BackboneChoice", "ChunkSize", "Defaults", "Factory", "choose_backbone"]

# A subclass of `Backbone` registers itself, so a new file here needs no entry anywhere else.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
