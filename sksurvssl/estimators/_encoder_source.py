"""Where `DeepHitSurvival` gets its pretrained encoder."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, check_memory

from sksurvssl._training.run import Run
from sksurvssl.estimators._backbones import fit_grids
from sksurvssl.estimators._base import Subjects, fit_key
from sksurvssl.estimators._pretrainer import TESSLPretrainer
from sksurvssl.io._inputs import Inputs, read_inputs

# An encoder that leaves one of these at its default takes the outer estimator's value.
_INHERITED = ("intensity", "voxel_size", "device", "precision", "checkpoint_dir", "verbose")


def unwrap_encoder(encoder: Any) -> TESSLPretrainer:
    """Give the pretrainer itself, whether frozen or not."""
    inner = encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder
    if not isinstance(inner, TESSLPretrainer):
        raise ValueError(f"encoder must be a TESSLPretrainer, perhaps frozen; got {inner!r}.")
    if inner is not encoder:
        check_is_fitted(inner)
    return inner


def pretrain(
    outer: Any, X: Any, inputs: Inputs, y: Any, subjects: Subjects, rows: NDArray[np.intp], run: Run
) -> TESSLPretrainer:
    """Fit a copy of `outer.encoder` on `rows`, or fetch that fit from `outer.memory`."""
    encoder, defaults = clone(outer.encoder), TESSLPretrainer()
    unset = [name for name in _INHERITED if getattr(encoder, name) == getattr(defaults, name)]
    encoder.set_params(**{name: getattr(outer, name) for name in unset})
    if encoder.random_state is None:
        encoder.set_params(random_state=run.seed)
    encoder._validate_params()
    if len(rows) < len(inputs):
        fit_grids(encoder, inputs)  # a bad held-out scan must not wait for hours of pretraining
    X = X if hasattr(X, "iloc") or isinstance(X, list | tuple) else np.asarray(X)
    X, y, subjects = _safe_indexing(X, rows), y[rows], None if subjects is None else subjects[rows]
    # Processes that train together must all train, whatever one of them finds in a cache.
    if outer.memory is None or run.world.size > 1:
        return encoder.fit(X, y, subjects)
    # The key stands in for the data, which joblib would otherwise hash by path and write down.
    memory = os.fspath(outer.memory) if isinstance(outer.memory, os.PathLike) else outer.memory
    cached = check_memory(memory).cache(_fit, ignore=["call"])
    return cached(fit_key(encoder, read_inputs(X), y, subjects), _Call(encoder, X, y, subjects))


class _Call:
    def __init__(self, encoder: TESSLPretrainer, *data: Any) -> None:
        self.encoder, self.data = encoder, data


def _fit(key: str, call: _Call) -> TESSLPretrainer:
    return call.encoder.fit(*call.data)
