"""The three estimators, and the parts of their state that `sksurvssl.persistence` stores."""

from sksurvssl.estimators._deephit import DeepHitSurvival
from sksurvssl.estimators._pretrainer import TESSLPretrainer
from sksurvssl.estimators._rda import SAMPLERS, Group, Pooling, RandomizedDAEnsemble, VoxelFeatures

__all__ = [
    "SAMPLERS",
    "DeepHitSurvival",
    "Group",
    "Pooling",
    "RandomizedDAEnsemble",
    "TESSLPretrainer",
    "VoxelFeatures",
]
