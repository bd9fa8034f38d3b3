"""Scorers for scikit-learn's searches and cross-validation."""

from collections.abc import Callable, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import _num_samples

from sksurvssl._leakage import audit
from sksurvssl._validation import (
    Data,
    Floats,
    Records,
    check_outcome,
    check_same_length,
    check_times,
)
from sksurvssl.metrics._concordance import concordance_td, weighted_concordance
from sksurvssl.metrics._inputs import check_cases, scoring_times
from sksurvssl.metrics._ipcw import Samples
from sksurvssl.metrics._predictions import event_times, predict_curves, predict_risk


def make_survival_scorer(name: str, times: ArrayLike | None = None) -> Callable[..., float]:
    """Make a callable for ``scoring=``, in which higher is better.

    It takes this package's estimators and scikit-survival's, alone or in pipelines and searches.
    Censoring is estimated on the rows being scored. Rows that leak from training raise an error.

    Parameters
    ----------
    name : {"c_td", "c_ipcw", "auc", "ibs"}
        - ``"c_td"``: :func:`concordance_td` of the curves.
        - ``"c_ipcw"``: Uno's concordance of the risk from ``predict``.
        - ``"auc"``: the mean cumulative/dynamic AUC of that risk.
        - ``"ibs"``: minus the :func:`integrated_brier_score` of the curves.
    times : array-like of shape (n_times,), optional
        - ``"c_td"`` reads the curves as steps at these times. The default is every event time;
          where rows x event times would pass 10 million, it is quantiles of them.
        - ``"c_ipcw"`` counts events before the last of these times; by default all.
        - ``"auc"`` and ``"ibs"`` average over those that lie within follow-up. The default is 50
          even steps from the shortest observed time to the 90th percentile.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, groups=None)``. With metadata routing on, it requests `groups`.

    Examples
    --------
    >>> from sksurv.datasets import load_whas500
    >>> from sksurv.linear_model import CoxPHSurvivalAnalysis
    >>> X, y = load_whas500()
    >>> X = X[["age", "hr"]]
    >>> model = CoxPHSurvivalAnalysis().fit(X[:300], y[:300])
    >>> round(make_survival_scorer("c_td")(model, X[300:], y[300:]), 2)
    0.75
    """
    if name not in _SCORES:
        raise ValueError(f"name must be one of {', '.join(map(repr, _SCORES))}; got {name!r}.")
    return _SurvivalScorer(name, None if times is None else np.unique(check_times(times)))


@dataclass(eq=False)
class _SurvivalScorer:
    name: str
    times: Floats | None

    def __call__(
        self, estimator: BaseEstimator, X: Data, y: Records, groups: ArrayLike | None = None
    ) -> float:
        predictor, _, rows = audit(estimator, X, groups)
        check_same_length(_num_samples(X), y=y)
        return _SCORES[self.name](predictor, rows, y, self.times)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self)
        request.score.add_request(param="groups", alias=True)
        return request


def _c_td(predictor: BaseEstimator, X: Sized, y: Records, times: Floats | None) -> float:
    grid = event_times(check_outcome(y)) if times is None else times
    return concordance_td(y, predict_curves(predictor, X, grid), grid)


def _c_ipcw(predictor: BaseEstimator, X: Sized, y: Records, times: Floats | None) -> float:
    outcome = check_outcome(y)
    counted = outcome.time < (np.inf if times is None else times[-1])
    weights = counted * Samples(outcome).case_weights[:, 0] ** 2
    return weighted_concordance(outcome, predict_risk(predictor, X), weights)


def _auc(predictor: BaseEstimator, X: Sized, y: Records, times: Floats | None) -> float:
    outcome = check_outcome(y)
    grid = scoring_times(outcome, times)
    check_cases(outcome, grid)
    return float(Samples(outcome).auc(predict_risk(predictor, X), grid)[0])


def _negated_ibs(predictor: BaseEstimator, X: Sized, y: Records, times: Floats | None) -> float:
    outcome = check_outcome(y, need_event=False)
    grid = scoring_times(outcome, times)
    return -float(Samples(outcome).brier(predict_curves(predictor, X, grid), grid)[0])


_SCORES = {"c_td": _c_td, "c_ipcw": _c_ipcw, "auc": _auc, "ibs": _negated_ibs}
