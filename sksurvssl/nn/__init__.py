"""Plain torch losses, networks and an optimiser, usable without the estimators.

The API reference lists the names for users. The others serve the rest of the package.
"""

from sksurvssl.nn._autoencoders import AutoencoderStack, learner_outputs
from sksurvssl.nn._backbones import MLP, CompactCNN
from sksurvssl.nn._contrastive import LOSSES, check_contrastive_settings, contrastive_loss
from sksurvssl.nn._deephit import deephit_loss, marginal_pmf, masked_loss, outcome_masks
from sksurvssl.nn._encoder import Batch, Block, Encoder, copy_module
from sksurvssl.nn._lars import LARS
from sksurvssl.nn._networks import (
    ContrastiveNetwork,
    SurvivalNetwork,
    cumulative_incidence,
    input_scale,
    time_shapes,
)
from sksurvssl.nn._paper_encoder import PaperEncoder
from sksurvssl.nn._regions import RegionalSums, WithRegions
from sksurvssl.nn._views import TableViews, Views, VolumeViews

__all__ = [
    "LARS",
    "LOSSES",
    "MLP",
    "AutoencoderStack",
    "Batch",
    "Block",
    "CompactCNN",
    "ContrastiveNetwork",
    "Encoder",
    "PaperEncoder",
    "RegionalSums",
    "SurvivalNetwork",
    "TableViews",
    "Views",
    "VolumeViews",
    "WithRegions",
    "check_contrastive_settings",
    "contrastive_loss",
    "copy_module",
    "cumulative_incidence",
    "deephit_loss",
    "input_scale",
    "learner_outputs",
    "marginal_pmf",
    "masked_loss",
    "outcome_masks",
    "time_shapes",
]
