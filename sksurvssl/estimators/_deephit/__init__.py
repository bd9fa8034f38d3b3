"""DeepHit survival curves (Lee et al., 2018)."""

from sksurvssl.estimators._deephit.estimator import DeepHitSurvival

__all__ = ["DeepHitSurvival"]
