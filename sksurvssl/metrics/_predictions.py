"""Risks and curves from our estimators and scikit-survival's, in one form."""

import inspect
from collections.abc import Sized

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, gen_batches
from sklearn.utils.validation import _num_samples

from sksurvssl._validation import Floats, Outcome
from sksurvssl.metrics._inputs import MAX_CELLS, check_curves, check_risk

_MIN_STEPS = 30


def predict_risk(predictor: BaseEstimator, X: Sized) -> Floats:
    """Return scores in which higher means an earlier event."""
    risk = check_risk(predictor.predict(X), _num_samples(X))
    # scikit-survival's regression models predict a time, and say so with this attribute.
    return risk if getattr(predictor, "_predict_risk_score", True) else -risk


def predict_curves(predictor: BaseEstimator, X: Sized, times: Floats) -> Floats:
    """Return survival at increasing `times`, of shape (n_rows, n_times)."""
    if not hasattr(predictor, "predict_survival_function"):
        raise TypeError(
            f"{type(predictor).__name__} has no predict_survival_function. Score a model that only "
            "predicts risk with make_survival_scorer('c_ipcw') or make_survival_scorer('auc')."
        )
    if "times" in inspect.signature(predictor.predict_survival_function).parameters:
        curves = predictor.predict_survival_function(X, times=times)
    else:
        curves = _read_steps(predictor, X, times)
    return check_curves(curves, times, _num_samples(X))[0]


def event_times(outcome: Outcome) -> Floats:
    """Return every event time, or as many quantiles of them as curves can be held for."""
    times = outcome.time[outcome.event == 1]
    distinct, most = np.unique(times), max(MAX_CELLS // len(outcome.time), _MIN_STEPS)
    if len(distinct) <= most:
        return distinct
    return np.unique(np.quantile(times, np.arange(most) / most, method="lower"))


def _read_steps(predictor: BaseEstimator, X: Sized, times: Floats) -> Floats:
    """Evaluate step functions, a batch at a time since each has a knot at every training time."""
    columns = np.searchsorted(predictor.unique_times_, times, side="right") - 1
    curves = np.empty((_num_samples(X), len(times)))
    for rows in gen_batches(len(curves), max(MAX_CELLS // len(predictor.unique_times_), 1)):
        steps = predictor.predict_survival_function(_safe_indexing(X, rows), return_array=True)
        curves[rows] = np.where(columns < 0, 1, steps[:, columns])
    return curves
