"""Randomized denoising autoencoders (Ithapu et al., 2014)."""

from sksurvssl.estimators._rda.ensemble import RandomizedDAEnsemble
from sksurvssl.estimators._rda.features import VoxelFeatures
from sksurvssl.estimators._rda.learners import Group
from sksurvssl.estimators._rda.pooling import Pooling
from sksurvssl.estimators._rda.sampling import SAMPLERS

__all__ = ["SAMPLERS", "Group", "Pooling", "RandomizedDAEnsemble", "VoxelFeatures"]
