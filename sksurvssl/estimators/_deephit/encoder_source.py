"""Where `DeepHitSurvival` gets its pretrained encoder."""

import os

import joblib
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, check_memory

from sksurvssl.estimators._base import ScanEstimator
from sksurvssl.estimators._parameters import Folder
from sksurvssl.estimators._pretrainer import TESSLPretrainer

# An encoder that leaves one of these at its default takes the outer estimator's value.
_INHERITED = ("intensity", "voxel_size", "device", "precision", "checkpoint_dir", "verbose")


def resolve_encoder(
    encoder: TESSLPretrainer | FrozenEstimator, outer: ScanEstimator
) -> TESSLPretrainer:
    """Give a frozen pretrainer itself, or a copy of an unfrozen one that is ready to be fitted."""
    inner = encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder
    if not isinstance(inner, TESSLPretrainer):
        raise ValueError(f"encoder must be a TESSLPretrainer, perhaps frozen; got {inner!r}.")
    if inner is not encoder:
        check_is_fitted(inner)
        return inner
    copy = clone(inner)
    defaults = TESSLPretrainer()
    unset = [name for name in _INHERITED if getattr(copy, name) == getattr(defaults, name)]
    copy.set_params(**{name: getattr(outer, name) for name in unset})
    copy._check_parameters()
    return copy


def resolve_memory(memory: Folder | joblib.Memory) -> joblib.Memory | None:
    """Read the `memory` parameter."""
    if memory is None:
        return None
    return check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)
